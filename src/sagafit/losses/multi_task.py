"""‖z‖²/2, for a row's residuals z in several tasks."""

from dataclasses import dataclass
from typing import Any

from sagafit.jit import Array, Formulas, inline
from sagafit.losses.base import Loss


@inline
def _evaluate(
    z: Array, y: Array, value: Array, slope: Array, curvature: Array, more: Any, damping: float
) -> None:
    for i in range(len(y)):
        squares = 0.0
        for k in range(z.shape[1]):
            squares += z[i, k] * z[i, k]
            slope[i, k], curvature[i, k] = z[i, k], 1.0
        value[i] = squares / 2


@dataclass(frozen=True)
class MultiTask(Loss):
    """A problem's y has one number a row, so the targets are subtracted from its offset instead."""

    tasks: int

    quadratic = concordant = True
    largest_curvature = 1.0
    no_optimum = ""
    formulas = Formulas(evaluate=_evaluate)

    @property
    def width(self) -> int:
        return self.tasks

    def null_intercept(self, y: Array, weights: Array) -> float:
        return 0.0
