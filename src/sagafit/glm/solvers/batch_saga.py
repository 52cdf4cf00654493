"""Minibatch SAGA, preconditioned by the Hessian of a sample of rows. For narrow data.

Every epoch ends with an evaluation. It refills the table, and undoes the epoch if it was bad.
"""

import math

import numpy as np

from sagafit.glm.constants import LARGEST_MATRIX, SAMPLE_GROWTH
from sagafit.glm.problem import Point, Problem
from sagafit.glm.rows import UPDATE
from sagafit.glm.solvers.base import Solver
from sagafit.glm.solvers.quadratic import Quadratic, first_share, is_by_class, matrix_cost
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger

_MOST_BATCHES = 4
_RUNS = 1024  # of neighbouring rows, which are quick to read
_IDLE_SAMPLED, _IDLE = 5, 15  # epochs without progress: before an exact Hessian, and in all


class BatchSAGA(Solver):
    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        super().__init__(problem, point, ledger)
        self.point, self.fits = point, math.prod(problem.shape) <= LARGEST_MATRIX
        rows, self.by_class = problem.rows, is_by_class(problem)
        self.share = first_share(rows, self.by_class)  # of the rows, for the next Hessian
        self.age = self.idle = 0  # epochs with this Hessian, and without progress
        self.least = math.inf  # the excess when there last was some
        self.length = 0.25  # of a step, as a share of Newton's

    def advance(self) -> None:
        problem, start = self.problem, self.point
        if self.age == 0:
            self._build()
        # At the start the table is exact, so the first step needs no batch.
        end = self.evaluate(
            self.epoch(self.model.step(problem, start.x, start.gradient, self.length))
        )
        good = end.objective <= start.objective + start.rounding
        if not good:  # keep only the first step, which has no noise
            end = self.evaluate(self.newton)
            if not end.objective <= start.objective + start.rounding:
                end = self.backtrack(start, end)
        before = self.excess
        self._move_to(end)

        rate = self.excess / before if before > 0 else 1.0
        flat = start.objective - end.objective <= start.rounding
        self.age, self.idle = self.age + 1, self.idle + 1
        if not flat or self.excess < self.least / 2:
            self.idle, self.least = 0, self.excess
        self.stalled = self.idle > _IDLE
        # Near the optimum, rounding hides a bad epoch from the objective but not from the gradient.
        steady = good and not (flat and rate > 1)
        self.length = min(self.length * 1.2, 0.5) if steady else max(self.length * 0.6, 0.02)
        cost = matrix_cost(problem.rows, self.by_class, self.share)
        epochs = min(cost / (2 * problem.pass_cost + 1e6), 20)
        if (not good or rate > math.exp(-3 / (epochs + 1))) and self.age > epochs / 4:
            self.age, self.share = 0, min(self.share * SAMPLE_GROWTH, 1.0)

    def epoch(self, x: Array) -> Array:
        ledger = self.ledger
        x, steps = take_batches(self.problem, self.point, x, self.model, self.length, ledger.rng)
        ledger.record("saga", steps + 1, self.problem.n)
        return x

    def _build(self) -> None:
        if self.idle > _IDLE_SAMPLED and self.fits:
            self.by_class, self.share = False, 1.0
        self.model = Quadratic(self.problem, by_class=self.by_class)
        self.model.seed = self.ledger.rng.random()
        self.model.build(self.problem.rows, self.share)
        self._move_to(self.point)

    def _move_to(self, point: Point) -> None:
        self.point, self.x = point, point.x
        self.newton = self.model.step(self.problem, point.x, point.gradient)
        residual = self.problem.penalty.residual(point.x, point.gradient)
        self.excess = abs(float(np.vdot(residual, self.newton - point.x))) / 2


def take_batches(
    rows: Problem, point: Point, x: Array, model: Quadratic, length: float, rng: np.random.Generator
) -> tuple[Array, int]:
    """Steps from x over all of these rows, whose last evaluation was `point`. Also their number."""
    n, filled, mean = rows.n, rows.rows, point.gradient.copy()
    count = min(max(n // (2 * len(x)), 2), _MOST_BATCHES, n)  # a batch needs more rows than columns
    table = filled.but(
        **{name: getattr(filled, name).copy() for name in ("slopes", "curvatures", "z")}
    )
    table.block, table.precise = min(n // _RUNS + 1, filled.block), False
    table.share, table.seed = 1 / count, rng.uniform(0.1, 0.9)
    for batch in range(count):
        table.only = batch
        change, _ = table.run(UPDATE, x)
        x = model.step(rows, x, mean + count * rows.design.n / n * change, length)
        mean += change
    return x, count
