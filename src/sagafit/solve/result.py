"""What a run returns."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.theory.status import Status


class Record(NamedTuple):
    """The end of an outer iteration. `objective` and `gap` are None unless they were computed."""

    iteration: int
    steps: int
    queries: int
    seconds: float
    objective: float | None
    gap: float | None


@dataclass(frozen=True)
class Result:
    """A point, and what was proved about it.

    Attributes:
        x: The point. For a linear model, the coefficients and then the intercept, with a column
            for each class or target if there are several.
        status: How the run ended. It is "certified" only if `gap` met the tolerance.
        objective: The objective at `x`.
        gap: A proven bound on `objective` minus the optimum, or None if there is none.
        method: What ran, such as "saga", "newton" or "saga+newton".
        steps: How many times x was updated.
        bill: The row gradients computed, by purpose.
        history: A `Record` for each outer iteration.
        cause: What was found, if the status alone does not tell.
        stationarity: Where there is no gap, the largest gradient per unit of its column's size.
        guarantee: Which theorem covers the run, or why none does. It is apart from `status`.
    """

    x: Any = field(repr=False)
    status: Status
    objective: float
    gap: float | None
    method: str
    steps: int
    bill: dict[str, int] = field(repr=False)
    history: list[Record] = field(repr=False)
    cause: str = field(default="", repr=False)
    stationarity: float | None = field(default=None, repr=False)
    guarantee: str = field(
        default="none: steps chosen from the data are outside SAGA's theorems", repr=False
    )

    @property
    def queries(self) -> int:
        """How many row gradients were computed in all."""
        return sum(self.bill.values())

    @property
    def message(self) -> str:
        """The outcome and what to do about it, in words."""
        if self.gap is None:
            reached = f"stationarity {self.stationarity or 0:.2g}, no duality gap"
        else:
            relative = self.gap / self.objective if self.objective > 0 else 0.0
            reached = f"duality gap {self.gap:.2g} ({relative:.2g} of the objective)"
        facts = f"{self.status}: objective {self.objective:.10g}, {reached}."
        return " ".join(filter(None, [facts, self.cause, self.status.advice]))

    def __str__(self) -> str:
        return self.message


def combine(results: list[Result]) -> Result:
    """One result for independent targets: objectives and gaps add, and all must be certified."""
    x = np.hstack([result.x for result in results])
    if len(results) == 1:
        return replace(results[0], x=x[:, 0] if x.shape[1] == 1 else x)
    worst = next((r for r in results if r.status is not Status.CERTIFIED), results[0])
    gaps = [result.gap for result in results if result.gap is not None]
    return replace(
        worst,
        x=x,
        objective=sum(result.objective for result in results),
        gap=sum(gaps) if len(gaps) == len(results) else None,
        method="+".join(dict.fromkeys(m for result in results for m in result.method.split("+"))),
        steps=sum(result.steps for result in results),
        bill=dict(sum((Counter(result.bill) for result in results), Counter())),
        history=[record for result in results for record in result.history],
        stationarity=max((r.stationarity for r in results if r.stationarity), default=None),
    )
