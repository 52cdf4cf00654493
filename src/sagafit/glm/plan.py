"""Chooses the solvers from the problem's size and sparsity, by comparing estimates of work."""

import math
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.fixed_effects import newton as fixed_effects
from sagafit.glm.problem import Problem
from sagafit.glm.rows import CENTRE, SPREAD
from sagafit.glm.solvers import multi_task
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
    possible = penalty.has_l2 and problem.local and is_sparse(problem) and not problem.coupled
    return possible and not (on_path and penalty.selects) and SDCA.suits(problem)


def saga_columns(problem: Problem) -> int:
    """The most columns for which SAGA beats coordinate descent."""
    return problem.n // (limits.TALL_SQUARED if problem.loss.quadratic else limits.TALL)


def plan(problem: Problem, solver: str, on_path: bool) -> Plan:
    """Each solver starts where the one before it stalled, or ran out of its budget."""
    if solver == "auto" and not problem.coupled and fixed_effects.suits(problem):
        fits = problem.shape[0] <= limits.LARGEST_MATRIX
        last: Plan = [(Curvature(MATRIX, False), math.inf)] * fits
        return [(fixed_effects.SparseNewton, math.inf), *last]
    rows, penalty, (size, K) = problem.rows, problem.penalty, problem.shape
    if solver == "auto" and K == 1 and size <= limits.FEW_COLUMNS:
        return [(Curvature(MATRIX, False), math.inf)]
    if solver == "auto" and multi_task.suits(problem):
        return [(Curvature(form, False), budget) for form, budget in multi_task.forms(problem)]
    whole = cost = math.inf  # the work of a whole Hessian, and of the cheapest matrix
    if size * K <= limits.LARGEST_MATRIX:
        whole = cost = matrix_cost(rows, False, first_share(rows, False))
    by_class = is_by_class(problem) and K * size**2 <= limits.LARGEST_MATRIX**2
    if by_class:
        cost = matrix_cost(rows, True, first_share(rows, True))
    affordable = cost < _allowance(problem, on_path and solver == "auto")
    if solver == "saga":
        if not (penalty.by_column or cost < math.inf):
            raise ValueError(
                "With groups, solver='saga' needs a Hessian, and this one is too large to hold. "
                "Use solver='auto'."
            )
        by_rows = cost == math.inf or (penalty.by_column and is_sparse(problem) and not affordable)
        return [(problem.saga_solver(by_rows), math.inf)]
    steps = [] if affordable else _without_a_matrix(problem, on_path, cost)
    if by_class:
        steps.append((Curvature(MATRIX, True), limits.HANDOVER * whole))
    if whole < math.inf:
        steps.append((Curvature(MATRIX, False), math.inf))
    return steps


def _allowance(problem: Problem, on_path: bool) -> float:
    """The work that a Hessian matrix may cost."""
    if _mostly_unpenalised(problem):
        return math.inf
    passes: float = limits.HESSIAN_PASSES
    if is_sparse(problem):
        selects = problem.penalty.selects and not on_path
        passes = limits.SELECTING_PASSES if selects else limits.SPARSE_PASSES
    reuses = limits.LOOSE_REUSES if problem.rows.loose else limits.PATH_REUSES
    return passes * (reuses if on_path else 1) * (problem.rows.cost + limits.OVERHEAD)


def _mostly_unpenalised(problem: Problem) -> bool:
    """Then nothing bounds SAGA's pace, and the certificate needs a Hessian anyway."""
    return 2 * len(problem.penalty.unpenalised) > problem.shape[0]


def _without_a_matrix(problem: Problem, on_path: bool, cost: float) -> Plan:
    rows, penalty, (size, K), sparse = (
        problem.rows,
        problem.penalty,
        problem.shape,
        is_sparse(problem),
    )
    by_columns = sparse and problem.local and not (penalty.smooth or len(penalty.ends))
    tall = size <= saga_columns(problem) + 1
    steps: Plan = []
    if suits_dual_ascent(problem, on_path):
        steps.append((SDCA, limits.DUAL_EPOCHS * rows.cost))
    elif sparse and penalty.smooth and problem.local and _uncorrelated(problem):
        steps.append((Curvature(PRODUCTS, False), limits.UNCORRELATED_PASSES * rows.cost))
    by_rows = sparse and penalty.by_column and not _mostly_unpenalised(problem)
    if by_rows and not problem.coupled and (not by_columns or (tall and not on_path)):
        least, most = limits.SAGA_EPOCHS
        steps.append(
            (problem.saga_solver(True), min(max(cost, least * rows.cost), most * rows.cost))
        )
    inexact = K > 1 or problem.coupled  # so that L-BFGS makes up for what the columns lack
    last = Curvature(COLUMNS, inexact) if by_columns else Curvature(PRODUCTS, False)
    return [*steps, (last, limits.HANDOVER * cost)]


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
