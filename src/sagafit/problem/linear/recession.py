"""Finds a direction along which the objective falls for ever, so that there is no optimum."""

import numpy as np

from sagafit.jit import Array
from sagafit.problem.linear.objective import LinearProblem

_NEGLIGIBLE = 1e-8  # of the largest change in a prediction
_FAR = 1e12


def recedes(problem: LinearProblem, change: Array, rows: slice = slice(None)) -> bool:
    """Whether no row's loss ever rises as this change of its predictions is repeated."""
    weighted = problem.design.weights[rows] > 0
    change = _relative(change[weighted])
    largest = spread_of(change)
    if not 0 < largest < np.inf:
        return False
    change = np.round(change / largest / _NEGLIGIBLE) * _NEGLIGIBLE
    return not _rises(problem, change, problem.y[rows][weighted]).any()


def receding_column(problem: LinearProblem) -> int | None:
    """A column whose coefficient alone recedes, such as a category with one outcome."""
    design, K = problem.design, problem.loss.width
    for unit in np.concatenate([-np.eye(K), np.eye(K)]):
        resists = _rises(problem, np.tile(unit, (problem.n, 1)), problem.y)
        unopposed = design.matrix.moments(design.weights * resists)[2] == 0
        # Entries of one sign make a column's mean large.
        evenness = unopposed * design.means**2 / (design.mean_squares * design.counts + 1e-290)
        column = int(evenness.argmax())
        direction = np.zeros(problem.shape)
        direction[column] = unit * np.sign(design.means[column]) * unopposed[column]
        direction[:-1] = problem.penalty.project(direction[:-1])
        if direction.any() and recedes(problem, design.predict(direction)):
            return column
    return None


def spread_of(change: Array) -> float:
    """The largest change of a prediction. Among classes, only differences count."""
    return float(np.max(abs(_relative(change)), initial=0.0))


def _relative(change: Array) -> Array:
    return change - change.max(axis=1, keepdims=True) if change.shape[1] > 1 else change


def _rises(problem: LinearProblem, change: Array, y: Array) -> Array:
    slopes = problem.loss.terms(_FAR * change, y).slope
    return np.einsum("ik,ik->i", slopes, change) > _NEGLIGIBLE / 1e3
