"""The outer loop. A stage is one iteration, for the history, the callback and `max_iter`."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm.constants import FIRST_ACCURACY, STAGE_ITER
from sagafit.glm.descent import Job
from sagafit.glm.fits import Fits
from sagafit.glm.problem import Problem
from sagafit.jit import Array
from sagafit.losses import Loss
from sagafit.runs.result import Record
from sagafit.theory.status import Status


class Stage(NamedTuple):
    x: Array
    loss: Loss  # with its estimated parameter, if it has one
    value: float  # of the loss at x
    gap: float | None = None
    status: Status | None = None  # of the last stage
    cause: str = ""
    stationarity: float | None = None
    length: float = math.inf  # a bound on the root mean square of the gap's dual point


@dataclass
class Inner:
    """Solves the smooth problems, on the job's account."""

    job: Job
    follow: Callable[..., Iterator[Fits]]
    max_iter: int = STAGE_ITER

    def solve(self, problem: Problem, x: Array, tol: float, cap: float, proves: bool) -> Fits:
        """Unless it `proves`, it may stop on Newton's estimate, and its gap is then no bound."""
        job = replace(self.job, tol=tol, cap=cap, max_iter=self.max_iter, proves=proves)
        job.on_path, job.callback, job.history = False, None, []
        # Damping helps far from the optimum, and the certificate needs the true curvature.
        problem.rows.damping *= 0.0 if proves else min(tol / FIRST_ACCURACY, 1.0) ** 0.5
        *_, fits = self.follow(problem, np.ones(1), x, 0, job)
        return fits


def run(stages: Any, problem: Problem, x: Array, iteration: int, inner: Inner) -> Fits:
    """`stages(problem, x, inner)` yields the start, and then each stage until one has a status."""
    job, history, first = inner.job, [], iteration
    for iteration, stage in enumerate(stages(problem, x, inner), first):
        objective, ledger = stage.value + problem.penalty.value(stage.x), job.ledger
        spent = ledger.steps, ledger.bill.total(), time.perf_counter() - job.started
        history.append(Record(iteration, *spent, objective, stage.gap, None))
        stopped = iteration > first and job.callback and job.callback(stage.x.copy(), history[-1])
        if stage.status or stopped or iteration >= job.max_iter:
            break
    status = stage.status or (Status.STOPPED if stopped else Status.MAX_ITER)
    gap = objective * (1 + 1e-12)  # zero is a dual point
    if stage.gap is not None:
        gap = stage.gap if stage.status is Status.CERTIFIED else min(gap, stage.gap)
    gap = math.nan if status in (Status.NO_OPTIMUM, Status.STATIONARY) else gap
    numbers = (np.array([number]) for number in (objective, stage.value, gap, iteration))
    facts: Any = *numbers, [status], job.ledger, history, stage.cause, stage.stationarity
    return replace(Fits(len(x), None, stage.x[None], *facts), loss=stage.loss)


def derivatives(part: Problem, x: Array, loss: Any) -> Array:
    """Of an `Estimated` loss on these rows, in its parameter."""
    return loss.derivatives(part.predictions(x)[:, 0], part.y, part.design.weights)
