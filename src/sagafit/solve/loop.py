"""The one outer loop. It owns stopping and history; a method only advances its state."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sagafit.solve.result import Record, Result
from sagafit.theory.status import Status


@dataclass(frozen=True)
class Verdict:
    """What a judge found out about the current point. A status ends the run."""

    status: Status | None = None
    objective: float | None = None
    gap: float | None = None
    cause: str = ""
    stationarity: float | None = None


Judge = Callable[[Any, Status | None], Verdict]
"""Takes the state and, if the run cannot go on, the reason. Then its verdict must end the run."""


def run(problem: Any, method: Any, state: Any, judge: Judge, max_iter: int) -> Result:
    ledger, history, started = state.ledger, [], time.perf_counter()
    for iteration in itertools.count(min(max_iter, 1)):
        if iteration:
            method.advance(problem, state)
        ending = Status.MAX_ITER if iteration >= max_iter else None
        verdict = judge(state, Status.STALLED if state.stalled else ending)
        spent = ledger.steps, ledger.bill.total(), time.perf_counter() - started
        history.append(Record(iteration, *spent, verdict.objective, verdict.gap))
        if verdict.status:
            break
    return Result(
        x=state.x,
        method="+".join(ledger.methods) or "none",
        steps=ledger.steps,
        bill=dict(ledger.bill),
        history=history,
        **vars(verdict),
    )
