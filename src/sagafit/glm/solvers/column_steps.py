"""A step size for each column, for SAGA on single rows."""

import math

import numpy as np

from sagafit.glm.matrix.base import SQUARE
from sagafit.glm.problem import Problem
from sagafit.glm.solvers.row_table import GROUP
from sagafit.jit import Array
from sagafit.penalties.terms import L2


def column_scales(problem: Problem) -> Array:
    """1 for columns whose entries are of the typical size; else the factor that makes them so."""
    design = problem.design
    counts = np.append(design.counts, design.n)
    squares = np.where(design.centre != 0, design.deviations**2, design.mean_squares)
    squares = np.append(squares, design.fit_intercept) * design.n / np.maximum(counts, 1)
    exponents = np.frexp(squares)[1] + 1100
    entries = np.cumsum(np.bincount(exponents, counts * (squares > 0)))
    median = math.ldexp(0.75, int(np.searchsorted(entries, entries[-1] / 2)) - 1100)
    return squares / np.clip(squares, median / 8, median * 8) if median else squares


def curvature_is_due(problem: Problem, epochs: int) -> bool:
    return epochs == 0 or (epochs % 8 == 2 and not problem.loss.quadratic)


def row_curvatures(rows: Problem) -> Array:
    """A bound on each row's Hessian at the last evaluation, times its weight."""
    curvatures = rows.rows.curvatures
    bounds = curvatures[:, 0] if rows.loss.width == 1 else 2 * curvatures.max(axis=1)
    return rows.design.weights * bounds


def column_curvatures(rows: Problem, of_rows: Array) -> Array:
    """The diagonal of the Hessian of the centred columns, and of the intercept."""
    centre = rows.design.centre if rows.design.centre.any() else None
    return np.append(rows.design.matrix.moments(of_rows, centre)[SQUARE], of_rows.sum())


def unit_steps(problem: Problem, diagonal: Array, scales: Array) -> Array:
    """Steps in inverse proportion to the square root of each column's curvature."""
    design = problem.design
    # A column whose rows are all well fitted has no curvature now, but would after a long step.
    floor = 0.03 * diagonal[-1] * np.append(design.mean_squares * (design.centre == 0), 0)
    diagonal = np.maximum(diagonal, floor + 1e-290)
    roots = np.sqrt((diagonal + ridge(problem)) * scales)
    steps = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    steps /= max(steps[:-1] @ diagonal[:-1], 1e-290)
    steps[-1] = 0.03 * design.fit_intercept / diagonal[-1]
    return np.minimum(steps, 1 / (GROUP * diagonal))  # a group's rows must not overshoot together


def ridge(problem: Problem) -> Array:
    """Each column's l2 term, and the intercept's."""
    return np.append(problem.penalty.term(L2), 0.0)
