"""The compiled steps of SAGA on single rows.

All that a step needs of a column lies side by side, so that it costs one cache miss:

    columns[j] = w (K numbers), the table's mean (K), the row's step η, the mean's step η/share

The intercept is the last column.
"""

from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm.matrix.shuffle import shuffled_rows
from sagafit.glm.problem import Problem
from sagafit.glm.solvers import row_table
from sagafit.glm.solvers.column_steps import ridge
from sagafit.glm.solvers.row_table import GROUP, SLOPES, TARGET
from sagafit.jit import Array, Formulas, kernel
from sagafit.jit.intrinsics import flat, prefetch, scratch
from sagafit.jit.memory import aligned_zeros


class RowSteps:
    """The coefficients of the centred columns, and the table."""

    def __init__(self, problem: Problem, x: Array, gradient: Array) -> None:
        """The table gets the slopes of the last evaluation, and `gradient` is their mean."""
        self.problem, self.table = problem, row_table.new_table(problem)
        row_table.fill_table(problem, self.table)
        (size, K), design = problem.shape, problem.design
        self.columns = aligned_zeros(size, 2 * K + 2)
        self.w, self.mean = self.columns[:, :K], self.columns[:, K : 2 * K]
        self.w[:], self.mean[:] = x, gradient
        self.w[-1] += design.centre @ x[:-1]
        full = np.flatnonzero(design.centre)
        self.mean[full] -= design.centre[full, None] * gradient[-1]
        if len(empty := np.flatnonzero(design.counts == 0)):  # no step will reach them
            self.w[empty] = problem.penalty.columns(empty).project(np.zeros((len(empty) + 1, K)))[
                :-1
            ]

    def set_steps(self, steps: Array) -> None:
        design = self.problem.design
        _write_steps()(self.columns, steps, design.counts, design.n, ridge(self.problem))

    def epoch(self, rng: np.random.Generator) -> float:
        """Step on each row. Returns the squared length of the table's change."""
        problem, design, penalty = self.problem, self.problem.design, self.problem.penalty
        loop = _steps(row_table.group_formulas(problem), penalty.formulas)
        state = self.columns, self.table, penalty.data, 1 / design.n, row_table.workspace(problem)
        return sum(
            loop(chunk, *state) for chunk in shuffled_rows(design.matrix, design.centre, rng)
        )

    def point(self) -> Array:
        x = self.w.copy()
        x[-1] -= self.problem.design.centre @ x[:-1]
        return x


@kernel
def _write_steps() -> Any:
    def loop(columns: Array, steps: Array, counts: Array, n: int, l2: Array) -> None:
        """A column is stepped only when a row holds it, so its mean and penalty step further."""
        for j in range(len(counts)):
            share = max(counts[j], 1.0) * (1 / n)
            # The second term makes an explicit step on the l2 penalty equal to its prox.
            long_step = steps[j] / (share + l2[j] * steps[j])
            columns[j, -2], columns[j, -1] = long_step * share, long_step
        columns[-1, -2] = columns[-1, -1] = steps[-1]

    return loop


@kernel
def _steps(equation: Formulas, penalty: Formulas) -> Any:
    width = equation.width

    def loop(
        chunk: Any, columns: Array, table: Array, of_penalty: Any, share: float, work: Any
    ) -> float:
        rows, values, indices, starts = chunk
        z, changes, slopes, _, y, _, stiffness, _ = work
        K, one = uint64(width or z.shape[1]), uint64(1)
        stride, state, row = K + K + uint64(2), flat(columns), scratch(width, flat(slopes))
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
