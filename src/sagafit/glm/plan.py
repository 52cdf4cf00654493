"""Chooses the solvers from the problem's size and sparsity, by comparing estimates of work."""

import math
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.problem import Problem
from sagafit.glm.rows import CENTRE, SPREAD
from sagafit.glm.solvers.hessian import COLUMNS, MATRIX, PRODUCTS
from sagafit.glm.solvers.quadratic import first_share, is_by_class, matrix_cost
from sagafit.glm.solvers.sdca import SDCA


class Curvature(NamedTuple):
    """Newton's method, by the form of its Hessian."""

    form: int
    by_class: bool


Plan = list[tuple[Any, float]]  # a `Curvature` or a class of `Solver`, and the work that it may do


def is_sparse(problem: Problem) -> bool:
    return problem.design.matrix.stored < limits.SPARSE * problem.n * problem.shape[0]


def suits_dual_ascent(problem: Problem, on_path: bool) -> bool:
    """On a path that selects columns, most points need too few of them."""
    penalty = problem.penalty
    possible = penalty.has_l2 and problem.local and is_sparse(problem)
    return possible and not (on_path and penalty.selects) and SDCA.suits(problem)


def plan(problem: Problem, solver: str, on_path: bool) -> Plan:
    """Each solver starts where the one before it stalled, or ran out of its budget."""
    rows, penalty, (size, K) = problem.rows, problem.penalty, problem.shape
    whole = size * K <= limits.LARGEST_MATRIX
    if solver == "auto" and K == 1 and size <= limits.FEW_COLUMNS:
        return [(Curvature(MATRIX, False), math.inf)]
    grouped, passes = len(penalty.ends) > 0, rows.cost + limits.OVERHEAD
    whole_cost = matrix_cost(rows, False, first_share(rows, False)) if whole else math.inf
    by_class = is_by_class(problem)
    cost = whole_cost
    if by_class and K * size**2 <= limits.LARGEST_MATRIX**2:
        cost = matrix_cost(rows, True, first_share(rows, True))
    # Without a penalty SAGA's pace is unbounded, and the certificate needs a Hessian anyway.
    free = 2 * len(penalty.unpenalised) > size
    sparse = is_sparse(problem)
    reuses = limits.PATH_REUSES if on_path and solver == "auto" else 1
    affordable = cost < (
        math.inf
        if free
        else (limits.SPARSE_PASSES if sparse else limits.HESSIAN_PASSES) * reuses * passes
    )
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
        by_columns = sparse and problem.local and not (penalty.smooth or grouped)
        if suits_dual_ascent(problem, on_path):
            steps.append((SDCA, limits.DUAL_EPOCHS * rows.cost))
        elif sparse and penalty.smooth and problem.local and _uncorrelated(problem):
            steps.append((Curvature(PRODUCTS, False), 100 * rows.cost))
        tall = (
            problem.n > (limits.TALL_SQUARED if rows.quadratic else limits.TALL) * size
            and not on_path
        )
        if sparse and penalty.by_column and not free and (tall or not by_columns):
            epochs = min(max(cost / passes, limits.SAGA_EPOCHS), 6 * limits.SAGA_EPOCHS)
            steps.append((problem.saga_solver(True), epochs * rows.cost))
        steps.append((Curvature(COLUMNS, K > 1) if by_columns else Curvature(PRODUCTS, False), 0))
        steps[-1] = steps[-1][0], 10 * cost
    if by_class and cost < math.inf:
        steps.append((Curvature(MATRIX, True), 10 * whole_cost))
    if whole:
        steps.append((Curvature(MATRIX, False), math.inf))
    return steps


def _uncorrelated(problem: Problem) -> bool:
    """Whether, along the first gradient, the Gram matrix is about its own diagonal."""
    design, size = problem.design, problem.shape[0]
    if problem.n < 3 * size:
        return False
    gradient = design.centred(problem.evaluate(problem.null_model).gradient)
    direction = gradient / (design.table[SPREAD, :, None] ** 2 + 1e-290)
    direction[-1] = -design.table[CENTRE] @ direction
    curvature = design.weights @ np.square(design.predict(direction))
    by_chance = 1.2 + 2 * size / problem.n
    return bool(curvature.sum() < by_chance * np.vdot(gradient, direction))
