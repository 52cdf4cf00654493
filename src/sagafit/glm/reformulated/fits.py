"""Solves the reformulated problem, and gives its fits in the terms of the given one."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sagafit.glm.descent import Job
from sagafit.glm.fits import Fits
from sagafit.glm.problem import Problem
from sagafit.glm.reformulated import slacks
from sagafit.glm.reformulated.increments import Increments
from sagafit.glm.reformulated.levels import Levels
from sagafit.glm.reformulated.problem import Reformulated
from sagafit.glm.stages import loop
from sagafit.jit import Array
from sagafit.penalties.matrix import quadratic
from sagafit.theory.status import Halt, Status

Lift = Callable[[Array], Array]
Follow = Callable[[Problem, Array, Array, int, Job], Iterator[Fits]]


def follow(
    solver: Follow, problem: Problem, strengths: Array, x: Array, iteration: int, job: Job
) -> Iterator[Fits]:
    """`solver` is for separable penalties. Further rows change with the strength."""
    penalty, levels = problem.penalty, Levels(problem)
    held = penalty.without(levels.references) if levels.factors else penalty
    multinomial = problem.shape[1] > 1 and not problem.loss.quadratic
    increments = Increments(held, multinomial)
    if len(increments.slacks):
        stages = functools.partial(slacks.stages, Increments(penalty, multinomial))
        for strength in strengths:
            priced = problem.under(penalty.at(penalty.strength * strength))
            fits = loop.run(stages, priced, x, iteration, loop.Inner(job, solver))
            yield replace(fits, loss=None)
            x, iteration = fits.whole(), 0
        return
    v = increments.projected(levels.against_references(x))
    past: list[tuple[float, Array]] = []  # the last two strengths, and their solutions
    for some in strengths[:, None] if increments.matrices else [strengths]:
        if len(past) > 1 and not problem.loss.quadratic:
            v = increments.penalty.confined(v, _foreseen(*past[-2], *past[-1], some[0]))
        matrices = increments.matrices_at(penalty.strength * some[0])
        inner = Reformulated(problem, increments.sums, matrices, increments.penalty)
        inner.centred = increments.centred
        lift = functools.partial(_lifted, inner, levels)
        try:
            for fits in solver(inner, some, v, iteration, _showing(job, lift)):
                v, iteration = fits.whole(), 0
                yield _in_given_terms(fits, inner, lift, some[: len(fits)])
                past, some = [*past[-1:], (some[len(fits) - 1], v)], some[len(fits) :]
                past *= fits.statuses[-1] is Status.CERTIFIED
        except Halt as halt:
            halt.x = lift(halt.x)
            raise


def _foreseen(first: float, before: Array, second: float, last: Array, strength: float) -> Array:
    """The path goes on straight in the logarithm of the strength, for a step like the last."""
    steps = math.log(first / second), math.log(second / strength)
    return last + (last - before) * (steps[1] / steps[0] if 0 < steps[1] < 2 * steps[0] < 2 else 0)


def _lifted(inner: Reformulated, levels: Levels, v: Array) -> Array:
    return levels.centred(inner.lifted(v))


def _showing(job: Job, lift: Lift) -> Job:
    if not (callback := job.callback):
        return job
    return replace(job, callback=lambda v, record: callback(lift(v), record))


def _in_given_terms(fits: Fits, inner: Reformulated, lift: Lift, strengths: Array) -> Fits:
    size, penalty, objectives = inner.given.shape[0], inner.given.penalty, fits.objectives
    x = np.array([lift(fits.whole(k)) for k in range(len(fits))])
    further = quadratic(inner.matrices, 1.0, inner.lifted(fits.whole(0)))[0]
    losses = np.maximum(fits.losses - further, 0.0)
    if inner.shape[0] > size:  # where two runs overlap, they cost more than their sum does
        priced = (penalty.at(penalty.strength * strength) for strength in strengths)
        objectives = losses + [own.value(one) for own, one in zip(priced, x, strict=True)]
    used = fits.used
    if used is not None:
        used = np.append(np.flatnonzero(x[:, :-1].any(axis=(0, 2))), size - 1)
        x = x.take(used, axis=1)
    return replace(fits, size=size, used=used, x=x, objectives=objectives, losses=losses)
