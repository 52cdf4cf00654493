"""Solves the reformulated problem, and gives its fits in the terms of the given one."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sagafit.glm.descent import Job
from sagafit.glm.fits import Fits
from sagafit.glm.problem import Problem
from sagafit.glm.reformulated import slacks
from sagafit.glm.reformulated.increments import Increments
from sagafit.glm.reformulated.problem import Reformulated
from sagafit.glm.stages import loop
from sagafit.jit import Array
from sagafit.penalties.matrix import quadratic
from sagafit.theory.status import Halt

Follow = Callable[[Problem, Array, Array, int, Job], Iterator[Fits]]


def follow(
    solver: Follow, problem: Problem, strengths: Array, x: Array, iteration: int, job: Job
) -> Iterator[Fits]:
    """`solver` is for separable penalties. Further rows change with the strength."""
    penalty, increments = problem.penalty, Increments(problem.penalty, problem.shape[1])
    if len(increments.slacks):
        stages = functools.partial(slacks.stages, increments)
        for strength in strengths:
            priced = problem.under(penalty.at(penalty.strength * strength))
            fits = loop.run(stages, priced, x, iteration, loop.Inner(job, solver))
            yield replace(fits, loss=None)
            x, iteration = fits.whole(), 0
        return
    v = increments.projected(x)
    for some in strengths[:, None] if increments.matrices else [strengths]:
        matrices = increments.matrices_at(penalty.strength * some[0])
        inner = Reformulated(problem, increments.sums, matrices, increments.penalty)
        for fits in _solved(solver, inner, some, v, iteration, job):
            v, iteration = fits.whole(), 0
            yield _lifted(inner, fits, some[: len(fits)])
            some = some[len(fits) :]


def _solved(
    solver: Follow, inner: Reformulated, strengths: Array, v: Array, iteration: int, job: Job
) -> Iterator[Fits]:
    if callback := job.callback:
        job = replace(job, callback=lambda v, record: callback(inner.lifted(v), record))
    try:
        yield from solver(inner, strengths, v, iteration, job)
    except Halt as halt:
        halt.x = inner.lifted(halt.x)
        raise


def _lifted(inner: Reformulated, fits: Fits, strengths: Array) -> Fits:
    size, penalty, objectives = inner.given.shape[0], inner.given.penalty, fits.objectives
    x = np.array([inner.lifted(fits.whole(k)) for k in range(len(fits))])
    losses = np.maximum(fits.losses - quadratic(inner.matrices, 1.0, x[0])[0], 0.0)
    if inner.shape[0] > size:  # where two runs overlap, they cost more than their sum does
        priced = (penalty.at(penalty.strength * strength) for strength in strengths)
        objectives = losses + [own.value(one) for own, one in zip(priced, x, strict=True)]
    used = fits.used
    if used is not None:
        used = np.append(np.flatnonzero(x[:, :-1].any(axis=(0, 2))), size - 1)
        x = x.take(used, axis=1)
    return replace(fits, size=size, used=used, x=x, objectives=objectives, losses=losses)
