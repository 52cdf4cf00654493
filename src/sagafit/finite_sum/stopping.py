"""When a run on a finite sum stops. Only a fresh whole gradient at the point can certify it."""

import math
from dataclasses import dataclass

from sagafit.finite_sum.methods.base import SumState
from sagafit.finite_sum.oracle import Oracle
from sagafit.finite_sum.space import approximate, norm
from sagafit.runs.loop import Verdict
from sagafit.theory.guarantee import Number
from sagafit.theory.status import Status

_PATIENCE = 6  # looks without progress, once the gradient is down to rounding


@dataclass
class SumJudge:
    oracle: Oracle
    tol: Number
    look_at: float = 0.0  # the method's estimate at which a look is likely to pass
    look_by: float = 0.0  # the steps' queries after which to look anyway
    value_by: float = 0.0  # the steps after which to record the objective
    least: float = math.inf  # of the gradients seen
    idle: int = 0

    def __call__(self, state: SumState, ending: Status | None) -> Verdict:
        oracle, steps = self.oracle, state.ledger.steps
        if not ending and steps < state.block_end:  # resumed where a limit had cut a block short
            return Verdict()
        status = gap = stationarity = objective = None
        with state.guard(oracle):
            if not state.ending and self.tol is not None and (ending or self._worth_a_look(state)):
                status, gap, stationarity = self._look(state)
        contradiction = state.evidence.contradicts(oracle)
        if contradiction and (ending or state.ending or self.tol is not None):
            status, gap = Status.CONTRADICTED, None
        status = state.ending or status or ending
        if steps >= self.value_by or status:
            self.value_by = 1.25 * steps
            if state.ending in (None, Status.TABLE_MISMATCH):
                with state.guard(oracle):
                    objective = oracle.objective(state.x)
        cause = " ".join(filter(None, [state.cause, contradiction]))
        return Verdict(state.ending or status, objective, gap, cause, stationarity)

    def _worth_a_look(self, state: SumState) -> bool:
        promising = state.estimate is not None and state.estimate <= self.look_at
        return promising or state.ledger.bill["steps"] >= self.look_by or state.is_fresh()

    def _look(self, state: SumState) -> tuple[Status | None, Number, float | None]:
        oracle, (subgradient, blur) = self.oracle, state.subgradient()
        whole = state.fresh(oracle, "certificates")
        self.look_by = 1.5 * state.ledger.bill["steps"] + 8 * oracle.n
        residual = oracle.prox.residual(state.x, whole.gradient, subgradient)
        if residual is None:
            self.look_at = math.inf
            return None, None, None
        gap, length = oracle.gap(whole, residual, blur), norm(residual)
        if gap is not None and gap <= self.tol:
            return Status.CERTIFIED, gap, None
        if gap is None and length <= self.tol:
            return Status.STATIONARY, None, length
        shortfall = (
            self.tol / length if gap is None else math.sqrt(self.tol / (approximate(gap) or 1))
        )
        self.look_at = (state.estimate or length) * min(shortfall, 0.7)

        first = state.first or whole
        rounded = length <= 1e-6 * (first.size + whole.size) and not oracle.space.exact
        self.idle = self.idle + 1 if rounded and length >= self.least else 0
        self.least = min(self.least, length)
        return (
            Status.STALLED if self.idle >= _PATIENCE else None,
            gap,
            length if gap is None else None,
        )
