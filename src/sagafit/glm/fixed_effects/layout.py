"""Sorts the columns into three kinds, by which of them share rows."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from sagafit.glm.design import Design
from sagafit.glm.problem import Problem
from sagafit.jit import Array, Formulas, kernel

MANY = 1000  # columns, from which a sparse Hessian is quicker than a whole one
MOST_DENSE = 500  # columns
_WIDEST = 6  # entries of a row outside the dense columns
DIAGONAL = -1


class Layout(NamedTuple):
    """The diagonal columns share no row with each other, as the levels of one factor do not.

    Attributes:
        places: For each column and the intercept: k for the k-th dense column, `DIAGONAL`, or
            −2 − k for the k-th of the rest.
        dense: The columns with many entries, such as numbers, and the intercept if there is one.
        rest: The levels of the other large factors.
        widest: The most entries that a row has outside the dense columns.
    """

    places: Array
    dense: Array
    rest: Array
    widest: int


_LAYOUTS: weakref.WeakKeyDictionary[Design, Layout | None] = weakref.WeakKeyDictionary()


def layout_of(problem: Problem) -> Layout | None:
    """None unless there are many columns, and each row has few outside the dense ones."""
    design = problem.design
    if design.matrix.dense or problem.shape[0] <= MANY or problem.shape[1] > 1 or problem.coupled:
        return None
    if design not in _LAYOUTS:
        _LAYOUTS[design] = _sorted(problem)
    return _LAYOUTS[design]


def _sorted(problem: Problem) -> Layout | None:
    counts, d = problem.design.counts, problem.shape[0] - 1
    # A dense column costs about d in the Hessian, and another one as much as its entries.
    least = max(min(d, problem.n) / 2, np.sort(counts)[-min(MOST_DENSE, d)] + 1)
    dense = counts >= least
    if counts[~dense].sum() > _WIDEST * problem.n or counts[~dense].max() == problem.n:
        return None
    masks, widths = zip(*problem.each(_diagonal, dense, np.array(counts)), strict=True)
    if max(widths) > _WIDEST or problem.n * max(widths) ** 2 > 2**32:
        return None
    rest, places = np.flatnonzero(~(dense | np.all(masks, axis=0))), np.full(d + 1, DIAGONAL)
    columns = np.flatnonzero(np.append(dense, problem.design.fit_intercept))
    places[columns], places[rest] = np.arange(len(columns)), -2 - np.arange(len(rest))
    return Layout(places.astype(np.int32), columns, rest, max(widths))


def _diagonal(rows: Problem, dense: Array, counts: Array) -> tuple[Array, int]:
    matrix, states = rows.design.matrix, np.where(dense, 0, 2).astype(np.int8)
    widest = _disjoint(matrix.formulas())(matrix.arrays, matrix.n, states, np.array(counts))
    return states == 2, widest


@kernel
def _disjoint(rows: Formulas) -> Any:
    def loop(X: Any, n: int, states: Array, counts: Array) -> int:
        """Of two candidates (2) in a row, the one with more entries goes to the rest (1)."""
        widest = 0
        for i in range(n):
            first, last = rows.span(X, i)
            kept, width = -1, 0
            for position in range(first, last):
                j, _ = rows.entry(X, i, position)
                width += states[j] > 0
                if states[j] == 2:
                    if kept >= 0 and counts[j] >= counts[kept]:
                        states[j] = 1
                        continue
                    if kept >= 0:
                        states[kept] = 1
                    kept = int64(j)
            widest = max(widest, width)
        return widest

    return loop
