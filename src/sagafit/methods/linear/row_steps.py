"""The compiled steps of SAGA on single rows.

All that a step needs of a column, or of a row, lies side by side so that it costs one cache miss:

    columns[j] = w (K numbers), the table's mean (K), the row's step η, the mean's step η/share
    table[i]   = target, weight, curvature, weighted slopes (K), and offsets (K) if there are any

The intercept is the last column.
"""

from typing import Any

import numpy as np
from numba import uint64

from sagafit.jit import Array, Formulas, inline, kernel
from sagafit.jit.intrinsics import flat, prefetch, scratch
from sagafit.problem.linear import LinearProblem

TARGET, WEIGHT, CURVATURE, SLOPES = range(4)
GROUP = 8  # rows that read the same w, so that their losses vectorise


def take_steps(problem: LinearProblem, chunk: Any, columns: Array, table: Array) -> float:
    """Step on each row of a chunk. Returns the squared length of the table's change."""
    K, penalty = problem.loss.width, problem.penalty
    width = problem.design.matrix.formulas(K).width
    loop = _steps(_WIDTHS[width], problem.loss.formulas, penalty.formulas)
    work = (*np.zeros((4, GROUP, K)), *np.zeros((3, GROUP)))
    loss = problem.loss.reach, problem.loss.parameters
    return loop(chunk, columns, table, penalty.data, loss, 1 / problem.design.rows, work)


_WIDTHS = [Formulas(width=width) for width in range(33)]


@kernel
def _steps(classes: Formulas, loss: Formulas, penalty: Formulas) -> Any:
    width = classes.width

    @inline
    def solve_implicitly(rows: Array, table: Array, settings: Any, work: Any) -> None:
        """Find each row's change δ = weight·slope(z − stiffness·δ) − its table entry.

        A step that allows for its own effect cannot overshoot, however large the row.
        """
        z, changes, slopes, curvatures, y, values, stiffness = work
        K, (reach, more) = width or z.shape[1], settings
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

    def loop(
        chunk: Any,
        columns: Array,
        table: Array,
        of_penalty: Any,
        settings: Any,
        share: float,
        work: Any,
    ) -> float:
        rows, values, indices, starts = chunk
        z, changes, slopes, _, y, _, stiffness = work
        K, one = uint64(width or z.shape[1]), uint64(1)
        stride, state, row = K + K + uint64(2), flat(columns), scratch(width, slopes)
        intercept, energy = uint64(len(columns) - 1) * stride, 0.0
        for first in range(0, len(rows), GROUP):
            group, bounds = rows[first : first + GROUP], flat(starts[first:])
            for m in range(len(group)):
                prefetch(table, rows[min(first + m + GROUP, len(rows) - 1)] * table.shape[1])
                i, total = uint64(group[m]), state[intercept + K + K]
                for k in range(K):
                    row[k] = state[intercept + k]
                if table.shape[1] > SLOPES + z.shape[1]:
                    for k in range(K):
                        row[k] += table[i, uint64(SLOPES) + K + k]
                for position in range(bounds[m], bounds[m + 1]):
                    at, value = uint64(indices[position]) * stride, values[position]
                    total += state[at + K + K] * value * value
                    for k in range(K):
                        row[k] += value * state[at + k]
                for k in range(K):
                    z[m, k], changes[m, k] = row[k], 0.0
                y[m], stiffness[m] = table[i, TARGET], total

            solve_implicitly(group, table, settings, work)

            for m in range(len(group)):
                for k in range(K):
                    row[k] = changes[m, k]
                    table[uint64(group[m]), uint64(SLOPES) + k] += row[k]
                    energy += row[k] * row[k]
                    state[intercept + k] -= state[intercept + K + K] * (
                        row[k] + state[intercept + K + k]
                    )
                    state[intercept + K + k] += share * row[k]
                for position in range(bounds[m], bounds[m + 1]):
                    at, value = uint64(indices[position]) * stride, values[position]
                    push, step = state[at + K + K] * value, state[at + K + K + one]
                    terms = penalty.terms(of_penalty, indices[position])
                    for k in range(K):
                        w, mean = state[at + k], state[at + K + k]
                        state[at + k] = penalty.prox(
                            w - push * row[k] - step * (mean + terms[0] * w), step, terms
                        )
                        state[at + K + k] = mean + share * value * row[k]
                    penalty.shrink(state, at, K, step, terms)
        return energy

    return loop
