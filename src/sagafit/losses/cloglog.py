"""The log loss when the second class has the probability 1 − exp(−eᶻ)."""

import math
from dataclasses import dataclass

import numpy as np

from sagafit.jit import Array, exact
from sagafit.jit.elementary import exp, log1p
from sagafit.losses.base import Binary
from sagafit.losses.logistic import Logistic

_SMALL = 0.03  # a rate below which 1 − exp(−rate) loses digits


@exact
def _event(z: float) -> tuple[float, float, float]:
    """The loss of an event, minus its slope and its curvature. The slope never reaches zero."""
    rate = min(exp(z), 700.0)
    none = exp(-rate)
    even = rate * rate * (1 / 12 - rate * rate * (1 / 720 - rate * rate / 30240))
    plain = rate * none / (1.0 - none)
    odds = 1.0 - rate / 2 + even if rate < _SMALL else plain  # rate/(exp(rate) − 1)
    rest = rate / 2 + even if rate < _SMALL else odds + rate - 1.0
    logarithm = log1p(odds - 1.0 if rate < 1 else -none)
    value = rate + logarithm - z if rate < 1 else -logarithm
    return value, odds, odds * rest if rate < 700 else 0.0


@dataclass(frozen=True)
class CLogLog(Binary):
    """For two classes, with the complementary log-log link."""

    name, straightens, probabilistic = "cloglog", False, True
    boundary = math.log(math.log(2))
    no_optimum = Logistic.no_optimum

    @staticmethod
    def value(z: float, y: float) -> float:
        of_event, of_none = _event(z)[0], exp(z)
        return of_event if y > 0 else of_none

    @staticmethod
    def slope(z: float, y: float) -> float:
        of_event, of_none = _event(z)[1], exp(z)
        return -of_event if y > 0 else of_none

    @staticmethod
    def curvature(z: float, y: float) -> float:
        of_event, of_none = _event(z)[2], exp(z)
        return of_event if y > 0 else of_none

    def mean(self, z: Array) -> Array:
        return -np.expm1(-np.exp(np.minimum(z, 700)))

    def null_intercept(self, y: Array, weights: Array) -> float:
        return math.log(-math.log1p(-min(max(float(weights @ y), 1e-15), 1 - 1e-15)))
