"""The passes over rows that are in memory. They are compiled once, for every loss and format."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import carray

from sagafit.glm.certificate.row_checks import check_correction, count_moved
from sagafit.glm.gram import gram, gram_cost
from sagafit.glm.matrix.precise import product
from sagafit.glm.rows import (
    CENTRE,
    COMBINE,
    CORRECT,
    CURVATURE,
    ERRORS,
    GRAM,
    KEEP,
    LOSS,
    MULTIPLY,
    PEARSON,
    PREDICT,
    PREDICTIONS,
    SHIFT,
    SIZES,
    SLOPES,
    SPREAD,
    STIFFEST,
    UPDATE,
    Rows,
    loss_terms,
)
from sagafit.jit import EPSILON, Array, inline, kernel
from sagafit.jit.blas import add, axpy, copy, fill
from sagafit.jit.intrinsics import at, flat, keep
from sagafit.jit.struct import Pointer, Vector, address, invoke
from sagafit.losses.multinomial import respond


class LocalRows(Rows):
    def __call__(self) -> None:
        self.matrix.pool.check()
        super().__call__()

    def prepare(self) -> None:
        super().prepare()
        if self.precise:
            self.compensated = address(product())
        if self.slots and self.duals.shape[1] != self.slots * self.K:
            self.duals = np.zeros((self.n + 1, self.slots * self.K))

    def added_up(self, by: Array, out: Array) -> Array:
        loop, cost = sweep(), self.cost * (10 if self.precise else 1)
        cost /= 2 if self.task in (PREDICT, COMBINE) else 1
        if self.task == GRAM:
            loop, cost = gram(), gram_cost(self, self.width, self.only, self.share)
            if self.share < 1 and not len(self.leverage):
                self.leverage = self.leverages()

        def part(start: int, stop: int) -> tuple[Array, Array]:
            own, sums = np.empty(len(out)) if start else out, np.zeros(len(self.sums))
            own.fill(0.0)
            loop(self, start, stop, by, own, sums)
            return own, sums

        parts = self.matrix.pool.map(part, self.n, cost)
        _, sums = next(parts)
        if self.precise and self.task != GRAM:
            return _compensated(out, sums, parts)
        for own, more in parts:
            out += own
            sums += more
        return sums

    def leverages(self) -> Array:
        """How unusual each row is. A sample needs the rows with rare or extreme entries."""
        centre, spread, shift = self.columns[[CENTRE, SPREAD, SHIFT], :-1]
        scales = 1 / (spread**2 + (centre - shift) ** 2 + 1e-300)
        return 1 + self.matrix.row_norms(scales, shift)


def _compensated(out: Array, sums: Array, parts: Iterator[tuple[Array, Array]]) -> Array:
    """Add up products whose tails follow their sums. The errors then take the tails' place."""
    tails = sums[ERRORS:]
    sizes = abs(tails)
    with np.errstate(all="ignore"):  # a trial step may overflow
        for own, more in parts:
            total = out + own
            absorbed = total - out
            sums += more
            tails += (out - (total - absorbed)) + (own - absorbed)
            out[:], sizes = total, sizes + abs(tails) + abs(more[ERRORS:])
        out += tails
        tails[:] = 2 * EPSILON * (abs(out) + 8 * sizes)
    return sums


@functools.cache
def pass_codes() -> dict[str, int]:
    return {"sweep": address(sweep()), "gram": address(gram())}


