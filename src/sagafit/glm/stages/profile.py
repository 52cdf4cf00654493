"""Fits the coefficients and a parameter of the loss in turn, with secant steps on the parameter.

The gap is that of the coefficients at the parameter found. Huber's scale keeps the whole problem
convex, so there the gap covers the scale too.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.problem import Problem
from sagafit.glm.stages import augmented_lagrangian
from sagafit.glm.stages.loop import Inner, Stage
from sagafit.jit import EPSILON, Array
from sagafit.losses import EpsilonInsensitive
from sagafit.theory.status import Status

_LONGEST = 2.5  # step in the parameter's logarithm


def stages(problem: Problem, x: Array, inner: Inner) -> Iterator[Stage]:
    job, loss = inner.job, problem.loss
    low, high = np.log(loss.limits(problem.total(_mean_size)))
    here = _best(problem, x, 0.0, low, high, limits.FIRST_PARAMETER_STEPS)
    current = problem.with_loss(loss.at(math.exp(here)))
    yield Stage(x, current.loss, current.loss_at(x))
    tight, accuracy = max(job.tol / 10, 1e-13), limits.FIRST_ACCURACY
    before, least, idle, ripe = (here, 1.0), math.inf, 0, False
    untried, falls = loss.convex.estimates, 2 * (problem.n <= problem.shape[0])
    for count in itertools.count():
        if untried and falls > 1:
            untried = False
            yield from _without_scale(problem.with_loss(loss.at(math.exp(low))), x, inner)
        if ripe:
            stage = _proved(current, x, here <= low, inner)
        else:
            fits = inner.solve(current, x, accuracy, job.cap, False)
            stage = Stage(fits.whole(), current.loss, float(fits.losses[0]))
        x = stage.x
        move = _best(problem, x, here, low, high, 3) - here
        least, idle = (abs(move), 0) if abs(move) < 0.8 * least else (least, idle + (least < 1e-3))
        vanishes = loss.convex.estimates and math.exp(here) < tight * stage.value
        done = abs(move) <= tight or vanishes or stage.status is Status.NO_OPTIMUM
        last = idle >= limits.IDLE_STAGES or count >= limits.MOST_STAGES
        if last and ripe:
            yield stage._replace(status=stage.status or Status.STALLED)
        yield stage if done else stage._replace(status=None)
        ripe = done or last or abs(move * before[1]) < 10 * tight
        accuracy = min(max((move / 100) ** 2, 1e-14), accuracy)
        ratio = (here - before[0]) / (before[1] - move) if count and before[1] != move else 1.0
        before, falls = (here, move), (falls + 1) * (count > 0 and move < -0.5)
        step = move * (min(ratio, 30.0) if ratio > 0.2 else 1.0 if abs(move) > 0.1 else 3.0)
        here = min(max(here + min(max(step, -_LONGEST), _LONGEST), low), high)
        current = problem.with_loss(loss.at(math.exp(here)))


def at_best(problem: Problem, x: Array) -> Problem:
    """With the parameter that suits these coefficients."""
    low, high = np.log(problem.loss.limits(problem.total(_mean_size)))
    here = _best(problem, x, 0.0, low, high, limits.FIRST_PARAMETER_STEPS)
    for _ in range(3):
        here = _best(problem, x, here, low, high, 1)
    return problem.with_loss(problem.loss.at(math.exp(here)))


def _best(problem: Problem, x: Array, here: float, low: float, high: float, steps: int) -> float:
    """The logarithm of the parameter for these coefficients, by Newton's method."""
    longest, side = _LONGEST, 0.0
    for _ in range(steps):
        first, second = problem.total(_derivatives, x, problem.loss.at(math.exp(here))).tolist()
        longest, side = longest / (2 if first * side < 0 else 1), first
        step = -first / max(second, abs(first) / longest, 1e-300)
        here, moved = min(max(here + step, low), high), here
        if not abs(here - moved) > 0.1:
            break
    return here


