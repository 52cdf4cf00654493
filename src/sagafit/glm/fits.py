"""What `solve` gives: consecutive points of a path, on the columns that they use."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.runs.ledger import Ledger
from sagafit.runs.result import Record, Result
from sagafit.theory.status import Status


@dataclass
class Fits:
    """Each array has a row for each point. The last five fields describe the last point."""

    size: int  # of a whole x: the columns and the intercept
    used: Array | None  # the rows of x that may not be zero, rising; None for all of them
    x: Array  # those rows. The intercept is always among them.
    objectives: Array
    losses: Array  # the objectives without the penalty
    gaps: Array  # NaN where there is none
    iterations: Array
    statuses: list[Status]
    ledger: Ledger
    history: list[Record]
    cause: str = ""
    stationarity: float | None = None
    loss: Any = None  # if its parameter was estimated

    def __len__(self) -> int:
        return len(self.x)

    def whole(self, k: int = -1) -> Array:
        """One point, with all of its rows."""
        if self.used is None:
            return self.x[k]
        x = np.zeros((self.size, self.x.shape[2]))
        x[self.used] = self.x[k]
        return x

    def result(self) -> Result:
        """Of the last point."""
        gap, ledger = float(self.gaps[-1]), self.ledger
        return Result(
            self.whole(),
            self.statuses[-1],
            float(self.objectives[-1]),
            gap if gap == gap else None,
            "+".join(ledger.methods) or "none",
            ledger.steps,
            dict(ledger.bill),
            self.history,
            self.cause,
            self.stationarity,
            version_log=list(enumerate(ledger.reads)),
        )
