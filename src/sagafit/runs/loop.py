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
    """What a stopping rule found out about the current point. A status ends the run."""

    status: Status | None = None
    objective: Number = None
    gap: Number = None
    cause: str = ""
    stationarity: float | None = None


Callback = Callable[[Any, Record], Any]


@dataclass
class Run:
    """All that changes as a run goes on. A checkpoint holds it as it is before a check.

    The stopping rule takes the state and, if the run must end, the reason.
    """

    state: Any
    stopping_rule: Callable[[Any, Status | None], Verdict]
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
        resumed, check = False, current.stopping_rule(state, state.ending or limit(current))
        spent = ledger.steps, ledger.bill.total(), time.perf_counter() - started
        history.append(
            Record(current.iteration, *spent, check.objective, check.gap, state.estimate)
        )
        if callback and callback(state.x, history[-1]) and not check.status:
            check = current.stopping_rule(state, Status.STOPPED)
        if check.status:
            break
    return Result(
        x=state.x,
        method="+".join(ledger.methods) or "none",
        steps=ledger.steps,
        bill=dict(+ledger.bill),
        history=history,
        version_log=list(enumerate(ledger.reads)),
        **vars(check),
    )
