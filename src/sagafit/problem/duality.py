"""The duality gap: a bound on how far a point's objective is above the optimum.

A dual point is a slope for each row. It starts as the loss's slopes at the point, is corrected in
proportion to each row's curvature until it is orthogonal to all that is unpenalised, and is then
scaled into the domain of the penalty's conjugate. docs/certificate.md has the formulas.
"""

import math

import numpy as np

from sagafit.jit import Array
from sagafit.losses.base import Terms
from sagafit.problem.curvature import Curvature
from sagafit.problem.curvature.explicit import intercept_inverse
from sagafit.problem.linear import EPSILON, LinearProblem, Point

_CORRECTIONS = 4


def duality_gap(problem: LinearProblem, point: Point, hessian: Curvature | None = None) -> float:
    """A proven bound on the excess. With the Hessian at the point, it is tight near the optimum."""
    if not math.isfinite(point.objective):
        return math.inf
    design, w = problem.design, point.x[:-1]
    terms, slopes, gradient = problem.terms(point.z), point.slopes, point.gradient
    gap, moved = math.inf, w
    for corrections in range(_CORRECTIONS + 1):
        allowance = _allowance(problem, slopes)
        if (abs(gradient[-1]) <= allowance[-1]).all():
            residual = problem.penalty.residual(w, gradient[:-1])
            forgiven = gradient[:-1] - np.clip(residual, -allowance[:-1], allowance[:-1])
            gap = _scaled_gap(problem, point, terms, slopes, forgiven)
            if hessian is None or (corrections and gap < point.objective):
                break
        if corrections == _CORRECTIONS:
            break
        if hessian:
            direction = _correction(problem, hessian, w, moved, gradient, allowance)
            moved, change = moved + direction[:-1], design.predict(direction)
        else:
            bend = problem.loss.mean_hessian(terms, problem.y, design.weights)
            change = np.broadcast_to(-intercept_inverse(bend) @ gradient[-1], slopes.shape)
        slopes = slopes + problem.loss.hessian_times(terms, problem.y, change)
        gradient = design.pull_back(slopes)
    # No loss or penalty is negative, so the objective bounds its own excess.
    return min(max(gap, 0.0) + 8 * EPSILON * point.objective, point.objective)


def estimated_gap(problem: LinearProblem, point: Point) -> float:
    """About what `duality_gap` gives without a Hessian, from no pass over the rows. Not a bound."""
    penalty, w = problem.penalty, point.x[:-1]
    gradient = problem.design.centred(point.gradient)
    gap = penalty.fenchel_gap(w, gradient)
    if penalty.l1:
        scale = penalty.shrinkage(gradient)
        gap = min(gap, penalty.fenchel_gap(w, scale * gradient) + (1 - scale) ** 2 * point.objective)
    return min(gap, point.objective)


def newton_direction(problem: LinearProblem, point: Point, hessian: Curvature) -> Array:
    """Newton's step from the point, with its zeros held."""
    allowance = _allowance(problem, point.slopes)
    return _correction(problem, hessian, point.x[:-1], point.x[:-1], point.gradient, allowance)


def _correction(
    problem: LinearProblem, hessian: Curvature, w: Array, moved: Array, gradient: Array, allowance: Array
) -> Array:
    penalty, residual, free = problem.penalty, gradient.copy(), (w != 0) | problem.penalty.smooth
    residual[:-1] = (gradient[:-1] + penalty.l2 * moved + penalty.l1 * np.sign(w)) * free
    excess = np.max(abs(residual) / (allowance + 1e-290))
    return hessian.solve(residual, free, np.clip(0.1 / (excess + 1e-290), 1e-9, 0.1))


def _allowance(problem: LinearProblem, slopes: Array) -> Array:
    """The rounding in a column's product with the slopes, within which an equality holds."""
    design = problem.design
    length = math.sqrt((design.weights @ (slopes * slopes)).sum())
    column_lengths = np.sqrt(np.append(design.mean_squares, 1.0))
    return (16 + math.sqrt(problem.n)) * EPSILON * length * column_lengths[:, None]


def _scaled_gap(
    problem: LinearProblem, point: Point, terms: Terms, slopes: Array, gradient: Array
) -> float:
    """The gap as a sum of Fenchel–Young differences, none of which is negative."""
    penalty, gap = problem.penalty, math.inf
    for scale in (1.0, penalty.shrinkage(gradient)):
        of_penalty = penalty.fenchel_gap(point.x[:-1], scale * gradient)
        if scale > 0 and of_penalty < gap / 2:
            scaled = scale * slopes
            of_rows = problem.loss.conjugates(scaled, problem.y)
            of_rows += terms.value - np.einsum("ik,ik->i", scaled, point.z)
            gap = min(gap, of_penalty + float(problem.design.weights @ of_rows))
    return gap
