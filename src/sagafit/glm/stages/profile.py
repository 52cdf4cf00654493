"""Fits the coefficients and a parameter of the loss in turn, with secant steps on the parameter.

The gap is that of the coefficients at the parameter found. Huber's scale keeps the whole problem
convex, so there the gap covers the scale too: see `huber_scale`.
"""

import itertools
import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.problem import Problem
from sagafit.glm.stages import huber_scale
from sagafit.glm.stages.loop import Inner, Stage, derivatives
from sagafit.jit import Array
from sagafit.losses.base import Estimated
from sagafit.theory.status import Status

_LONGEST = 2.5  # step in the parameter's logarithm


def stages(problem: Problem, x: Array, inner: Inner) -> Iterator[Stage]:
    job, loss = inner.job, cast(Estimated, problem.loss)
    low, high = np.log(loss.limits(problem.total(_mean_size)))
    here = _best(problem, x, 0.0, low, high, limits.FIRST_PARAMETER_STEPS)
    current = problem.with_loss(loss.at(math.exp(here)))
    yield Stage(x, current.loss, value := current.loss_at(x))
    if loss.convex.estimates:  # rows that are fitted exactly must not start the scale at zero
        here = max(here, math.log(min(value, job.cap) / 10 + 1e-300))
        current = problem.with_loss(loss.at(math.exp(here)))
    tight, accuracy = max(job.tol / 10, 1e-13), limits.FIRST_ACCURACY
    before, least, idle, ripe = (here, 1.0), math.inf, 0, False
    untried, falls = loss.convex.estimates, 2 * (problem.n <= problem.shape[0])
    for count in itertools.count():
        if untried and falls > 1:
            untried = False
            yield from huber_scale.at_zero(problem.with_loss(loss.at(math.exp(low))), x, inner)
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
        falls += 2 * (move < 0 and math.exp(here) < 1e-3 * min(stage.value, job.cap))
        step = move * (min(ratio, 30.0) if ratio > 0.2 else 1.0 if abs(move) > 0.1 else 3.0)
        here = min(max(here + min(max(step, -_LONGEST), _LONGEST), low), high)
        current = problem.with_loss(loss.at(math.exp(here)))


def at_best(problem: Problem, x: Array) -> Problem:
    """With the parameter that suits these coefficients."""
    loss = cast(Estimated, problem.loss)
    low, high = np.log(loss.limits(problem.total(_mean_size)))
    here = _best(problem, x, 0.0, low, high, limits.FIRST_PARAMETER_STEPS)
    for _ in range(3):
        here = _best(problem, x, here, low, high, 1)
    return problem.with_loss(loss.at(math.exp(here)))


def _best(problem: Problem, x: Array, here: float, low: float, high: float, steps: int) -> float:
    """The logarithm of the parameter for these coefficients, by Newton's method."""
    loss, longest, side = cast(Estimated, problem.loss), _LONGEST, 0.0
    for _ in range(steps):
        first, second = problem.total(derivatives, x, loss.at(math.exp(here))).tolist()
        longest, side = longest / (2 if first * side < 0 else 1), first
        step = -first / max(second, abs(first) / longest, 1e-300)
        here, moved = min(max(here + step, low), high), here
        if not abs(here - moved) > 0.1:
            break
    return here


def _proved(problem: Problem, x: Array, smallest: bool, inner: Inner) -> Stage:
    if problem.loss.convex.estimates:
        return huber_scale.proved(problem, x, smallest, inner)
    fits = inner.solve(problem, x, inner.job.tol, inner.job.cap, True)
    facts = float(fits.losses[0]), float(fits.gaps[0]), fits.statuses[0], fits.cause
    return Stage(fits.whole(), problem.loss, *facts, fits.stationarity)


def _mean_size(part: Problem) -> float:
    return float(part.design.weights @ abs(part.y))
