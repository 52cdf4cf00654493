"""A step size for each column, for SAGA on single rows."""

import math

import numpy as np

from sagafit.glm.linear import LinearProblem
from sagafit.glm.linear.objective import moments_about
from sagafit.glm.solvers.row_table import GROUP
from sagafit.jit import Array


def column_scales(problem: LinearProblem) -> Array:
    """1 for columns whose entries are of the typical size; else the factor that makes them so."""
    design = problem.design
    n, counts = design.rows, np.append(design.counts, design.rows)
    spread = design.mean_squares - design.centre**2
    if design.centre.any():  # that difference may be all rounding
        spread = problem.total(moments_about, design.centre)[2]
    squares = np.append(
        np.where(spread > 1e-26 * design.mean_squares, spread, 0), design.fit_intercept
    )
    squares *= n / np.maximum(counts, 1)
    exponents = np.frexp(squares)[1] + 1100
    entries = np.cumsum(np.bincount(exponents, counts * (squares > 0)))
    median = math.ldexp(0.75, int(np.searchsorted(entries, entries[-1] / 2)) - 1100)
    return squares / np.clip(squares, median / 8, median * 8) if median else squares


def curvature_is_due(problem: LinearProblem, epochs: int) -> bool:
    return epochs == 0 or (epochs % 8 == 2 and not problem.loss.quadratic)


def row_curvatures(rows: LinearProblem, z: Array) -> Array:
    """A bound on each row's Hessian, times its weight."""
    curvatures = rows.terms_at(z, damping=1.0).curvature
    return rows.design.weights * (
        curvatures[:, 0] if rows.loss.width == 1 else 2 * curvatures.max(axis=1)
    )


def column_curvatures(rows: LinearProblem, of_rows: Array) -> Array:
    """The diagonal of the Hessian of the centred columns, and of the intercept."""
    centre = rows.design.centre if rows.design.centre.any() else None
    return np.append(rows.design.matrix.moments(of_rows, centre)[2], of_rows.sum())


def unit_steps(problem: LinearProblem, bends: Array, scales: Array) -> Array:
    """Steps in inverse proportion to the square root of each column's curvature."""
    design = problem.design
    # A column whose rows are all well fitted has no curvature now, but would after a long step.
    floor = 0.03 * bends[-1] * np.append(design.mean_squares * (design.centre == 0), 0)
    bends = np.maximum(bends, floor + 1e-290)
    roots = np.sqrt((bends + ridge(problem)) * scales)
    steps = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    steps /= max(steps[:-1] @ bends[:-1], 1e-290)
    steps[-1] = 0.03 * design.fit_intercept / bends[-1]
    return np.minimum(steps, 1 / (GROUP * bends))  # a group's rows must not overshoot together


def ridge(problem: LinearProblem) -> Array:
    """Each column's l2 term, and the intercept's."""
    terms = np.zeros(problem.shape[0])
    terms[:-1] = np.ravel(problem.penalty.l2)
    return terms
