"""Fits a linear model at each strength of its penalty, or bounds the excess of a given one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.glm import working_set
from sagafit.glm.constants import MAX_ITER
from sagafit.glm.contracts import check_contracts
from sagafit.glm.descent import Descent, Job
from sagafit.glm.driver import NO_OPTIMUM, STOPPED
from sagafit.glm.fits import Fits
from sagafit.glm.problem import Problem
from sagafit.glm.reformulated import fits as reformulated
from sagafit.glm.reformulated.increments import Increments
from sagafit.glm.solvers.row_space import RowSpace
from sagafit.glm.stages import augmented_lagrangian, loop, profile
from sagafit.jit import Array
from sagafit.penalties import Regulariser, build_penalty
from sagafit.penalties.terms import L1, L2, LOWER, UPPER
from sagafit.runs.ledger import Ledger
from sagafit.runs.result import Record, Result
from sagafit.theory.status import Status

_AS_IF_L1 = 1e-3  # a penalty without a kink never zeroes the model; glmnet takes this ratio too


def solve(
    problem: Problem,
    strengths: Any,
    tol: float,
    *,
    start: Array | None = None,
    iteration: int = 0,
    solver: str = "auto",
    max_iter: int = MAX_ITER,
    seed: int = 0,
    callback: Callable[[Array, Record], Any] | None = None,
) -> Iterator[Fits]:
    """The fits at falling multiples of the problem's penalty, a few at a time.

    `start` and `iteration` are where the first one goes on from. A true value from
    `callback(x, record)` ends a fit.
    """
    check_contracts(problem)
    strengths = np.array(strengths, np.float64)
    job = Job(tol, solver, max_iter, len(strengths) > 1, _cap(problem), Ledger(seed), callback)
    x, count = _start(problem, strengths, start), np.count_nonzero(strengths)
    if count:
        weakest, penalty = strengths[count - 1], problem.penalty  # the plan must suit it
        scaled = problem if weakest == 1 else problem.under(penalty.at(penalty.strength * weakest))
        for fits in _follow(scaled, strengths[:count] / weakest, x, iteration, job):
            yield fits
        x, iteration = fits.whole(), 0
    if count < len(strengths):  # these need a certificate of another kind
        unpenalised = problem.under(problem.penalty.at(0.0))
        yield from _follow(unpenalised, strengths[count:] + 1, x, iteration, job)


def _follow(
    problem: Problem, strengths: Array, x: Array, iteration: int, job: Job
) -> Iterator[Fits]:
    if problem.loss.kinked or problem.loss.estimates:
        yield from _in_stages(problem, strengths, x, iteration, job)
    else:
        yield from _smooth(problem, strengths, x, iteration, job)


def _in_stages(
    problem: Problem, strengths: Array, x: Array, iteration: int, job: Job
) -> Iterator[Fits]:
    stages = augmented_lagrangian.stages if problem.loss.kinked else profile.stages
    for strength in strengths:
        penalty = problem.penalty.at(problem.penalty.strength * strength)
        fits = loop.run(stages, problem.under(penalty), x, iteration, loop.Inner(job, _smooth))
        yield fits
        x, iteration = fits.whole(), 0


def _smooth(
    problem: Problem, strengths: Array, x: Array, iteration: int, job: Job
) -> Iterator[Fits]:
    if not problem.penalty.separable:
        yield from reformulated.follow(_smooth, problem, strengths, x, iteration, job)
        return
    if job.solver == "auto" and RowSpace.suits(problem):
        yield from _in_row_space(problem, strengths, x, iteration, job)
        return
    ending = 0
    if working_set.suits(problem, job):
        screening = working_set.Screening(problem, x, iteration, job)
        for fits in screening.follow(strengths):
            strengths = strengths[len(fits) :]
            yield fits
        x, iteration, ending = screening.x, screening.iteration, screening.ending
        del screening
    if len(strengths):
        yield from _descend(problem, strengths, x, iteration, job, ending)


def _descend(
    problem: Problem, strengths: Array, x: Array, iteration: int, job: Job, ending: int = 0
) -> Iterator[Fits]:
    descent = Descent(problem, x, job)
    descent.begin(strengths, job.tol, iteration)
    descent.driver.ending = ending if ending < NO_OPTIMUM else 0
    while descent.driver.index < len(strengths):
        yield descent.fits(descent.advance(), len(x))


def _in_row_space(
    problem: Problem, strengths: Array, x: Array, iteration: int, job: Job
) -> Iterator[Fits]:
    """The proof is of the whole, which also goes on if the rows' inner products lost digits."""
    space = RowSpace(problem)
    reduced, whole = Descent(space.reduced, space.projected(x), job, space.lifted), None
    for strength in strengths[:, None]:
        reduced.begin(strength, job.tol / 100, 0 if whole else iteration)
        fits = reduced.fits(reduced.advance(), len(reduced.x))
        whole = whole or Descent(problem, problem.null_model, job)
        whole.x[:], whole.driver.moved = space.lifted(fits.x[0]), True
        whole.begin(strength, job.tol, int(fits.iterations[0]))
        whole.driver.ending = STOPPED * (fits.statuses[0] is Status.STOPPED)
        yield whole.fits(whole.advance(), len(whole.x))


