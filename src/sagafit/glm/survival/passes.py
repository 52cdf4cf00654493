"""The tasks of `Rows` under Cox's loss: predict all rows, couple them, and multiply by Xᵀ."""

import math
from typing import Any

import numpy as np

from sagafit.glm.constants import DIRECT
from sagafit.glm.gram import exact_cost
from sagafit.glm.passes import LocalRows
from sagafit.glm.rows import (
    CENTRE,
    COMBINE,
    ERRORS,
    EVALUATE,
    GRAM,
    KEEP,
    LENGTH,
    PREDICT,
    SHIFT,
    SLOPES,
    Rows,
)
from sagafit.glm.survival.flows import Flows, couple
from sagafit.glm.survival.information import information
from sagafit.jit import EPSILON, Array, fork_join, inline, kernel
from sagafit.jit.blas import copy
from sagafit.jit.intrinsics import flat
from sagafit.jit.struct import Vector, invoke
from sagafit.jit.threads import cut


class RiskRows(LocalRows):
    """A sample's Hessian, or a `loose` one, is the Poisson model's, which keeps X sparse."""

    driven = False  # by Newton's method

    def __call__(self) -> None:
        self.driven = True
        try:
            super().__call__()
        finally:
            self.driven = False

    def added_up(self, by: Array, out: Array) -> Array:
        task, flows, sums = self.task, self.coupling, np.zeros(len(self.sums))
        if task == KEEP or (task == GRAM and (self.share < 1 or (self.loose and self.driven))):
            return super().added_up(by, out)
        if task == GRAM:
            self._information(by, out)
            return sums
        _centre(self, by, flows.point)
        self.task = PREDICT
        if by.any():
            super().added_up(flows.point, out)
        else:
            self.staged[:, : self.n] = 0.0
        self.task = task
        coupled()(flows, self)
        self.task = COMBINE
        sums, self.task = super().added_up(by, out), task
        _finish_from_python()(flows, self, by, out, sums)
        return sums

    def _information(self, places: Array, out: Array) -> None:
        """Each thread adds a run of the unions, once it has found the means of those before."""
        flows, pool = self.coupling, self.matrix.pool
        count, cost = flows.unions, exact_cost(self, self.width)
        parts = max(min(pool.size, int(2 * cost / DIRECT)), 1)

        def add(part: int) -> Array:
            start, stop = count * part // parts, count * (part + 1) // parts
            means, own = np.empty(flows.slots * self.width), np.zeros(len(out))
            for first, last in cut(stop, cost * stop / count):
                pool.check()
                information()(flows, self, first, start, last, places, means, own)
            return own

        out[:] = sum(pool.each(add, [(part,) for part in range(parts)]))


@kernel
def coupled_pass() -> Any:
    def loop(flows: Flows, rows: Rows, parts: int, by: Vector, out: Vector, sums: Vector) -> float:
        """`RiskRows.added_up`, for a pass that is too short for Python."""
        task = rows.task
        if task == GRAM:
            fork_join.run(
                rows.threads, rows, flows.share_of_gram, flows.unions, parts, by, out, sums
            )
            return 0.0
        _centre(rows, by, flows.point)
        for stage in (PREDICT, COMBINE):
            rows.task = stage
            fork_join.run(rows.threads, rows, rows.sweep, rows.n, parts, flows.point, out, sums)
            rows.task = task
            if stage == PREDICT:
                invoke(flows.couple, flows, rows)
        _finish(flows, rows, by, out, sums)
        return 0.0

    return loop


@kernel
def share_of_gram() -> Any:
    def loop(rows: Rows, start: int, stop: int, places: Vector, out: Vector, sums: Vector) -> float:
        """Threads are given only the rows, whose `loss` is the kernel of the `information`."""
        return invoke(rows.loss, rows.coupling, rows, 0, start, stop, places, out[:0], out)

    return loop


@kernel
def coupled() -> Any:
    def loop(flows: Flows, rows: Rows) -> float:
        couple(flows, rows)
        return 0.0

    return loop


@inline
def _centre(rows: Rows, by: Vector, point: Vector) -> None:
    point[:] = by
    point[rows.d] = -(rows.columns[SHIFT] * by).sum()


@inline
def _finish(flows: Flows, rows: Rows, by: Vector, out: Vector, sums: Vector) -> None:
    """The loss does not depend on the intercept, so an evaluation also puts that back to zero."""
    copy(ERRORS, flows.sums, flat(sums))
    for j in range(0 if rows.precise else rows.d):  # u adds up to zero but for rounding
        out[j] -= rows.columns[CENTRE, j] * out[rows.d]
    out[rows.d] = 0.0
    if rows.task == EVALUATE:
        by[rows.d] = 0.0
        copy(rows.d + 1, flat(by), flat(flows.evaluated))
    of_tails = rows.rounding * EPSILON * math.sqrt(rows.sums[SLOPES] + sums[SLOPES])
    for j in range(rows.d if rows.precise else 0):
        sums[ERRORS + j] += of_tails * rows.columns[LENGTH, j]
        if abs(out[j]) <= sums[ERRORS + j]:  # so that it moves no coefficient without curvature
            out[j], sums[ERRORS + j] = 0.0, 2 * sums[ERRORS + j]


@kernel
def _finish_from_python() -> Any:
    def loop(flows: Flows, rows: Rows, by: Vector, out: Vector, sums: Vector) -> None:
        _finish(flows, rows, by, out, sums)

    return loop
