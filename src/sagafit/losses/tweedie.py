"""Half the Tweedie deviance with a log link, for a power p between 1 and 2.

With a = 2 − p, b = p − 1 and t = z − log y, it is yᵃ·((eᵃᵗ − 1)/a + (e⁻ᵇᵗ − 1)/b).
"""

from dataclasses import dataclass

from sagafit.jit import exact
from sagafit.jit.elementary import above_tangent, exp, log
from sagafit.losses.base import LogLinked


@exact
def _value(z: float, y: float, power: float) -> float:
    a, b, t = 2.0 - power, power - 1.0, z - log(y)
    base = exp(a * log(y)) if y > 0 else 0.0
    falling = y * exp(-b * z) if y > 0 else 0.0
    return above_tangent(base, a * t, exp(a * z)) / a + above_tangent(base, -b * t, falling) / b


@dataclass(frozen=True)
class Tweedie(LogLinked):
    """For amounts that may be zero, such as a policy's total claims."""

    power: float = 1.5

    no_optimum = "some category, or all of the data, has only zeros as its targets"
    value = staticmethod(_value)

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise ValueError(f"The tweedie loss needs a power between 1 and 2, not {self.power}.")

    @staticmethod
    def slope(z: float, y: float, power: float) -> float:
        return exp((2.0 - power) * z) - (y * exp(-(power - 1.0) * z) if y > 0 else 0.0)

    @staticmethod
    def curvature(z: float, y: float, power: float) -> float:
        a, b = 2.0 - power, power - 1.0
        return a * exp(a * z) + b * (y * exp(-b * z) if y > 0 else 0.0)
