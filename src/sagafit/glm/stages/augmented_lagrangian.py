"""The augmented Lagrangian method, for a loss with kinks (Rockafellar 1976).

Each row has a multiplier m. A stage minimises the loss's envelope at z + step·m, and the envelope's
slopes u become the next multipliers. Less step·m²/2, that envelope is nowhere above the loss. So
the stage's own gap, plus the distance between the two at x, is a gap of the problem with kinks.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.matrix.precise import precise_times
from sagafit.glm.problem import Problem
from sagafit.glm.stages import multipliers
from sagafit.glm.stages.loop import Inner, Stage
from sagafit.jit import EPSILON, Array
from sagafit.losses import ScalarLoss
from sagafit.losses.envelope import Envelope
from sagafit.theory.status import Status

_ZERO = np.zeros((1, 1))


def stages(problem: Problem, x: Array, inner: Inner) -> Iterator[Stage]:
    """A fit that stalls ends on its least gap, as the last stages are mostly rounding."""
    proved: list[Any] = []
    for stage in _stages(problem, x, inner):
        proved += [stage] * (stage.gap is not None)
        if stage.status is Status.STALLED:
            stage = min(proved, key=lambda one: one.gap)._replace(status=Status.STALLED)
        yield stage


def _stages(problem: Problem, x: Array, inner: Inner) -> Iterator[Stage]:
    loss, job, penalty = cast(ScalarLoss, problem.loss), inner.job, problem.penalty
    value, squares = problem.total(_sums, x)
    yield Stage(x, loss, value)
    size = min(value + penalty.value(x), job.cap)
    step = unit = first = natural_step(size, squares, 1.0)
    smooth = problem.with_loss(Envelope(loss, step))
    method, when = multipliers.choose(problem, unit, job)
    tiny = 1e-9 * (job.cap if job.cap < math.inf else problem.loss_at(problem.null_model))
    accuracy, least, idle = limits.FIRST_ACCURACY, math.inf, 0
    for count in itertools.count():
        if count == when and method and (found := method(problem, x, unit, job)):
            (x, slopes), accuracy = found, job.tol / 10
            size = min(problem.loss_at(x) + penalty.value(x), job.cap)
            # A long step keeps the multipliers as they are, and x must not follow their errors.
            smooth = problem.shifted(Envelope(loss, unit), slopes[:, None])
            yield from _if_perfect(smooth, x) if size <= tiny else ()
            yield _proved(smooth, x, size, False, replace(inner, max_iter=0))
            step = limits.HANDED_STEP * unit
            smooth = problem.shifted(Envelope(loss, step), slopes[:, None])
        rough = replace(inner, max_iter=limits.NEAR_STEPS) if 0 < count < when else inner
        x = rough.solve(smooth, x, accuracy, size or job.cap, False).whole()
        value, squares, distance, largest = _measure(smooth, x, False)
        size = min(value + penalty.value(x), job.cap)
        yield from _if_perfect(smooth, x) if size <= tiny else ()
        unit, before = min(first, natural_step(size, squares, unit)), least
        least, idle = (distance, 0) if distance < 0.8 * least else (least, idle + 1)
        last, stage = idle >= limits.IDLE_STAGES, Stage(x, loss, value)
        settled = largest <= limits.SETTLED * math.sqrt(job.tol) * unit or idle > 1
        if last or (distance <= job.tol * size / 2 and settled):
            stage = _proved(smooth, x, size, last, inner)
        yield stage
        accuracy = min(max(limits.STAGE_ACCURACY * distance / (size or 1), job.tol / 10), accuracy)
        if idle and distance < 100 * job.tol * size:  # the distance is of first order in x's error
            accuracy = max(accuracy / 100, 1e-14)
        lags = distance > before / limits.GOOD_STAGE or before == math.inf
        if lags and distance > job.tol * size / 100:
            step = max(min(step, unit) / limits.SHARPENING, limits.SHARPEST * unit)
        x = stage.x
        smooth = smooth.with_loss(Envelope(loss, step), x)


def natural_step(objective: float, squares: float, otherwise: float) -> float:
    """The one that rounds a kink off over a typical residual."""
    return objective / squares if objective > 0 and squares > 0 else otherwise


def rounded_off(problem: Problem) -> Problem:
    """A smooth problem whose null model has nearly the slopes of this one's."""
    value, squares = problem.total(_sums, problem.null_model)
    step = natural_step(value, squares, 1.0)
    return problem.with_loss(Envelope(cast(ScalarLoss, problem.loss), 1e-4 * step))


