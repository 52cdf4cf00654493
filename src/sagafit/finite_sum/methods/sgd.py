"""Stochastic gradient descent, the baseline whose noise the other methods remove."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sagafit.finite_sum.methods.stochastic import Stochastic, StochasticState
from sagafit.finite_sum.oracle import Oracle
from sagafit.jit import Array


@dataclass(frozen=True)
class SGD(Stochastic):
    """Stochastic gradient descent, which moves against v = ∇fᵢ(x).

    The default step starts at SAGA's, and is divided by √(1 + whole passes).

    Attributes:
        step: The step size, or a function of the step's number, counted from 0. The default follows
            from L if that is declared, and is searched for if not.
        order: "uniform" for independent draws, "permuted" for a new permutation in each pass, or a
            sequence of indices, which repeats.
        probabilities: The chance of drawing each component, up to a factor.
        batch_size: The number of draws that one step averages.
    """

    name: ClassVar[str] = "sgd"

    def rates(self, oracle: Oracle, state: StochasticState, count: int) -> Array:
        rates = super().rates(oracle, state, count)
        if self.step is not None:
            return rates
        passes = (state.ledger.steps + np.arange(count)) * self.batch_size // oracle.n
        roots = np.sqrt(1 + passes)
        return rates / oracle.space.numbers(roots.round() if oracle.space.exact else roots)
