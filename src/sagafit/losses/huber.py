"""(z − y)²/2 within δ of the target, and straight beyond."""

import math
from dataclasses import dataclass

from sagafit.losses.base import Robust


@dataclass(frozen=True)
class Huber(Robust):
    """For targets with outliers. `delta` is in the units of y."""

    delta: float = 1.35

    largest_curvature = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.delta < math.inf:
            raise ValueError(f"The huber loss needs a finite delta above 0, not {self.delta}.")

    @property
    def reach(self) -> float:
        return 3 * self.delta

    @staticmethod
    def value(z: float, y: float, delta: float) -> float:
        within = min(abs(z - y), delta)
        return within * (abs(z - y) - 0.5 * within)

    @staticmethod
    def slope(z: float, y: float, delta: float) -> float:
        return min(max(z - y, -delta), delta)

    @staticmethod
    def curvature(z: float, y: float, delta: float) -> float:
        return 1.0 if abs(z - y) < delta else 0.0
