"""Finds a direction along which the objective falls for ever, so that there is no optimum."""

import math

import numpy as np

from sagafit.glm.linear.objective import LinearProblem, Point
from sagafit.jit import Array

_NEGLIGIBLE = 1e-8  # of the largest change in a prediction
_FAR = 1e12


def follow(problem: LinearProblem, direction: Array | Point) -> tuple[float, bool]:
    """The largest change of a prediction, and whether no row's loss ever rises as it repeats.

    A point stands for the direction from zero to it. Among classes, only differences count.
    """
    largest, rising = np.max(list(problem.each(_changes, direction)), axis=0)
    return float(largest), bool(0 < largest < np.inf and rising < _NEGLIGIBLE * largest / 4)


def receding_column(problem: LinearProblem) -> int | None:
    """A column whose coefficient alone recedes, such as a category with one outcome."""
    design, K = problem.design, problem.loss.width
    for unit in np.concatenate([-np.eye(K), np.eye(K)]):
        unopposed = problem.total(_opposition, unit) == 0
        # Entries of one sign make a column's mean large.
        evenness = unopposed * design.means**2 / (design.mean_squares * design.counts + 1e-290)
        signs = np.sign(design.means)[:, None] * unit
        evenness *= problem.penalty.recession(signs).any(axis=1)
        column = int(evenness.argmax())
        direction = np.zeros(problem.shape)
        direction[column] = signs[column] * (evenness[column] > 0)
        if direction.any() and follow(problem, direction)[1]:
            return column
    return None


def _changes(rows: LinearProblem, direction: Array | Point) -> tuple[float, float]:
    """The largest change among all rows, and among those whose loss rises."""
    if isinstance(direction, Point):
        change = rows.here(direction).z - rows.offset if rows.has_offset else rows.here(direction).z
        largest, rising = _extremes(rows, change[:64])
        if rising > 1e-3 * largest:  # as is usual, and quick to see
            return largest, math.inf
    else:
        change = rows.design.predict(direction)
    return _extremes(rows, change)


def _extremes(rows: LinearProblem, change: Array) -> tuple[float, float]:
    weighted = np.flatnonzero(rows.design.weights[: len(change)])
    change = change[weighted]
    change = change - change.max(axis=1, keepdims=True) if change.shape[1] > 1 else change
    sizes = abs(change).max(axis=1)
    largest = float(sizes.max(initial=0.0))
    if not 0 < largest < np.inf:
        return largest, 0.0
    rises = _rises(rows, np.round(change / largest / _NEGLIGIBLE) * _NEGLIGIBLE, rows.y[weighted])
    return largest, float(sizes[rises].max(initial=0.0))


def _opposition(rows: LinearProblem, unit: Array) -> Array:
    resists = _rises(rows, np.tile(unit, (rows.n, 1)), rows.y)
    return rows.design.matrix.moments(rows.design.weights * resists)[2]


def _rises(rows: LinearProblem, change: Array, y: Array) -> Array:
    slopes = rows.loss.terms(_FAR * change, y).slope
    return np.einsum("ik,ik->i", slopes, change) > _NEGLIGIBLE / 1e3
