"""SAGA on a cluster. Shards run the local solvers' own steps, and share their curvature.

An epoch ends with an evaluation at one version. That refills every shard's table, and shows whether
the epoch was good.
"""

import copy
from typing import Any

import numpy as np

from sagafit.distributed.commits import Epoch
from sagafit.distributed.reshuffle import shuffle_if_unlike
from sagafit.glm.problem import Point, Problem
from sagafit.glm.solvers import column_steps
from sagafit.glm.solvers.base import Solver
from sagafit.glm.solvers.batch_saga import BatchSAGA, take_batches
from sagafit.glm.solvers.hessian import Hessian
from sagafit.glm.solvers.quadratic import Quadratic
from sagafit.glm.solvers.row_steps import RowSteps
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger

_LARGEST_RATE, _SMALLEST_RATE = 0.4, 1e-4
_MEMORY = 8  # past points in a mix


class ShardBatchSAGA(BatchSAGA):
    """For narrow data. The Hessian is sampled from all shards."""

    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        super().__init__(problem, point, ledger)
        shuffle_if_unlike(problem, point, ledger.rng)

    def epoch(self, x: Array) -> Array:
        problem: Any = self.problem
        if self.age == 0:
            self.blocks = problem.design.shards.shared(list(map(_factored, self.model.blocks)))
        return Epoch(problem, self.ledger, self.point, _batches, self.blocks, self.length).run(x)


def _factored(block: Hessian) -> dict[str, Any]:
    """Its arrays, with the factor. The addresses of its kernels hold only in this process."""
    arrays = {name: v for name, v in block.fields().items() if isinstance(v, np.ndarray)}
    return arrays | {"rank": block.rank}


def _batches(
    rows: Problem, point: Point, x: Array, seed: int, blocks: list[dict[str, Any]], length: float
) -> Any:
    model = Quadratic(rows, by_class=len(blocks) > 1)
    for block, fields in zip(model.blocks, blocks, strict=True):
        for name, value in fields.items():  # tasks share them, and a step writes to all but one
            setattr(block, name, value if name == "matrix" else copy.copy(value))
    end, steps = take_batches(rows, point, x, model, length, np.random.default_rng(seed))
    return end, steps, np.float64(rows.n / rows.design.n)


class ShardRowSAGA(Solver):
    """For wide sparse data. The columns' steps come from all shards."""

    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        super().__init__(problem, point, ledger)
        shuffle_if_unlike(problem, point, ledger.rng)
        self.point, self.scales = point, column_steps.column_scales(problem)
        self.rate, self.epochs = _LARGEST_RATE, 0
        self.past: list[Point] = []

    def advance(self) -> None:
        problem, start = self.problem, self.point
        if column_steps.curvature_is_due(problem, self.epochs):
            diagonal = problem.total(_curvatures)
            self.unit_steps = column_steps.unit_steps(problem, diagonal, self.scales)
        self.past = [*self.past[-_MEMORY:], start]
        epoch = Epoch(problem, self.ledger, start, _rows, self.rate * self.unit_steps)
        end = self.evaluate(x := epoch.run(_best_mix(problem, self.past)))
        if end.objective <= start.objective + start.rounding:
            self.rate = min(1.1 * self.rate, _LARGEST_RATE)
        else:
            end = self.backtrack(start, end)
            self.rate, self.past = self.rate * (0.5 if end.x is start.x else 0.8), []
        self.point, self.x, self.epochs = end, end.x, self.epochs + 1
        if end.x is not start.x:
            self.excess = abs(start.objective - end.objective) + self.scaling_gap(end.gradient)
        self.stalled = self.rate < _SMALLEST_RATE or np.array_equal(x, start.x)


def _best_mix(problem: Problem, past: list[Point]) -> Array:
    """Anderson's acceleration: the least of the quadratic through the past points.

    Coefficients that are at a kink or a bound stay there.
    """
    *earlier, (x, gradient, _, _) = past
    if not earlier:
        return x
    penalty, l2 = problem.penalty, column_steps.ridge(problem)[:, None]
    moves = np.array([(point.x - x).ravel() for point in earlier])
    turns = np.array([(p.gradient - gradient + l2 * (p.x - x)).ravel() for p in earlier])
    slope, curvature = penalty.residual(x, gradient), turns @ moves.T
    scale = 1 / np.sqrt(abs(curvature.diagonal()) + 1e-290)
    curvature = scale[:, None] * (curvature + curvature.T) / 2 * scale
    mix = scale * np.linalg.lstsq(curvature, -scale * (moves @ slope.ravel()), rcond=1e-12)[0]
    left, right = penalty.subgradients(x, gradient)
    mixed = penalty.confined(x, x + (left == right) * (mix @ moves).reshape(x.shape))
    return mixed if np.vdot(slope, mixed - x) < 0 else x


def _curvatures(rows: Problem) -> Array:
    return column_steps.column_curvatures(rows, column_steps.row_curvatures(rows))


def _rows(rows: Problem, point: Point, x: Array, seed: int, sizes: Array) -> Any:
    steps = RowSteps(rows, x, point.gradient)
    steps.set_steps(np.array(sizes))
    steps.epoch(np.random.default_rng(seed))
    return steps.point(), rows.n, rows.design.shares
