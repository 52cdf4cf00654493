"""The duality gap: a bound on how far a point's objective is above the optimum.

A dual point is a slope for each row. It starts as the loss's slopes at some point, is corrected in
proportion to each row's curvature until it is orthogonal to all that is unpenalised, and is then
scaled into the domain of the penalty's conjugate. docs/certificate.md has the formulas.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm.linear.curvature import Curvature, Hessians
from sagafit.glm.linear.curvature.explicit import intercept_inverse
from sagafit.glm.linear.objective import EPSILON, LinearProblem, Point
from sagafit.jit import Array

_CORRECTIONS = 4


@dataclass
class Slopes:
    """The slopes at `source`, plus their response to each of some moves of x.

    That recipe is all that a shard needs to work out its own rows.
    """

    source: Point
    moves: list[Array] = field(default_factory=list)
    values: Array | None = None
    applied: int = 0  # how many of the moves are in `values`

    def of_rows(self, problem: LinearProblem) -> Array:
        point = problem.here(self.source)
        values = point.slopes if self.values is None else self.values
        for move in self.moves[self.applied :]:
            terms = problem.terms(point)
            if move[:-1].any():
                change = problem.design.predict(move)
            else:
                terms, change = problem.loss.tapered(terms), np.broadcast_to(move[-1], values.shape)
            values = values + problem.loss.hessian_times(terms, problem.y, change)
        self.values, self.applied = values, len(self.moves)
        return values


class Dual(NamedTuple):
    """Slopes that are orthogonal to the intercept, and their gradient in the coefficients."""

    slopes: Slopes
    gradient: Array


def dual_point(
    problem: LinearProblem,
    point: Point,
    hessian: Curvature | None = None,
    start: Array | None = None,
) -> Dual | None:
    """With the Hessian at a point near the optimum, the dual point is nearer still.

    `start` is a slope for each row, to use in place of the loss's wherever it is feasible and
    like the loss's.
    """
    if not math.isfinite(point.objective):
        return None
    penalty, w = problem.penalty, point.x[:-1]
    slopes, gradient, moved = Slopes(point), point.gradient, w
    if start is not None:
        feasible = problem.loss.conjugates(start, problem.y, problem.design.matrix.team) < np.inf
        feasible &= np.einsum("ik,ik->i", start - 0.5 * point.slopes, point.slopes) > 0
        slopes.values = np.where(feasible[:, None], start, point.slopes)
    squares = problem.total(_squares, slopes) if hessian else 0.0
    of_exempt = Hessians(problem).of_exempt(point) if len(penalty.exempt) else None
    for _ in range(_CORRECTIONS):
        if hessian:
            slopes.moves.append(_correction(problem, hessian, w, moved, squares, gradient))
            moved = moved + slopes.moves[-1][:-1]
        if of_exempt:
            _balance_exempt(problem, slopes, of_exempt)
        mean, squares, bend = problem.total(_imbalance, slopes)
        if (abs(mean) > _allowance(problem, squares)[-1] / 4).any():
            # As if the intercept had taken a Newton step.
            slopes.moves.append(np.zeros(problem.shape))
            slopes.moves[-1][-1] = -intercept_inverse(bend) @ mean
        if slopes.moves or start is not None:
            gradient, squares = problem.total(_pulled_back, slopes)
        allowance = _allowance(problem, squares)
        if (abs(gradient[-1]) <= allowance[-1]).all():
            if not of_exempt and _negligible(problem, point, allowance):
                return Dual(slopes, gradient[:-1])
            residual = penalty.residual(w, gradient[:-1])
            forgiven = gradient[:-1] - np.clip(residual, -allowance[:-1], allowance[:-1])
            if (penalty.coercive and not of_exempt) or not penalty.recession(-forgiven).any():
                return Dual(slopes, forgiven)
            if not (hessian or of_exempt):
                break
    return None


def duality_gap(problem: LinearProblem, point: Point, dual: Dual | None) -> float:
    """A proven bound on the excess of any point, as a sum of Fenchel–Young differences."""
    # No loss or penalty is negative, so the objective bounds its own excess.
    if dual is None or not math.isfinite(point.objective):
        return point.objective
    penalty, gap, rounding = problem.penalty, math.inf, 0.0
    for scale in dict.fromkeys([1.0, penalty.shrinkage(point.x[:-1], dual.gradient)]):
        of_penalty = penalty.fenchel_gap(point.x[:-1], scale * dual.gradient)
        if scale > 0 and of_penalty < gap / 2:
            of_rows, curvature = problem.total(_gap_of_rows, point, dual.slopes, scale)
            gap = min(gap, of_penalty + of_rows)
            # Near a small gap, rounding in the predictions has no first-order effect.
            blur = EPSILON * (problem.design.lengths @ abs(point.x))
            rounding = 8 * EPSILON * point.objective + curvature @ blur**2
    return min(max(gap, 0.0) + float(rounding), point.objective)


def estimated_gap(problem: LinearProblem, point: Point) -> float:
    """About the gap without a Hessian, from no pass over the rows. It is not a bound."""
    penalty, w, gradient = problem.penalty, point.x[:-1], problem.design.centred(point.gradient)
    gradient[penalty.exempt] = 0
    gap = penalty.fenchel_gap(w, gradient)
    if (scale := penalty.shrinkage(w, gradient)) < 1:
        gap = min(
            gap, penalty.fenchel_gap(w, scale * gradient) + (1 - scale) ** 2 * point.objective
        )
    return min(gap, point.objective)


def newton_direction(problem: LinearProblem, point: Point, hessian: Curvature) -> Array:
    """Newton's step from the point, with its zeros held."""
    w, squares = point.x[:-1], problem.total(_squares, Slopes(point))
    return _correction(problem, hessian, w, w, squares, point.gradient)


