"""The duality gap: a bound on how far a point's objective is above the optimum.

A dual point is a slope for each row. It starts as the loss's slopes at some point, is corrected in
proportion to each row's curvature until it is orthogonal to all that is unpenalised, and is then
scaled into the domain of the penalty's conjugate. docs/certificate.md has the formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from sagafit.jit import Array
from sagafit.losses.base import Terms
from sagafit.problem.linear.curvature import Curvature
from sagafit.problem.linear.curvature.explicit import intercept_inverse
from sagafit.problem.linear.objective import EPSILON, LinearProblem, Point

_CORRECTIONS = 4


class Dual(NamedTuple):
    """Slopes that are orthogonal to the intercept, and their gradient in the coefficients."""

    slopes: Array
    gradient: Array


def dual_point(
    problem: LinearProblem, point: Point, hessian: Curvature | None = None
) -> Dual | None:
    """With the Hessian at a point near the optimum, the dual point is nearer still."""
    if not math.isfinite(point.objective):
        return None
    design, penalty, w = problem.design, problem.penalty, point.x[:-1]
    terms, slopes, gradient, moved = problem.terms(point), point.slopes, point.gradient, w
    for _ in range(_CORRECTIONS):
        if hessian:
            direction = _correction(problem, hessian, w, moved, slopes, gradient)
            moved = moved + direction[:-1]
            slopes = slopes + problem.loss.hessian_times(
                terms, problem.y, design.predict(direction)
            )
        slopes = _balanced(problem, terms, slopes)
        gradient = gradient if slopes is point.slopes else design.pull_back(slopes)
        allowance = _allowance(problem, slopes)
        if (abs(gradient[-1]) <= allowance[-1]).all():
            residual = penalty.residual(w, gradient[:-1])
            forgiven = gradient[:-1] - np.clip(residual, -allowance[:-1], allowance[:-1])
            if penalty.coercive or penalty.shrinkage(forgiven) > 0:
                return Dual(slopes, forgiven)
            if not hessian:
                break
    return None


def duality_gap(problem: LinearProblem, point: Point, dual: Dual | None) -> float:
    """A proven bound on the excess of any point, as a sum of Fenchel–Young differences."""
    # No loss or penalty is negative, so the objective bounds its own excess.
    if dual is None or not math.isfinite(point.objective):
        return point.objective
    penalty, design, gap = problem.penalty, problem.design, math.inf
    terms = problem.terms(point)
    for scale in (1.0, penalty.shrinkage(dual.gradient)):
        of_penalty = penalty.fenchel_gap(point.x[:-1], scale * dual.gradient)
        if scale > 0 and of_penalty < gap / 2:
            scaled = dual.slopes if scale == 1 else scale * dual.slopes
            of_rows = problem.loss.conjugates(scaled, problem.y, design.matrix.team)
            of_rows += terms.value
            of_rows -= np.einsum("ik,ik->i", scaled, point.z)
            gap = min(gap, of_penalty + float(design.weights @ of_rows))
    # Near a small gap, rounding in the predictions has no first-order effect.
    blur = EPSILON * (design.lengths @ abs(point.x))
    rounding = 8 * EPSILON * point.objective + design.weights @ terms.curvature @ blur**2
    return min(max(gap, 0.0) + float(rounding), point.objective)


def estimated_gap(problem: LinearProblem, point: Point) -> float:
    """About the gap without a Hessian, from no pass over the rows. It is not a bound."""
    penalty, w, gradient = problem.penalty, point.x[:-1], problem.design.centred(point.gradient)
    gap = penalty.fenchel_gap(w, gradient)
    if penalty.l1:
        scale = penalty.shrinkage(gradient)
        gap = min(
            gap, penalty.fenchel_gap(w, scale * gradient) + (1 - scale) ** 2 * point.objective
        )
    return min(gap, point.objective)


def newton_direction(problem: LinearProblem, point: Point, hessian: Curvature) -> Array:
    """Newton's step from the point, with its zeros held."""
    return _correction(problem, hessian, point.x[:-1], point.x[:-1], point.slopes, point.gradient)


def _correction(
    problem: LinearProblem,
    hessian: Curvature,
    w: Array,
    moved: Array,
    slopes: Array,
    gradient: Array,
) -> Array:
    penalty, residual, free = problem.penalty, gradient.copy(), (w != 0) | problem.penalty.smooth
    residual[:-1] = (gradient[:-1] + penalty.l2 * moved + penalty.l1 * np.sign(w)) * free
    too_large = np.max(abs(residual) / (_allowance(problem, slopes) + 1e-290))
    return hessian.solve(residual, free, accuracy=0.1 / min(max(too_large, 1), 1e8))


def _balanced(problem: LinearProblem, terms: Terms, slopes: Array) -> Array:
    """Slopes whose mean is zero, as if the intercept had taken a Newton step."""
    weights, loss = problem.design.weights, problem.loss
    if not problem.design.fit_intercept:
        return slopes
    mean = weights @ slopes
    if (abs(mean) <= _allowance(problem, slopes)[-1] / 4).all():
        return slopes
    change = -intercept_inverse(loss.mean_hessian(terms, problem.y, weights)) @ mean
    return slopes + loss.hessian_times(terms, problem.y, np.broadcast_to(change, slopes.shape))


def _allowance(problem: LinearProblem, slopes: Array) -> Array:
    """The rounding in each column's product with the slopes, within which an equality holds."""
    length = math.sqrt(np.einsum("i,ik,ik->", problem.design.weights, slopes, slopes))
    return (16 + math.sqrt(problem.n)) * EPSILON * length * problem.design.lengths[:, None]
