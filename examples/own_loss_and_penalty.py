"""A loss and a penalty of one's own. Both run compiled, and fits with them are certified."""

import math
from dataclasses import dataclass

from sagafit.losses import ScalarLoss
from sagafit.penalties import ScalarPenalty


@dataclass(frozen=True)
class Expectile(ScalarLoss):
    """Squared errors, with the weight `level` above the prediction and 1 − `level` below."""

    level: float = 0.9

    @staticmethod
    def value(z, y, level):
        return (level if y > z else 1 - level) * (z - y) ** 2

    @staticmethod
    def slope(z, y, level):
        return 2 * (level if y > z else 1 - level) * (z - y)

    @staticmethod
    def curvature(z, y, level):
        return 2 * (level if y > z else 1 - level)

    @staticmethod
    def conjugate(u, y, level):
        return u * y + u * u / (4 * (level if u < 0 else 1 - level))


class Berhu(ScalarPenalty):
    """|w| up to 1, like the lasso, and (w² + 1)/2 beyond, like ridge."""

    @staticmethod
    def value(w):
        return abs(w) if abs(w) < 1 else (w * w + 1) / 2

    @staticmethod
    def slope(w):
        return math.copysign(max(abs(w), 1.0), w)

    @staticmethod
    def curvature(w):
        return 0.0 if abs(w) < 1 else 1.0

    @staticmethod
    def prox(v, step):
        return math.copysign(max(min(abs(v) - step, abs(v) / (1 + step)), 0.0), v)

    @staticmethod
    def conjugate(u):
        return max(u * u - 1, 0.0) / 2
