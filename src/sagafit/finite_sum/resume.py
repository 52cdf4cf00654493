"""Checkpoints of a run on a finite sum."""

import hashlib
from typing import Any

import numpy as np

from sagafit.finite_sum.evidence import Evidence
from sagafit.finite_sum.methods.base import SumMethod
from sagafit.finite_sum.methods.delayed import DelayedState
from sagafit.finite_sum.methods.draws import Draws
from sagafit.finite_sum.methods.saga import SAGA, TableState
from sagafit.finite_sum.methods.step_search import StepSearch
from sagafit.finite_sum.methods.stochastic import StochasticState
from sagafit.finite_sum.methods.svrg import SnapshotState
from sagafit.finite_sum.methods.table import Audit
from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.finite_sum.stopping import SumJudge
from sagafit.glm.linear import Point
from sagafit.jit import Array
from sagafit.losses.base import Terms
from sagafit.runs.checkpoint import Keeper
from sagafit.runs.loop import Run
from sagafit.runs.traffic import Traffic
from sagafit.theory.guarantee import Number
from sagafit.theory.status import Halt
from sagafit.theory.versions import Versions

_STORED = (
    *(Audit, Draws, Evidence, Point, SnapshotState, StepSearch),
    *(StochasticState, SumJudge, TableState, Terms, Whole, DelayedState, Traffic, Versions),
)
_FREE_TO_CHANGE = ("table_folder", "memory_limit")


class SumKeeper(Keeper):
    """The user's data are hidden in a function, so they are known by its answers at one point.

    That costs a pass at the first save and at each resume, which is billed to "checkpoints".
    """

    def __init__(
        self, checkpoint: Any, oracle: Oracle, x0: Array, method: SumMethod, tol: Number, seed: int
    ) -> None:
        settings = {
            name: value for name, value in vars(method).items() if name not in _FREE_TO_CHANGE
        }
        constants = {
            name: getattr(oracle, name) for name in ("n", "L", "mu", "L_mean", "mu_each", "convex")
        }
        identity = {"method": method.name, "x0": x0, "shape": oracle.space, **constants, **settings}
        identity |= {"penalty": _probe(oracle, x0), "tol": tol, "random_state": seed}
        super().__init__(
            checkpoint, {k: _digest(v) for k, v in identity.items()}, _STORED, {"oracle": oracle}
        )
        self.oracle, self.method = oracle, method
        self.signed: tuple[Array, str] | None = None

    def resume(self, steps: int | None) -> Run | None:
        saved = self.load(self._room_for)
        if saved is None:
            return None
        current, self.signed, schedule = saved
        if steps is not None and steps < current.state.ledger.steps:
            raise self.refusal(
                f"it has taken {current.state.ledger.steps} steps, more than {steps}"
            )
        if self._schedule(current) != schedule:
            raise self.refusal("its schedule of steps differs")
        if self._sign(current, saved[1][0])[1] != saved[1][1]:
            raise self.refusal("its gradients differ, so its data or its function do")
        return current

    def offer(self, current: Run, last: bool) -> None:
        # At x0, which is often zero, different data can have the same gradients.
        if current.state.ledger.steps and (last or self.due()):
            with current.state.guard(self.oracle):
                self.signed = self.signed or self._sign(current, current.state.x.copy())
            if self.signed:
                self.save([current, self.signed, self._schedule(current)])

    def _schedule(self, current: Run) -> str:
        """A schedule is known by its values at up to a thousand of the steps taken."""
        step, last = self.method.step, current.state.ledger.steps - 1
        taken = np.linspace(0, last, min(last + 1, 1000)).astype(int).tolist()
        return _digest([step(k) for k in taken] if callable(step) else [])

    def _sign(self, current: Run, x: Array) -> tuple[Array, str]:
        with current.state.billing("checkpoints") as count:
            return x, self.oracle.signature(x, count)

    def _room_for(self, field: str) -> Array | None:
        try:
            tabled = field == "old" and isinstance(self.method, SAGA)
            return self.method.new_table(self.oracle) if tabled else None  # type: ignore[attr-defined]
        except Halt as halt:
            raise MemoryError(f"{halt.cause} {halt.status.advice}") from None


def _probe(oracle: Oracle, x0: Array) -> Array:
    """A penalty is known by its prox at some points."""
    number, spread = oracle.space.number, oracle.space.numbers(np.arange(len(x0)) % 7 + 1)
    return np.array(
        [oracle.prox.at(x0 + number(far) * spread, number(1)) for far in (-1e6, -1, 1, 1e6)]
    )


def _digest(value: Any) -> str:
    value = "a function" if callable(value) else value
    array = np.asarray(value)
    numbers = array.dtype.kind in "fiu"
    text = array.astype(float).tobytes() if numbers else repr(array.tolist()).encode()
    return hashlib.sha256(text).hexdigest()
