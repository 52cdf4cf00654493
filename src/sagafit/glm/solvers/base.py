"""What `solve` needs from a solver that is stepped from Python."""

import math
from abc import ABC, abstractmethod

from sagafit.glm.problem import Point, Problem
from sagafit.runs.ledger import Ledger


class Solver(ABC):
    """Between iterations, `solve` may evaluate x, which overwrites the problem's `rows`."""

    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        """`point` is the last evaluation of the rows."""
        self.problem, self.ledger, self.x = problem, ledger, point.x
        self.excess = math.inf  # the solver's own guess at it; never a bound
        self.stalled = False  # it can get no further

    @abstractmethod
    def advance(self) -> None:
        """One iteration, which is about a pass over the data. It leaves a new array in x."""
