"""Fits for falling strengths of one penalty. Each starts from all that the last one learnt."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.glm.contracts import check_contracts
from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.compressed import Compressed
from sagafit.glm.solve.choice import choose
from sagafit.glm.solve.fit import MAX_ITER, finish, solve
from sagafit.glm.solve.judge import GapJudge
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.newton import Newton
from sagafit.jit import Array
from sagafit.penalties import Penalty, build_penalty
from sagafit.runs.ledger import Ledger
from sagafit.runs.loop import Run
from sagafit.runs.result import Result
from sagafit.theory.status import Status

_AS_IF_L1 = 1e-3  # a penalty without a kink never zeroes the model; glmnet takes this ratio too


def largest_strength(problem: LinearProblem) -> float:
    """The least multiple of the problem's penalty at which no penalised column is in the model."""
    penalty, point = problem.penalty, _empty_model(problem)
    if not penalty.selects:
        sizes = np.broadcast_to(penalty.l1 + penalty.l2, (len(point.x) - 1, 1))[:, 0]
        lower, upper = map(np.ravel, penalty.bounds or (-np.inf, np.inf))
        penalty = build_penalty(_AS_IF_L1, 1.0, factors=sizes, lower=lower, upper=upper)
    gauge = penalty.gauge(point.x[:-1], problem.design.centred(point.gradient))
    gauge[penalty.completed(np.flatnonzero(point.x[:-1].any(axis=1)))] = 0  # bounds keep these in
    return float(gauge.max() * (1 + 1e-12)) or float(np.finfo(float).resolution)


def trace(
    problem: LinearProblem,
    strengths: Iterable[float],
    *,
    tol: float,
    solver: str,
    max_iter: int,
    seed: int,
) -> Iterator[Result]:
    """A result for each multiple of the problem's penalty."""
    check_contracts(problem)
    settings = solver, max_iter, np.random.default_rng(seed)
    walk = _Walk(problem, *settings)
    if solver == "saga" or not Compressed.suits(problem):
        yield from (walk.to(strength, tol) for strength in strengths)
        return
    compressed = Compressed(problem)
    short = _Walk(compressed.problem, *settings)
    for strength in strengths:
        result: Any = short.to(strength, tol / 2)
        x, penalty = compressed.restored(result.x), problem.penalty.times(strength)
        slack = compressed.slack(x, result.objective, penalty)
        if result.status is Status.CERTIFIED and result.gap + 2 * slack <= tol * result.objective:
            yield replace(result, x=x, gap=min(result.gap + slack, result.objective + slack))
        else:
            yield walk.to(strength, tol, x)


class _Walk:
    def __init__(
        self, problem: LinearProblem, solver: str, max_iter: int, rng: np.random.Generator
    ) -> None:
        self.unit, self.solver, self.max_iter, self.rng = problem, solver, max_iter, rng
        self.last: tuple[LinearProblem, Any, Any] | None = None  # with its method and state

    def to(self, strength: float, tol: float, x0: Array | None = None) -> Result:
        problem, ledger = self.unit.under(self.unit.penalty.times(strength)), Ledger(self.rng)
        penalty, empty = problem.penalty, _empty_model(self.unit)
        if self.last is None and penalty.selects and strength >= largest_strength(self.unit):
            # A step from a model that is rightly empty could only add rounding noise to its zeros.
            state = State(ledger=ledger, x=empty.x, point=empty.repriced(Penalty(), penalty))
            result = finish(problem, Newton(), Run(state, GapJudge(problem, tol)), max_iter=0)
            if result.status is Status.CERTIFIED:
                return result
        with np.errstate(over="ignore", invalid="ignore"):
            if self.last and self.last[0].penalty.coercive == penalty.coercive and x0 is None:
                before, method, old = self.last
                state = method.carry(problem, before, old, ledger)
            else:
                start = empty.repriced(Penalty(), penalty) if x0 is None else problem.evaluate(x0)
                method = choose(problem, self.solver, on_path=True)
                state = method.start(problem, start, ledger)
        self.last = problem, method, state
        current = Run(state, GapJudge(problem, tol))
        return finish(problem, method, current, self.max_iter)


def _empty_model(problem: LinearProblem) -> Point:
    """The fit at an infinite strength, with the objective of its loss alone."""
    if "empty_model" not in vars(problem):
        vars(problem)["empty_model"] = _fit_unpenalised_columns(problem)
    return vars(problem)["empty_model"]


def _fit_unpenalised_columns(problem: LinearProblem) -> Point:
    null, penalty = problem.null_model, problem.penalty
    x = problem.moved(null.x, 0 * null.x)
    free = np.broadcast_to(penalty.unpenalised, (len(x) - 1, 1))[:, 0]
    included = free | x[:-1].any(axis=1)
    if not included.any() and np.vdot(*[null.gradient[-1]] * 2) <= 1e-24 * null.objective:
        return null
    kept = np.flatnonzero(included) if included.any() else np.array([0])
    lower, upper = (
        np.where(free, np.ravel(bound), x[:-1, 0])[kept]
        for bound in penalty.bounds or (-np.inf, np.inf)
    )
    part = problem.columns(kept).under(build_penalty(0.0, 0.0, lower=lower, upper=upper))
    (result,) = solve([part], [None], tol=1e-14, solver="auto", max_iter=MAX_ITER, seed=0)
    x[np.append(kept, -1)] = result.x
    return problem.under(Penalty()).evaluate(x)
