"""l1·‖w‖₁ + l2/2·‖w‖², optionally with w ≥ 0."""

import math
from dataclasses import dataclass

import numpy as np

from sagafit.jit import Array, Formulas, inline


@inline
def _keep(w: float, step: float, corner: tuple[float, float]) -> float:
    return w


@inline
def _threshold(w: float, step: float, corner: tuple[float, float]) -> float:
    left, right = step * corner[0], step * corner[1]
    return (w - right if w > right else 0) + (w - left if w < left else 0)


_SMOOTH, _CORNERED = Formulas(prox=_keep), Formulas(prox=_threshold)


@dataclass(frozen=True)
class Penalty:
    """l1·‖w‖₁ + l2/2·‖w‖², with w ≥ 0 if `positive`.

    Solvers fold the quadratic into their curvature. The rest is a corner at zero.
    """

    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.l1 < math.inf and 0 <= self.l2 < math.inf):
            raise ValueError(f"A penalty must be finite and at least 0, not {self}.")

    @staticmethod
    def mixed(strength: float, l1_ratio: float, positive: bool = False) -> "Penalty":
        """From scikit-learn's terms."""
        strength, l1_ratio = float(strength), float(l1_ratio)
        return Penalty(strength * l1_ratio, strength * (1 - l1_ratio), bool(positive))

    @property
    def smooth(self) -> bool:
        return self.l1 == 0 and not self.positive

    @property
    def coercive(self) -> bool:
        """Whether it grows in every direction, which keeps the coefficients finite."""
        return self.l1 > 0 or self.l2 > 0

    @property
    def corner(self) -> tuple[float, float]:
        """The slopes to the left and to the right of zero."""
        return -math.inf if self.positive else -self.l1, self.l1

    @property
    def formulas(self) -> Formulas:
        """`prox(w, step, corner)`: the prox of the corner alone, for one coefficient."""
        return _SMOOTH if self.smooth else _CORNERED

    def value(self, w: Array) -> float:
        if self.positive and (w < 0).any():
            return math.inf
        return self.l2 * np.vdot(w, w) / 2 + (self.l1 and self.l1 * np.abs(w).sum())

    def change(self, w: Array, step: Array) -> float:
        """value(w + step) − value(w) between feasible points, free of cancellation."""
        change = self.l2 * np.vdot(w + 0.5 * step, step)
        if self.l1:
            moved = w + step
            along = np.where(w * moved > 0, np.sign(w) * step, np.abs(moved) - np.abs(w))
            change += self.l1 * along.sum()
        return float(change)

    def project(self, w: Array) -> Array:
        """The nearest feasible coefficients."""
        return np.maximum(w, 0) if self.positive else w

    def residual(self, w: Array, gradient: Array) -> Array:
        """The shortest vector in gradient + ∂penalty(w): zero exactly at an optimum."""
        residual = gradient + self.l2 * w
        if self.smooth:
            return residual
        return residual + np.where(w == 0, np.clip(-gradient, *self.corner), self.l1 * np.sign(w))

    def fenchel_gap(self, w: Array, gradient: Array) -> float:
        """value(w) + conjugate(−gradient) + w·gradient, summed from non-negative terms."""
        if self.smooth:
            gap, beyond = 0.0, -gradient
        else:
            inside = np.clip(-gradient, *self.corner)
            gap, beyond = np.vdot(w, self.l1 * np.sign(w) - inside), -gradient - inside
        if self.l2 == 0:
            return math.inf if beyond.any() else float(gap)
        beyond -= self.l2 * w
        return float(gap + np.vdot(beyond, beyond) / (2 * self.l2))

    def shrinkage(self, gradient: Array) -> float:
        """The largest factor up to 1 that brings −gradient between the slopes of the corner."""
        steepest = np.max(-gradient if self.positive else np.abs(gradient), initial=0.0)
        return 1.0 if steepest <= self.l1 else float(self.l1 / steepest * (1 - 2.0**-51))
