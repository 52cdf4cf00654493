"""A Hessian too large to hold: conjugate gradients on its products with vectors."""

import numpy as np

from sagafit.jit import Array
from sagafit.problem.linear.curvature.base import Curvature
from sagafit.problem.linear.objective import LinearProblem, Point

_MOST_PRODUCTS = 2000
_PRODUCTS_A_STEP = 250
_ROUNDS = 5  # of a step with a corner; each may set more coefficients to zero


class Implicit(Curvature):
    def __init__(self, problem: LinearProblem, point: Point) -> None:
        self.problem, self.point, design = problem, point, problem.design
        mass, (_, sums, squares) = problem.total(_moments, point)
        mass = max(mass, 1e-300)
        means = sums / mass * design.fit_intercept
        spread = squares - mass * means**2
        self.varies = (spread > 1e-13 * squares)[:, None]
        if problem.penalty.coercive or problem.n >= len(spread):
            diagonal = spread + problem.penalty.l2
        else:  # equal scales lead to the shortest of the many solutions
            diagonal = np.full(len(spread), spread.max())
        # The preconditioner centres and scales each column.
        self.means = design.shift + means
        self.scales = self.varies / np.maximum(diagonal, 1e-300)[:, None]
        self.intercept_scale = design.fit_intercept / mass

    def step(self, x: Array, gradient: Array, accuracy: float) -> Array:
        """With a corner, Newton's step within the orthant that steepest descent enters."""
        penalty, w = self.problem.penalty, x[:-1]
        residual = gradient.copy()
        residual[:-1] = penalty.residual(w, gradient[:-1])
        if penalty.smooth:
            return self._conjugate_gradients(residual, self.varies, accuracy, _PRODUCTS_A_STEP)
        signs = np.sign(np.where(w == 0, -residual[:-1], w))
        free, step, remainder = signs != 0, np.zeros_like(x), residual
        for _ in range(_ROUNDS):
            direction = self._conjugate_gradients(
                remainder, free, accuracy, _PRODUCTS_A_STEP // _ROUNDS
            )
            for halvings in range(40):
                trial = direction / 2**halvings
                crossing = (w + step[:-1] + trial[:-1]) * signs < 0
                trial[:-1][crossing] = -(w + step[:-1])[crossing]
                response = self._times(trial)
                if np.vdot(trial, remainder + 0.5 * response) < 0:
                    break
            else:
                break
            step, remainder = step + trial, remainder + response
            step[:-1][crossing] = -w[crossing]
            free = free & ~crossing
            if not crossing.any():
                break
        return step

    def solve(self, residual: Array, free: Array, accuracy: float) -> Array:
        return self._conjugate_gradients(residual, free, accuracy, _MOST_PRODUCTS)

    def _conjugate_gradients(
        self, residual: Array, free: Array, accuracy: float, most: int
    ) -> Array:
        step, remainder = np.zeros_like(residual), -residual
        direction = self._precondition(remainder, free)
        size = first = np.vdot(remainder, direction)
        for _ in range(most):
            if size <= accuracy**2 * first:
                break
            response = self._times(direction)
            curvature = np.vdot(direction, response)
            if not curvature > 1e-14 * size:  # only rounding noise in the null space is left
                break
            step += size / curvature * direction
            remainder -= size / curvature * response
            scaled = self._precondition(remainder, free)
            size, before = np.vdot(remainder, scaled), size
            direction *= size / before
            direction += scaled
        return step

    def _times(self, direction: Array) -> Array:
        response = self.problem.total(_response, self.point, direction)
        response[:-1] += self.problem.penalty.l2 * direction[:-1]
        return response

    def _precondition(self, residual: Array, free: Array) -> Array:
        out = np.empty_like(residual)
        out[:-1] = (residual[:-1] - self.means[:, None] * residual[-1]) * self.scales * free
        out[-1] = self.intercept_scale * residual[-1] - self.means @ out[:-1]
        return out


def _moments(rows: LinearProblem, point: Point) -> tuple[float, Array]:
    weights = rows.design.weights * rows.terms(point).curvature.mean(axis=1)
    return weights.sum(), rows.design.matrix.moments(weights, rows.design.shift)


def _response(rows: LinearProblem, point: Point, direction: Array) -> Array:
    change = rows.design.predict(direction)
    return rows.design.pull_back(rows.loss.hessian_times(rows.terms(point), rows.y, change))
