"""The pinball loss: q·(y − z) below the target, and (1 − q)·(z − y) above it."""

from dataclasses import dataclass

from sagafit.jit import Array
from sagafit.losses.base import Robust
from sagafit.losses.envelope import PiecewiseLinear, ramp


@dataclass(frozen=True)
class Quantile(PiecewiseLinear, Robust):
    """For a quantile of the target, such as its median."""

    quantile: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.quantile < 1:
            raise ValueError(f"The quantile must be between 0 and 1, not {self.quantile}.")

    @property
    def level(self) -> float:
        return self.quantile

    @staticmethod
    def value(z: float, y: float, quantile: float) -> float:
        return max(quantile * (y - z), (1.0 - quantile) * (z - y))

    @staticmethod
    def slope(z: float, y: float, quantile: float) -> float:
        return -quantile if z < y else 1.0 - quantile

    @staticmethod
    def smoothed(z: float, y: float, step: float, quantile: float) -> tuple[float, float]:
        return ramp(z - y, step, -quantile, 1.0 - quantile)

    def kinks(self, y: Array) -> tuple[Array, float, float]:
        return y[None], -self.quantile, 1.0 - self.quantile
