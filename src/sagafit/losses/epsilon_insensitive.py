"""max(0, |z − y| − ε), and its square."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.jit import Array, exact
from sagafit.losses.base import Robust, ScalarLoss
from sagafit.losses.envelope import PiecewiseLinear, ramp


@exact
def _beyond(z: float, y: float, epsilon: float) -> float:
    """The part of the residual that lies outside ±ε."""
    return (z - y) - min(max(z - y, -epsilon), epsilon)


@dataclass(frozen=True)
class _Insensitive(ScalarLoss):
    epsilon: float = 0.0

    no_optimum = ""

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon < math.inf:
            raise ValueError(f"epsilon must be finite and at least 0, not {self.epsilon}.")


@dataclass(frozen=True)
class EpsilonInsensitive(PiecewiseLinear, Robust, _Insensitive):
    """The loss of support vector regression. `epsilon` is in the units of y."""

    @staticmethod
    def value(z: float, y: float, epsilon: float) -> float:
        return abs(_beyond(z, y, epsilon))

    @staticmethod
    def slope(z: float, y: float, epsilon: float) -> float:
        return 0.0 if abs(z - y) < epsilon else math.copysign(1.0, z - y)

    @staticmethod
    def smoothed(z: float, y: float, step: float, epsilon: float) -> tuple[float, float]:
        slope, curvature = ramp(_beyond(z, y, epsilon), step, -1.0, 1.0)
        return slope, 0.0 if abs(z - y) < epsilon else curvature

    def kinks(self, y: Array) -> tuple[Array, Any, Any]:
        if not self.epsilon:
            return y[None], -1.0, 1.0
        sides = np.array([[-1.0], [1.0]])
        return y + self.epsilon * sides, np.minimum(sides, 0), np.maximum(sides, 0)


@dataclass(frozen=True)
class SquaredEpsilonInsensitive(_Insensitive):
    """Its square."""

    largest_curvature = 2.0
    straightens = False

    @staticmethod
    def value(z: float, y: float, epsilon: float) -> float:
        return _beyond(z, y, epsilon) ** 2

    @staticmethod
    def slope(z: float, y: float, epsilon: float) -> float:
        return 2.0 * _beyond(z, y, epsilon)

    @staticmethod
    def curvature(z: float, y: float, epsilon: float) -> float:
        return 0.0 if abs(z - y) < epsilon else 2.0

    def null_intercept(self, y: Array, weights: Array) -> float:
        return float(weights @ y)
