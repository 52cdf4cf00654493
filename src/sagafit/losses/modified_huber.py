"""The squared hinge down to a margin of −1, and straight beyond."""

from dataclasses import dataclass

from sagafit.losses.base import Binary


@dataclass(frozen=True)
class ModifiedHuber(Binary):
    """For two classes, with some rows far on the wrong side."""

    largest_curvature = 2.0
    no_optimum = ""

    @staticmethod
    def value(z: float, y: float) -> float:
        shortfall = max(1.0 - (2.0 * y - 1.0) * z, 0.0)
        within = min(shortfall, 2.0)
        return within * (2.0 * shortfall - within)

    @staticmethod
    def slope(z: float, y: float) -> float:
        sign = 2.0 * y - 1.0
        return -2.0 * sign * min(max(1.0 - sign * z, 0.0), 2.0)

    @staticmethod
    def curvature(z: float, y: float) -> float:
        return 2.0 if abs(z) < 1.0 else 0.0
