"""SAGA and SAG: the methods with a table of gradients."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np

from sagafit.finite_sum.evidence import CONVEX
from sagafit.finite_sum.methods import table
from sagafit.finite_sum.methods.stochastic import Stochastic, StochasticState
from sagafit.finite_sum.oracle import Oracle
from sagafit.finite_sum.space import Space, finite, norm
from sagafit.jit import Array
from sagafit.theory import saga
from sagafit.theory.arguments import check_positive
from sagafit.theory.guarantee import Guarantee, Number
from sagafit.theory.status import Halt, Status
from sagafit.theory.update import MEAN

_AUDIT_EVERY = 16  # blocks


@dataclass(kw_only=True)
class TableState(StochasticState):
    blocks: int = 0
    size: float = 0.0  # about the length of the first entries
    audits: list[table.Audit] = field(default_factory=list)
    audited: Array  # x at the last audit that passed


@dataclass(frozen=True)
class SAGA(Stochastic):
    """SAGA, which keeps a table a of each component's last gradient.

    A step draws i, computes g = ∇fᵢ(x), and moves against v = g − aᵢ + mean(a).

    Attributes:
        step: The step size, or a function of the step's number, counted from 0. The default follows
            from L if that is declared, and is searched for if not.
        order: "uniform" for independent draws, "permuted" for a new permutation in each pass, or a
            sequence of indices, which repeats.
        probabilities: The chance of drawing each component, up to a factor.
        batch_size: The number of draws that one step averages.
        table_folder: A folder in which to keep the table as a temporary file, instead of in memory.
        memory_limit: The bytes that the table may take. The default is the memory available.
        initial_table: Entries to start from, instead of the gradients at x0.
    """

    _: KW_ONLY
    table_folder: Any = None
    memory_limit: float | None = None
    initial_table: Any = None

    name: ClassVar[str] = "saga"
    tabled: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("memory_limit", self.memory_limit)

    def start(self, oracle: Oracle, x0: Array, seed: int) -> TableState:
        return TableState(**self._first_state(oracle, x0, seed), audited=x0.copy())

    def new_table(self, oracle: Oracle) -> Array:
        return table.allocate(oracle, self.table_folder, self.memory_limit)

    def audit(self, oracle: Oracle, state: TableState) -> Array:
        """Check that the mean is the table's, and return the table's own."""
        assert state.old is not None
        steps, since = state.ledger.steps, state.audits[-1].step if state.audits else 0
        # The entries are rounded as they are added up, and the mean at every step.
        handled = state.size * (oracle.n + steps - since) + state.effort * (1 + self.batch_size)
        record, mean = table.audit(oracle, state.old, state.vectors[MEAN], steps, handled)
        state.audits.append(record)
        if not record.passed:
            state.x[:], state.moved = state.audited, False
            off = f"is off by {float(record.error):.3g} at step {steps}"
            raise Halt(
                Status.TABLE_MISMATCH, f"The table's mean {off}; it was right at step {since}."
            )
        return mean

    def guarantee(
        self, oracle: Oracle, state: Any, start: Any, fixed: bool, tol: Number
    ) -> Guarantee:
        hypotheses = [
            (not oracle.prox.apply, "penalty", "the bounds are for smooth problems without one"),
            (oracle.convex, "convexity", "the components are declared not to be convex"),
            (oracle.L, "constant", "L is not declared"),
            (
                state.draws.uniform and not state.steered,
                "sampling",
                "the draws are not independent and uniform",
            ),
            (self.batch_size == 1, "sampling", "the bounds are for one draw a step"),
            (not callable(self.step), "step", "the bounds are for a constant step"),
            (self.initial_table is None, "table", "the table was not filled at x0"),
            (
                state.evidence.seen[CONVEX] <= (oracle.L or 0),
                "convexity",
                "the gradients show that some component is not both convex and L-smooth",
            ),
        ]
        for holds, name, reason in hypotheses:
            if not holds:
                return Guarantee.none(name, reason)
        used = oracle.space.number(self.step or self.default_step(oracle, state))
        constants = oracle.n, oracle.L, oracle.mu, oracle.mu_each
        start = None if None in start else start
        return saga.guarantee(used, constants, start, state.ledger.steps if fixed else None, tol)

    def finish(self, oracle: Oracle, state: Any) -> dict[str, Any]:
        if state.old is None:
            return super().finish(oracle, state)
        if state.ending is None:
            with state.guard(oracle):
                self.audit(oracle, state)
        return super().finish(oracle, state) | {
            "table": oracle.show_table(state.old),
            "table_mean": oracle.space.show(state.vectors[MEAN]),
            "audits": state.audits,
        }

    def _prepare(self, oracle: Oracle, state: Any) -> None:
        with state.guard(oracle, Status.INCOMPLETE_TABLE):
            entries = self.new_table(oracle)
            if self.initial_table is None:
                self._fill(oracle, state, entries)
                return
            given = np.asarray(self.initial_table)
            if given.ndim and len(given) < oracle.n:
                raise Halt(
                    Status.INCOMPLETE_TABLE, f"The table has {len(given)} of {oracle.n} entries."
                )
            entries[:] = Space(oracle.entry_shape, oracle.space.exact).read(
                given, "initial_table", oracle.n
            )
            if not finite(entries):
                raise Halt(Status.INCOMPLETE_TABLE, "Some entries of initial_table are not finite.")
            state.old, state.vectors[MEAN] = entries, oracle.mean_of(entries)
            state.size = float(abs(entries).max() + abs(state.vectors[MEAN]).max())

    def _fill(self, oracle: Oracle, state: TableState, entries: Array) -> None:
        whole = state.fresh(oracle, "table", entries)
        state.old, state.vectors[MEAN] = entries, whole.gradient
        state.size = max(state.size, whole.size)
        state.evidence.anchor(oracle, state.x)

    def _estimate(self, oracle: Oracle, state: Any) -> float | None:
        residual = oracle.prox.residual(state.x, state.vectors[MEAN], state.subgradient()[0])
        return None if residual is None else norm(residual)

    def _restart(self, oracle: Oracle, state: Any) -> None:
        entries, state.old, state.effort = state.old, None, 0.0
        self._fill(oracle, state, entries)

    def _end_block(self, oracle: Oracle, state: Any) -> None:
        super()._end_block(oracle, state)
        state.blocks += 1
        if state.blocks % _AUDIT_EVERY == 0:
            # Taking the table's own mean keeps rounding from building up.
            state.vectors[MEAN] = self.audit(oracle, state)
            span = state.ledger.steps - (state.audits[-2].step if len(state.audits) > 1 else 0)
            state.size = max(state.size, state.effort / max(span, 1))
            state.audited, state.effort = state.x.copy(), 0.0


@dataclass(frozen=True)
class SAG(SAGA):
    """The stochastic average gradient method, a biased relative of `SAGA`.

    It moves against v = (g − aᵢ)/n + mean(a), which is the mean of the table after the draw.

    Attributes:
        step: The step size, or a function of the step's number, counted from 0. The default follows
            from L if that is declared, and is searched for if not.
        order: "uniform" for independent draws, "permuted" for a new permutation in each pass, or a
            sequence of indices, which repeats.
        probabilities: The chance of drawing each component, up to a factor.
        batch_size: The number of draws that one step averages.
        table_folder: A folder in which to keep the table as a temporary file, instead of in memory.
        memory_limit: The bytes that the table may take. The default is the memory available.
        initial_table: Entries to start from, instead of the gradients at x0.
    """

    name: ClassVar[str] = "sag"

    def weights(self, oracle: Oracle, state: StochasticState, draws: Array) -> Array:
        weights = np.full(draws.shape, oracle.space.number(1) / oracle.n)
        if self.batch_size > 1:  # a component that is drawn twice changes the table once
            order = draws.argsort(axis=1)
            steps, places = np.nonzero(np.diff(np.take_along_axis(draws, order, 1)) == 0)
            weights[steps, order[steps, places]] = oracle.space.number(0)
        return weights

    def guarantee(
        self, oracle: Oracle, state: Any, start: Any, fixed: bool, tol: Number
    ) -> Guarantee:
        return Stochastic.guarantee(self, oracle, state, start, fixed, tol)
