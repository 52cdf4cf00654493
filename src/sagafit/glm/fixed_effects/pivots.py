"""Structured Gaussian elimination: rows that are triangular in most of the sparse columns.

A row with one column left that is neither dense nor known becomes that column's pivot. For two
factors the pivot rows are a spanning forest. They fix their columns from the few that are free.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numba import int64

from sagafit.glm.fixed_effects.layout import Layout
from sagafit.glm.matrix.base import read_only
from sagafit.jit import Array, floats, inline, kernel
from sagafit.jit.intrinsics import at, flat, keep


class Pivots(NamedTuple):
    rows: Any  # each has only its own column, earlier ones and free ones
    columns: Array
    weights: Array  # times the curvatures

    def complete(self, directions: Array) -> None:
        """Set the pivot columns' entries, which are 0, so that no pivot row moves."""
        _substitute()(*_arrays(self.rows), np.array(self.columns), directions)

    def carried(self, sizes: Array) -> Array:
        """A bound on the rows' weighted slopes whose gradient has these sizes in the pivots."""
        return _carry()(*_arrays(self.rows), np.array(self.columns), sizes.copy())


def peeled(X: Any, weights: Array, layout: Layout, least: Array) -> Pivots:
    """A pivot's weight times its square is above its column's `least`."""
    known, chosen = np.uint8(layout.places[:-1] >= 0), np.empty((2, X.shape[1]), np.int64)
    waiting = np.empty((len(weights) * layout.widest + 1, 2), np.uint32)
    count = _peel()(*_arrays(X), floats(weights), least, known, waiting, chosen)
    rows, columns = chosen[:, :count]
    return Pivots(X[rows], columns, weights[rows])


def joined(parts: list[Pivots], layout: Layout) -> Pivots:
    """Of all the rows, from those of some shards."""
    if len(parts) == 1:
        return parts[0]
    rows = scipy.sparse.vstack([part.rows for part in parts], "csr")
    weights = np.concatenate([part.weights for part in parts])
    return peeled(rows, weights, layout, np.zeros(rows.shape[1]))


def _arrays(X: Any) -> list[Array]:
    return [read_only(part) for part in (X.indptr, X.indices, X.data)]


@inline
def _unknown(starts: Array, columns: Array, known: Array, i: int) -> tuple[int, int]:
    """How many of a row's entries are in unknown columns, and the position of one."""
    count = found = 0
    for position in range(flat(starts)[i], flat(starts)[i + 1]):
        unknown = flat(known)[flat(columns)[position]] == 0
        count, found = count + unknown, position if unknown else found
    return count, found


@kernel
def _peel() -> Any:
    def loop(
        starts: Array,
        columns: Array,
        values: Array,
        weights: Array,
        least: Array,
        known: Array,
        waiting: Array,
        chosen: Array,
    ) -> int:
        """A row with several unknown columns waits in a list of each. After the last row, the
        column with the longest list is freed, until none is unknown.

        `waiting` holds the lists: a row, and the place of the next or 0.
        """
        n, d = len(weights), len(known)
        heads, lengths, order = np.zeros(d, np.int64), np.zeros(d, np.int64), np.arange(0)
        links, count, done, last = 1, 0, 0, d  # the count of pivots at which none is unknown
        for turn in range(n + d):
            if turn < n:
                left = _unknown(starts, columns, known, turn)[0] * (weights[turn] > 0)
                for position in range(starts[turn], starts[turn + 1] if left > 1 else 0):
                    j = columns[position]
                    if not known[j]:
                        waiting[links, 0], waiting[links, 1] = turn, heads[j]
                        heads[j], lengths[j], links = links, lengths[j] + 1, links + 1
                if left != 1:
                    continue
                link, waiting[links, 0], waiting[links, 1] = links, turn, 0
            else:
                if turn == n:
                    lengths[known > 0] = 0
                    order, last = _longest_first(lengths), count + (lengths > 0).sum()
                freed = order[turn - n]
                link, known[freed] = 0 if known[freed] else heads[freed], True
                last -= link > 0
            while (link or done < count) and count < last:
                if not link:
                    link, done = heads[chosen[1, done]], done + 1
                    continue
                i, link = int64(waiting[link, 0]), int64(waiting[link, 1])
                left, position = _unknown(starts, columns, known, i)
                own = columns[position]
                if left == 1 and weights[i] * values[position] ** 2 > least[own]:
                    known[own], chosen[0, count], chosen[1, count], count = True, i, own, count + 1
        return count

    return loop


@inline
def _longest_first(lengths: Array) -> Array:
    """To within a factor of four."""
    order, count, top = np.empty(len(lengths), np.int64), 0, lengths.max()
    while count < len(order):
        for j in range(len(order)):
            if top // 4 < lengths[j] <= top or lengths[j] == top:
                order[count], count = j, count + 1
        top //= 4
    return order


@kernel
def _substitute() -> Any:
    def loop(starts: Array, columns: Array, values: Array, pivots: Array, v: Array) -> None:
        width = v.shape[1]
        sums = np.empty(width)
        for i in range(len(pivots)):
            total, pivot, own = flat(sums), 1.0, at(v, pivots[i] * width)
            for k in range(width):
                total[k] = at(v, (len(v) - 1) * width)[k]
            for position in range(starts[i], starts[i + 1]):
                line, value = at(v, columns[position] * width), values[position]
                pivot = value if columns[position] == pivots[i] else pivot
                for k in range(width):
                    total[k] += value * line[k]
            for k in range(width):
                own[k] = -total[k] / pivot
        keep(sums)

    return loop


@kernel
def _carry() -> Any:
    def loop(starts: Array, columns: Array, values: Array, pivots: Array, sizes: Array) -> Array:
        carried = np.empty(len(pivots))
        for i in range(len(pivots) - 1, -1, -1):
            for position in range(starts[i], starts[i + 1]):
                if columns[position] == pivots[i]:
                    carried[i] = sizes[pivots[i]] / abs(values[position])
            for position in range(starts[i], starts[i + 1]):
                sizes[columns[position]] += abs(values[position]) * carried[i]
        return carried

    return loop
