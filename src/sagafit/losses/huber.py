"""(z − y)²/2 within δ of the target, and straight beyond."""

import math
from dataclasses import dataclass

import numpy as np

from sagafit.jit import Array
from sagafit.losses.base import ScalarLoss


@dataclass(frozen=True)
class Huber(ScalarLoss):
    """For targets with outliers. `delta` is in the units of y."""

    delta: float = 1.35

    largest_curvature = 1.0
    no_optimum = ""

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

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """The median, which outliers do not move."""
        total = weights.sum(keepdims=True)
        return np.median(y[weights > 0] if total else y, keepdims=True), total

    def null_intercept(self, y: Array, weights: Array) -> float:
        return float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))
