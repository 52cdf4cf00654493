"""Half the Poisson deviance with a log link: eᶻ − y − y(z − log y)."""

import math

import scipy.special

from sagafit.jit import Array
from sagafit.jit.elementary import entropy_change, exp, log
from sagafit.losses.base import ScalarLoss


class Poisson(ScalarLoss):
    no_optimum = "some category, or all of the data, has no events"

    @staticmethod
    def value(z: float, y: float) -> float:
        t = z - log(y)
        # Near a perfect fit the plain formula is all cancellation.
        series = y * t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120))))
        plain = exp(z) - y - y * t
        return series if abs(t) < 2e-3 else plain

    @staticmethod
    def slope(z: float, y: float) -> float:
        return exp(z) - y

    @staticmethod
    def curvature(z: float, y: float) -> float:
        return exp(z)

    @staticmethod
    def conjugate(u: float, y: float) -> float:
        return entropy_change(y, u) - u

    def null_intercept(self, y: Array, weights: Array) -> float:
        mean = weights @ y
        return math.log(mean) if mean > 0 else 0.0

    def typical_offset(self, offset: Array, weights: Array) -> Array:
        return scipy.special.logsumexp(offset, b=weights[:, None], axis=0)
