"""The compiled steps of SAGA on single rows.

All that a step needs of a column lies side by side, so that it costs one cache miss:

    columns[j] = w (K numbers), the table's mean (K), the row's step η, the mean's step η/share

The intercept is the last column.
"""

from typing import Any

from numba import uint64

from sagafit.glm.linear import LinearProblem
from sagafit.glm.solvers.row_table import GROUP, SLOPES, TARGET, group_formulas, workspace
from sagafit.jit import Array, Formulas, kernel
from sagafit.jit.intrinsics import flat, prefetch, scratch


def take_steps(problem: LinearProblem, chunk: Any, columns: Array, table: Array) -> float:
    """Step on each row of a chunk. Returns the squared length of the table's change."""
    loop, share = _steps(group_formulas(problem), problem.penalty.formulas), 1 / problem.design.rows
    return loop(chunk, columns, table, problem.penalty.data, share, workspace(problem))


@kernel
def _steps(equation: Formulas, penalty: Formulas) -> Any:
    width = equation.width

    def loop(
        chunk: Any, columns: Array, table: Array, of_penalty: Any, share: float, work: Any
    ) -> float:
        rows, values, indices, starts = chunk
        z, changes, slopes, _, y, _, stiffness, _ = work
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

            equation.solve(group, table, work)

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