def _proved(smooth: Problem, x: Array, size: float, last: bool, inner: Inner) -> Stage:
    job, envelope = inner.job, cast(Envelope, smooth.loss)
    loss = envelope.loss
    fits = inner.solve(smooth, x, job.tol / 4, size or job.cap, True)
    x = fits.whole()
    value, squares, distance, _ = _measure(smooth, x, True)
    if fits.statuses[0] is Status.STATIONARY:
        return Stage(x, loss, value, None, Status.STATIONARY, fits.cause, fits.stationarity)
    size = min(value + smooth.penalty.value(x), job.cap)
    gap = distance + float(fits.gaps[0]) + 8 * EPSILON * size
    length = math.sqrt(squares) + 2 * math.sqrt(fits.gaps[0] / envelope.step)
    status = Status.CERTIFIED if gap <= job.tol * size else Status.STALLED if last else None
    return Stage(x, loss, value, gap, status, length=length)


def _if_perfect(smooth: Problem, x: Array) -> Iterator[Stage]:
    """No fit is better than the rounding of its predictions allows."""
    loss = cast(Envelope, smooth.loss).loss
    value, floor = _measure(smooth, x, True)[0], smooth.total(_floor, x)
    if (objective := value + smooth.penalty.value(x)) <= floor:
        yield Stage(x, loss, value, objective + floor, Status.CERTIFIED, length=0.0)


def _measure(smooth: Problem, x: Array, precise: bool) -> tuple[float, ...]:
    parts = np.array(list(smooth.each(_compare, x, precise)))
    return *parts[:, :-1].sum(axis=0).tolist(), float(parts[:, -1].max())


def _sums(part: Problem, x: Array) -> tuple[float, float]:
    """Of the loss, and of its squared slopes."""
    value, slope, _ = part.loss.terms(part.predictions(x), part.y)
    return part.design.mean(value), part.design.mean(slope**2)


def _compare(part: Problem, x: Array, precise: bool) -> tuple[float, ...]:
    """The loss, the squares of u, how far the loss is above the envelope, and the longest move.

    With g the loss's slope, a row's distance is at most step·(u − m)·(g − u + (u − m)/2). That has
    no cancellation in far rows. A `precise` one takes the worst within the rounding of z.
    """
    envelope, y, weights = cast(Envelope, part.loss), part.y, part.design.weights
    z = precise_times(part.design.matrix, x)[0] if precise else part.design.predict(x)
    given, shifted = (own if len(own) else _ZERO for own in (part.given_offset, part.offset))
    value, slope, _ = envelope.loss.terms(z + given, y)
    error: Any = 4 * EPSILON * (abs(z) + abs(given) + abs(shifted)) if precise else 0.0
    distances: Any = 0.0
    for near in (z - error, z + error) if precise else (z,):
        u = envelope.terms(near + shifted, y).slope
        excess = (envelope.loss.terms(near + given, y).slope if precise else slope) - u
        move = envelope.step * u - (shifted - given)
        own = move * (excess + move * (0.5 / envelope.step))
        distances = np.maximum(distances, own + 2 * error * abs(excess) if precise else own)
    sums = (part.design.mean(terms) for terms in (value, u**2, distances))
    return *sums, float(abs(move).max(initial=0.0, where=weights[:, None] > 0))


def _floor(part: Problem, x: Array) -> float:
    """What rounding the predictions can cost a perfect fit, unless they have lost their digits."""
    loss, y = cast(Envelope, part.loss).loss, part.y
    z, sizes = precise_times(part.design.matrix, x)
    if len(part.given_offset):
        z, sizes = z + part.given_offset, sizes + abs(part.given_offset)
    error = np.minimum(4 * EPSILON * sizes, 1e-12 * (abs(y).mean() + abs(y[:, None])))
    rise = loss.terms(z + error, y).slope - loss.terms(z - error, y).slope
    return part.design.mean(rise * error)
