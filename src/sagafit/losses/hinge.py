"""max(0, 1 ∓ z), for y equal to 1 or 0."""

from dataclasses import dataclass

from sagafit.jit import Array
from sagafit.losses.base import Binary
from sagafit.losses.envelope import PiecewiseLinear, ramp


@dataclass(frozen=True)
class Hinge(PiecewiseLinear, Binary):
    """The loss of the standard support vector machine."""

    @staticmethod
    def value(z: float, y: float) -> float:
        return max(1.0 - (2.0 * y - 1.0) * z, 0.0)

    @staticmethod
    def slope(z: float, y: float) -> float:
        return 1.0 - 2.0 * y if (2.0 * y - 1.0) * z < 1.0 else 0.0

    @staticmethod
    def smoothed(z: float, y: float, step: float) -> tuple[float, float]:
        return ramp(z - (2.0 * y - 1.0), step, -y, 1.0 - y)

    def kinks(self, y: Array) -> tuple[Array, Array, Array]:
        return 2.0 * y[None] - 1.0, -y, 1.0 - y
