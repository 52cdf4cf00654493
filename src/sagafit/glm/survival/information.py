"""The Hessian, as a sum of outer products: one for each union, of its children's difference.

It is Welford's way to a covariance, so nothing cancels, and a column that is constant in every risk
set gets an exact zero.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm.matrix.precise import room_for_a_row
from sagafit.glm.rows import CURVATURE, SHIFT, Rows
from sagafit.glm.survival.flows import Flows, curvature
from sagafit.jit import Array, inline, kernel
from sagafit.jit.blas import LOWER, N, axpy, dsyrk, fill
from sagafit.jit.intrinsics import at, flat, fma, keep
from sagafit.jit.struct import Pointer, Vector, invoke

_BLOCK = 256  # unions
_AHEAD = 16  # children between a row's prefetch and its use


@kernel
def information() -> Any:
    def loop(
        flows: Flows,
        rows: Rows,
        first: int,
        start: int,
        stop: int,
        places: Vector,
        means: Vector,
        out: Vector,
    ) -> float:
        """Find the means of the unions from `first`, and add those from `start`, like `gram`.

        `means` hold those of earlier unions. They may be empty if there are none.
        """
        n, width, children, size = rows.n, rows.width, flows.children, rows.width + 1
        block, leaves = np.zeros((min(_BLOCK, stop - first), size)), np.empty(2 * width)
        (columns, values), count, weight = room_for_a_row(rows.matrix), 0, 0.0
        means = means if len(means) else np.empty(flows.slots * width)
        room, kept, last = (flat(leaves), at(leaves, width)), flat(means), 2 * stop - 1
        for j in range(first, stop):
            a, b = children[2 * j], children[2 * j + 1]
            weight += curvature(flows, j) if j >= start else 0.0
            repeats = not flows.places[j] and j + 1 < stop
            if repeats and children[2 * j + 2] == a and children[2 * j + 3] == b:
                continue  # Efron's terms of one time share a difference
            left = room[0] if a <= n else at(kept, flows.places[a - n - 1] * width)
            right = room[1] if b <= n else at(kept, flows.places[b - n - 1] * width)
            if a <= n:
                _read(rows, a, children[min(2 * j + _AHEAD, last)], places, columns, values, left)
            if b <= n:
                coming = children[min(2 * j + _AHEAD + 1, last)]
                _read(rows, b, coming, places, columns, values, right)
            v, joint = at(block, count * size), at(kept, flows.places[j] * width)
            p, q, root = flows.p[j], flows.q[j], math.sqrt(weight)
            heavier, share = (right, p) if p < q else (left, -q)
            for m in range(uint64(width)):
                difference = left[m] - right[m]
                v[m], joint[m] = root * difference, fma(share, difference, heavier[m])
            count, weight = count + (weight > 0), 0.0
            if count == len(block) or (count and j == stop - 1):
                dsyrk(LOWER, N, size, count, 1.0, flat(block), size, 1.0, flat(out), size)
                count = 0
        if start == first == 0:  # the intercept has no curvature, but no slope to move it
            out[-1] = rows.sums[CURVATURE]
        keep(leaves)
        keep(means)
        return 0.0

    return loop


@inline
def _read(
    rows: Rows, i: int, coming: int, places: Vector, columns: Array, values: Array, out: Pointer
) -> None:
    """A row less the shift, or zeros for the empty set."""
    matrix, shift, stored = rows.matrix, at(rows.columns, SHIFT * (rows.d + 1)), 0
    whole, coming = matrix.dense and not len(places) and i < rows.n, min(coming, rows.n - 1)
    if i < rows.n:
        target = out if whole else flat(values)
        stored = int(invoke(matrix.read_row, matrix, np.int64(i), coming, columns, target))
    if whole:
        axpy(stored, -1.0, shift, out)
        return
    fill(rows.width, 0.0, out)
    for position in range(stored):
        j = columns[position]
        place = int(places[j]) if len(places) else np.int64(j)
        if place >= 0:
            out[place] = values[position] - shift[j]
