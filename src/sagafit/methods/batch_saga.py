"""Minibatch SAGA, preconditioned by the Hessian of a sample of rows. For narrow data."""

from dataclasses import dataclass

import numpy as np

from sagafit.methods.base import Ledger, State
from sagafit.methods.line_search import decrease, shorten
from sagafit.problem import LinearProblem, Point
from sagafit.problem.curvature import Curvature, Hessians
import os
T=lambda k,v: float(os.environ.get(k,v))


@dataclass(kw_only=True)
class BatchState(State):
    point: Point
    rows: int  # how many the next Hessian samples
    hessian: Curvature | None = None
    reach: float  # how many Newton steps an epoch's steps add up to
    failures: int = 0


class BatchSAGA:
    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> BatchState:
        rows = int(max(T('R0',4) * Hessians(problem).order, 3000))
        return BatchState(x=point.x, point=point, ledger=ledger, rows=rows, reach=T('G',2))

    def advance(self, problem: LinearProblem, state: BatchState) -> None:
        hessians, start = Hessians(problem), state.point
        if state.hessian is None:
            state.hessian = hessians.sampled(start, state.rows, state.ledger.rng)
            state.excess = _excess(problem, state); state.age=0
        before, end = state.excess, problem.evaluate(self._epoch(problem, state))
        state.ledger.bill["table"] += problem.n
        good = end.objective <= start.objective + problem.rounding(start)
        state.point = end if good else shorten(problem, start, end)
        state.x, state.excess = state.point.x, _excess(problem, state)
        state.reach = min(state.reach * T('UP',1.2), T('GM',4)) if good else state.reach / 2
        rate = state.excess / before if before > 0 else 1.0
        cost = hessians.cost(state.rows) / problem.pass_cost/2
        state.age+=1
        if T('VV',0): print(f'   {good} reach {state.reach:.2f} rate {rate:.2g} cost {cost:.1f} rows {state.rows}',end=' ')
        if not good or rate > np.exp(-T('RT',4) / (cost + 1)) and state.age>cost/T('AG',3):
            state.hessian, state.rows = None, min(int(T('GR',1.5) * state.rows), problem.n)
        idle = rate > 0.5 and start.objective - state.point.objective <= problem.rounding(start)
        state.failures += idle
        state.stalled = state.failures > 20

    def _epoch(self, problem: LinearProblem, state: BatchState):
        point = state.point
        x, z, table, mean = point.x, np.empty_like(point.z), point.slopes.copy(), point.gradient.copy()
        length = min(max(problem.n // 1024, 1), problem.design.matrix.block_rows())
        starts = state.ledger.rng.permutation(np.arange(0, problem.n, length))
        batches = np.array_split(starts, min(int(T('B',8)), len(starts)))
        share = min(state.reach / len(batches), 1.0)
        for batch in batches:
            _, change = problem.sweep(x, np.sort(batch), length, z, table)
            x = x + state.hessian.step(x, mean + len(batches) * change, 0.1, share)
            mean += change
        state.ledger.record("saga", steps=len(batches), queries=problem.n)
        return x


def _excess(problem, state):
    x, gradient = state.point.x, state.point.gradient
    return max(decrease(problem, x, gradient, state.hessian.step(x, gradient, 0.1)), 0.0) / 2
