"""The least-squares gradient in twice the working precision.

Near the optimum the gradient is what remains after two cancellations, in the residuals and in
their sums. With it exact, Newton's steps reach every digit of the coefficients that the data hold.
"""

from typing import Any

import numpy as np

from sagafit.glm.linear.objective import LinearProblem
from sagafit.jit import Array, Formulas, exact, kernel
from sagafit.jit.intrinsics import fma


def precise_gradient(problem: LinearProblem, x: Array) -> Array:
    parts = np.concatenate(list(problem.each(_heads_and_tails, x)))
    gradient = (parts[::2].sum(axis=0) + parts[1::2].sum(axis=0))[:, None]
    gradient[-1] *= problem.design.fit_intercept
    return gradient


def _heads_and_tails(problem: LinearProblem, x: Array) -> Array:
    design, matrix = problem.design, problem.design.matrix
    loop, data = _gradient(matrix.formulas()), (problem.y, design.weights, problem.offset)

    def part(start: int, stop: int) -> Array:
        sums = np.zeros((2, len(x)))
        loop(matrix.arrays, start, stop, x.ravel(), data, sums)
        return sums

    return np.concatenate(list(matrix.team.map(part, problem.n, 6 * problem.pass_cost)))


@exact
def _add_product(head: float, tail: float, a: float, b: float) -> tuple[float, float]:
    """head + tail + a·b, as a rounded sum and what the rounding lost."""
    product = fma(a, b, 0.0)
    total = head + product
    absorbed = total - head
    lost = (head - (total - absorbed)) + (product - absorbed)
    return total, tail + (lost + fma(a, b, -product))


@kernel
def _gradient(rows: Formulas) -> Any:
    def loop(X: Any, start: int, stop: int, x: Array, data: Any, sums: Array) -> None:
        y, weights, offset = data
        d = len(x) - 1
        for i in range(start, stop):
            head, tail = _add_product(x[d], 0.0, y[i], -1.0)
            if len(offset):
                head, tail = _add_product(head, tail, offset[i, 0], 1.0)
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                head, tail = _add_product(head, tail, value, x[j])
            head, tail = _add_product(0.0, weights[i] * tail, weights[i], head)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                sums[0, j], sums[1, j] = _add_product(
                    sums[0, j], sums[1, j] + tail * value, head, value
                )
            sums[0, d], sums[1, d] = _add_product(sums[0, d], sums[1, d] + tail, head, 1.0)

    return loop
