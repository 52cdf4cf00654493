"""Finds a direction along which the objective falls for ever, so that there is no optimum.

It is a proof only if no row's loss rises. A row's change counts as zero only within the rounding of
that row's own terms, so a huge cell in one row cannot hide what happens in the others.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from sagafit.glm.matrix import base
from sagafit.glm.matrix.precise import precise_times
from sagafit.glm.problem import Problem
from sagafit.glm.rows import LARGEST
from sagafit.jit import EPSILON, Array

_ROUNDING = 4 * EPSILON
_CLEAR = 1e-12  # a change that is far above rounding
_NOISE = 1e-6  # in a direction that a solver gives
_FAR = 1e100
_TAIL = 20  # how far beyond its target a row's loss must still be falling


def no_optimum(problem: Problem, directions: list[Array]) -> str:
    """The cause, if a single column or one of the directions proves it. Otherwise it is empty."""
    if not problem.loss.no_optimum:
        return ""
    cause = f"There is no optimum: {problem.loss.no_optimum}"
    with np.errstate(all="ignore"):
        column = (
            _leading_column(problem, directions) if problem.coupled else receding_column(problem)
        )
        if column is not None:
            return f"{cause} (see column {column}, counting from 0)."
        for direction in directions:
            free = _unresisted(problem, direction)
            if _recedes(problem, free) or _recedes_but_for_noise(problem, free):
                return f"{cause}."
    return ""


def receding_column(problem: Problem) -> int | None:
    """A column whose coefficient alone recedes, such as a category with one outcome."""
    design, K = problem.design, problem.loss.width
    if not len(problem.penalty.unpenalised):
        return None
    # Entries of one sign make a column's mean large.
    evenness = design.means**2 / (design.mean_squares * design.counts + 1e-290)
    for unit in np.concatenate([-np.eye(K), np.eye(K)]):
        signs = _unresisted(problem, np.outer(np.append(np.sign(design.means), 0), unit))
        merits = evenness * (problem.total(_opposition, unit) == 0) * signs[:-1].any(axis=1)
        column, direction = int(merits.argmax()), np.zeros(problem.shape)
        direction[column] = signs[column] * (merits[column] > 0)
        if _recedes(problem, _unresisted(problem, direction)):
            return column
    return None


def _leading_column(problem: Problem, directions: list[Array]) -> int | None:
    """The column that a direction moves most, if it recedes alone."""
    for direction in directions:
        free = _unresisted(problem, direction)
        column = int((abs(free[:-1, 0]) * problem.design.deviations).argmax())
        alone = free * (np.arange(len(free)) == column)[:, None]
        if _recedes(problem, _unresisted(problem, alone)):
            return column
    return None


def _unresisted(problem: Problem, direction: Array) -> Array:
    """The part of a direction that neither the penalty nor a bound ever resists."""
    free = problem.penalty.unresisted(direction)
    free[-1] *= problem.design.fit_intercept and not problem.coupled
    return free


def _recedes(problem: Problem, direction: Array, tolerance: float = _ROUNDING) -> bool:
    if not (direction.any() and np.isfinite(direction).all()):
        return False
    rising, falling = problem.total(_count_rows, direction, tolerance)
    return rising == 0 < falling


def _recedes_but_for_noise(problem: Problem, direction: Array) -> bool:
    """Drop its tiny entries, then adjust the rest so that the rows it hardly moves stay put."""
    effects = abs(direction) * problem.design.table[LARGEST, :, None]
    snapped = direction * (effects > _NOISE * effects.max())
    if not _recedes(problem, snapped, _NOISE):
        return False
    nearby = itertools.chain([snapped], adjusted(problem, snapped))
    return any(_recedes(problem, _unresisted(problem, v)) for v in nearby)


def adjusted(problem: Problem, direction: Array) -> Iterator[Array]:
    """Directions that come ever closer to leaving still the rows that this one hardly moves.

    It is least squares for a relative change of each entry, with each row scaled by its own size.
    """

    def normal_product(factors: Array) -> Array:
        by = direction * factors.reshape(direction.shape)
        return (direction * problem.total(_normal_product, direction, by)).ravel()

    operator = LinearOperator((direction.size,) * 2, normal_product, dtype=np.float64)
    for _ in range(2):
        errors = cg(operator, normal_product(np.ones(direction.size)), rtol=1e-6, maxiter=50)[0]
        yield (direction := direction - direction * errors.reshape(direction.shape))


def _changes(rows: Problem, direction: Array) -> tuple[Array, Array]:
    """Of the predictions, with the sizes of their terms. Classes are measured from the label."""
    if rows.loss.width > 1:  # what all classes share moves nothing, and must not pass for size
        direction = direction - direction.mean(axis=1, keepdims=True)
    changes, sizes = precise_times(rows.design.matrix, direction)
    if rows.loss.width > 1:
        labels = np.arange(rows.n), rows.y.astype(np.intp)
        changes, sizes = changes - changes[labels][:, None], sizes + sizes[labels][:, None]
    return np.where(rows.design.weights[:, None] > 0, changes, 0.0), sizes


def _count_rows(rows: Any, direction: Array, tolerance: float) -> tuple[int, int]:
    """Those whose loss rises in the end, and those whose loss goes on falling. Or risk sets."""
    changes, sizes = _changes(rows, direction)
    if rows.coupled:
        near, far = (changes.T + share * sizes.T * [[-1], [1]] for share in (tolerance, _CLEAR))
        return int(rows.is_overtaken(*near).sum()), int(rows.is_uneven(*far).sum())
    signs = np.sign(changes) * (abs(changes) > tolerance * sizes)
    # Along dependent columns all changes are rounding, and a few may exceed its bound by chance.
    clear = signs * (abs(changes) > _CLEAR * sizes)
    falling = _rates(rows, clear, _TAIL + abs(rows.y[:, None])) < 0
    return int(_rises(rows, signs).sum()), int(falling.sum())


def _normal_product(rows: Any, direction: Array, by: Array) -> Array:
    """XᵀX·by on the rows that the direction hardly moves, each scaled by the size of its terms."""
    changes, sizes = _changes(rows, direction)
    moves = _changes(rows, by)[0]
    if rows.coupled:  # only differences within a risk set count
        a, b = rows.rivals(changes[:, 0])
        changes, sizes, moves = changes[a] - changes[b], sizes[a] + sizes[b], moves[a] - moves[b]
    tied = (abs(changes) <= _NOISE * sizes) & (sizes > 0)
    u = np.where(tied, moves / sizes / sizes, 0.0)
    if rows.coupled:
        u = (np.bincount(a, u[:, 0], rows.n) - np.bincount(b, u[:, 0], rows.n))[:, None]
    if rows.loss.width > 1:
        u[np.arange(rows.n), rows.y.astype(np.intp)] = -u.sum(axis=1)
    return np.vstack([rows.design.matrix.transposed_times(u), u.sum(axis=0)])


def _opposition(rows: Problem, unit: Array) -> Array:
    """Each column's largest entry among the rows that resist a move of their predictions."""
    resists = _rises(rows, np.tile(unit, (rows.n, 1)))
    return rows.design.matrix.moments(rows.design.weights * resists)[base.LARGEST]


def _rises(rows: Problem, signs: Array) -> Array:
    return signs.any(axis=1) & ~(_rates(rows, signs, _FAR) <= 0)


def _rates(rows: Problem, signs: Array, distance: Array | float) -> Array:
    """How fast each row's loss changes, that far out."""
    return np.einsum("ik,ik->i", rows.loss.terms(distance * signs, rows.y).slope, signs)
