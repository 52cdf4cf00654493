"""max(0, 1 ∓ z)², for y equal to 1 or 0."""

from dataclasses import dataclass

from sagafit.losses.base import Binary


@dataclass(frozen=True)
class SquaredHinge(Binary):
    """The loss of a linear support vector machine."""

    largest_curvature = 2.0
    straightens = False
    no_optimum = ""

    @staticmethod
    def value(z: float, y: float) -> float:
        shortfall = max(1.0 - (2.0 * y - 1.0) * z, 0.0)
        return shortfall * shortfall

    @staticmethod
    def slope(z: float, y: float) -> float:
        sign = 2.0 * y - 1.0
        return -2.0 * sign * max(1.0 - sign * z, 0.0)

    @staticmethod
    def curvature(z: float, y: float) -> float:
        return 2.0 if (2.0 * y - 1.0) * z < 1.0 else 0.0