def _start(problem: Problem, strengths: Array, given: Array | None) -> Array:
    penalty, x = problem.penalty, problem.null_model
    if len(strengths) > 1 and penalty.selects and not problem.loss.kinked:
        x = _empty_model(problem)
    elif penalty.bounded:
        x = penalty.project(x)
    if given is not None:
        priced = problem.under(penalty.at(penalty.strength * strengths[0]))
        x = min(x, penalty.project(given), key=lambda x: priced.evaluate(x).objective)
    return x


def _cap(problem: Problem) -> float:
    """Outliers can make up most of an objective that is straight far out, whatever the fit."""
    if not problem.loss.has_capped_tolerance:
        return math.inf
    return problem.total(_capped_loss, problem.null_model) or math.inf


def _capped_loss(part: Problem, x: Array) -> float:
    values, weights = part.loss.terms(part.predictions(x), part.y).value, part.design.weights
    usual = values[weights > 0]
    place = int(0.9 * (len(usual) - 1))
    most = 10 * np.partition(usual, place)[place] if len(usual) else 0.0
    return float(weights @ np.fmin(values, most))


def largest_strength(problem: Problem) -> float:
    """The least multiple of the problem's penalty at which no penalised column is in the model."""
    check_contracts(problem)
    if problem.loss.kinked:
        problem = augmented_lagrangian.rounded_off(problem)
    penalty, x = problem.penalty, _empty_model(problem)
    if problem.loss.estimates:
        problem = profile.at_best(problem, x)
    gradient = problem.design.centred(problem.evaluate(x).gradient)
    if penalty.selects and penalty.chains:
        increments = Increments(penalty)
        gradient = np.vstack([gradient, np.zeros((len(increments.slacks), x.shape[1]))])
        penalty, x = increments.penalty, increments.projected(x)
        gradient = increments.sums.transposed(gradient)
    elif not penalty.selects:
        factors, bounds = penalty.term(L1) + penalty.term(L2) + penalty.squares, _bounds(penalty)
        for matrix in filter(lambda own: len(own.used), penalty.matrices):  # smooth shapes go last
            stiffness = penalty.strength * matrix.stiffness(gradient)
            factors[matrix.used] = np.minimum(factors[matrix.used], stiffness)
        penalty = build_penalty(penalty.d, 1.0, factors=factors, strength=_AS_IF_L1, **bounds)
    gauge = penalty.gauge(x, gradient)
    if penalty.bounded:  # bounds keep these in
        gauge[penalty.completed(np.flatnonzero(x[:-1].any(axis=1)))] = 0
    return float(gauge.max() * (1 + 1e-9)) or float(np.finfo(float).resolution)