@kernel
def sweep() -> Any:
    def loop(rows: Rows, start: int, stop: int, by: Vector, out: Vector, sums: Vector) -> float:
        matrix, K, task, block = rows.matrix, rows.K, rows.task, rows.block
        room = np.empty(6 * block * K + matrix.buffer + K)
        z, u, sizes = flat(room), at(room, block * K), at(room, 2 * block * K)
        spare, buffer = at(room, 3 * block * K), at(room, 6 * block * K)
        x, product, totals, end = flat(by), flat(out), flat(sums), rows.d * K
        for first in range(start, stop, block):
            count = min(block, stop - first)
            if (
                task == UPDATE
                and int((rows.seed * (first // block + 1)) % 1 / rows.share) != rows.only
            ):
                continue
            if task >= PREDICT:
                z = u = at(rows.staged, first)
                sizes = at(z, rows.staged.shape[1])
            if task not in (KEEP, COMBINE):
                _predict(rows, first, count, x, z, sizes, buffer)
            if task <= UPDATE:
                _evaluate(rows, first, count, z, sizes, u, spare, totals)
            elif task <= KEEP:
                _respond(rows, first, count, z, sizes, u, spare, totals)
            if task in (KEEP, PREDICT):
                continue
            if rows.precise:
                lost = carray(at(totals, ERRORS), (rows.d + 1, K))
                for part in range(2 if task == COMBINE else 1):
                    given = carray(sizes if part else u, (count, K))
                    head = carray(product, (rows.d + 1, K))
                    invoke(rows.compensated, matrix, first, False, given, head, lost)
                continue
            invoke(rows.backward, matrix, first, first + count, K, u, product, buffer)
            if K == 1:
                product[end] += add(count, u)
            for i in range(count if K > 1 else 0):
                axpy(K, 1.0, at(u, i * K), at(product, end))
        if rows.slots and task in (CORRECT, KEEP):
            rows.duals[rows.n, rows.slot * K] = rows.serial
        keep(room)
        return 0.0

    return loop


@inline
def _takes_residuals(rows: Rows) -> bool:
    """Least squares keeps more digits if y joins the compensated sum, and the target is zero."""
    return rows.precise and rows.quadratic and rows.task <= UPDATE and not len(rows.offset)


@inline
def _predict(
    rows: Rows, first: int, count: int, x: Pointer, z: Pointer, sizes: Pointer, buffer: Pointer
) -> None:
    K, b = rows.K, at(x, rows.d * rows.K)
    if rows.precise:
        fill(count * K, 0.0, z)
    else:
        invoke(rows.forward, rows.matrix, first, first + count, K, x, z, buffer)
        intercept = b[0]
        for i in range(count if K == 1 else 0):
            z[i] += intercept
        for i in range(count if K > 1 else 0):
            axpy(K, 1.0, b, at(z, i * K))
    if rows.task <= UPDATE and len(rows.offset):
        axpy(count * K, 1.0, at(rows.offset, first * K), z)
    if _takes_residuals(rows):
        axpy(count, -1.0, at(rows.y, first), z)
    if rows.precise:
        out, point = carray(z, (count, K)), carray(x, (rows.d + 1, K))
        invoke(rows.compensated, rows.matrix, first, True, out, point, carray(sizes, (count, K)))


@inline
def _evaluate(
    rows: Rows,
    first: int,
    count: int,
    z: Pointer,
    sizes: Pointer,
    u: Pointer,
    spare: Pointer,
    sums: Pointer,
) -> None:
    K, weights = rows.K, at(rows.weights, first)
    slopes, curvatures = at(rows.slopes, first * K), at(rows.curvatures, first * K)
    values, before, each = spare, at(spare, count * K), weights
    if rows.task == UPDATE:
        copy(count * K, slopes, before)
    y = at(rows.y, first)
    if _takes_residuals(rows):
        y = u
        fill(count, 0.0, y)
    loss_terms(rows, y, count, z, values, slopes, curvatures)
    if not rows.concordant:
        copy(count * K, z, at(rows.z, first * K))
    loss = 0.0
    for i in range(count):  # a row without weight may overflow
        loss += weights[i] * (values[i] if weights[i] > 0 else 0.0)
    if K > 1:
        each = at(spare, 2 * count * K)
        for i in range(count):
            fill(K, weights[i], at(each, i * K))
    for m in range(count * K):
        slopes[m] = slopes[m] if each[m] > 0 else 0.0
    for m in range(count * K):
        curvatures[m] = curvatures[m] if each[m] > 0 else 0.0
    squares = curvature = stiffest = pearson = predictions = 0.0
    for m in range(count * K):
        u[m] = each[m] * slopes[m]
        squares += u[m] * slopes[m]
        pearson += u[m] * slopes[m] / (curvatures[m] + 1e-300)
        curvature += each[m] * curvatures[m]
        stiffest += each[m] * curvatures[m] * curvatures[m]
        predictions += each[m] * curvatures[m] * z[m] * z[m]
    for m in range(count * K if rows.precise else 0):
        sums[SIZES] += each[m] * curvatures[m] * sizes[m] * sizes[m]
    for m in range(count * K if rows.task == UPDATE else 0):
        u[m] -= each[m] * before[m]
    sums[LOSS] += loss if loss == loss else math.inf
    sums[SLOPES] += squares
    sums[CURVATURE] += curvature
    sums[STIFFEST] += stiffest
    sums[PEARSON] += pearson
    sums[PREDICTIONS] += predictions


@inline
def _respond(
    rows: Rows,
    first: int,
    count: int,
    change: Pointer,
    sizes: Pointer,
    u: Pointer,
    spare: Pointer,
    sums: Pointer,
) -> None:
    """u is how the slopes answer a change of the predictions, to first order."""
    K, task, weights = rows.K, rows.task, at(rows.weights, first)
    slopes, curvatures = at(rows.slopes, first * K), at(rows.curvatures, first * K)
    if task == KEEP:
        fill(count * K, 0.0, u)
    elif K == 1 or rows.quadratic:
        for m in range(count * K):
            u[m] = curvatures[m] * change[m]
    else:
        for i in range(count):
            row = i * K
            respond(K, at(slopes, row), int(rows.y[first + i]), at(change, row), at(u, row))
            if add(K, at(curvatures, row)) == 0:
                fill(K, 0.0, at(u, row))
    if task == CORRECT and rows.reach:
        check_correction(rows, first, count, change, sizes, u, spare, sums)
    elif task == MULTIPLY and rows.precise:
        count_moved(rows, first, count, change, sizes, u, sums)
    if task != MULTIPLY:
        axpy(count * K, 1.0, slopes, u)
    for i in range(count if K == 1 else 0):
        u[i] *= weights[i]
    for i in range(count if K > 1 else 0):
        for m in range(i * K, i * K + K):
            u[m] *= weights[i]
    if rows.slots and task != MULTIPLY:
        kept, stride = at(rows.duals, (first * rows.slots + rows.slot) * K), rows.slots * K
        for k in range(K):
            for i in range(count):
                kept[i * stride + k] = u[i * K + k]
