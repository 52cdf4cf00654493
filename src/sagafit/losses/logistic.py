"""log(1 + eᶻ) − yz, less its least value if y is a proportion."""

import math
from dataclasses import dataclass

import numpy as np

from sagafit.jit import Array, exact
from sagafit.jit.elementary import exp, log, log1p
from sagafit.losses.base import Binary, require


@exact
def _log_loss(z: float, y: float) -> float:
    return log1p(exp(-abs(z))) + ((1.0 - y) * z if z > 0 else -y * z)


@exact
def near_optimum(t: float, y: float) -> float:
    """The loss over y·(1 − y), at t from a perfect fit, where the plain formula cancels."""
    variance, skew = y * (1.0 - y), 1.0 - 2.0 * y
    tail = (1.0 - 6.0 * variance) / 24 + t * skew * (1.0 - 12.0 * variance) / 120
    return t * t * (1 / 2 + t * (skew / 6 + t * tail))


@dataclass(frozen=True)
class Logistic(Binary):
    """For two classes."""

    straightens, concordant, probabilistic = False, True, True
    largest_curvature = 0.25
    no_optimum = "the classes are separable, wholly or in some category"
    value = staticmethod(_log_loss)

    @staticmethod
    def slope(z: float, y: float) -> float:
        odds = exp(-abs(z))
        smaller = odds * (1.0 / (1.0 + odds))
        return (1.0 - y) - smaller if z > 0 else smaller - y

    @staticmethod
    def curvature(z: float, y: float) -> float:
        odds = exp(-abs(z))
        larger = 1.0 / (1.0 + odds)
        return odds * larger * larger

    def mean(self, z: Array) -> Array:
        odds = np.exp(-abs(z))
        return np.where(z > 0, 1.0, odds) / (1 + odds)

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        return np.array([0.0, 1.0]), np.array([weights @ (1 - y), weights @ y])

    def null_intercept(self, y: Array, weights: Array) -> float:
        ones, zeros = weights @ y, weights @ (1 - y)
        return math.log(ones) - math.log(zeros) if ones and zeros else 0.0


@dataclass(frozen=True)
class Binomial(Logistic):
    """For proportions. The weights are the numbers of trials."""

    no_optimum = "the proportions are all 0, or all 1, in some category or beyond some boundary"

    @staticmethod
    def value(z: float, y: float) -> float:
        of_y, of_rest, variance = log(y), log1p(-y) if y < 1 else -709.0, y * (1.0 - y)
        t = z - (of_y - of_rest)
        plain = max(_log_loss(z, y) + (y * of_y + (1.0 - y) * of_rest), 0.0)
        return variance * near_optimum(t, y) if abs(t) < 2e-3 and variance > 0 else plain

    def check_targets(self, y: Array) -> None:
        require(y, (y >= 0) & (y <= 1), "The binomial loss needs proportions from 0 to 1")
