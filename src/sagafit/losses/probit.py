"""−log Φ(±z), for y equal to 1 or 0, where Φ is the normal distribution function."""

import math
from dataclasses import dataclass

from sagafit.jit import Array, exact
from sagafit.jit.elementary import exp, log, log1p, polynomial
from sagafit.losses.base import Binary
from sagafit.losses.logistic import Logistic

_PEAK = 1 / math.sqrt(2 * math.pi)
# (1 + 2x)·exp(x²)·erfc(x) in powers of (x − 4)/(x + 4), from Chebyshev interpolation: within 5e-17.
_LOW = (
    *(1.2329951186255526, -0.1396211168405625, 0.015379652102610162),
    *(0.0680970542546862, -0.10103906603585294, 0.09373283499865172),
    *(-0.06633036582050367, 0.0371675155318432, -0.01619773397992426),
    *(0.005031970032548695, -0.0007577737141838885, -0.00019925700412184812),
)
_HIGH = (
    *(0.00015062311785162067, -2.4398117942079984e-05, -1.1225140354449629e-05),
    *(5.707239573693316e-06, 2.9805960553224094e-07, -8.218020654813745e-07),
    *(7.111912428013234e-08, 1.068344292674979e-07, -1.635738398213717e-08),
    *(-1.2544825403877473e-08, 1.5712153638342643e-09, 9.655408225523027e-10),
)


@exact
def _tail(z: float) -> tuple[float, float]:
    """Φ(−|z|), as the product of two factors. The second one can underflow."""
    x = abs(z) * math.sqrt(0.5)
    t = (x - 4.0) / (x + 4.0)
    series = polynomial(_LOW, t) + t**12 * polynomial(_HIGH, t)
    return series / (2.0 + 4.0 * x), exp(-0.5 * z * z)


@exact
def _hazard(z: float, margin: float) -> float:
    """φ/Φ at the margin."""
    scaled, bell = _tail(z)
    return _PEAK * (bell if margin > 0 else 1.0) / (1.0 - scaled * bell if margin > 0 else scaled)


@dataclass(frozen=True)
class Probit(Binary):
    """For two classes, with the normal link."""

    straightens, probabilistic = False, True
    largest_curvature = 1.0
    no_optimum = Logistic.no_optimum

    @staticmethod
    def value(z: float, y: float) -> float:
        scaled, bell = _tail(z)
        right, wrong = -log1p(-scaled * bell), 0.5 * z * z - log(scaled)
        return right if (2.0 * y - 1.0) * z > 0 else wrong

    @staticmethod
    def slope(z: float, y: float) -> float:
        return (1.0 - 2.0 * y) * _hazard(z, (2.0 * y - 1.0) * z)

    @staticmethod
    def curvature(z: float, y: float) -> float:
        margin = (2.0 * y - 1.0) * z
        hazard = _hazard(z, margin)
        far = 1.0 - 1.0 / (z * z)  # where the sum below cancels
        return far if margin < -300 else hazard * (hazard + margin)

    def mean(self, z: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(z)

    def null_intercept(self, y: Array, weights: Array) -> float:
        from scipy.special import ndtri

        return float(ndtri(min(max(weights @ y, 1e-15), 1 - 1e-15)))
