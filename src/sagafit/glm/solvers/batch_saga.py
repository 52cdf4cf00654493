"""Minibatch SAGA, preconditioned by the Hessian of a sample of rows. For narrow data.

Every epoch ends with an evaluation. It refills the table, and undoes the epoch if it was bad.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.curvature import Hessians
from sagafit.glm.linear.curvature.explicit import ByClass, Explicit
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.line_search import decrease, descend
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger

_MOST_BATCHES = 4
ACCURACY = 0.1  # of a preconditioned prox


@dataclass(kw_only=True)
class BatchState(State):
    point: Point
    rows: int  # how many the next Hessian samples
    hessian: Explicit | ByClass | None = None
    age: int = 0  # epochs with this Hessian
    length: float = 0.25  # of a step, as a share of Newton's
    idle: int = 0  # epochs without progress


class BatchSAGA:
    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> BatchState:
        rows = min(Hessians(problem).first_sample, problem.n)
        return BatchState(ledger=ledger, x=point.x, point=point, rows=rows)

    def carry(
        self, problem: LinearProblem, before: LinearProblem, old: BatchState, ledger: Ledger
    ) -> BatchState:
        point = old.repriced(before, problem)
        hessian = old.hessian and old.hessian.under(problem.penalty)
        excess = _excess(problem, point, hessian) if hessian else old.excess
        fresh: Any = {"ledger": ledger, "x": point.x, "point": point, "idle": 0, "stalled": False}
        return replace(old, hessian=hessian, excess=excess, **fresh)

    def advance(self, problem: LinearProblem, state: BatchState) -> None:
        hessians, start = Hessians(problem), state.point
        if state.hessian is None:
            if state.idle > 5 and hessians.whole:
                state.hessian = hessians.whole_matrix(start, True, state.excess)
            else:
                state.hessian = hessians.sampled(start, state.rows, state.ledger.rng, state.excess)
            state.age = 0
            state.excess = _excess(problem, start, state.hessian)
        # At the start the table is exact, so the first step needs no batch.
        step = state.hessian.step(start.x, start.gradient, ACCURACY, state.length)
        x = problem.moved(start.x, step)
        end = problem.evaluate(self.visit_rows(problem, state, x))
        state.ledger.bill["table"] += problem.n
        noise = start.rounding
        good = end.objective <= start.objective + noise
        if not good:  # keep only the first step, which has no noise
            step = state.hessian.step(start.x, start.gradient, ACCURACY)
            end = descend(problem, start, step, state.ledger)
        before, state.excess = state.excess, _excess(problem, end, state.hessian)
        state.point, state.x, state.age = end, end.x, state.age + 1

        rate = state.excess / before if before > 0 else 1.0
        idle = rate > 0.5 and start.objective - end.objective <= noise
        state.idle = state.idle + 1 if idle else max(state.idle - 1, 0)
        state.stalled = state.idle > 30
        # Near the optimum, rounding hides a bad epoch from the objective but not from the gradient.
        steady = good and not (idle and rate > 1)
        state.length = min(state.length * 1.2, 0.5) if steady else max(state.length * 0.6, 0.02)
        cost = min(hessians.cost(state.rows) / (2 * problem.pass_cost + 1e6), 20)
        if (not good or rate > math.exp(-3 / (cost + 1))) and state.age > cost / 4:
            state.hessian, state.rows = None, min(state.rows * 3 // 2, problem.n)

    def visit_rows(self, problem: Any, state: BatchState, x: Array) -> Array:
        x, steps = take_batches(
            problem, state.point, x, state.hessian, state.length, state.ledger.rng
        )
        state.ledger.record("saga", steps + 1, problem.n)
        return x


def take_batches(
    rows: LinearProblem, point: Point, x: Array, hessian: Any, rate: float, rng: np.random.Generator
) -> tuple[Array, int]:
    """Steps from x over all of these rows, with the table filled at `point`. Also their number."""
    n, table, mean, z = rows.n, point.slopes.copy(), point.gradient.copy(), np.empty_like(point.z)
    # Runs of neighbouring rows are quick to read. A batch needs more rows than columns.
    length = min(max(n // 1024, 1), rows.design.matrix.block_rows())
    starts = rng.permutation(np.arange(0, n, length))
    count = min(max(n // (2 * len(x)), 2), _MOST_BATCHES, len(starts))
    for batch in np.array_split(starts, count):
        _, change = rows.sweep(x, np.sort(batch), length, z, table)
        estimate = mean + count * rows.design.rows / n * change
        x = rows.moved(x, hessian.step(x, estimate, ACCURACY, rate))
        mean += change
    return x, count


def _excess(problem: LinearProblem, point: Point, hessian: Explicit | ByClass) -> float:
    step = hessian.step(point.x, point.gradient, ACCURACY)
    return max(decrease(problem, point.x, point.gradient, step), 0.0) / 2
