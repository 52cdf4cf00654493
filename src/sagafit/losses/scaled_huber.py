"""σ/2 + Huber's loss with δ = ε·σ, over σ. It is convex in z and σ together (Owen 2007)."""

from dataclasses import dataclass

import numpy as np

from sagafit.jit import EPSILON, Array, exact
from sagafit.losses.base import Estimated, Robust
from sagafit.losses.huber import Huber

_value, _slope, _curvature = map(exact, (Huber.value, Huber.slope, Huber.curvature))


@dataclass(frozen=True)
class ScaledHuber(Estimated, Robust):
    """Huber's loss with a concomitant scale σ, which is fitted too. `epsilon` is in units of σ."""

    epsilon: float = 1.35
    scale: float = 1.0

    @property
    def largest_curvature(self) -> float:  # type: ignore[override]
        return 1 / self.scale

    @property
    def reach(self) -> float:
        return 3 * self.epsilon * self.scale

    @staticmethod
    def value(z: float, y: float, epsilon: float, scale: float) -> float:
        return scale / 2 + 1 / scale * _value(z, y, epsilon * scale)

    @staticmethod
    def slope(z: float, y: float, epsilon: float, scale: float) -> float:
        return 1 / scale * _slope(z, y, epsilon * scale)

    @staticmethod
    def curvature(z: float, y: float, epsilon: float, scale: float) -> float:
        return 1 / scale * _curvature(z, y, epsilon * scale)

    def limits(self, size: float) -> tuple[float, float]:
        return 10 * EPSILON * (size or 1.0), 1e150

    def derivatives(self, z: Array, y: Array, weights: Array) -> Array:
        ratios = np.minimum(abs(z - y) / self.scale, self.epsilon)
        weighted = weights * ratios
        first = weights.sum() - weighted @ ratios
        return self.scale / 2 * np.array([first, 2 * weighted @ (ratios * (ratios < self.epsilon))])
