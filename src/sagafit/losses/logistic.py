"""log(1 + eᶻ) − yz, for y equal to 0 or 1."""

import math

import numpy as np

from sagafit.jit import Array
from sagafit.jit.elementary import entropy_change, exp, log1p
from sagafit.losses.base import ScalarLoss


class Logistic(ScalarLoss):
    largest_curvature = 0.25
    no_optimum = "the classes are separable, wholly or in some category"

    @staticmethod
    def value(z: float, y: float) -> float:
        return log1p(exp(-abs(z))) + ((1.0 - y) * z if z > 0 else -y * z)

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

    @staticmethod
    def conjugate(u: float, y: float) -> float:
        return entropy_change(y, u) + entropy_change(1.0 - y, -u)

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        return np.array([0.0, 1.0]), np.array([weights @ (1 - y), weights @ y])

    def null_intercept(self, y: Array, weights: Array) -> float:
        return math.log(weights @ y) - math.log(weights @ (1 - y))
