"""SVRG: variance reduction without a table."""

import contextlib
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from sagafit.finite_sum.methods.stochastic import Stochastic, StochasticState
from sagafit.finite_sum.oracle import Oracle
from sagafit.jit import Array
from sagafit.theory.arguments import check_count
from sagafit.theory.status import Halt
from sagafit.theory.update import MEAN


@dataclass(kw_only=True)
class SnapshotState(StochasticState):
    due: int = 0  # the step before which the next snapshot is taken


@dataclass(frozen=True)
class SVRG(Stochastic):
    """The stochastic variance-reduced gradient method.

    It moves against v = ∇fᵢ(x) − ∇fᵢ(s) + ∇f(s), for a snapshot s of x. A snapshot costs n
    gradients, and a draw costs two.

    Attributes:
        step: The step size, or a function of the step's number, counted from 0. The default follows
            from L if that is declared, and is searched for if not.
        order: "uniform" for independent draws, "permuted" for a new permutation in each pass, or a
            sequence of indices, which repeats.
        probabilities: The chance of drawing each component, up to a factor.
        batch_size: The number of draws that one step averages.
        snapshot_every: The steps between snapshots. The default is two passes' worth.
    """

    _: KW_ONLY
    snapshot_every: int | None = None

    name: ClassVar[str] = "svrg"
    snapshot: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.snapshot_every is not None:
            check_count("snapshot_every", self.snapshot_every, least=1)

    def start(self, oracle: Oracle, x0: Array, seed: int) -> SnapshotState:
        return SnapshotState(**self._first_state(oracle, x0, seed))

    def renew(self, oracle: Oracle, state: SnapshotState) -> None:
        """Take a snapshot if the next step needs one."""
        if state.ledger.steps >= state.due:
            state.vectors[MEAN] = state.fresh(oracle, "snapshots").gradient
            state.evidence.anchor(oracle, state.x)
            period = self.snapshot_every or 2 * -(-oracle.n // self.batch_size)
            state.due = state.ledger.steps + period

    def _room(self, oracle: Oracle, state: Any) -> float:
        self.renew(oracle, state)
        return state.due - state.ledger.steps

    def _restart(self, oracle: Oracle, state: Any) -> None:
        state.due = 0

    def _end_block(self, oracle: Oracle, state: Any) -> None:
        super()._end_block(oracle, state)
        if state.due <= state.ledger.steps < state.limit:  # a certificate can share it
            with contextlib.suppress(Halt):  # the next block will meet it, and may recover
                self.renew(oracle, state)
