"""The shape that all methods share."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from sagafit.jit import Array
from sagafit.problem import LinearProblem, Point


@dataclass
class Ledger:
    """What outlasts a change of method within a run."""

    rng: np.random.Generator
    methods: list[str] = field(default_factory=list)
    steps: int = 0
    bill: Counter[str] = field(default_factory=Counter)  # row gradients, by purpose

    def record(self, method: str, steps: int, queries: int = 0) -> None:
        if method not in self.methods:
            self.methods.append(method)
        self.steps += steps
        self.bill["steps"] += queries


@dataclass(kw_only=True)
class State:
    """What the loop may read of any method's state."""

    ledger: Ledger
    x: Array
    point: Point | None = None  # the evaluation of x, if there is one
    excess: float = math.inf  # the method's own guess at it; never a bound
    refining: bool = False  # the next iteration is cheap and will gain many digits
    stalled: bool = False  # the method can get no further

    def evaluated(self, problem: LinearProblem, purpose: str) -> Point:
        """The evaluation of x. If it takes a pass, that is billed to `purpose`."""
        if self.point is None:
            self.point = problem.evaluate(self.x)
            self.ledger.bill[purpose] += problem.n
        return self.point


class Method(Protocol):
    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> Any:
        """A new `State`."""

    def advance(self, problem: LinearProblem, state: Any) -> None:
        """One outer iteration: about a pass over the data."""
