"""Cox's partial likelihood. It is no sum over rows, so `glm.survival` evaluates it."""

from dataclasses import dataclass

from sagafit.jit import Array, Formulas
from sagafit.losses.base import Loss

START, STOP, EVENT, STRATUM = range(4)  # the columns of its targets


@dataclass(frozen=True)
class Cox(Loss):
    """Half the deviance: minus the log partial likelihood, less the least that it could be."""

    ties: str = "efron"

    concordant = True
    no_optimum = (
        "the partial likelihood is monotone: along some direction, no row at risk is ever above "
        "the one that has the event"
    )

    def __post_init__(self) -> None:
        if self.ties not in ("efron", "breslow"):
            raise ValueError(f"ties must be 'efron' or 'breslow', not {self.ties!r}.")

    @property
    def parameters(self) -> tuple[float, ...]:
        return (float(self.ties == "efron"),)

    @property
    def formulas(self) -> Formulas:
        raise TypeError("Cox's loss couples the rows, so it is no finite sum of rows' losses.")

    def null_intercept(self, y: Array, weights: Array) -> float:
        return 0.0
