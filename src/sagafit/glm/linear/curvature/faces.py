"""Minimises a quadratic plus any corner, from products and solves with the quadratic's matrix.

A proximal step lets coefficients leave their kinks and bounds. Newton's steps then move those that
are free, and stop each one at the edge of its face. Every step lowers the model.
"""

from typing import Protocol

import numpy as np

from sagafit.jit import Array
from sagafit.penalties import Penalty
from sagafit.penalties.bend import Bend


class Quadratic(Protocol):
    """Arrays have the shape of x, but for these two, which leave out the intercept."""

    scales: Array  # the inverse of the centred matrix's diagonal
    means: Array  # by how much each column moves the best intercept

    def times(self, direction: Array) -> Array: ...

    def solve_on_face(
        self, residual: Array, free: Array, accuracy: float, bend: Bend | None
    ) -> Array: ...


class FaceSearch:
    """Lowers gradient·s + s·model·s/2 + corner(x + s) by moving `x`."""

    def __init__(self, model: Quadratic, corner: Penalty, x: Array, gradient: Array) -> None:
        self.model, self.corner, self.gained = model, corner, 0.0
        self.x = np.vstack([corner.project(x[:-1]), x[-1]])
        self.slope = gradient + model.times(self.x - x) if (self.x != x).any() else gradient

    def proximal_step(self) -> None:
        model, w, b = self.model, self.x[:-1], self.x[-1]
        centred = self.slope[:-1] - model.means[:, None] * self.slope[-1]
        for length in 0.25 ** np.arange(10):
            steps = length * model.scales
            moved = self.corner.prox(w - steps * centred, steps)
            if (moved == w).all() or self.accept(np.vstack([moved, b - model.means @ (moved - w)])):
                break

    def newton_steps(self, accuracy: float, most: int, least: float) -> None:
        """Until one stays on its face, or adds less than the share `least` to the gain."""
        for _ in range(most):
            before = self.gained
            if not self._newton_step(accuracy) or self.gained - before < least**2 * self.gained:
                break

    def accept(self, moved: Array, share: float = 0.1) -> bool:
        """Move there, if the model falls by this share of what its linear part promises."""
        step = moved - self.x
        linear = np.vdot(step, self.slope) + self.corner.change(self.x[:-1], step[:-1])
        if not linear < 0:
            return False
        response = self.model.times(step)
        if not (change := linear + 0.5 * np.vdot(step, response)) < share * linear:
            return False
        self.x, self.slope, self.gained = moved, self.slope + response, self.gained - change
        return True

    def _newton_step(self, accuracy: float) -> bool:
        """Returns whether it ended on another face."""
        corner, w, residual = self.corner, self.x[:-1], self.slope.copy()
        free, slope = corner.face(w)
        residual[:-1] += slope
        direction = self.model.solve_on_face(residual, free, accuracy, corner.bend(w))
        # Long steps can stop many coefficients at once. One to the first edge is sure of one.
        edge = min(corner.room(w, direction[:-1]) * (1 + 1e-12), 1.0)
        longer = [length for length in (1.0, 0.5, 0.2, 0.05, 0.01) if length > edge]
        for length in [*longer, *(edge * 0.5 ** np.arange(12))]:
            moved = self.x + length * direction
            moved[:-1] = corner.stop(w, moved[:-1])
            moved[-1] -= self.model.means @ (moved[:-1] - w - length * direction[:-1])
            if self.accept(moved):
                return bool((corner.face(moved[:-1])[0] != free).any())
        return False
