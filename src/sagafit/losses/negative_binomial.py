"""Half the negative binomial deviance with a log link. The variance is mean + mean²/θ.

With μ = eᶻ, it is y·log(y/μ) + (y + θ)·log((μ + θ)/(y + θ)).
"""

import math
from dataclasses import dataclass

import numpy as np

from sagafit.jit import Array
from sagafit.jit.elementary import exp, log, log1p
from sagafit.losses.base import Estimated, LogLinked
from sagafit.losses.logistic import near_optimum
from sagafit.losses.poisson import Poisson

_STRAIGHT = 400.0  # a prediction beyond which the slope is θ


@dataclass(frozen=True)
class NegativeBinomial(LogLinked):
    """For counts that vary more than Poisson counts do."""

    theta: float = 1.0

    no_optimum = Poisson.no_optimum

    def __post_init__(self) -> None:
        if not 0 < self.theta < math.inf:
            raise ValueError(f"theta must be finite and above 0, not {self.theta}.")

    @staticmethod
    def value(z: float, y: float, theta: float) -> float:
        near = min(z, _STRAIGHT)
        mean, t, share = exp(near), near - log(y), 1.0 / (y + theta)
        rise = (mean - y) * share
        of_ratio = log1p(rise) if rise > -0.5 else log((mean + theta) * share)
        plain = max((y + theta) * of_ratio - y * t, 0.0) + theta * (z - near)
        return y * theta * share * near_optimum(t, y * share) if abs(t) < 2e-3 and y > 0 else plain

    @staticmethod
    def slope(z: float, y: float, theta: float) -> float:
        mean = exp(min(z, _STRAIGHT))
        return (mean - y) * (theta / (mean + theta))

    @staticmethod
    def curvature(z: float, y: float, theta: float) -> float:
        mean = exp(min(z, _STRAIGHT))
        share = theta / (mean + theta)
        return (mean * share) * share * (1.0 + y / theta)


@dataclass(frozen=True)
class EstimatedNegativeBinomial(Estimated, NegativeBinomial):
    """θ is the one of greatest likelihood."""

    @property
    def convex(self) -> NegativeBinomial:
        return NegativeBinomial(self.theta)

    def limits(self, size: float) -> tuple[float, float]:
        return 1e-8, max(1e6 * math.sqrt(size + 1), 1e3 * size)  # beyond, its score is rounding

    def derivatives(self, z: Array, y: Array, weights: Array) -> Array:
        from scipy.special import digamma, zeta

        theta, mean = self.theta, np.exp(np.minimum(z, _STRAIGHT))
        counts, shares = _tabulated(y, weights)
        inverse = 1 / (theta + mean)
        excess = (y - mean) * inverse
        first = weights @ (np.log1p(mean / theta) + excess)
        sizes = np.append(counts + theta, theta)
        slopes, curvatures = digamma(sizes), zeta(2.0, sizes)
        first -= shares @ (slopes[:-1] - slopes[-1])
        second = -weights @ (inverse * (mean / theta + excess))
        second -= shares @ (curvatures[:-1] - curvatures[-1])
        return np.array([theta * first, theta * (first + theta * second)])


def _tabulated(y: Array, weights: Array) -> tuple[Array, Array]:
    """The targets that occur, and their weights: special functions are slow."""
    if y.max() < len(y) and ((codes := y.astype(np.intp)) == y).all():
        shares = np.bincount(codes, weights)
        return np.flatnonzero(shares), shares[shares > 0]
    return y, weights
