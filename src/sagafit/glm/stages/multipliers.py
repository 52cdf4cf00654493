"""Quicker ways than the augmented Lagrangian's own to a solution and its multipliers, in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.descent import Job
from sagafit.glm.plan import is_sparse
from sagafit.glm.problem import Problem
from sagafit.glm.solvers.quadratic import matrix_cost
from sagafit.glm.solvers.row_space import RowSpace
from sagafit.glm.stages import dual_ascent, interior_point
from sagafit.jit import Array
from sagafit.losses.envelope import PiecewiseLinear
from sagafit.penalties.terms import L2

Found = tuple[Array, Array] | None  # x and the multipliers
Method = Callable[[Problem, Array, float, Job], Found]


def choose(problem: Problem, unit: float, job: Job) -> tuple[Method | None, int]:
    """The method, if any suits, and how many stages it wants before it."""
    if not (problem.local and problem.penalty.separable) or job.solver != "auto":
        return None, -1
    penalty, n, size = problem.penalty, problem.n, problem.shape[0]
    linear = isinstance(problem.loss, PiecewiseLinear)
    if linear and RowSpace.suits(problem) and penalty.has_l2:
        return _in_row_space, 0
    if _suits_dual_ascent(problem, unit):
        return _by_dual_ascent, 0
    if linear and penalty.selects and size > n + limits.FIRST_COLUMNS:
        return _on_some_columns, limits.NEAR_STAGES - 1
    if not linear or size > limits.LARGEST_MATRIX:
        return None, -1
    if 2 * _first_rows(problem) < n and problem.rows.cost > limits.SHARED:
        return _near_the_kinks, limits.NEAR_STAGES
    return _on_all_rows, 0


def _suits_dual_ascent(problem: Problem, unit: float) -> bool:
    """If a Hessian is costly, or a row's multiplier hardly moves its own prediction."""
    penalty, rows, size = problem.penalty, problem.rows, problem.shape[0]
    if len(penalty.ends) or not (penalty.has_l2 and (l2 := penalty.term(L2)).all()):
        return False
    costly = matrix_cost(rows, False, 0.0) > 3 * rows.cost + 2e6
    if costly and (is_sparse(problem) or size > limits.LARGEST_MATRIX):
        return True
    stiffness = (problem.design.mean_squares / l2).sum() / (problem.n * unit)
    return rows.cost > limits.CHEAP and stiffness < max(1, rows.nonzeros / limits.DUAL_ENTRIES)


def _by_dual_ascent(problem: Problem, x: Array, unit: float, job: Job) -> Found:
    x, multipliers, stalled = dual_ascent.solve(problem, unit, 0.7 * job.tol, job.cap, job.ledger)
    linear = isinstance(problem.loss, PiecewiseLinear)
    if stalled and linear and problem.shape[0] <= limits.LARGEST_MATRIX:
        return _near_the_kinks(problem, x, unit, job)
    return x, multipliers


def _in_row_space(problem: Problem, x: Array, unit: float, job: Job) -> Found:
    space = RowSpace(problem)
    found = _on_all_rows(space.reduced, space.projected(x), unit, job)
    return found and (space.lifted(found[0]), found[1])


def _on_all_rows(problem: Problem, x: Array, unit: float, job: Job) -> Found:
    return _on_some_rows(problem, x, problem.design.weights > 0, job)


def _on_some_columns(problem: Problem, x: Array, unit: float, job: Job) -> Found:
    """A working set, which grows by the columns whose gradients pass the penalty's kink."""
    design, penalty = problem.design, problem.penalty
    used = x[:-1].any(axis=1) | (np.arange(penalty.d) == 0)
    used[penalty.unpenalised], own = True, replace(job, tol=10.0)  # rough, until few are missing
    while len(kept := penalty.completed(np.flatnonzero(used))) < limits.LARGEST_MATRIX:
        places = np.append(kept, -1)
        if not (found := _on_all_rows(problem.columns(kept), x[places], unit, own)):
            break
        x, gradient = np.zeros((2, *x.shape))
        x[places] = found[0]
        gradient[:-1] = design.matrix.transposed_times((design.weights * found[1])[:, None])
        ratios = penalty.gauge(x, gradient)
        ratios[kept], used[kept] = 0.0, True
        if own is job and not ratios.max() > 1:
            return x, found[1]
        own = job if np.count_nonzero(ratios > 1) <= len(kept) / 10 else own
        most = min(max(len(kept) // 2, limits.FIRST_COLUMNS), len(ratios) - 1)
        used |= ratios >= max(limits.IMMINENT, np.partition(ratios, -most)[-most])
    return None


def _first_rows(problem: Problem) -> int:
    return max(problem.n // limits.NEAR_SHARE, limits.NEAR_ROWS * problem.shape[0], 300)


def _near_the_kinks(problem: Problem, x: Array, unit: float, job: Job) -> Found:
    """Other rows keep their slopes, unless they cross a kink (Portnoy and Koenker 1997)."""
    loss: Any = problem.loss
    z, weighted = problem.predictions(x), problem.design.weights > 0
    distances = abs(z[:, 0] - loss.kinks(problem.y)[0]).min(axis=0)
    distances /= np.sqrt(problem.rows.leverages())
    slopes, count = loss.terms(z, problem.y).slope, _first_rows(problem)
    near = np.zeros(problem.n, bool)
    while 2 * count < problem.n:
        near |= weighted & (distances <= np.partition(distances, count)[count])
        for _ in range(3):
            if not (found := _on_some_rows(problem, x, near, job, slopes)):
                break
            crossed = loss.terms(problem.predictions(found[0]), problem.y).slope != slopes
            crossed = crossed[:, 0] & weighted & ~near
            if not crossed.any():
                return found
            if crossed.sum() > count:
                break
            near |= crossed
        count *= 2
    return _on_all_rows(problem, x, unit, job)


def _on_some_rows(
    problem: Problem, x: Array, kept: Array, job: Job, slopes: Array | None = None
) -> Found:
    """The other rows are taken to have these slopes."""
    linear, rest, multipliers = np.zeros(x.shape), 0.0, np.zeros(problem.n)
    if slopes is not None:
        weights, multipliers = problem.design.weights * ~kept, slopes[:, 0].copy()
        linear[:-1] = problem.design.matrix.transposed_times(weights[:, None] * slopes)
        linear[-1], rest = weights @ slopes, problem.loss_at(x)
    part = problem if kept.all() else problem.on_rows(np.flatnonzero(kept))
    tol = max(1e-4 * job.tol, 1e-14)
    found = interior_point.solve(part, x, linear, tol, rest, job.cap, job.ledger)
    if not found:
        return None
    multipliers[kept] = found[1]
    return found[0], multipliers
