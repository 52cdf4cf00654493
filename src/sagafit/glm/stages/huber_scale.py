"""A gap over Huber's coefficients and scale together.

The best objective at a scale is convex in that scale. So the gap at one scale, plus the steepest
possible slope there times the distance to the farthest possible scale, is a gap over both.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from sagafit.glm.problem import Problem
from sagafit.glm.stages import augmented_lagrangian
from sagafit.glm.stages.loop import Inner, Stage, derivatives
from sagafit.jit import EPSILON, Array
from sagafit.losses import EpsilonInsensitive, ScaledHuber
from sagafit.theory.status import Status


def at_zero(problem: Problem, x: Array, inner: Inner) -> Iterator[Stage]:
    """Huber's fit if its best scale is zero, as it is when most rows can be fitted exactly.

    Its loss is then ε·|z − y|, whose dual points serve if their root mean square is at most 1.
    """
    loss, penalty = cast(ScaledHuber, problem.loss), problem.penalty
    absolute = problem.with_loss(EpsilonInsensitive())
    absolute = absolute.under(penalty.at(penalty.strength / loss.epsilon))
    job = replace(inner.job, tol=inner.job.tol / 2, cap=inner.job.cap / loss.epsilon)
    own = replace(inner, job=job)
    last = next(stage for stage in augmented_lagrangian.stages(absolute, x, own) if stage.status)
    if last.gap is not None and loss.epsilon * min(last.length, 1.0) <= 1:
        value, gap = problem.loss_at(last.x), loss.epsilon * last.gap + loss.scale / 2
        if last.status is Status.CERTIFIED and last.length:  # else the fit is perfect
            met = gap <= inner.job.tol * (value + penalty.value(last.x))
            last = last._replace(status=Status.CERTIFIED if met else Status.STALLED)
        yield Stage(last.x, loss, value, gap, last.status)


def proved(problem: Problem, x: Array, smallest: bool, inner: Inner) -> Stage:
    """If the slope is too steep for all scales, a fit a little to one side rules that side out."""
    job, loss = inner.job, cast(ScaledHuber, problem.loss)
    size = min(problem.loss_at(x) + problem.penalty.value(x), job.cap)
    goal = job.tol * size
    needed = min(goal / 2, goal**2 / (200 * loss.scale), 1e-5 * loss.scale)
    fits, falls, rises = _slopes(problem, x, needed, inner)
    x, value, objective = fits.whole(), float(fits.losses[0]), float(fits.objectives[0])
    if fits.statuses[0] is Status.STATIONARY:
        return Stage(x, loss, value, None, Status.STATIONARY, fits.cause, fits.stationarity)
    size, own = min(objective, job.cap), float(fits.gaps[0])
    below, above = loss.scale, 2 * objective - loss.scale  # how far away the best scale can be
    width = max(20 * max(falls, rises), 1e-4)
    for side in (1, -1):
        distance = falls * above if side > 0 else rises * below
        if distance > job.tol * size / 2 and width < 0.02:
            probe = problem.with_loss(loss.at(loss.scale * (1 + side * width)))
            _, may_fall, may_rise = _slopes(probe, x, 1e-6 * width**2 * loss.scale, inner)
            above = width * loss.scale if side > 0 and not may_fall else above
            below = width * loss.scale if side < 0 and not may_rise else below
    gap = min(own + max(falls * above, rises * below) + 8 * EPSILON * size, objective)
    if gap <= job.tol * size or (smallest and objective <= 4 * loss.scale):
        return Stage(x, loss, value, gap, Status.CERTIFIED)
    return Stage(x, loss, value, gap)


def _slopes(problem: Problem, x: Array, goal: float, inner: Inner) -> tuple[Any, float, float]:
    """The fit at a scale σ, and how steeply the best objective may fall or rise with σ there.

    That slope is (1 − ‖u‖²)/2 for the optimum's slopes u, which are within √(2·gap/σ) of the fit's.
    """
    scale = cast(ScaledHuber, problem.loss).scale
    tol = max(goal / scale, 1e-13)  # below that, the objective's own rounding would count
    fits = inner.solve(problem, x, tol, goal / tol, True)
    slope = problem.total(derivatives, fits.whole(), problem.loss)[0] / scale
    length, error = math.sqrt(max(1 - 2 * slope, 0.0)), 2 * math.sqrt(fits.gaps[0] / scale) + 1e-15
    falls, rises = (length + error) ** 2 - 1, 1 - max(length - error, 0.0) ** 2
    return fits, max(falls / 2, 0.0), max(rises / 2, 0.0)
