"""Newton's method on wide dense data, in the span of the rows."""

from dataclasses import dataclass

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.row_space import RowSpace
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.newton import Newton, NewtonState
from sagafit.runs.ledger import Ledger

_LOOSE = 1e-9  # of the objective: the excess at which a point is worth a pass over all of X
_MOST_STEPS = 30  # between such passes


@dataclass(kw_only=True)
class RowSpaceState(State):
    part: RowSpace
    inner: NewtonState


class InRowSpace:
    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> RowSpaceState:
        part = RowSpace(problem)
        inner = Newton().start(part, part.null_model, ledger)
        return RowSpaceState(ledger=ledger, x=point.x, part=part, inner=inner)

    def carry(
        self, problem: LinearProblem, before: LinearProblem, old: RowSpaceState, ledger: Ledger
    ) -> RowSpaceState:
        part = old.part.under(old.part.penalty_for(problem))
        inner = Newton().carry(part, old.part, old.inner, ledger)
        return RowSpaceState(ledger=ledger, x=old.x, part=part, inner=inner)

    def advance(self, problem: LinearProblem, state: RowSpaceState) -> None:
        inner, null = state.inner, state.part.null_model.objective
        # If the judge is not content with a solved part, the inner products have lost digits.
        state.stalled = inner.excess < 1e-16 * inner.point.objective and state.excess < null
        for _ in range(_MOST_STEPS):
            Newton().advance(state.part, inner)
            if inner.stalled or inner.excess <= _LOOSE * max(inner.point.objective, 1e-9 * null):
                break
        state.x, state.point, state.excess = state.part.lifted(inner.x), None, inner.excess
        state.evaluated(problem, "certificates")
        state.stalled |= inner.stalled or inner.point.objective < 1e-16 * null