def _correction(
    problem: LinearProblem,
    hessian: Curvature,
    w: Array,
    moved: Array,
    squares: float,
    gradient: Array,
) -> Array:
    penalty, residual = problem.penalty, gradient.copy()
    (free, slope), bend = penalty.face(w), penalty.bend(w)
    slope = slope + bend.times(moved - w) if bend else slope
    residual[:-1] = (gradient[:-1] + penalty.l2 * moved + slope) * free
    too_large = np.max(abs(residual) / (_allowance(problem, squares) + 1e-290))
    return hessian.solve(residual, free, 0.1 / min(max(too_large, 1), 1e8), bend)


def _balance_exempt(problem: LinearProblem, slopes: Slopes, hessian: Curvature) -> None:
    """As if the intercept and the unpenalised columns had taken a Newton step."""
    exempt, move = problem.penalty.exempt, np.zeros(problem.shape)
    free, _ = problem.penalty.columns(exempt).face(slopes.source.x[exempt])
    gradient = problem.total(_exempt_gradient, slopes, exempt)
    move[np.append(exempt, -1)] = hessian.solve(gradient, free, 0.0, None)
    slopes.moves.append(move)


def _negligible(problem: LinearProblem, point: Point, allowance: Array) -> bool:
    """Whether the l2 term is so strong that rounding in the gradient cannot show in the gap."""
    return bool(
        np.vdot(allowance, allowance) < EPSILON * point.objective * np.min(problem.penalty.l2)
    )


def _allowance(problem: LinearProblem, squares: float) -> Array:
    """The rounding in each column's product with the slopes, within which an equality holds."""
    length = math.sqrt(squares)
    return (16 + math.sqrt(problem.n)) * EPSILON * length * problem.design.lengths[:, None]


# Sums over rows, for `LinearProblem.total`.


def _squares(rows: LinearProblem, slopes: Slopes) -> float:
    values = slopes.of_rows(rows)
    return float(np.einsum("i,ik,ik->", rows.design.weights, values, values))


def _imbalance(rows: LinearProblem, slopes: Slopes) -> tuple[Any, ...]:
    weights = rows.design.weights
    mean = weights @ slopes.of_rows(rows) * rows.design.fit_intercept
    return (
        mean,
        _squares(rows, slopes),
        rows.loss.mean_hessian(rows.loss.tapered(rows.terms(slopes.source)), rows.y, weights),
    )


def _pulled_back(rows: LinearProblem, slopes: Slopes) -> tuple[Array, float]:
    return rows.design.pull_back(slopes.of_rows(rows)), _squares(rows, slopes)


def _exempt_gradient(rows: LinearProblem, slopes: Slopes, exempt: Array) -> Array:
    return rows.design.few_columns(exempt).pull_back(slopes.of_rows(rows))


def _gap_of_rows(
    rows: LinearProblem, point: Point, slopes: Slopes, scale: float
) -> tuple[float, Array]:
    design, point = rows.design, rows.here(point)
    terms, scaled = (
        rows.terms(point),
        slopes.of_rows(rows) if scale == 1 else scale * slopes.of_rows(rows),
    )
    gaps = rows.loss.conjugates(scaled, rows.y, design.matrix.team)
    gaps += terms.value
    gaps -= np.einsum("ik,ik->i", scaled, point.z)
    return float(design.weights @ gaps), design.weights @ terms.curvature
