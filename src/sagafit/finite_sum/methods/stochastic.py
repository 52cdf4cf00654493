"""What SAGA, SAG, SVRG and SGD share: settings, state, and blocks of steps."""

import contextlib
import math
import time
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from sagafit.finite_sum.evidence import Evidence
from sagafit.finite_sum.methods.base import SumMethod, SumState
from sagafit.finite_sum.methods.draws import Draws
from sagafit.finite_sum.methods.step_search import StepSearch, batch_smoothness
from sagafit.finite_sum.methods.steps import loop_for
from sagafit.finite_sum.oracle import Oracle
from sagafit.finite_sum.space import approximate, norm
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger
from sagafit.theory import saga
from sagafit.theory.arguments import check_count, check_positive
from sagafit.theory.guarantee import Guarantee, Number
from sagafit.theory.status import Halt, Status
from sagafit.theory.update import LANDING, PROPOSAL, ROWS, TOTAL, X

_LONG_BLOCK = 16384  # draws; blocks grow to it if n is small
MOST_DRAWS = 2**18  # in one call of the loop
_CALL_SECONDS = 0.05  # Ctrl-C is not seen inside a compiled loop


@dataclass(kw_only=True)
class StochasticState(SumState):
    vectors: Array  # see `theory.update`; x is its first row
    draws: Draws
    old: Array | None = None  # the table, or a row for each draw of a batch; None until ready
    rate: Number = None  # of the last step
    search: StepSearch | None = None
    block_start: int = 0
    origin: Any = None  # x at that step
    origin_slope: Array | None = None  # the penalty's subgradient there
    effort: float = 0.0  # Σ‖v‖₁ since the last audit
    travel: float = 0.0  # in this block
    moved: bool = False  # x came from the last step, not from a fresh start
    chosen: Array | None = None  # the next batch, if the user picks it
    steered: bool = False
    stride: int = 4  # steps in one call of the loop

    def __post_init__(self) -> None:
        self.x = self.vectors[X]

    @property
    def block_time(self) -> float:
        """About the sum of this block's step sizes."""
        return max(self.ledger.steps - self.block_start, 1) * float(self.rate or 1)

    def subgradient(self) -> tuple[Array | None, float]:
        if not (self.moved and np.array_equal(self.x, self.vectors[LANDING])):
            return None, 0.0
        return (self.vectors[PROPOSAL] - self.x) / self.rate, norm(self.x) / self.rate


