"""The pass that adds up the sparse Hessian."""

from typing import Any

import numpy as np
import scipy.sparse

from sagafit.glm.fixed_effects.layout import Layout
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SHIFT
from sagafit.jit import Array, Formulas, floats, kernel
from sagafit.jit.intrinsics import at, flat, keep


def parts(rows: Problem, weights: Array, layout: Layout) -> tuple[Array, Any]:
    """Of Σ weight·v·vᵀ over some rows: the dense columns and then the diagonal, and the pairs.

    Each pair of the other columns is held once, in a sparse matrix whose columns are the rest.
    """
    matrix, size, each = rows.design.matrix, rows.shape[0], layout.widest * (layout.widest - 1) // 2
    given = floats(weights), np.array(layout.places), rows.design.table[SHIFT]
    values, ends = np.empty(rows.n * each + 1), np.empty((rows.n * each + 1, 2), np.int32)
    loop, spans = _add_up(matrix.formulas()), []

    def part(start: int, stop: int) -> Array:
        block, first = np.zeros((size, len(layout.dense) + 1)), start * each
        count = loop(matrix.arrays, start, stop, *given, block, values[first:], ends[first:])
        spans.append((first, first + count))
        return block

    block = matrix.pool.sum(part, matrix.n, 4 * matrix.stored)
    shape = size, len(layout.rest)
    return block, scipy.sparse.csr_array(
        _compress()(values, ends, np.sort(spans, 0), *shape), shape
    )


@kernel
def _add_up(rows: Formulas) -> Any:
    def loop(
        X: Any,
        start: int,
        stop: int,
        weights: Array,
        kinds: Array,
        shifts: Array,
        block: Array,
        values: Array,
        ends: Array,
    ) -> int:
        places, shift, width = flat(kinds), flat(shifts), block.shape[1] - 1
        indices, room = np.empty(width + 9, np.int64), np.empty(width + 9)
        dense, numbers, sparse, entries = at(indices, 8), at(room, 8), flat(indices), flat(room)
        corner, count, intercept = np.zeros((width, width)), 0, kinds[-1] >= 0
        for i in range(start, stop):
            weight, held, others = weights[i], 0, 0
            first, last = rows.span(X, i)
            for position in range(first, last if weight > 0 else first):
                j, value = rows.entry(X, i, position)
                if places[j] >= 0:
                    dense[held], numbers[held], held = places[j], value - shift[j], held + 1
                else:
                    sparse[others], entries[others], others = j, value, others + 1
            dense[held], numbers[held], held = width - 1, 1.0, held + (intercept and weight > 0)
            for a in range(held):
                line, factor = at(corner, dense[a] * width), weight * numbers[a]
                for b in range(a + 1):
                    line[dense[b]] += factor * numbers[b]
            for a in range(others):
                own, factor = sparse[a], weight * entries[a]
                line = at(block, own * (width + 1))
                line[width] += factor * entries[a]
                for b in range(held):
                    line[dense[b]] += factor * numbers[b]
                for b in range(a):  # a diagonal column is always the pair's row
                    pair, flat(values)[count] = at(ends, 2 * count), factor * entries[b]
                    pair[0] = own if places[own] > places[sparse[b]] else sparse[b]
                    pair[1], count = -2 - min(places[own], places[sparse[b]]), count + 1
        for a, member in enumerate(np.flatnonzero(kinds >= 0)):
            block[member, width] = corner[a, a]
            for b in range(width):
                block[member, b] = corner[a, b] + corner[b, a] * (a != b)
        keep(indices)
        keep(room)
        return count

    return loop


@kernel
def _compress() -> Any:
    def loop(values: Array, ends: Array, spans: Array, n: int, d: int) -> Any:
        """To CSR, with equal pairs added. SciPy would also sort each row, which takes longer."""
        starts, pairs = np.zeros(n + 2, np.int64), flat(ends)
        cursors = at(starts, 1)
        for first, last in spans:
            for m in range(first, last):
                cursors[pairs[2 * m] + 1] += 1
        for j in range(n):
            cursors[j + 1] += cursors[j]
        sums, columns = np.empty(cursors[n]), np.empty(cursors[n], np.int32)
        for first, last in spans:
            for m in range(first, last):
                place = cursors[pairs[2 * m]]
                flat(sums)[place], flat(columns)[place] = values[m], pairs[2 * m + 1]
                cursors[pairs[2 * m]] += 1
        latest, kept, first = np.full(d, -1), 0, 0  # each column's last place
        for j in range(n):
            for m in range(first, cursors[j]):
                column, value = flat(columns)[m], flat(sums)[m]
                if flat(latest)[column] >= starts[j]:
                    flat(sums)[flat(latest)[column]] += value
                else:
                    flat(sums)[kept], flat(columns)[kept] = value, column
                    flat(latest)[column], kept = kept, kept + 1
            first, cursors[j] = cursors[j], kept
        keep(latest)
        return sums[:kept], columns[:kept], starts[:-1].astype(np.int32)

    return loop
