"""Chooses the solvers from the problem's size and sparsity, by comparing estimates of work."""

import math
from typing import Any, NamedTuple

from sagafit.glm import constants as limits
from sagafit.glm.problem import Problem
from sagafit.glm.solvers.hessian import COLUMNS, MATRIX, PRODUCTS
from sagafit.glm.solvers.quadratic import first_share, matrix_cost
from sagafit.glm.solvers.sdca import SDCA


class Curvature(NamedTuple):
    """Newton's method, by the form of its Hessian."""

    form: int
    by_class: bool


Plan = list[tuple[Any, float]]  # a `Curvature` or a class of `Solver`, and the work that it may do


def plan(problem: Problem, solver: str, on_path: bool) -> Plan:
    """Each solver starts where the one before it stalled, or ran out of its budget."""
    rows, penalty, (size, K) = problem.rows, problem.penalty, problem.shape
    whole = size * K <= limits.LARGEST_MATRIX
    if solver == "auto" and K == 1 and size <= limits.FEW_COLUMNS:
        return [(Curvature(MATRIX, False), math.inf)]
    grouped, passes = len(penalty.ends) > 0, rows.cost + limits.OVERHEAD
    split = K > 1 and not grouped
    whole_cost = matrix_cost(rows, False, first_share(rows, False)) if whole else math.inf
    by_class = split and whole_cost > limits.BY_CLASS_PASSES * passes
    cost = whole_cost
    if by_class and K * size**2 <= limits.LARGEST_MATRIX**2:
        cost = matrix_cost(rows, True, first_share(rows, True))
    # With unpenalised columns, SAGA's pace is unbounded, and the certificate needs a Hessian anyway.
    free = 2 * len(penalty.unpenalised) > size
    sparse = problem.design.matrix.stored < limits.SPARSE * problem.n * size
    reuses = limits.PATH_REUSES if on_path and solver == "auto" else 1
    affordable = cost < (math.inf if free else (limits.SPARSE_PASSES if sparse else limits.HESSIAN_PASSES) * reuses * passes)
    if solver == "saga":
        if not (penalty.by_column or cost < math.inf):
            raise ValueError(
                "With groups, solver='saga' needs a Hessian, and this one is too large to hold. "
                "Use solver='auto'."
            )
        by_rows = penalty.by_column and (cost == math.inf or (sparse and not affordable))
        return [(problem.saga_solver(by_rows), math.inf)]
    steps: Plan = []
    if not affordable:
        if sparse and problem.local and not (penalty.smooth or grouped):
            import os
            if os.environ.get('SAGA'): steps.append((problem.saga_solver(True), 300*rows.cost))
            steps.append((Curvature(COLUMNS, K > 1), math.inf))
        else:
            if sparse and penalty.by_column and not free:
                if problem.local and SDCA.suits(problem):
                    steps.append((SDCA, limits.DUAL_EPOCHS * rows.cost))
                epochs = min(max(cost / passes, limits.SAGA_EPOCHS), 6 * limits.SAGA_EPOCHS)
                steps.append((problem.saga_solver(True), epochs * rows.cost))
            steps.append((Curvature(PRODUCTS, False), math.inf))
        steps[-1] = steps[-1][0], 10 * cost
    if by_class and cost < math.inf:
        steps.append((Curvature(MATRIX, True), 10 * whole_cost))
    if whole:
        steps.append((Curvature(MATRIX, False), math.inf))
    return steps
