"""The table of the methods that step on single rows, and the step's equation for each row.

All that a step needs of a row lies side by side, so that it costs one cache miss:

    table[i] = target, weight, curvature, weighted slopes (K), and offsets (K) if there are any
"""

import functools
from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm.problem import Problem
from sagafit.jit import Array, Formulas, inline
from sagafit.jit.memory import aligned_zeros

TARGET, WEIGHT, CURVATURE, SLOPES = range(4)
GROUP = 8  # rows that read the same w, so that their losses vectorise


def new_table(problem: Problem) -> Array:
    K = problem.loss.width
    table = aligned_zeros(problem.n, SLOPES + K + K * problem.has_offset)
    table[:, TARGET], table[:, WEIGHT] = problem.y, problem.design.n * problem.design.weights
    if problem.has_offset:
        table[:, -K:] = problem.offset
    return table


def fill_table(problem: Problem, table: Array) -> None:
    """With the slopes of the last evaluation."""
    np.multiply(
        table[:, [WEIGHT]], problem.rows.slopes, out=table[:, SLOPES:][:, : problem.shape[1]]
    )


def workspace(problem: Problem) -> tuple[Any, ...]:
    """For a group: z, changes, slopes, curvatures, y, values, stiffness; and the loss's numbers."""
    loss = problem.loss
    return *np.zeros((4, GROUP, loss.width)), *np.zeros((3, GROUP)), (loss.reach, loss.parameters)


def group_formulas(problem: Problem) -> Formulas:
    """`solve(rows, table, work)`, and the `width` if it is compiled in."""
    return _formulas(
        problem.design.matrix.formulas(problem.loss.width).width, problem.loss.formulas
    )


@functools.cache
def _formulas(width: int, loss: Formulas) -> Formulas:
    @inline
    def solve(rows: Array, table: Array, work: Any) -> None:
        """Find each row's change δ = weight·slope(z − stiffness·δ) − its table entry.

        A step that allows for its own effect cannot overshoot, however large the row.
        """
        z, changes, slopes, curvatures, y, values, stiffness, (reach, more) = work
        K = width or z.shape[1]
        for _ in range(10):
            loss.evaluate(z, y, values, slopes, curvatures, more, 1.0)
            farthest = 0.0
            for m in range(len(rows)):
                i, total, largest, worst = uint64(rows[m]), 0.0, 0.0, 0.0
                weight = table[i, WEIGHT]
                if weight == 0:
                    continue
                for k in range(K):
                    slopes[m, k] = weight * slopes[m, k] - table[i, SLOPES + k] - changes[m, k]
                    worst = max(worst, abs(slopes[m, k]))
                    total, largest = total + curvatures[m, k], max(largest, curvatures[m, k])
                # One factor for all classes, from a bound on the row's Hessian, keeps sums at zero.
                table[i, CURVATURE] = weight * min(total, 2 * largest)
                damping = 1.0 + stiffness[m] * table[i, CURVATURE]
                factor = 1.0 / max(damping, stiffness[m] * worst * (1 / reach))
                for k in range(K):
                    changes[m, k] += factor * slopes[m, k]
                    z[m, k] -= stiffness[m] * factor * slopes[m, k]
                farthest = max(farthest, stiffness[m] * factor * worst)
            if farthest < reach / 3:
                break

    return Formulas(solve=solve, width=width)
