"""A Hessian too large to hold: conjugate gradients on its products with vectors."""

import copy

import numpy as np

from sagafit.glm.linear.curvature.base import Curvature
from sagafit.glm.linear.curvature.faces import FaceSearch
from sagafit.glm.linear.objective import LinearProblem, Point
from sagafit.jit import Array
from sagafit.losses import Squared
from sagafit.penalties import Penalty
from sagafit.penalties.bend import Bend

_MOST_PRODUCTS = 2000
_PRODUCTS_A_STEP = 250
_PRODUCTS_A_FACE = 50
_FACES_A_STEP = 5


class Implicit(Curvature):
    damping, products, effort = 0.0, 0, 1

    def __init__(self, problem: LinearProblem, point: Point, damping: float = 0.0) -> None:
        self.problem, self.point, self.damping, design = problem, point, damping, problem.design
        mass, (_, sums, squares) = problem.total(_moments, point, damping)
        mass = max(mass, 1e-300)
        means = sums / mass * design.fit_intercept
        spread = squares - mass * means**2
        # A column whose rows have no curvature now must still be able to follow its penalty.
        idle = (squares == 0) & (design.spread > 1e-11 * design.mean_squares)
        self.varies = ((spread > 1e-13 * squares) | idle)[:, None]
        spread = np.where(idle, 1e-3 * mass * design.spread, spread)[:, None]
        if problem.penalty.coercive or problem.n >= len(spread):
            diagonal = spread + problem.penalty.l2
        else:  # equal scales lead to the shortest of the many solutions
            diagonal = np.full_like(spread, spread.max())
        # The preconditioner centres and scales each column.
        self.means = design.shift + means
        self.scales = self.varies / np.maximum(diagonal, 1e-300)
        self.intercept_scale = design.fit_intercept / mass

    def step(self, x: Array, gradient: Array, accuracy: float) -> Array:
        penalty, slope = self.problem.penalty, gradient.copy()
        slope[:-1] += penalty.l2 * x[:-1]
        if penalty.smooth:
            most = self.effort * _PRODUCTS_A_STEP
            return self._conjugate_gradients(slope, self.varies, accuracy, None, most)
        search = FaceSearch(self, penalty.corner(), x, slope)
        search.proximal_step()
        search.newton_steps(accuracy, _FACES_A_STEP, least=accuracy)
        return search.x - x

    def solve(self, residual: Array, free: Array, accuracy: float, bend: Bend | None) -> Array:
        return self._conjugate_gradients(residual, free, accuracy, bend, _MOST_PRODUCTS)

    def solve_on_face(
        self, residual: Array, free: Array, accuracy: float, bend: Bend | None
    ) -> Array:
        return self._conjugate_gradients(
            residual, free, accuracy, bend, self.effort * _PRODUCTS_A_FACE
        )

    def times(self, direction: Array) -> Array:
        self.products += 1
        response = self.problem.total(_response, self.point, self.damping, direction)
        response[:-1] += self.problem.penalty.l2 * direction[:-1]
        return response

    def _conjugate_gradients(
        self, residual: Array, free: Array, accuracy: float, bend: Bend | None, most: int
    ) -> Array:
        scales = free * (self.scales / (1 + self.scales * bend.diagonal) if bend else self.scales)
        step, remainder = np.zeros_like(residual), -residual
        direction = self._precondition(remainder, scales)
        size = first = np.vdot(remainder, direction)
        for _ in range(most):
            if size <= accuracy**2 * first:
                break
            response = self.times(direction)
            if bend:
                response[:-1] += bend.times(direction[:-1])
            curvature = np.vdot(direction, response)
            if not curvature > 1e-14 * size:  # only rounding noise in the null space is left
                break
            step += size / curvature * direction
            remainder -= size / curvature * response
            scaled = self._precondition(remainder, scales)
            size, before = np.vdot(remainder, scaled), size
            direction *= size / before
            direction += scaled
        return step

    def _precondition(self, residual: Array, scales: Array) -> Array:
        out = np.empty_like(residual)
        out[:-1] = (residual[:-1] - self.means[:, None] * residual[-1]) * scales
        out[-1] = self.intercept_scale * residual[-1] - self.means @ out[:-1]
        return out


def _moments(rows: LinearProblem, point: Point, damping: float) -> tuple[float, Array]:
    weights = rows.design.weights * rows.terms(point, damping).curvature.mean(axis=1)
    return weights.sum(), rows.design.matrix.moments(weights, rows.design.shift)


def _response(rows: LinearProblem, point: Point, damping: float, direction: Array) -> Array:
    terms, design = rows.terms(point, damping), rows.design
    if rows.loss.width > 1:
        return design.pull_back(rows.loss.hessian_times(terms, rows.y, design.predict(direction)))
    # It is the gradient of a weighted least-squares problem, which takes one pass instead of two.
    design = copy.copy(design)
    design.weights = design.weights * terms.curvature[:, 0]
    squares = LinearProblem(design, np.zeros(rows.n), np.empty((0, 1)), Squared(), Penalty())
    return squares.evaluate(direction).gradient
