"""With an l1 penalty, runs a method on the columns that are in the model or about to enter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sagafit.jit import Array
from sagafit.methods.ledger import Ledger
from sagafit.methods.linear.base import Method, State
from sagafit.problem.linear import LinearProblem, Point

_REVIEW = 0.01  # of the excess at the last look at all columns
_CLOSE = 0.8  # of the gradient at which a column enters


@dataclass(kw_only=True)
class WorkingState(State):
    kept: Array  # the columns, then the intercept
    part: LinearProblem
    method: Method
    inner: State
    review_at: float | None = None  # the inner excess at which to look at all columns again


@dataclass(frozen=True)
class WorkingSet:
    choose: Callable[[LinearProblem], Method]
    room: int  # for columns, unless twice the model's are more

    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> WorkingState:
        return self._restrict(problem, point, ledger, self._candidates(problem, point))

    def carry(
        self, problem: LinearProblem, old: WorkingState, point: Point, ledger: Ledger
    ) -> WorkingState:
        if self._missing(problem, old, point):
            return self.start(problem, point, ledger)
        whole = len(old.kept) == problem.shape[0]
        part = problem if whole else old.part.under(problem.penalty.columns(old.kept[:-1]))
        inner = old.method.carry(part, old.inner, _restricted(point, old.kept), ledger)
        return WorkingState(
            ledger=ledger, x=point.x, kept=old.kept, part=part, method=old.method, inner=inner
        )

    def advance(self, problem: LinearProblem, state: WorkingState) -> None:
        if state.point is not None and state.review_at is not None:
            self._review(problem, state, state.point)
        inner = state.inner
        state.method.advance(state.part, inner)
        state.x, state.point = np.zeros(problem.shape), None
        state.x[state.kept], state.excess, state.refining = inner.x, inner.excess, inner.refining
        if state.review_at is None:
            state.review_at = _REVIEW * inner.excess
        converging = inner.point is not None and inner.excess < 1e-3 * inner.point.objective
        if state.part is problem and inner.point is not None:
            state.point = inner.point
        elif converging or inner.stalled or inner.excess <= state.review_at:
            state.evaluated(problem, "working sets")
        if state.point is not None and self._missing(problem, state, state.point):
            state.excess = max(state.excess, 1e-3 * state.point.objective)
        else:
            state.stalled = inner.stalled

    def _review(self, problem: LinearProblem, state: WorkingState, point: Point) -> None:
        candidates = self._candidates(problem, point)
        shrinks = state.inner.point is None and len(candidates) < 0.5 * len(state.kept)
        if shrinks or self._missing(problem, state, point):
            del state.part, state.inner  # before their successors take memory
            vars(state).update(vars(self._restrict(problem, point, state.ledger, candidates)))
        else:
            state.review_at = _REVIEW * state.inner.excess

    def _missing(self, problem: LinearProblem, state: WorkingState, point: Point) -> bool:
        residual = problem.penalty.residual(point.x[:-1], problem.design.centred(point.gradient))
        residual[state.kept[:-1]] = 0
        return bool(residual.any())

    def _candidates(self, problem: LinearProblem, point: Point) -> Array:
        design, penalty, w = problem.design, problem.penalty, point.x[:-1]
        gradient, used = design.centred(point.gradient), np.count_nonzero(w, axis=1) > 0
        used[penalty.exempt] = True
        gauge = penalty.gauge(w, gradient)
        candidates = np.flatnonzero(used | (gauge > _CLOSE))
        room = max(self.room, 2 * int(used.sum()))
        if len(candidates) > room:
            beyond = abs(gradient).max(axis=1) * (1 - 1 / np.maximum(gauge, _CLOSE))
            urgency = np.where(used, np.inf, beyond / np.sqrt(design.spread + 1e-290))
            candidates = np.sort(candidates[np.argpartition(-urgency[candidates], room)[:room]])
        return penalty.completed(candidates if len(candidates) else np.array([gauge.argmax()]))

    def _restrict(
        self, problem: LinearProblem, point: Point, ledger: Ledger, columns: Array
    ) -> WorkingState:
        counts = problem.design.counts
        if counts[columns].sum() > 0.9 * counts.sum() and len(columns) > 0.5 * len(counts):
            part, columns = problem, np.arange(len(counts))
        else:
            part = problem.columns(columns)
        kept, method = np.append(columns, len(counts)), self.choose(part)
        inner = method.start(part, _restricted(point, kept), ledger)
        return WorkingState(
            ledger=ledger, x=point.x, kept=kept, part=part, method=method, inner=inner
        )


def _restricted(point: Point, kept: Array) -> Point:
    return replace(point, x=point.x[kept], gradient=point.gradient[kept])
