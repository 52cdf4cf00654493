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
        pull = _pull(problem, point)
        pull[state.kept[:-1]] = 0
        return bool(pull.max() > problem.penalty.l1)

    def _candidates(self, problem: LinearProblem, point: Point) -> Array:
        design, l1 = problem.design, problem.penalty.l1
        pull, used = _pull(problem, point), point.x[:-1].any(axis=1)
        candidates = np.flatnonzero(used | (pull > _CLOSE * l1))
        room = max(self.room, 2 * int(used.sum()))
        if len(candidates) > room:
            urgency = np.where(used, np.inf, (pull - l1) / np.sqrt(design.spread + 1e-290))
            candidates = np.sort(candidates[np.argpartition(-urgency[candidates], room)[:room]])
        return candidates if len(candidates) else np.array([pull.argmax()])

    def _restrict(
        self, problem: LinearProblem, point: Point, ledger: Ledger, columns: Array
    ) -> WorkingState:
        counts = problem.design.counts
        if counts[columns].sum() > 0.9 * counts.sum() and len(columns) > 0.5 * len(counts):
            part, columns = problem, np.arange(len(counts))
        else:
            part = problem.columns(columns)
        kept, method = np.append(columns, len(counts)), self.choose(part)
        inner = method.start(
            part, replace(point, x=point.x[kept], gradient=point.gradient[kept]), ledger
        )
        return WorkingState(
            ledger=ledger, x=point.x, kept=kept, part=part, method=method, inner=inner
        )


def _pull(problem: LinearProblem, point: Point) -> Array:
    """How hard the loss pulls each column away from zero, once the intercept has adjusted."""
    gradient = problem.design.centred(point.gradient)
    return (-gradient if problem.penalty.positive else abs(gradient)).max(axis=1)