def _bounds(penalty: Regulariser) -> dict[str, Any]:
    return {"lower": penalty.term(LOWER), "upper": penalty.term(UPPER)}


def _empty_model(problem: Problem) -> Array:
    """The fit at an infinite strength."""
    penalty, x = problem.penalty, problem.null_model
    if not (
        penalty.bounded
        or len(penalty.unpenalised)
        or (problem.has_offset and not problem.loss.quadratic)
        or not problem.loss.concordant
    ):
        return x
    x, free = penalty.project(x), np.isin(np.arange(penalty.d), penalty.unpenalised)
    kept = np.flatnonzero(free | x[:-1].any(axis=1) | (np.arange(penalty.d) == 0))
    terms: Any = {side: np.where(free, b, x[:-1, 0]) for side, b in _bounds(penalty).items()}
    terms |= {"intercept": problem.design.fit_intercept, "chains": penalty.chains}
    alone = build_penalty(penalty.d, 0.0, strength=0.0, **terms)
    (fits,) = solve(problem.under(alone).columns(kept), [1.0], 1e-13)
    if fits.statuses[0] is not Status.NO_OPTIMUM:
        x[np.append(kept, -1)] = fits.x[0]
    return x


def own_gap(problem: Problem, x: Array, tol: float) -> Result:
    """From the slopes at x alone."""
    job = Job(tol, "auto", 0, False, _cap(problem), Ledger(0), None)
    if problem.loss.kinked or problem.loss.estimates:  # they prove nothing
        objective = problem.evaluate(x).objective
        return Result(x, Status.MAX_ITER, objective, None, "", 0, {"steps": problem.n}, [])
    if problem.penalty.separable:
        return next(_descend(problem, np.ones(1), x, 0, job)).result()
    found = next(reformulated.follow(_descend, problem, np.ones(1), x, 0, job)).result()
    objective = problem.evaluate(x).objective  # increments add up to x only within rounding
    gap = found.gap and found.gap + max(objective - found.objective, 0.0)
    return replace(found, x=x, objective=objective, gap=gap)


def certify_point(problem: Problem, x: Array, tol: float) -> Result:
    """The gap at x. If x's own dual point is too weak, solving the problem finds a better one."""
    check_contracts(problem)
    if problem.loss.convex is not problem.loss:
        problem = problem.with_loss(problem.loss.convex)
    own = own_gap(problem, x, tol)
    gap, queries, status, cause = own.gap, own.queries, own.status, own.cause
    goal, better, tighter = tol * min(own.objective, _cap(problem)), x, tol / 4
    for _ in range(4):
        if status in (Status.CERTIFIED, Status.NO_OPTIMUM) or not math.isfinite(own.objective):
            break
        (fits,) = solve(problem, [1.0], tighter, start=better)
        found = fits.result()
        queries, cause, excess = (
            queries + found.queries,
            found.cause,
            own.objective - found.objective,
        )
        if found.gap is not None:
            rounding = problem.evaluate(x).rounding + problem.evaluate(found.x).rounding
            gap = min(gap or math.inf, max(excess, 0) + found.gap + rounding)
        status = found.status if cause else Status.CERTIFIED if gap and gap <= goal else status
        if excess >= goal or found.status is not Status.CERTIFIED or found.objective == 0:
            break
        better, tighter = found.x, min((goal - excess) / found.objective, tighter) / 4
    if status not in (Status.CERTIFIED, Status.NO_OPTIMUM):
        status = Status.NOT_CERTIFIED
    gap = own.objective if gap is None or not gap <= math.inf else gap
    bill = {"certificates": queries}
    return replace(
        own, status=status, gap=gap, method="certify", bill=bill, history=[], cause=cause
    )
