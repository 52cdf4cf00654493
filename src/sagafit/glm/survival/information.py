"""The Hessian, as a sum of outer products: one for each union, of its children's difference.

It is Welford's way to a covariance, so nothing cancels, and a column that is constant in every risk
set gets an exact zero.
"""

import math
from typing import Any

import numpy as np

from sagafit.glm.matrix.precise import room_for_a_row
from sagafit.glm.rows import CURVATURE, SHIFT, Rows
from sagafit.glm.survival.flows import Flows, curvature, mean
from sagafit.jit import Array, inline, kernel
from sagafit.jit.blas import LOWER, N, dsyrk, fill
from sagafit.jit.intrinsics import at, flat, keep
from sagafit.jit.struct import Pointer, Vector, invoke

_BLOCK = 256  # unions


@kernel
def information() -> Any:
    def loop(flows: Flows, rows: Rows, start: int, stop: int, places: Vector, out: Vector) -> float:
        """Add some unions, which follow those of the last call. See `gram` for the arguments."""
        n, width, children, last = rows.n, rows.width, flows.children, flows.unions.shape[1] - 1
        own = np.empty(0 if len(flows.means) else flows.slots * width)
        means, size = flat(flows.means) if len(flows.means) else flat(own), width + 1
        block, leaves = np.zeros((min(_BLOCK, stop - start), size)), np.empty((2, width))
        (columns, values), count, weight = room_for_a_row(rows.matrix), 0, 0.0
        for j in range(start, stop):
            weight += curvature(flows, j)
            following = 2 * min(j + 1, stop - 1)
            repeated = children[following] == children[2 * j] and j + 1 < stop
            if repeated and children[following + 1] == children[2 * j + 1] and not flows.places[j]:
                continue  # Efron's terms of one time share a difference
            sides = flat(leaves), at(leaves, width)
            for side in range(2):
                node, coming = children[2 * j + side], children[2 * min(j + 6, last) + side]
                if node <= n:
                    _read(rows, node, min(coming, n - 1), places, columns, values, sides[side])
            a, b = int(children[2 * j]) - n - 1, int(children[2 * j + 1]) - n - 1
            left = sides[0] if a < 0 else at(means, flows.places[a] * width)
            right = sides[1] if b < 0 else at(means, flows.places[b] * width)
            v, joint = at(block, count * size), at(means, flows.places[j] * width)
            p, q, root = flows.p[j], flows.q[j], math.sqrt(weight)
            for m in range(width):
                v[m] = root * (left[m] - right[m])
            for m in range(width):
                joint[m] = mean(p, q, left[m], right[m])
            count, weight = count + (weight > 0), 0.0
            if count == len(block) or j == stop - 1:
                dsyrk(LOWER, N, size, count, 1.0, flat(block), size, 1.0, flat(out), size)
                count = 0
        out[-1] = rows.sums[CURVATURE]  # the intercept has none, and no slope to move it
        keep(own)
        keep(leaves)
        return 0.0

    return loop


@inline
def _read(
    rows: Rows, i: int, coming: int, places: Vector, columns: Array, values: Array, out: Pointer
) -> None:
    matrix, shift = rows.matrix, at(rows.columns, SHIFT * (rows.d + 1))
    stored = 0
    if i < rows.n:
        stored = int(invoke(matrix.read_row, matrix, int(i), int(coming), columns, flat(values)))
    if stored and matrix.dense and not len(places):
        for m in range(stored):
            out[m] = values[m] - shift[m]
        return
    fill(rows.width, 0.0, out)
    for position in range(stored):
        j = columns[position]
        place = int(places[j]) if len(places) else int(j)
        if place >= 0:
            out[place] = values[position] - shift[j]


@kernel
def slots() -> Any:
    def loop(children: Array, n: int) -> Array:
        """A place for each union's mean, until its last parent has read it. 0 if it has none."""
        count = len(children)
        last, places = np.zeros(n + 1 + count, np.uint32), np.zeros(count, np.uint32)
        for j in range(count):
            last[children[j, 0]] = last[children[j, 1]] = j
        free, spare, used = np.empty(count, np.uint32), 0, 0
        for j in range(count):
            if last[n + 1 + j]:
                places[j] = free[spare - 1] if spare else used + 1
                spare, used = max(spare - 1, 0), used + (spare == 0)
            for child in children[j]:
                if child > n and last[child] == j:
                    free[spare], spare = places[child - n - 1], spare + 1
        return places

    return loop
