"""Fits a linear model, or bounds the excess of one that was fitted elsewhere."""

import math

import numpy as np

from sagafit.jit import Array
from sagafit.methods.base import Ledger
from sagafit.problem import LinearProblem, Point
from sagafit.problem.duality import dual_point, duality_gap
from sagafit.solve.choice import choose
from sagafit.solve.judge import GapJudge, allowed_gap
from sagafit.solve.loop import run
from sagafit.solve.result import Result
from sagafit.theory.status import Status

MAX_ITER = 10_000


def solve(
    problem: LinearProblem,
    x0: Array | None = None,
    *,
    tol: float,
    solver: str = "auto",
    max_iter: int = MAX_ITER,
    seed: int = 0,
) -> Result:
    return _solve(GapJudge(problem, tol), x0, solver, max_iter, seed)


def certify_point(problem: LinearProblem, x: Array, tol: float) -> Result:
    """The gap at x. If x's own dual point is too weak, solving the problem finds a better one."""
    point = problem.evaluate(x)
    finite = math.isfinite(point.objective)
    goal = allowed_gap(problem, point.objective if finite else 0.0, tol)
    with np.errstate(over="ignore", invalid="ignore"):
        gap = duality_gap(problem, point, dual_point(problem, point))
    status, cause, queries, better, tighter = Status.NOT_CERTIFIED, "", 2 * problem.n, x, tol / 4
    for _ in range(4):
        if gap <= goal or not finite:
            break
        judge = GapJudge(problem, tighter)
        found = _solve(judge, better, "auto", MAX_ITER, seed=0)
        gap, queries = min(gap, duality_gap(problem, point, judge.dual)), queries + found.queries
        if found.status is Status.NO_OPTIMUM:
            status, cause = found.status, found.cause
        margin = goal - (point.objective - found.objective)  # if negative, x is not good enough
        if margin <= 0 or found.status is not Status.CERTIFIED or found.objective == 0:
            break
        better, tighter = found.x, min(margin / found.objective, tighter) / 4
    status = Status.CERTIFIED if gap <= goal else status
    return Result(
        x, status, point.objective, gap, "certify", 0, {"certificates": queries}, [], cause
    )


def _solve(judge: GapJudge, x0: Array | None, solver: str, max_iter: int, seed: int) -> Result:
    problem = judge.problem
    ledger, start = Ledger(np.random.default_rng(seed)), problem.null_model
    ledger.bill["start"] += problem.n
    if x0 is not None:
        start = min(_warm(problem, x0), start, key=lambda point: point.objective)
        ledger.bill["start"] += problem.n
    if not math.isfinite(start.objective):
        raise ValueError("The objective overflows float64: rescale y, or the offset.")
    method = choose(problem, solver)
    # A step that overflows is seen in its objective, and undone.
    with np.errstate(over="ignore", invalid="ignore"):
        return run(problem, method, method.start(problem, start, ledger), judge, max_iter)


def _warm(problem: LinearProblem, x0: Array) -> Point:
    x = np.array(x0, np.float64, order="C")
    x[:-1] = problem.penalty.project(x[:-1])
    x[-1] *= problem.design.fit_intercept
    if problem.loss.width > 1 and problem.penalty.smooth:
        x -= x.mean(axis=1, keepdims=True)
    return problem.evaluate(x)
