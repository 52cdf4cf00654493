"""SAGA on single rows, with a step for each column. A step costs the row's non-zeros."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.matrix.shuffle import shuffled_rows
from sagafit.glm.solvers import column_steps
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.row_steps import take_steps
from sagafit.glm.solvers.row_table import CURVATURE, SLOPES, WEIGHT, new_table
from sagafit.jit import Array, kernel
from sagafit.jit.memory import aligned_zeros
from sagafit.runs.ledger import Ledger

_FIRST_RATE = 0.4
_LARGEST_RATE = 0.7
_SMALLEST_RATE = 1e-4
_FEW_ROWS = 4  # without l2 to damp it, momentum sets a column that rare swinging
_SUSPECT = 10  # times the least excess so far
_PATIENCE = 60  # epochs without a lesser one


@dataclass(kw_only=True)
class RowState(State):
    columns: Array  # in centred coordinates; see `row_steps` for the layout
    table: Array
    move: Array  # what the last epoch added to x
    scales: Array  # of the columns
    unit_steps: Array
    curvature: float = 1.0  # the rows' mean, when the table was filled
    rate: float  # the mean over rows of step × curvature
    ceiling: float  # on the rate
    epochs: int = 0  # since the table was filled
    best: tuple[float, Array]  # the least excess so far, and its x
    since_best: int = 0
    safe: tuple[float, Array]  # the least objective seen, and its x
    momentum: float = 0.0


class RowSAGA:
    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> RowState:
        size, K = problem.shape
        state = RowState(
            x=point.x,
            ledger=ledger,
            columns=aligned_zeros(size, 2 * K + 2),
            table=new_table(problem),
            move=np.zeros((size, K)),
            scales=column_steps.column_scales(problem),
            unit_steps=np.empty(size),
            rate=_FIRST_RATE,
            ceiling=_LARGEST_RATE,
            best=(point.objective, point.x),
            safe=(point.objective, point.x),
        )
        _fill(problem, state, point)
        if not point.x[:-1].any() and problem.design.matrix.stored < 50 * size:
            # Rare columns soon fit their rows, so zero is a better guess than today's slope.
            state.table[:, SLOPES : SLOPES + K] = state.columns[:, K : 2 * K] = 0
        return state

    def carry(
        self, problem: LinearProblem, before: LinearProblem, old: RowState, ledger: Ledger
    ) -> RowState:
        state = replace(old, ledger=ledger, point=None, stalled=False, ceiling=_LARGEST_RATE)
        _fill(problem, state, old.repriced(before, problem))
        return state

    def advance(self, problem: LinearProblem, state: RowState) -> None:
        design, n = problem.design, problem.n
        if column_steps.curvature_is_due(problem, state.epochs):
            bends = column_steps.column_curvatures(problem, state.table[:, CURVATURE] / n)
            state.unit_steps = column_steps.unit_steps(problem, bends, state.scales)
            _set_steps(problem, state)
        energy = _visit_rows(problem, state.columns, state.table, state.ledger.rng)
        state.ledger.record("saga", steps=n, queries=n)
        state.epochs += 1
        x = np.empty(problem.shape)
        overlap, length, previous = _record_move()(
            state.columns, design.centre, state.x, x, state.move
        )
        state.point = None
        excess = (energy / state.curvature + length) / n / 4
        state.since_best += 1
        suspect = not excess <= _SUSPECT * state.best[0] or state.since_best > _PATIENCE
        state.x, state.excess, state.stalled = x, excess, length == 0
        if (suspect or not math.isfinite(excess)) and _roll_back(problem, state):
            return
        if suspect or excess < state.best[0]:
            state.best, state.since_best = (excess, x), 0
        if overlap:
            _adapt(
                problem,
                state,
                overlap / math.sqrt(length) / math.sqrt(previous),
                overlap / previous,
            )


def _adapt(problem: LinearProblem, state: RowState, cosine: float, persistence: float) -> None:
    """Epochs that undo each other show noise. Epochs that repeat show a slow direction."""
    # A move that is less than the momentum put into it has overshot.
    state.momentum = min(persistence, 0.99) if persistence > max(state.momentum, 0.1) else 0.0
    if state.momentum:
        counts, selects = problem.design.counts, problem.penalty.selects
        _extrapolate()(state.columns, state.move, counts, state.momentum, selects)
    factor = 0.75 if cosine < -0.35 else 1.25 if cosine > 0.4 else 1.0
    rate = min(max(state.rate * factor, state.ceiling / 8), state.ceiling)
    if rate != state.rate:
        state.rate = rate
        _set_steps(problem, state)


def _roll_back(problem: LinearProblem, state: RowState) -> bool:
    """If the objective has risen, return to the best point, refill the table and slow down."""
    best, now = problem.evaluate(state.best[1]), state.evaluated(problem, "table")
    state.ledger.bill["table"] += problem.n
    if not best.objective <= state.safe[0] + best.rounding < math.inf:
        best = problem.evaluate(state.safe[1])
        state.ledger.bill["table"] += problem.n
    if now.objective <= best.objective + best.rounding:
        state.safe = now.objective, now.x
        state.stalled = state.since_best > _PATIENCE and now.objective >= best.objective
        return False
    state.x, state.point, state.excess = best.x, best, state.best[0]
    state.rate = state.ceiling = state.rate / 2
    state.stalled = state.rate < _SMALLEST_RATE
    _fill(problem, state, best)
    return True


def one_pass(rows: LinearProblem, point: Point, steps: Array, rng: np.random.Generator) -> Array:
    """Where a pass over a shard's rows leads, from a table that is filled at the point."""
    (size, K), design = rows.shape, rows.design
    columns, table, x = aligned_zeros(size, 2 * K + 2), new_table(rows), np.empty(rows.shape)
    _load(rows, point, columns, table)
    _write_steps()(columns, steps, 1.0, design.counts, design.rows, column_steps.ridge(rows))
    _visit_rows(rows, columns, table, rng)
    _record_move()(columns, design.centre, point.x, x, np.zeros(rows.shape))
    return x


