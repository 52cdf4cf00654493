"""Half the Gamma deviance with a log link: y/eᶻ − 1 − log(y/eᶻ)."""

from dataclasses import dataclass

from sagafit.jit import Array
from sagafit.jit.elementary import above_tangent, exp, log
from sagafit.losses.base import LogLinked, require


@dataclass(frozen=True)
class Gamma(LogLinked):
    """For positive amounts."""

    straightens = True
    no_optimum = ""

    @staticmethod
    def value(z: float, y: float) -> float:
        return above_tangent(1.0, log(y) - z, y * exp(-z))

    @staticmethod
    def slope(z: float, y: float) -> float:
        return 1.0 - y * exp(-z)

    @staticmethod
    def curvature(z: float, y: float) -> float:
        return y * exp(-z)

    def check_targets(self, y: Array) -> None:
        require(y, y > 0, "The gamma loss needs positive targets")