def _without_scale(problem: Problem, x: Array, inner: Inner) -> Iterator[Stage]:
    """Huber's fit if its best scale is zero, as it is when most rows can be fitted exactly.

    Its loss is then ε·|z − y|, whose dual points serve if their root mean square is at most 1.
    """
    loss, penalty = problem.loss, problem.penalty
    absolute = problem.with_loss(EpsilonInsensitive())
    absolute = absolute.under(penalty.at(penalty.strength / loss.epsilon))
    own = replace(
        inner, job=replace(inner.job, tol=inner.job.tol / 2, cap=inner.job.cap / loss.epsilon)
    )
    last = next(stage for stage in augmented_lagrangian.stages(absolute, x, own) if stage.status)
    if last.gap is not None and loss.epsilon * last.length <= 1:
        value = problem.loss_at(last.x)
        gap = loss.epsilon * last.gap + loss.scale / 2
        if gap <= inner.job.tol * (value + penalty.value(last.x)) or last.length == 0:
            yield Stage(last.x, loss, value, gap, Status.CERTIFIED)


def _proved(problem: Problem, x: Array, smallest: bool, inner: Inner) -> Stage:
    job, loss = inner.job, problem.loss
    if not loss.convex.estimates:
        fits = inner.solve(problem, x, job.tol, job.cap, True)
        value, gap = float(fits.losses[0]), float(fits.gaps[0])
        return Stage(
            fits.whole(), loss, value, gap, fits.statuses[0], fits.cause, fits.stationarity
        )
    size = min(problem.loss_at(x) + problem.penalty.value(x), job.cap)
    goal = job.tol * size
    found = _slopes(problem, x, min(goal / 2, goal**2 / (200 * loss.scale)), inner)
    fits, falls, rises = found
    x, value, objective = fits.whole(), float(fits.losses[0]), float(fits.objectives[0])
    if fits.statuses[0] is Status.STATIONARY:
        return Stage(x, loss, value, None, Status.STATIONARY, fits.cause, fits.stationarity)
    size, own = min(objective, job.cap), float(fits.gaps[0])
    below, above = loss.scale, 2 * objective - loss.scale  # how far away the best scale can be
    for side in (1, -1):
        distance = falls * above if side > 0 else rises * below
        if distance > job.tol * size / 2 and max(falls, rises) < 1e-4:
            probe = problem.with_loss(loss.at(loss.scale * (1 + side * 0.01)))
            _, may_fall, may_rise = _slopes(probe, x, 1e-12 * loss.scale, inner)
            above = 0.01 * loss.scale if side > 0 and not may_fall else above
            below = 0.01 * loss.scale if side < 0 and not may_rise else below
    gap = min(own + max(falls * above, rises * below) + 8 * EPSILON * size, objective)
    if gap <= job.tol * size or (smallest and objective <= 4 * loss.scale):
        return Stage(x, loss, value, gap, Status.CERTIFIED)
    return Stage(x, loss, value, gap)


def _slopes(problem: Problem, x: Array, goal: float, inner: Inner) -> tuple[Any, float, float]:
    """The fit at a scale σ, and how steeply the best objective may fall or rise with σ there.

    That slope is (1 − ‖u‖²)/2 for the optimum's slopes u, which are within √(2·gap/σ) of the fit's.
    """
    scale = problem.loss.scale
    tol = max(goal / scale, 1e-13)  # below that, the objective's own rounding would count
    fits = inner.solve(problem, x, tol, goal / tol, True)
    slope = problem.total(_derivatives, fits.whole(), problem.loss)[0] / scale
    length, error = math.sqrt(max(1 - 2 * slope, 0.0)), 2 * math.sqrt(fits.gaps[0] / scale) + 1e-15
    falls, rises = (length + error) ** 2 - 1, 1 - max(length - error, 0.0) ** 2
    return fits, max(falls / 2, 0.0), max(rises / 2, 0.0)


def _derivatives(part: Problem, x: Array, loss: Any) -> Array:
    return loss.derivatives(part.predictions(x)[:, 0], part.y, part.design.weights)


def _mean_size(part: Problem) -> float:
    return float(part.design.weights @ abs(part.y))
