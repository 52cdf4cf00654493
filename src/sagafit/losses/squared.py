"""(z − y)²/2."""

from dataclasses import dataclass

from sagafit.jit import Array
from sagafit.losses.base import ScalarLoss


@dataclass(frozen=True)
class Squared(ScalarLoss):
    """For least squares."""

    straightens = False
    quadratic = concordant = True
    no_optimum = ""
    largest_curvature = 1.0

    @staticmethod
    def value(z: float, y: float) -> float:
        return 0.5 * (z - y) * (z - y)

    @staticmethod
    def slope(z: float, y: float) -> float:
        return z - y

    @staticmethod
    def curvature(z: float, y: float) -> float:
        return 1.0

    def null_intercept(self, y: Array, weights: Array) -> float:
        return float(weights @ y)
