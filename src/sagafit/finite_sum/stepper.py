"""A run that moves one step at a time, and can be inspected between steps."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from sagafit.finite_sum.methods.draws import checked_indices
from sagafit.finite_sum.methods.saga import SAG, SAGA
from sagafit.finite_sum.methods.steps import rule_for
from sagafit.finite_sum.methods.stochastic import Stochastic
from sagafit.finite_sum.methods.svrg import SVRG
from sagafit.finite_sum.methods.table import Audit
from sagafit.finite_sum.minimize import bind
from sagafit.jit import Array
from sagafit.theory import saga
from sagafit.theory.guarantee import Number
from sagafit.theory.status import Halt
from sagafit.theory.update import DIRECTION, MEAN


class Moments(NamedTuple):
    mean: Any
    variance: Number  # E‖v − mean‖²


class Stepper:
    """Runs a method one step at a time, so that you can inspect its state.

    It takes the same steps as `minimize`, and raises `Halt` where that would end the run. Its
    properties are copies. Gradients computed to answer a question are billed to "inspection".

    Args:
        problem: A `FiniteSum`, or an estimator's `finite_sum`.
        x0: The starting point.
        method: A stochastic method. The default is `SAGA()`.
        random_state: The seed of the draws.
    """

    def __init__(
        self, problem: Any, x0: Any, method: Stochastic | None = None, *, random_state: int = 0
    ) -> None:
        self.method = SAGA() if method is None else method
        if not isinstance(self.method, Stochastic):
            raise TypeError(f"A Stepper runs SAGA, SAG, SVRG or SGD, not {method!r}.")
        self._oracle, x = bind(problem, x0, self.method, random_state)
        self._show = self._oracle.space.show
        self.state = self.method.start(self._oracle, x, random_state)
        self._advance()

    def step(self, index: Any = None) -> Self:
        """Take a step on the next draw, or on the component (or batch) that `index` gives."""
        state = self.state
        if index is not None:
            chosen = checked_indices(index, self._oracle.n, "index")
            if len(chosen) != self.method.batch_size:
                raise ValueError(
                    f"A step needs {self.method.batch_size} indices, not {len(chosen)}."
                )
            state.chosen, state.steered = chosen, True
        state.limit = self.steps + 1
        while self.steps < state.limit:
            self._advance()
        return self

    @property
    def x(self) -> Any:
        return self._show(self.state.x)

    @property
    def table(self) -> Array | None:
        return self._oracle.show_table(self.state.old).copy() if self.method.tabled else None

    @property
    def mean(self) -> Any:
        """The table's running mean, or the gradient at SVRG's snapshot."""
        return self._show(self.state.vectors[MEAN])

    @property
    def direction(self) -> Any:
        """The v of the last step."""
        return self._show(self.state.vectors[DIRECTION]) if self.steps else None

    @property
    def steps(self) -> int:
        return self.state.ledger.steps

    @property
    def bill(self) -> dict[str, int]:
        return dict(+self.state.ledger.bill)

    def audit(self) -> Audit:
        """Compare the running mean with the table's own."""
        self._with_table().audit(self._oracle, self.state)
        return self.state.audits[-1]

    def next_direction(self) -> Moments:
        """The exact mean and variance of the next v, were its draws independent."""
        oracle, method, state = self._oracle, self.method, self.state
        if isinstance(method, SAG) and method.batch_size > 1:
            raise ValueError("The moments of SAG's direction are for a batch_size of 1.")
        if isinstance(method, SVRG):
            method.renew(oracle, state)
        weights = (
            method.batch_size * method.weights(oracle, state, np.arange(oracle.n)[:, None])[:, 0]
        )
        chances = state.draws.chances
        chances = (
            np.full(oracle.n, oracle.space.number(1) / oracle.n) if chances is None else chances
        )
        mean, spread, mass = oracle.space.zeros(len(state.x)), 0, 0
        for chance, weight, change in zip(chances, weights, self._changes(state.x), strict=True):
            # Welford's update: a difference of squares would lose a small variance.
            offset, mass = weight * change - mean, mass + chance
            mean = mean + offset * (chance / mass)
            spread += chance * (1 - chance / mass) * (offset @ offset)
        return Moments(self._show(state.vectors[MEAN] + mean), spread / method.batch_size)

    def potential(self, optimum: Any) -> Number:
        """Φ = ‖x − x*‖² + 4nη²·mean‖aᵢ − ∇fᵢ(x*)‖², for x* = `optimum` and the next step size η."""
        oracle, state, method = self._oracle, self.state, self._with_table()
        if method.searches(oracle) and not state.search:
            raise ValueError("Φ depends on the step: give one, declare L, or take a step first.")
        optimum = oracle.space.numbers(oracle.space.read(optimum, "The optimum"))
        errors, offset = [change @ change for change in self._changes(optimum)], state.x - optimum
        return saga.potential(offset @ offset, errors, method.rates(oracle, state, 1)[0])

    def _with_table(self) -> SAGA:
        if not isinstance(self.method, SAGA):
            raise ValueError(f"{type(self.method).__name__} has no table.")
        return self.method

    def _changes(self, x: Array) -> Iterator[Array]:
        """Each component's gradient at x less its old one, by the run's own rule."""
        oracle, state, method = self._oracle, self.state, self.method
        propose, one = rule_for(oracle)[0], oracle.space.numbers([1])
        vectors, old = oracle.space.zeros(*state.vectors.shape), state.old
        for batch in np.arange(oracle.n)[:, None]:
            with state.billing("inspection") as count:
                fresh = oracle.answers(batch, x, count)
                old = (
                    oracle.answers(batch, state.evidence.points[0], count)
                    if method.snapshot
                    else old
                )
            propose(oracle.rows, batch, one, one[0], fresh, old, method.tabled, vectors, True)
            yield vectors[DIRECTION]

    def _advance(self) -> None:
        state = self.state
        state.ending, state.error = None, None  # the state is still good, so a step can be retried
        self.method.advance(self._oracle, state)
        if state.ending:
            raise Halt(state.ending, state.cause) from state.error
