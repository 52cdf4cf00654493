"""Half the Poisson deviance with a log link: eᶻ − y − y(z − log y)."""

from dataclasses import dataclass

from sagafit.jit.elementary import above_tangent, exp, log
from sagafit.losses.base import LogLinked


@dataclass(frozen=True)
class Poisson(LogLinked):
    """For counts."""

    no_optimum = "some category, or all of the data, has no events"

    @staticmethod
    def value(z: float, y: float) -> float:
        return above_tangent(y, z - log(y), exp(z))

    @staticmethod
    def slope(z: float, y: float) -> float:
        return exp(z) - y

    @staticmethod
    def curvature(z: float, y: float) -> float:
        return exp(z)
