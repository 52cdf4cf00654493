"""Fits a linear model, or bounds the excess of one that was fitted elsewhere."""

import math
from typing import Any

import numpy as np

from sagafit.glm.contracts import check_contracts
from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.duality import dual_point, duality_gap
from sagafit.glm.solve.choice import choose, method_of
from sagafit.glm.solve.judge import GapJudge, allowed_gap
from sagafit.glm.solve.resume import FitKeeper
from sagafit.glm.solvers.base import Method
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger
from sagafit.runs.loop import Callback, Run, run
from sagafit.runs.result import Result
from sagafit.theory.status import Halt, Status

MAX_ITER = 10_000


def solve(
    problems: list[LinearProblem],
    starts: list[Array | None],
    *,
    tol: float,
    solver: str,
    max_iter: int,
    seed: int,
    checkpoint: Any = None,
    callback: Callback | None = None,
) -> list[Result]:
    """Fit each target's problem in turn. A true value from `callback(x, record)` stops a fit."""
    check_contracts(problems[0])
    keeper = None
    if checkpoint is not None:
        threads = problems[0].design.matrix.team.size
        settings = {"tol": tol, "solver": solver, "random_state": seed, "n_jobs": threads}
        # A lone target can go on beyond the limit at which it was saved.
        keeper = FitKeeper(
            checkpoint, problems, settings | {"max_iter": max_iter * (len(problems) > 1)}
        )
    results, running = (keeper.finished, keeper.running) if keeper else ([], None)
    for problem, x0 in list(zip(problems, starts, strict=True))[len(results) :]:
        method = choose(problem, solver)
        method = method_of(running.state, method, solver) if running else method
        current, running = running or _start(GapJudge(problem, tol), method, x0, seed), None
        results.append(
            finish(problem, method, current, max_iter, callback, keeper and keeper.offer)
        )
    return results


def certify_point(problem: LinearProblem, x: Array, tol: float) -> Result:
    """The gap at x. If x's own dual point is too weak, solving the problem finds a better one."""
    check_contracts(problem)
    point = problem.evaluate(x)
    finite = math.isfinite(point.objective)
    goal = allowed_gap(problem, point.objective if finite else 0.0, tol)
    with np.errstate(over="ignore", invalid="ignore"):
        gap = duality_gap(problem, point, dual_point(problem, point))
    status, cause, queries, better, tighter = Status.NOT_CERTIFIED, "", 2 * problem.n, x, tol / 4
    for _ in range(4):
        if gap <= goal or not finite:
            break
        judge, method = GapJudge(problem, tighter), choose(problem, "auto")
        found = finish(problem, method, _start(judge, method, better, seed=0), MAX_ITER)
        gap, queries = min(gap, duality_gap(problem, point, judge.dual)), queries + found.queries
        if found.gap is not None:  # a working set's dual point is not kept, but its bound is
            blur = point.rounding + problem.evaluate(found.x).rounding
            gap = min(gap, max(point.objective - found.objective, 0) + found.gap + blur)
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


def _start(judge: GapJudge, method: Method, x0: Array | None, seed: int) -> Run:
    problem = judge.problem
    ledger, start = Ledger(np.random.default_rng(seed)), problem.null_model
    ledger.bill["start"] += problem.n
    if problem.penalty_value(start.x):  # the bounds exclude zero
        start = _warm(problem, start.x)
    if x0 is not None:
        start = min(_warm(problem, x0), start, key=lambda point: point.objective)
        ledger.bill["start"] += problem.n
    if not math.isfinite(start.objective):
        raise ValueError("The objective overflows float64: rescale y, or the offset.")
    with np.errstate(over="ignore", invalid="ignore"):
        return Run(method.start(problem, start, ledger), judge)


def finish(
    problem: LinearProblem,
    method: Method,
    current: Run,
    max_iter: int,
    callback: Any = None,
    save: Any = None,
) -> Result:
    def limit(current: Run) -> Status | None:
        return Status.MAX_ITER if current.iteration >= max_iter else None

    # A step that overflows is seen in its objective, and undone.
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            return run(problem, method, current, limit, callback, save)
        except Halt as halt:
            halt.x = current.state.x
            raise


def _warm(problem: LinearProblem, x0: Array) -> Point:
    x = np.array(x0, np.float64, order="C")
    x[:-1] = problem.penalty.project(x[:-1])
    x[-1] *= problem.design.fit_intercept
    if problem.loss.width > 1 and problem.penalty.smooth:
        x -= x.mean(axis=1, keepdims=True)
    return problem.evaluate(x)
