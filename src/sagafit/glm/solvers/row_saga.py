"""SAGA on single rows, with a step for each column. A step costs the row's non-zeros."""

import math
from typing import Any

import numpy as np

from sagafit.glm.problem import Point, Problem
from sagafit.glm.solvers import column_steps
from sagafit.glm.solvers.base import Solver
from sagafit.glm.solvers.row_steps import RowSteps
from sagafit.glm.solvers.row_table import CURVATURE, SLOPES
from sagafit.jit import Array, kernel
from sagafit.runs.ledger import Ledger

_FIRST_RATE = 0.4
_LARGEST_RATE = 0.7
_SMALLEST_RATE = 1e-4
_FEW_ROWS = 4
_SUSPECT = 10  # times the least excess so far
_PATIENCE = 60  # epochs without a lesser one


class RowSAGA(Solver):
    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        super().__init__(problem, point, ledger)
        self.scales = column_steps.column_scales(problem)
        self.rate, self.ceiling = _FIRST_RATE, _LARGEST_RATE  # of the mean step × curvature
        self._restart(point)
        size, K = problem.shape
        if not point.x[:-1].any() and problem.design.matrix.stored < 50 * size:
            # Rare columns soon fit their rows, so zero is a better guess than today's slope.
            self.steps.table[:, SLOPES : SLOPES + K] = self.steps.mean[:] = 0

    def _restart(self, point: Point) -> None:
        """From the last evaluation."""
        problem = self.problem
        self.steps = RowSteps(problem, point.x, point.gradient)
        self.steps.table[:, CURVATURE] = problem.n * column_steps.row_curvatures(problem)
        self.curvature = max(self.steps.table[:, CURVATURE].mean(), 1e-290)
        self.x, self.last, self.move = point.x, self.steps.w.copy(), np.zeros(problem.shape)
        self.epochs, self.since_best, self.momentum = 0, 0, 0.0
        self.best = point.objective, point.x  # the least excess so far, and its x
        self.safe = point.objective, point.x  # the least objective seen, and its x

    def advance(self) -> None:
        problem, steps, n = self.problem, self.steps, self.problem.n
        if column_steps.curvature_is_due(problem, self.epochs):
            diagonal = column_steps.column_curvatures(problem, steps.table[:, CURVATURE] / n)
            self.unit_steps = column_steps.unit_steps(problem, diagonal, self.scales)
            steps.set_steps(self.rate * self.unit_steps)
        energy = steps.epoch(self.ledger.rng)
        self.ledger.record("saga", steps=n, queries=n)
        self.epochs, self.since_best = self.epochs + 1, self.since_best + 1
        overlap, length, previous = _record_move()(steps.columns, self.last, self.move)
        excess = (energy / self.curvature + length) / n / 4
        self.x, self.stalled = steps.point(), length == 0
        self.excess = excess + self.scaling_gap(steps.mean)
        suspect = not excess <= _SUSPECT * self.best[0] or self.since_best > _PATIENCE
        if (suspect or not math.isfinite(excess)) and self._roll_back():
            return
        if suspect or excess < self.best[0]:
            self.best, self.since_best = (excess, self.x), 0
        if overlap:
            self._adapt(overlap / math.sqrt(length) / math.sqrt(previous), overlap / previous)

    def _adapt(self, cosine: float, persistence: float) -> None:
        """Epochs that undo each other show noise. Epochs that repeat show a slow direction."""
        # A move that is less than the momentum put into it has overshot.
        self.momentum = min(persistence, 0.99) if persistence > max(self.momentum, 0.1) else 0.0
        if self.momentum:
            # Under an l1 term momentum sets a rare column swinging, so only a slow fit gets it.
            rare = _FEW_ROWS * (self.epochs < _PATIENCE)
            counts, selects = self.problem.design.counts, self.problem.penalty.selects
            _extrapolate()(self.steps.columns, self.move, counts, rare, self.momentum, selects)
        factor = 0.75 if cosine < -0.35 else 1.25 if cosine > 0.4 else 1.0
        rate = min(max(self.rate * factor, self.ceiling / 8), self.ceiling)
        if rate != self.rate:
            self.rate = rate
            self.steps.set_steps(rate * self.unit_steps)

    def _roll_back(self) -> bool:
        """If the objective has risen, return to the best point, refill the table and slow down."""
        now, best = self.evaluate(self.x), self.evaluate(self.best[1])
        if not best.objective <= self.safe[0] + best.rounding < math.inf:
            best = self.evaluate(self.safe[1])
        if now.objective <= best.objective + best.rounding:
            self.safe = now.objective, now.x
            self.stalled = self.since_best > _PATIENCE and now.objective >= best.objective
            return False
        self.rate = self.ceiling = self.rate / 2
        self.excess, self.stalled = math.inf, self.rate < _SMALLEST_RATE
        self._restart(best)
        return True


@kernel
def _record_move() -> Any:
    def loop(columns: Array, last: Array, move: Array) -> tuple[float, float, float]:
        """Returns new·old, new·new and old·old of the moves, in the steps' metric."""
        overlap = length = previous = 0.0
        K = move.shape[1]
        for j in range(len(move)):
            weight = 1 / columns[j, 2 * K] if columns[j, 2 * K] > 0 else 0.0
            for k in range(K):
                change = columns[j, k] - last[j, k]
                overlap += weight * change * move[j, k]
                length += weight * change * change
                previous += weight * move[j, k] * move[j, k]
                last[j, k], move[j, k] = columns[j, k], change
        return overlap, length, previous

    return loop


@kernel
def _extrapolate() -> Any:
    def loop(
        columns: Array, move: Array, counts: Array, rare: int, momentum: float, selects: bool
    ) -> None:
        for j in range(len(move)):
            kinked = selects and j < len(counts)
            if kinked and counts[j] < rare:
                continue
            for k in range(move.shape[1]):
                w = columns[j, k]
                moved = w + momentum * move[j, k]
                columns[j, k] = 0.0 if kinked and moved * w <= 0 else moved

    return loop
