"""What a run returns."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.runs.plots import above_lowest, plot_curves
from sagafit.runs.traffic import Traffic
from sagafit.theory.guarantee import Guarantee, Number, shown
from sagafit.theory.status import Status


class Record(NamedTuple):
    """The end of an outer iteration. `objective` and `gap` are None unless they were computed.

    `estimate` is the method's own guess, and never a bound: at the excess for a linear model's
    fit, and at the gradient's length in `minimize`.
    """

    iteration: int
    steps: int
    queries: int
    seconds: float
    objective: Number
    gap: Number
    estimate: float | None


_TUNED = Guarantee.none("step", "steps chosen from the data are outside the theorems")


@dataclass(frozen=True, repr=False)
class Result:
    """A point, and what was proved about it.

    Attributes:
        x: The point. For a linear model, the coefficients and then the intercept, with a column
            for each class or target if there are several.
        status: How the run ended. It is "certified" only if `gap` met the tolerance.
        objective: The objective at `x`, if it is known.
        gap: A proven bound on the objective at `x` minus the optimum, or None if there is none.
        method: What ran, such as "saga", "newton" or "saga+newton".
        steps: How many times x was updated.
        bill: The component gradients computed, by purpose.
        history: A `Record` for each outer iteration.
        cause: What was found, if the status alone does not tell.
        stationarity: Where there is no gap, the size of the gradient.
        guarantee: Which theorem covers the run, or why none does. It is apart from `status`.
        error: The exception from the user's function that ended the run.
        step: The size of the last step in `minimize`.
        average: The mean of the points after each step, for the stochastic methods.
        table: SAGA's or SAG's table, with `table_mean` and the `audits` of that mean.
        version_log: (commit, version read) for each commit of `DelayedGD` or of a fit on Dask.
        traffic: What passed between the run and its workers.
        declared: The mu, L, tau and step of `DelayedGD`, with its last `history_energy` and, if it
            was asked for, its `trajectory`.
    """

    x: Any
    status: Status
    objective: Number
    gap: Number
    method: str
    steps: int
    bill: dict[str, int]
    history: list[Record]
    cause: str = ""
    stationarity: float | None = None
    guarantee: Guarantee = _TUNED
    error: Exception | None = None
    step: Number = None
    average: Any = None
    table: Any = None
    table_mean: Any = None
    audits: list[Any] | None = None
    version_log: list[tuple[int, int]] = field(default_factory=list)
    traffic: Traffic | None = None
    declared: dict[str, Number] | None = None
    history_energy: Number = None
    trajectory: list[Any] | None = None

    @property
    def queries(self) -> int:
        """How many component gradients were computed in all."""
        return sum(self.bill.values())

    @property
    def message(self) -> str:
        """The outcome and what to do about it, in words."""
        facts = [
            f"{self.steps} steps"
            if self.objective is None
            else f"objective {shown(self.objective, 10)}"
        ]
        if self.gap is not None:
            facts.append(f"gap {shown(self.gap, 2)}")
            if self.objective is not None and self.objective > 0:
                facts[-1] += f" ({shown(self.gap / self.objective, 2)} of the objective)"
        elif self.stationarity is not None:
            facts.append(f"stationarity {self.stationarity:.2g}, no gap")
        return " ".join(
            filter(None, [f"{self.status}: {', '.join(facts)}.", self.cause, self.status.advice])
        )

    def plot(self, axes: Any = None) -> Any:
        """Draw the history against queries, and return the matplotlib axes."""
        objectives, gaps, estimates = (
            [(record.queries, getattr(record, name)) for record in self.history]
            for name in ("objective", "gap", "estimate")
        )
        curves = {"gap (proven)": gaps, "estimate (not a bound)": estimates}
        return plot_curves(curves | above_lowest({"objective − lowest seen": objectives}), "", axes)

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        numbers = {"objective": self.objective, "gap": self.gap}
        known = "".join(f"{k}={shown(v, 10)}, " for k, v in numbers.items() if v is not None)
        return f"Result(status='{self.status}', {known}method={self.method!r}, steps={self.steps})"


def combine(results: list[Result]) -> Result:
    """One result for independent targets: objectives and gaps add, and all must be certified."""
    if len(results) == 1:
        result = object.__new__(Result)  # `replace` would take as long as a small fit
        x = results[0].x
        vars(result).update(vars(results[0]), x=x[:, 0] if x.shape[1] == 1 else x)
        return result
    worst = next((r for r in results if r.status is not Status.CERTIFIED), results[0])
    gaps = [result.gap for result in results if result.gap is not None]
    return replace(
        worst,
        x=np.hstack([result.x for result in results]),
        objective=sum(result.objective for result in results),
        gap=sum(gaps) if len(gaps) == len(results) else None,
        method="+".join(dict.fromkeys(m for result in results for m in result.method.split("+"))),
        steps=sum(result.steps for result in results),
        bill=dict(sum((Counter(result.bill) for result in results), Counter())),
        history=[record for result in results for record in result.history],
        stationarity=max((r.stationarity for r in results if r.stationarity), default=None),
    )