@dataclass(frozen=True)
class Stochastic(SumMethod):
    """Settings of every stochastic method.

    Attributes:
        step: A number, or a function of the step's number, counted from 0. The default is the
            step of SAGA's theorem if L is declared, and is searched for if not.
        order: "uniform" for independent draws, "permuted" for a new permutation in each pass, or
            a sequence of indices, which repeats.
        probabilities: Of each component, up to a factor. Steps are corrected for them.
        batch_size: The draws that one step averages.
    """

    step: Any = None
    _: KW_ONLY
    order: Any = "uniform"
    probabilities: Any = None
    batch_size: int = 1

    tabled: ClassVar[bool] = False
    snapshot: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_positive("step", None if callable(self.step) else self.step)
        check_count("batch_size", self.batch_size, least=1)
        order = self.order if isinstance(self.order, str) else None
        if order not in (None, "uniform", "permuted"):
            raise ValueError(f"order must be 'uniform', 'permuted' or indices, not {order!r}.")
        if order == "permuted" and self.probabilities is not None:
            raise ValueError(
                "A permutation visits each component once, so it has no probabilities."
            )

    @property
    def given_steps(self) -> int | None:
        return None if isinstance(self.order, str) else np.size(self.order) // self.batch_size

    def limit(self, oracle: Oracle, steps: int | None, parallel: bool) -> int:
        if parallel:
            raise ValueError(
                f"{type(self).__name__} is serial. A backend runs the default method or DelayedGD."
            )
        if steps is not None or oracle.space.exact:  # fractions grow longer with every step
            return 10**4 if steps is None else steps
        conditioning = min(oracle.L / oracle.mu, 10**6) if oracle.L and oracle.mu else 0
        draws = max(10**6, 2000 * oracle.n, 1000 * conditioning)
        return int(draws / math.sqrt(self.batch_size))

    def start(self, oracle: Oracle, x0: Array, seed: int) -> Any:
        return StochasticState(**self._first_state(oracle, x0, seed))

    def advance(self, oracle: Oracle, state: StochasticState) -> None:
        if state.old is None:
            self._prepare(oracle, state)
            return
        ledger = state.ledger
        with state.guard(oracle):
            if self.searches(oracle) and not state.search:
                state.search = StepSearch.start(oracle, state, self.batch_size)
            if ledger.steps >= state.block_end:
                draws = max(oracle.n, min(ledger.steps * self.batch_size // 8, _LONG_BLOCK))
                state.block_start, state.travel = ledger.steps, 0.0
                state.origin, state.origin_slope = state.x.copy(), state.subgradient()[0]
                state.block_end = ledger.steps + -(-draws // self.batch_size)
            while ledger.steps < min(state.block_end, state.limit):
                try:
                    self._take_steps(oracle, state)
                except Halt:
                    if not state.search:
                        raise
                    state.block_end, state.travel = ledger.steps, math.inf
            if ledger.steps == state.block_end:
                self._end_block(oracle, state)

    def guarantee(
        self, oracle: Oracle, state: Any, start: Any, fixed: bool, tol: Number
    ) -> Guarantee:
        return Guarantee.none(
            "method", f"the theorems here are SAGA's, not {type(self).__name__}'s"
        )

    def finish(self, oracle: Oracle, state: Any) -> dict[str, Any]:
        steps = state.ledger.steps
        average = state.vectors[TOTAL] / steps if steps else state.x
        return {"average": oracle.space.show(average), "step": state.rate}

    def searches(self, oracle: Oracle) -> bool:
        return self.step is None and not oracle.L

    def weights(self, oracle: Oracle, state: StochasticState, draws: Array) -> Array:
        """What each draw's change counts for: 1/(n·p), shared among the batch."""
        one, chances = oracle.space.number(1), state.draws.chances
        if chances is None:
            return np.full(draws.shape, one / self.batch_size)
        return one / (oracle.n * self.batch_size * chances[draws])

    def rates(self, oracle: Oracle, state: StochasticState, count: int) -> Array:
        space, first = oracle.space, state.ledger.steps
        if callable(self.step):
            rates = [self.step(k) for k in range(first, first + count)]
            if not all(0 < rate < math.inf for rate in rates):
                raise ValueError(
                    f"The schedule must give finite steps above 0, but gave {min(rates)}."
                )
            return space.numbers(rates)
        rate = state.search.rate if state.search else self.step or self.default_step(oracle, state)
        if state.search and space.exact:  # a power of two keeps fractions short
            rate = 2.0 ** math.floor(math.log2(rate))
        return np.full(count, space.number(rate))

    def default_step(self, oracle: Oracle, state: StochasticState) -> Number:
        chances = state.draws.chances
        L = oracle.L if chances is None else oracle.L / (oracle.n * chances.min())
        return saga.step(batch_smoothness(L, oracle.L_mean, self.batch_size), oracle.mu)

    def _first_state(self, oracle: Oracle, x0: Array, seed: int) -> dict[str, Any]:
        vectors = oracle.space.zeros(len(ROWS), len(x0))
        vectors[X] = x0
        return {
            "ledger": Ledger(seed),
            "x": x0,
            "evidence": Evidence.start(oracle, self.tabled),
            "vectors": vectors,
            "draws": Draws.of(self.order, self.probabilities, oracle.n, seed, oracle.space),
        }

    def _prepare(self, oracle: Oracle, state: Any) -> None:
        state.old = oracle.space.zeros(self.batch_size, oracle.width)

    def _restart(self, oracle: Oracle, state: Any) -> None:
        """Forget the old gradients: x has been set back."""

    def _room(self, oracle: Oracle, state: Any) -> float:
        """How many steps can be taken before the method must do something else."""
        return math.inf

    def _take_steps(self, oracle: Oracle, state: StochasticState) -> None:
        """One call of the loop. It halts at a value that is not finite."""
        ledger, size, started = state.ledger, self.batch_size, time.perf_counter()
        first, left = ledger.steps, min(state.block_end, state.limit) - ledger.steps
        steps = int(min(left, state.stride, self._room(oracle, state)))
        draws, state.chosen = state.chosen, None
        if draws is None:
            draws = state.draws.between(first * size, (first + steps) * size)
        draws = draws.reshape(steps, size)
        # A searched step may overshoot, and Python's floats raise where NumPy's give inf.
        with contextlib.suppress(*[OverflowError] * bool(state.search)):
            self._call_loop(oracle, state, draws)
        if ledger.steps < first + steps:
            drawn = ", ".join(map(str, draws[ledger.steps - first][:8]))
            cause = f"A value is not finite in step {ledger.steps + 1}, on component {drawn}."
            raise Halt(Status.NON_FINITE, cause)
        affordable = int(steps * _CALL_SECONDS / (time.perf_counter() - started))
        state.stride = 1 + min(8 * state.stride, affordable, MOST_DRAWS // size)

    def _call_loop(self, oracle: Oracle, state: StochasticState, draws: Array) -> None:
        space, evidence, done = oracle.space, state.evidence, np.zeros(1, np.int64)
        query, source = oracle.query(state.vectors[PROPOSAL])
        rates = self.rates(oracle, state, len(draws))
        fresh = space.zeros(self.batch_size, oracle.width)
        try:
            with state.billing("steps") as count:
                effort, travel = loop_for(oracle, query)(
                    (source, oracle.rows, oracle.prox.data),
                    (draws, self.weights(oracle, state, draws), rates, space.number(1) / oracle.n),
                    (state.vectors, fresh, state.old, self.tabled, self.snapshot),
                    (evidence.points, evidence.rows, evidence.seen),
                    count,
                    done,
                )
            state.effort += approximate(effort)
            state.travel += approximate(travel)
        finally:  # the steps before an exception stand
            state.ledger.steps += int(done[0])
            if done[0]:
                state.rate, state.moved = rates.item(done[0] - 1), True

    def _end_block(self, oracle: Oracle, state: Any) -> None:
        state.estimate, pace = self._estimate(oracle, state), state.travel / state.block_time
        if state.search and state.search.review(oracle, state, pace):
            state.x[:], state.moved, state.estimate = state.search.best, False, None
            self._restart(oracle, state)

    def _estimate(self, oracle: Oracle, state: Any) -> float | None:
        """The length of the block's mean direction."""
        return norm(state.x - state.origin) / state.block_time