def _visit_rows(
    problem: LinearProblem, columns: Array, table: Array, rng: np.random.Generator
) -> float:
    chunks = shuffled_rows(problem.design.matrix, problem.design.centre, rng)
    return sum(take_steps(problem, chunk, columns, table) for chunk in chunks)


def _load(problem: LinearProblem, point: Point, columns: Array, table: Array) -> None:
    K, centre = problem.loss.width, problem.design.centre
    w, mean = columns[:, :K], columns[:, K : 2 * K]
    table[:, SLOPES : SLOPES + K] = table[:, [WEIGHT]] * point.slopes
    w[:], mean[:] = point.x, point.gradient
    w[-1] += centre @ point.x[:-1]
    full = np.flatnonzero(centre)
    mean[full] -= centre[full, None] * mean[-1]


def _fill(problem: LinearProblem, state: RowState, point: Point) -> None:
    _load(problem, point, state.columns, state.table)
    state.table[:, CURVATURE] = problem.n * column_steps.row_curvatures(problem, point.z)
    state.move[:] = state.epochs = state.since_best = 0
    state.best, state.safe = (point.objective, point.x), (point.objective, point.x)
    state.curvature, state.momentum = max(state.table[:, CURVATURE].mean(), 1e-290), 0.0


def _set_steps(problem: LinearProblem, state: RowState) -> None:
    counts, l2 = problem.design.counts, column_steps.ridge(problem)
    _write_steps()(state.columns, state.unit_steps, state.rate, counts, problem.n, l2)


@kernel
def _write_steps() -> Any:
    def loop(columns: Array, unit: Array, rate: float, counts: Array, n: int, l2: Array) -> None:
        """A column is stepped only when a row holds it, so its mean and penalty step further."""
        for j in range(len(counts)):
            share, step = max(counts[j], 1.0) * (1 / n), rate * unit[j]
            # The second term makes an explicit step on the l2 penalty equal to its prox.
            long_step = step / (share + l2[j] * step)
            columns[j, -2], columns[j, -1] = long_step * share, long_step
        columns[-1, -2] = columns[-1, -1] = rate * unit[-1]

    return loop


@kernel
def _record_move() -> Any:
    def loop(columns: Array, centre: Array, old: Array, x: Array, move: Array) -> Any:
        """Write x and its move. Returns move·last, move·move, last·last in the steps' metric."""
        overlap = length = previous = 0.0
        d, K = len(centre), x.shape[1]
        absorbed = np.zeros((2, K))
        for j in range(d + 1):
            weight = 1 / columns[j, 2 * K] if columns[j, 2 * K] > 0 else 0.0
            for k in range(K):
                x[j, k], change = columns[j, k], columns[j, k] - old[j, k]
                if j == d:
                    x[j, k], change = x[j, k] - absorbed[0, k], change - absorbed[1, k]
                elif centre[j]:
                    absorbed[0, k] += centre[j] * x[j, k]
                    absorbed[1, k] += centre[j] * old[j, k]
                overlap += weight * change * move[j, k]
                length += weight * change * change
                previous += weight * move[j, k] * move[j, k]
                move[j, k] = change
        return overlap, length, previous

    return loop


@kernel
def _extrapolate() -> Any:
    def loop(columns: Array, move: Array, counts: Array, momentum: float, selects: bool) -> None:
        for j in range(len(move)):
            kinked = selects and j < len(counts)
            if kinked and counts[j] < _FEW_ROWS:
                continue
            for k in range(move.shape[1]):
                w = columns[j, k]
                moved = w + momentum * move[j, k]
                columns[j, k] = 0.0 if kinked and moved * w <= 0 else moved

    return loop
