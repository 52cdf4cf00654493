"""SAGA on a cluster. Shards run the local methods' own steps, and share their curvature.

An epoch ends with an evaluation at one version. That refills every shard's table, shows whether
the epoch was good, and is what the duality gap is computed from.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sagafit.distributed.commits import Epoch
from sagafit.distributed.reshuffle import deal_if_unlike
from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.solvers import anderson, batch_saga, column_steps, row_saga
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.line_search import shorten
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger

_LARGEST_RATE, _SMALLEST_RATE = 0.4, 1e-4


class ShardBatchSAGA(batch_saga.BatchSAGA):
    """For narrow data. The Hessian is sampled from all shards."""

    def start(self, problem: Any, point: Point, ledger: Ledger) -> batch_saga.BatchState:
        deal_if_unlike(problem, point, ledger.rng)
        return super().start(problem, point, ledger)

    def visit_rows(self, problem: Any, state: batch_saga.BatchState, x: Array) -> Array:
        hessian = problem.design.shards.shared(state.hessian)
        return Epoch(problem, state.ledger, state.point, _batches, hessian, state.length).run(x)


def _batches(
    rows: LinearProblem, point: Point, x: Array, seed: int, hessian: Any, length: float
) -> Any:
    start = replace(rows.here(point), gradient=point.gradient)
    end, steps = batch_saga.take_batches(
        rows, start, x, hessian, length, np.random.default_rng(seed)
    )
    return end, steps, np.float64(rows.n / rows.design.rows)


@dataclass(kw_only=True)
class ShardRowState(State):
    point: Point
    scales: Array
    bends: Array = field(init=False)  # set by the first epoch
    rate: float = _LARGEST_RATE
    epochs: int = 0
    past: list[tuple[Array, ...]] = field(default_factory=list)  # x and its gradient


class ShardRowSAGA:
    """For wide sparse data. The columns' steps come from all shards."""

    def start(self, problem: Any, point: Point, ledger: Ledger) -> ShardRowState:
        deal_if_unlike(problem, point, ledger.rng)
        return ShardRowState(
            ledger=ledger, x=point.x, point=point, scales=column_steps.column_scales(problem)
        )

    def carry(self, problem: Any, before: Any, old: ShardRowState, ledger: Ledger) -> ShardRowState:
        point = old.repriced(before, problem)
        return ShardRowState(ledger=ledger, x=point.x, point=point, scales=old.scales)

    def advance(self, problem: Any, state: ShardRowState) -> None:
        start, ledger = state.point, state.ledger
        if column_steps.curvature_is_due(problem, state.epochs):
            state.bends = problem.total(_curvatures, start)
        steps = state.rate * column_steps.unit_steps(problem, state.bends, state.scales)
        state.past = [*state.past[-anderson.MEMORY :], (start.x, start.gradient)]
        x = Epoch(problem, ledger, start, _rows, steps).run(_best_mix(problem, state.past))
        end = problem.evaluate(x)
        ledger.bill["table"] += problem.n
        if end.objective <= start.objective + start.rounding:
            state.rate = min(1.1 * state.rate, _LARGEST_RATE)
        else:
            end = shorten(problem, start, end)
            ledger.bill["table"] += problem.n * (end is not start)
            state.rate, state.past = state.rate * (0.5 if end is start else 0.8), []
        state.excess = max(start.objective - end.objective, 0.0) or state.excess
        state.point, state.x, state.epochs = end, end.x, state.epochs + 1
        state.stalled = state.rate < _SMALLEST_RATE or np.array_equal(x, start.x)


def _best_mix(problem: LinearProblem, past: list[tuple[Array, ...]]) -> Array:
    """The minimum of the quadratic through the past points, on the face of the latest."""
    (x, gradient), penalty = past[-1], problem.penalty
    if len(past) < 2:
        return x
    moves, turns = anderson.differences(past)
    bends, scale = anderson.bends(moves, turns, penalty.l2, x.shape[1])
    slope = np.concatenate([penalty.residual(x[:-1], gradient[:-1]), gradient[-1:]])
    curvature = bends @ moves.T
    mix = anderson.solve_scaled((curvature + curvature.T) / 2, -moves @ slope.ravel(), scale)
    mixed = x + (mix @ moves).reshape(x.shape)
    if not penalty.smooth:
        mixed[:-1] = np.where(penalty.face(x[:-1])[0], penalty.stop(x[:-1], mixed[:-1]), x[:-1])
    return mixed if np.vdot(slope, mixed - x) < 0 else x


def _curvatures(rows: LinearProblem, point: Point) -> Array:
    return column_steps.column_curvatures(
        rows, column_steps.row_curvatures(rows, rows.here(point).z)
    )


def _rows(rows: LinearProblem, point: Point, x: Array, seed: int, steps: Array) -> Any:
    start = replace(rows.here(point), x=x, gradient=point.gradient)
    end = row_saga.one_pass(rows, start, steps, np.random.default_rng(seed))
    return end, rows.n, rows.design.shares
