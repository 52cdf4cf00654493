"""The one outer loop. It owns stopping, history and callbacks; a method only advances its state."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sagafit.runs.result import Record, Result
from sagafit.theory.guarantee import Number
from sagafit.theory.status import Status


@dataclass(frozen=True)
class Verdict:
    """What a judge found out about the current point. A status ends the run."""

    status: Status | None = None
    objective: Number = None
    gap: Number = None
    cause: str = ""
    stationarity: float | None = None


Judge = Callable[[Any, Status | None], Verdict]
"""Takes the state and, if the run cannot go on, the reason. Then its verdict must end the run."""

Callback = Callable[[Any, Record], Any]


@dataclass
class Run:
    """All that changes as a run goes on. A checkpoint holds it as it is before a verdict."""

    state: Any
    judge: Judge
    history: list[Record] = field(default_factory=list)
    iteration: int = 0


def run(
    problem: Any,
    method: Any,
    current: Run,
    limit: Callable[[Run], Status | None],
    callback: Callback | None = None,
    save: Callable[[Run, bool], None] | None = None,
) -> Result:
    """`save` is told whether the limit has been reached. A true value from `callback` stops."""
    state, ledger, history = current.state, current.state.ledger, current.history
    started = time.perf_counter() - (history[-1].seconds if history else 0.0)
    resumed = current.iteration > 0
    while True:
        if not (resumed or limit(current)):
            method.advance(problem, state)
            current.iteration += 1
            if save and not state.ending:
                save(current, bool(limit(current)))
        resumed, verdict = False, current.judge(state, state.ending or limit(current))
        spent = ledger.steps, ledger.bill.total(), time.perf_counter() - started
        history.append(
            Record(current.iteration, *spent, verdict.objective, verdict.gap, state.estimate)
        )
        if callback and callback(state.x, history[-1]) and not verdict.status:
            verdict = current.judge(state, Status.STOPPED)
        if verdict.status:
            break
    return Result(
        x=state.x,
        method="+".join(ledger.methods) or "none",
        steps=ledger.steps,
        bill=dict(+ledger.bill),
        history=history,
        version_log=list(enumerate(ledger.reads)),
        **vars(verdict),
    )
