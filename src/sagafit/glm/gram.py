"""The pass that sums outer products of the rows, or of a sample of them, for a Hessian."""

import math
from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm.matrix.precise import room_for_a_row
from sagafit.glm.rows import GRAM, SHIFT, Rows
from sagafit.jit import Array, floats, inline, kernel, routine
from sagafit.jit.blas import LOWER, N, dsyrk, fill
from sagafit.jit.intrinsics import at, flat
from sagafit.jit.struct import Pointer, Table, Vector, invoke
from sagafit.losses.multinomial import probability

_BLOCK = 256  # rows
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples are spread evenly, whatever period the rows have


@inline
def _row_costs(rows: Rows, width: int, only: int) -> tuple[float, float]:
    """Of adding a row's entries pair by pair, and of adding it in a block through BLAS."""
    K = rows.K if only < 0 else 1
    entries, size = (rows.nonzeros * width / max(rows.d, 1) + 1) * K, (width + 1) * K
    read = 10 + 0.3 * rows.nonzeros * (width > 0)
    return read + 2 * entries + 0.4 * entries * entries, read + 0.4 * size + size * size / 80


@inline
def exact_cost(rows: Rows, width: int) -> float:
    """Of the Hessian of a loss that couples the rows."""
    return rows.differences * (25 + 1.5 * width + width * width / 80)


@inline
def gram_cost(rows: Rows, width: int, only: int, share: float) -> float:
    if rows.differences and share >= 1 and not rows.loose:
        return exact_cost(rows, width)
    return rows.n * (share * min(_row_costs(rows, width, only)) + 3 * (share < 1))


@inline
def _curvature(rows: Rows, i: int) -> float:
    curvatures = at(rows.curvatures, i * rows.K)
    total = curvatures[max(rows.only, 0)]
    for k in range(1, rows.K if rows.only < 0 else 0):
        total += curvatures[k]
    return rows.weights[i] * total


@kernel
def gram() -> Any:
    def loop(rows: Rows, start: int, stop: int, places: Vector, out: Vector, sums: Vector) -> float:
        """Σ weight·v·vᵀ in either triangle, for v = (row − shift, 1), times the probabilities if
        there are classes. `places`, unless it is empty, has each column's place or -1.

        A row is sampled in proportion to its weight, its curvature and its leverage.
        """
        matrix, width, shift = rows.matrix, rows.width, at(rows.columns, SHIFT * (rows.d + 1))
        K = rows.K if rows.only < 0 else 1
        size, importance = (width + 1) * K, 0.0
        for i in range(start, stop if rows.share < 1 else start):
            importance += _curvature(rows, i) * rows.leverage[i]
        rate = rows.share * (stop - start) / importance
        pairs, in_blocks = _row_costs(rows, width, rows.only)
        scatters, dense = pairs < in_blocks, matrix.dense
        (columns, values), length = room_for_a_row(matrix), min(_BLOCK, stop - start)
        block, roots = np.empty((1 if scatters else length, size)), np.empty(length)
        chosen, cells = np.empty(length, np.int64), np.empty(size, np.int64)
        factors = np.empty(K)
        following, result = start, flat(out)
        while following < stop:
            count = 0
            while following < stop and count < length:
                weight, chance = _curvature(rows, following), 1.0
                if rows.share < 1:
                    chance = min(rate * weight * rows.leverage[following], 1.0)
                    draw = following * _GOLDEN + rows.seed
                    weight *= draw - math.floor(draw) < chance
                chosen[count] = following
                roots[count] = (weight if K == 1 else rows.weights[following]) / chance
                count, following = count + (weight > 0), following + 1
            for m in range(count):
                roots[m] = math.sqrt(roots[m])
            for m in range(count):
                i, coming, root = chosen[m], chosen[min(m + 4, count - 1)], roots[m]
                v, entries = at(block, 0 if scatters else m * size), 0
                if dense and size == matrix.d + 1 and K == 1 and not scatters:
                    invoke(matrix.read_row, matrix, i, coming, columns, v)
                    for j in range(width):
                        v[j] = root * (v[j] - shift[j])
                    v[width] = root
                    continue
                stored = 0
                if width:
                    stored = int(invoke(matrix.read_row, matrix, i, coming, columns, flat(values)))
                if not scatters:
                    fill(size, 0.0, v)
                slopes, label = at(rows.slopes, i * rows.K), int(rows.y[i])
                for k in range(K):
                    factors[k] = 1.0 if K == 1 or rows.quadratic else probability(slopes, label, k)
                for position in range(stored + 1):
                    place, value = width, root
                    if position < stored:
                        own = columns[position]
                        place = int(places[own]) if len(places) else int(own)
                        value = root * (values[position] - shift[own])
                    if place < 0 or value == 0:
                        continue
                    target = at(v, entries if scatters else place * K)
                    for k in range(uint64(K)):
                        target[k] = value * factors[k]
                    for k in range(K if scatters else 0):
                        cells[entries + k] = place * K + k
                    entries += K
                for a in range(entries if scatters else 0):
                    line, value = at(result, cells[a] * size), v[a]
                    for b in range(a, entries):
                        line[flat(cells)[b]] += value * v[b]
            if count and not scatters:
                dsyrk(LOWER, N, size, count, 1.0, flat(block), size, 1.0, result, size)
        return 0.0

    return loop


@routine
def complete(matrix: Pointer, size: int, K: int, tasks: bool = False) -> None:
    """Turn the sums of a pass into the Hessian. Over the classes, each of its rows adds up to 0.

    Different `tasks` have no terms in common.
    """
    for first in range(0, size, 8):  # a cache line at a time
        for b in range(first + 1, size):
            for a in range(first, min(first + 8, b)):
                both = matrix[a * size + b] + matrix[b * size + a]
                matrix[a * size + b] = matrix[b * size + a] = both
    for a in range(size if K > 1 else 0):
        own = a % K
        for first in range(a * size, a * size + size, K):
            if tasks:
                fill(own, 0.0, at(matrix, first))
                fill(K - own - 1, 0.0, at(matrix, first + own + 1))
                continue
            others = matrix[first + own] = 0.0
            for cell in range(first, first + K):
                others += matrix[cell]
                matrix[cell] = -matrix[cell]
            matrix[first + own] = others


@kernel
def completion() -> Any:
    def loop(matrix: Table, K: int, tasks: bool) -> None:
        complete(flat(matrix), len(matrix), K, tasks)

    return loop


def hessian(rows: Rows, columns: Array) -> Array:
    """Of all rows at their last evaluation, in some columns less their shift, and the intercept."""
    places = np.full(rows.d * (len(columns) < rows.d), -1.0)
    if len(places):
        places[columns] = np.arange(len(columns))
    rows.task, rows.width, rows.only, rows.share = GRAM, len(columns), -1, 1.0
    matrix = np.empty(((len(columns) + 1) * rows.K,) * 2)
    rows.gather(places, matrix.ravel())
    if not rows.completed:
        completion()(matrix, rows.K, rows.quadratic)
    return matrix


def gram_matrix(problem: Any, weights: Array | None = None) -> Array:
    """Σ weight·v·vᵀ over a local problem's rows, for v = (row − shift, 1)."""
    weights = problem.design.weights if weights is None else floats(weights)
    rows = problem.rows.but(K=1, weights=weights, curvatures=np.ones((problem.n, 1)), slots=0)
    return hessian(rows, np.arange(rows.d))
