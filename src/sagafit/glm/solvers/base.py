"""What `solve` needs from a solver that is stepped from Python."""

import math
from abc import ABC, abstractmethod

from sagafit.glm.problem import Point, Problem
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger


class Solver(ABC):
    """Between iterations, `solve` may evaluate x, which overwrites the problem's `rows`."""

    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        """`point` is the last evaluation of the rows."""
        self.problem, self.ledger, self.x = problem, ledger, point.x
        self.excess = math.inf  # its guess at the duality gap of the loss's slopes; never a bound
        self.stalled = False  # it can get no further

    @abstractmethod
    def advance(self) -> None:
        """One iteration, which is about a pass over the data. It leaves a new array in x."""

    def evaluate(self, x: Array) -> Point:
        self.ledger.bill["table"] += self.problem.n
        return self.problem.evaluate(x)

    def scaling_gap(self, gradient: Array) -> float:
        """Without an l2 term, the slopes are scaled into the l1 term's ball. About what that costs."""
        penalty = self.problem.penalty
        if penalty.has_l2 or penalty.own or not penalty.selects:
            return 0.0
        return (1 - 1 / penalty.gauge(self.x, gradient).max(initial=1.0)) * penalty.value(self.x)
