"""The loss's quadratic model, and the proximal step that it gives."""

import math
from typing import Any

import numpy as np

from sagafit.glm.constants import BY_CLASS_PASSES, LARGEST_MATRIX, SAMPLE, SMALL
from sagafit.glm.gram import gram_cost
from sagafit.glm.problem import Problem
from sagafit.glm.rows import Rows
from sagafit.glm.solvers import multi_task, subproblem
from sagafit.glm.solvers.cholesky import factor_cost
from sagafit.glm.solvers.hessian import MATRIX, PRODUCTS, Hessian, build, hessians
from sagafit.jit import Array, floats, inline, kernel, routine
from sagafit.jit.intrinsics import flat
from sagafit.jit.struct import Code, Pointer, Struct, Table, address, invoke, struct
from sagafit.penalties.primal import is_symmetric
from sagafit.penalties.terms import Terms


@struct
class Quadratic(Struct):
    """Its Hessian is whole, or has only the block of each class, or one block for all tasks."""

    blocks: tuple[Hessian, ...]
    form: int
    by_class: bool
    build_code: Code
    minimise_code: Code
    share: float  # of the rows, that it was built from; 0 before that
    seed: float

    def __init__(self, problem: Problem, form: int = MATRIX, by_class: bool = False) -> None:
        shared = form != PRODUCTS and not by_class and multi_task.suits(problem)
        codes = address(build()), address((multi_task if shared else subproblem).minimise())
        super().__init__(hessians(problem, form, by_class, shared), form, by_class, *codes)
        self.prepare(problem)

    def serves(self, problem: Problem, by_class: bool) -> bool:
        """Whether its matrices are those for this penalty too. Tasks share one only under some."""
        shared = self.blocks[0].only == 0 and not self.by_class
        return by_class == self.by_class and (by_class or shared == multi_task.suits(problem))

    def prepare(self, problem: Problem) -> None:
        """Compile what this problem's penalty needs."""
        active_set_step = address(subproblem.active_set_step())
        sweep = 0 if problem.penalty.smooth else address(subproblem.sweep())
        for block in self.blocks:
            block.active_set_step, block.sweep = active_set_step, sweep or block.sweep

    def build(self, rows: Rows, share: float) -> None:
        """At the last evaluation, from a sample of the rows."""
        _from_python()(self, rows, share)

    def step(self, problem: Problem, x: Array, gradient: Array, length: float = 1.0) -> Array:
        """The point that minimises gradient·step + step·Hessian·step/(2·length) + the penalty."""
        penalty, end = problem.penalty, np.empty(x.shape)
        x, scaled = floats(x), np.ascontiguousarray(length * gradient)
        _step_from_python()(
            self, problem.rows, penalty.at(penalty.strength * length), x, scaled, end
        )
        return end


def is_by_class(problem: Problem) -> bool:
    """Whether each class should have a Hessian of its own, as the whole one costs too much."""
    rows, (size, K) = problem.rows, problem.shape
    if K == 1 or len(problem.penalty.ends):
        return False
    cost = matrix_cost(rows, False, first_share(rows, False))
    return size * K > LARGEST_MATRIX or cost > BY_CLASS_PASSES * rows.cost + SMALL


@inline
def first_share(rows: Rows, by_class: bool) -> float:
    """Enough rows for the columns, and as many more as a pass would pay for."""
    only = 0 if by_class else -1
    whole = gram_cost(rows, rows.d, only, 1.0) * (rows.K if by_class else 1)
    share = max(SAMPLE * (rows.d + 1) / rows.n, (rows.cost + 1e5) / whole)
    return share if share < 0.4 else 1.0


@inline
def matrix_cost(rows: Rows, by_class: bool, share: float) -> float:
    """Of building and factoring it. Tasks usually share one."""
    if rows.quadratic and not by_class:
        return gram_cost(rows, rows.d, 0, share) + factor_cost(rows.d + 1) + (rows.d + 1) ** 2
    count, size = (rows.K, rows.d + 1) if by_class else (1, (rows.d + 1) * rows.K)
    gram = gram_cost(rows, rows.d, 0 if by_class else -1, share)
    return count * (gram + factor_cost(size) + size * size)


@routine
def rebuild(model: Quadratic, rows: Rows, share: float) -> None:
    model.share, model.seed = share, (model.seed + math.sqrt(2)) % 1
    for k in range(len(model.blocks)):
        rows.share, rows.seed = share, model.seed
        invoke(model.build_code, model.blocks[k], rows)


@routine
def step(
    model: Quadratic,
    rows: Rows,
    penalty: Terms,
    x: Pointer,
    gradient: Pointer,
    accuracy: float,
    end: Pointer,
) -> None:
    K = rows.K
    for k in range(len(model.blocks)):
        invoke(model.minimise_code, model.blocks[k], rows, penalty, x, gradient, accuracy, end)
    classes = K > 1 and not rows.quadratic  # only their differences matter to the loss
    for j in range(rows.d + 1 if classes else 0):
        if is_symmetric(penalty, j):
            mean = 0.0
            for a in range(j * K, j * K + K):
                mean += end[a] / K
            for a in range(j * K, j * K + K):
                end[a] -= mean


@kernel
def _from_python() -> Any:
    def loop(model: Quadratic, rows: Rows, share: float) -> None:
        rebuild(model, rows, share)

    return loop


@kernel
def _step_from_python() -> Any:
    def loop(
        model: Quadratic, rows: Rows, penalty: Terms, x: Table, gradient: Table, end: Table
    ) -> None:
        step(model, rows, penalty, flat(x), flat(gradient), 0.03, flat(end))

    return loop
