"""Minimises a quadratic plus any corner, from products and solves with the quadratic's matrix.

A proximal step lets coefficients leave their kinks and bounds. Newton's steps then move those that
are free, and stop each one at the edge of its face. Every step lowers the model.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from sagafit.jit import Array
from sagafit.penalties import Penalty
from sagafit.penalties.bend import Bend

_NEWTON_STEPS = 5  # between proximal ones; each may stop more coefficients


class Quadratic(Protocol):
    """Arrays have the shape of x, but for these two, which leave out the intercept."""

    scales: Array  # the inverse of the centred matrix's diagonal
    means: Array  # by how much each column moves the best intercept

    def times(self, direction: Array) -> Array: ...

    def solve_on_face(
        self, residual: Array, free: Array, accuracy: float, bend: Bend | None
    ) -> Array: ...


def minimise_on_faces(
    model: Quadratic, corner: Penalty, x: Array, gradient: Array, accuracy: float, rounds: int
) -> Array:
    """The s that minimises gradient·s + s·model·s/2 + corner(x + s)."""
    search = _Search(model, corner, x, gradient)
    for _ in range(rounds):
        before = search.gained
        search.proximal_step()
        for _ in range(_NEWTON_STEPS):
            if not search.newton_step(accuracy):
                break
        if search.gained - before <= max(accuracy**2, 1e-15) * search.gained:
            break
    return search.x - x


class _Search:
    def __init__(self, model: Quadratic, corner: Penalty, x: Array, gradient: Array) -> None:
        self.model, self.corner, self.rate, self.gained = model, corner, 1.0, 0.0
        self.x = np.vstack([corner.project(x[:-1]), x[-1]])
        self.slope = gradient + model.times(self.x - x) if (self.x != x).any() else gradient

    def proximal_step(self) -> None:
        model, w, b = self.model, self.x[:-1], self.x[-1]
        centred = self.slope[:-1] - model.means[:, None] * self.slope[-1]

        def along(length: float) -> Array:
            steps = length * self.rate * model.scales
            moved = self.corner.prox(w - steps * centred, steps)
            return np.vstack([moved, b - model.means @ (moved - w)])

        self.rate = min(2 * self.rate * (self._backtrack(along, 4.0) or 0.5), 1.0)

    def newton_step(self, accuracy: float) -> bool:
        """Returns whether it ended on another face."""
        w, residual = self.x[:-1], self.slope.copy()
        free, slope = self.corner.face(w)
        residual[:-1] += slope
        direction = self.model.solve_on_face(residual, free, accuracy, self.corner.bend(w))

        def along(length: float) -> Array:
            moved = self.x + length * direction
            moved[:-1] = self.corner.stop(w, moved[:-1])
            moved[-1] -= self.model.means @ (moved[:-1] - w - length * direction[:-1])
            return moved

        length = self._backtrack(along, 2.0)
        return bool(length) and bool(length < 1 or (self.corner.face(self.x[:-1])[0] != free).any())

    def _backtrack(self, along: Callable[[float], Array], divisor: float) -> float:
        """Move to the first point that lowers the model. Returns how far along, or 0."""
        for length in divisor ** -np.arange(0.0, 48 // divisor):
            moved = along(length)
            step = moved - self.x
            linear = np.vdot(step, self.slope) + self.corner.change(self.x[:-1], step[:-1])
            if not step.any():
                break
            if linear < 0:
                response = self.model.times(step)
                if (change := linear + 0.5 * np.vdot(step, response)) < 0.1 * linear:
                    self.x, self.slope = moved, self.slope + response
                    self.gained -= change
                    return float(length)
        return 0.0
