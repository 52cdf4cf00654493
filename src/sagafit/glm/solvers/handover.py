"""Runs one method, and changes to another if it takes too long."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.solvers.base import Method, State
from sagafit.runs.ledger import Ledger


@dataclass(kw_only=True)
class HandoverState(State):
    inner: State
    left: int  # iterations for the first method; negative once the second has taken over
    taken: int = 0

    @property
    def working_set(self) -> Any:
        return self.inner.working_set

    def dual_slopes(self) -> Any:
        return self.inner.dual_slopes()


@dataclass(frozen=True)
class Handover:
    first: Method
    second: Method
    patience: Callable[[LinearProblem], int]  # iterations, for a problem or its working set

    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> HandoverState:
        inner = self.first.start(problem, point, ledger)
        return HandoverState(ledger=ledger, x=point.x, inner=inner, left=self.patience(problem))

    def carry(
        self, problem: LinearProblem, before: LinearProblem, old: HandoverState, ledger: Ledger
    ) -> HandoverState:
        method, left = (self.first, self.patience(problem)) if old.left >= 0 else (self.second, -1)
        inner = method.carry(problem, before, old.inner, ledger)
        return HandoverState(ledger=ledger, x=old.x, inner=inner, left=left)

    def advance(self, problem: LinearProblem, state: HandoverState) -> None:
        state.inner.point = state.point or state.inner.point
        if state.left == 0:
            point = state.evaluated(problem, "steps")
            state.inner = self.second.start(problem, point, state.ledger)
        inner, first = state.inner, state.left > 0
        (self.first if first else self.second).advance(problem, inner)
        state.x, state.point, state.excess = inner.x, inner.point, inner.excess
        state.refining, state.stalled = inner.refining, inner.stalled and not first
        state.left = 0 if first and inner.stalled else state.left - 1
        state.taken += 1
        if state.left > 0 and state.working_set:
            state.left = min(
                state.left, max(self.patience(state.working_set.part) - state.taken, 0)
            )
