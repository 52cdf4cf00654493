"""The log loss when the second class has the probability 1 − exp(−eᶻ)."""

import math
from dataclasses import dataclass

import numpy as np

from sagafit.jit import Array, exact
from sagafit.jit.elementary import exp, log, log1p
from sagafit.losses.base import Binary
from sagafit.losses.logistic import Logistic

_SMALL = 0.03  # a rate below which 1 − exp(−rate) loses digits


@exact
def _odds(rate: float) -> tuple[float, float]:
    """q = rate/(exp(rate) − 1), and q + rate − 1. q stays positive: the loss falls for ever."""
    even = rate * rate * (1 / 12 - rate * rate * (1 / 720 - rate * rate / 30240))
    q = min(rate, 700.0) / (exp(min(rate, 700.0)) - 1.0)
    if rate < _SMALL:
        return 1.0 - rate / 2 + even, rate / 2 + even
    return q, q + min(rate, 700.0) - 1.0


@dataclass(frozen=True)
class CLogLog(Binary):
    """For two classes, with the complementary log-log link."""

    name, straightens, probabilistic = "cloglog", False, True
    boundary = math.log(math.log(2))
    no_optimum = Logistic.no_optimum

    @staticmethod
    def value(z: float, y: float) -> float:
        rate = exp(z)
        of_event = rate + log(_odds(rate)[0]) - z if rate < 1 else -log1p(-exp(-rate))
        return of_event if y > 0 else rate

    @staticmethod
    def slope(z: float, y: float) -> float:
        return -_odds(exp(z))[0] if y > 0 else exp(z)

    @staticmethod
    def curvature(z: float, y: float) -> float:
        q, rest = _odds(exp(z))
        return q * rest if y > 0 else exp(z)

    def mean(self, z: Array) -> Array:
        return -np.expm1(-np.exp(np.minimum(z, 700)))

    def null_intercept(self, y: Array, weights: Array) -> float:
        return math.log(-math.log1p(-min(max(weights @ y, 1e-15), 1 - 1e-15)))
