"""With a penalty that selects columns, runs a method on those in the model or about to enter.

A dual point of that part is one of the whole problem, with the same gap, unless it pulls some other
column away from zero. So one product with all of X both screens the columns and ends the proof.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.duality import Slopes
from sagafit.glm.solvers.base import Method, State
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger

_REVIEW = 0.01  # of the excess at the last look at all columns
_SETTLED = 1e-5  # of the objective: with less excess, only the certificate looks again
_CLOSE = 0.8  # of the gradient at which a column enters
_CLOSE_ON_A_PATH = 0.65
_LARGE = 1e8  # entries of X, beyond which memory matters more than time


@dataclass(kw_only=True)
class WorkingState(State):
    kept: Array  # the columns, then the intercept
    part: LinearProblem
    method: Method
    inner: State
    review_at: float | None = None  # the inner excess at which to look at all columns again
    pull: Array | None = None  # on all columns, at the last look
    outdated: bool = False  # the next iteration chooses the columns again

    @property
    def working_set(self) -> Self:
        return self

    def review(self, problem: LinearProblem, slopes: Slopes) -> bool:
        """Whether these slopes leave every other column at zero."""
        if self.part is problem:
            self.pull = problem.design.centred(slopes.source.gradient)
            return True
        self.pull = problem.design.centred(self.part.total(_whole_gradient, slopes))
        self.ledger.bill["working sets"] += problem.n
        self.outdated = self.lacks(problem, self.pull)
        return not self.outdated

    def lacks(self, problem: LinearProblem, pull: Array) -> bool:
        gauge = problem.penalty.gauge(self.x[:-1], pull)
        gauge[self.kept[:-1]] = 0
        return not gauge.max() <= 1


@dataclass(frozen=True)
class WorkingSet:
    choose: Callable[[LinearProblem], Method]
    room: int  # for columns, unless twice the model's are more

    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> WorkingState:
        columns = self._candidates(problem, point.x, problem.design.centred(point.gradient))
        return self._restrict(problem, point.x, ledger, columns, point)

    def carry(
        self, problem: LinearProblem, before: LinearProblem, old: WorkingState, ledger: Ledger
    ) -> WorkingState:
        if old.pull is None:
            return self.start(problem, old.repriced(before, problem), ledger)
        if old.lacks(problem, old.pull):
            columns = self._candidates(problem, old.x, old.pull, _CLOSE_ON_A_PATH)
            state = self._restrict(problem, old.x, ledger, columns)
        else:
            kept, method = old.kept, old.method
            part = (
                problem
                if old.part is before
                else old.part.under(problem.penalty.columns(kept[:-1]))
            )
            inner = method.carry(part, old.part, old.inner, ledger)
            state = WorkingState(
                ledger=ledger, x=old.x, kept=kept, part=part, method=method, inner=inner
            )
        state.review_at = -1.0
        return state

    def advance(self, problem: LinearProblem, state: WorkingState) -> None:
        if state.outdated and state.pull is not None:
            del state.part, state.inner  # before their successors take memory
            columns = self._candidates(problem, state.x, state.pull)
            vars(state).update(vars(self._restrict(problem, state.x, state.ledger, columns)))
        inner = state.inner
        state.method.advance(state.part, inner)
        state.x, state.point = np.zeros(problem.shape), None
        state.x[state.kept], state.excess, state.refining = inner.x, inner.excess, inner.refining
        if state.review_at is None:
            state.review_at = _REVIEW * inner.excess
        if inner.stalled or 0 < inner.excess <= state.review_at:
            self._review(problem, state)
        state.stalled = inner.stalled and not state.outdated

    def _review(self, problem: LinearProblem, state: WorkingState) -> None:
        inner, stochastic = state.inner, state.inner.point is None
        point = inner.evaluated(state.part, "working sets")
        if state.review(problem, Slopes(point)) and stochastic and state.pull is not None:
            needed = len(self._candidates(problem, state.x, state.pull, _CLOSE))
            state.outdated = needed < 0.5 * len(state.kept) and not inner.stalled
        settled = inner.excess < _SETTLED * point.objective
        state.review_at = -1.0 if settled else _REVIEW * inner.excess

    def _candidates(
        self, problem: LinearProblem, x: Array, pull: Array, close: float | None = None
    ) -> Array:
        penalty, used = problem.penalty, np.einsum("jk,jk->j", x[:-1], np.sign(x[:-1])) > 0
        used[penalty.exempt] = True
        gauge = penalty.gauge(x[:-1], pull)
        if close is None:  # the less the others are pulled, the less that pull will still change
            close = float(np.clip(1 - 3 * (gauge.max(where=~used, initial=1) - 1), _CLOSE, 0.95))
        columns = np.flatnonzero(used | (gauge > close))
        room = max(self.room, 2 * int(used.sum()))
        if len(columns) > room:
            beyond = abs(pull[columns]).max(axis=1) * (1 - 1 / np.maximum(gauge[columns], close))
            urgency = beyond / np.sqrt(problem.design.spread[columns] + 1e-290)
            urgency[used[columns]] = np.inf
            columns = np.sort(columns[np.argpartition(-urgency, room)[:room]])
        return penalty.completed(columns if len(columns) else np.array([gauge.argmax()]))

    def _restrict(
        self,
        problem: LinearProblem,
        x: Array,
        ledger: Ledger,
        columns: Array,
        point: Point | None = None,
    ) -> WorkingState:
        counts = problem.design.counts
        share = counts[columns].sum() / max(counts.sum(), 1)
        most = share > 0.9 and len(columns) > 0.5 * len(counts)
        if most or (share > 0.25 and counts.sum() > _LARGE):
            part, columns = problem, np.arange(len(counts))
        else:
            part = problem.columns(columns)
        kept, method = np.append(columns, len(counts)), self.choose(part)
        start = State(ledger=ledger, x=x[kept], point=point and point.restricted(kept))
        inner = method.start(part, start.evaluated(part, "working sets"), ledger)
        return WorkingState(ledger=ledger, x=x, kept=kept, part=part, method=method, inner=inner)


def _whole_gradient(rows: LinearProblem, slopes: Slopes) -> Array:
    return rows.design.whole.pull_back(slopes.of_rows(rows))
