"""What `solve` needs from a solver that is stepped from Python."""

import math
from abc import ABC, abstractmethod

import numpy as np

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

    def backtrack(self, start: Point, end: Point) -> Point:
        """A point on the way that is better than the start, or the start. It is evaluated last."""
        penalty, step, length = self.problem.penalty, end.x - start.x, 1.0
        gain = penalty.value(start.x) - penalty.value(end.x) - np.vdot(start.gradient, step)
        while start.rounding < length * gain < math.inf:
            # The bottom of the parabola through what is known, within safe limits.
            bottom = length * gain / (2 * (end.objective - start.objective + length * gain))
            length *= min(bottom, 0.5) if bottom > 0.1 else 0.1
            end = self.evaluate(penalty.project(start.x + length * step))
            if end.objective < start.objective - start.rounding:
                return end
        return self.evaluate(start.x)

    def scaling_gap(self, gradient: Array) -> float:
        """About what it costs to scale the slopes into the l1 term's ball, if there is no l2."""
        penalty = self.problem.penalty
        if penalty.has_l2 or penalty.own or not penalty.selects:
            return 0.0
        return (1 - 1 / penalty.gauge(self.x, gradient).max(initial=1.0)) * penalty.value(self.x)
