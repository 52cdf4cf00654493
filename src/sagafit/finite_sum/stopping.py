"""When a run on a finite sum stops. Only a fresh whole gradient at the point can certify it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sagafit.finite_sum.methods.base import SumState
from sagafit.finite_sum.oracle import Oracle
from sagafit.finite_sum.space import approximate, norm
from sagafit.theory.guarantee import Number
from sagafit.theory.status import Status


class Check(NamedTuple):
    """What is known of the current point. A status ends the run."""

    status: Status | None = None
    objective: Number = None
    gap: Number = None
    cause: str = ""
    stationarity: float | None = None


@dataclass
class StoppingRule:
    oracle: Oracle
    tol: Number
    check_below: float = 0.0  # the method's estimate at which a check is likely to pass
    check_by: float = 0.0  # the steps' queries after which to check anyway
    objective_by: float = 0.0  # the steps after which to record the objective
    least_gradient: float = math.inf
    idle_checks: int = 0

    def __call__(self, state: SumState, ending: Status | None) -> Check:
        """`ending` is the reason, if the run cannot go on."""
        oracle, steps = self.oracle, state.ledger.steps
        if not ending and steps < state.block_end:  # resumed where a limit had cut a block short
            return Check()
        status = gap = stationarity = objective = None
        with state.guard(oracle):
            if not state.ending and self.tol is not None and (ending or self._check_is_due(state)):
                status, gap, stationarity = self._check(state)
        contradiction = state.evidence.contradicts(oracle)
        if contradiction and (ending or state.ending or self.tol is not None):
            status, gap = Status.CONTRADICTED, None
        status = state.ending or status or ending
        if steps >= self.objective_by or status:
            self.objective_by = 1.25 * steps
            if state.ending in (None, Status.TABLE_MISMATCH):
                with state.guard(oracle):
                    objective = oracle.objective(state.x)
        cause = " ".join(filter(None, [state.cause, contradiction]))
        return Check(state.ending or status, objective, gap, cause, stationarity)

    def _check_is_due(self, state: SumState) -> bool:
        promising = state.estimate is not None and state.estimate <= self.check_below
        return promising or state.ledger.bill["steps"] >= self.check_by or state.is_fresh()

    def _check(self, state: SumState) -> tuple[Status | None, Number, float | None]:
        oracle, (subgradient, rounded) = self.oracle, state.subgradient()
        whole = state.fresh(oracle, "certificates")
        self.check_by = 1.5 * state.ledger.bill["steps"] + 8 * oracle.n
        residual = oracle.prox.residual(state.x, whole.gradient, subgradient)
        if residual is None:
            self.check_below = math.inf
            return None, None, None
        gap, length = oracle.gap(whole, residual, rounded), norm(residual)
        if gap is not None and gap <= self.tol:
            return Status.CERTIFIED, gap, None
        if gap is None and length <= self.tol:
            return Status.STATIONARY, None, length
        shortfall = (
            self.tol / length if gap is None else math.sqrt(self.tol / (approximate(gap) or 1))
        )
        self.check_below = (state.estimate or length) * min(shortfall, 0.7)

        first = state.first or whole
        at_rounding = length <= 1e-6 * (first.size + whole.size) and not oracle.space.exact
        idle = at_rounding and length >= self.least_gradient
        self.idle_checks = self.idle_checks + 1 if idle else 0
        self.least_gradient = min(self.least_gradient, length)
        status = Status.STALLED if self.idle_checks >= state.patience else None
        return status, gap, length if gap is None else None
