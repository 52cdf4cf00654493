"""The shape that all methods for linear models share."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from sagafit.glm.linear import LinearProblem, Point
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger
from sagafit.theory.status import Status


@dataclass(kw_only=True)
class State:
    """What the loop may read of any method's state."""

    ledger: Ledger
    x: Array
    point: Point | None = None  # the evaluation of x, if there is one
    excess: float = math.inf  # the method's own guess at it; never a bound
    refining: bool = False  # the next iteration is cheap and will gain many digits
    stalled: bool = False  # the method can get no further

    @property
    def estimate(self) -> float:
        return self.excess

    @property
    def ending(self) -> Status | None:
        return Status.STALLED if self.stalled else None

    @property
    def working_set(self) -> Any:
        """The state of the working set, if the method is on one."""
        return None

    def dual_slopes(self) -> Array | None:
        """A start for the dual point, if the method has a better one than the loss's slopes."""
        return None

    def repriced(self, before: LinearProblem, problem: LinearProblem) -> Point:
        """The evaluation of x, when the penalty has changed."""
        return self.evaluated(before, "start").repriced(before.penalty, problem.penalty)

    def evaluated(self, problem: LinearProblem, purpose: str) -> Point:
        """The evaluation of x. If it takes a pass, that is billed to `purpose`."""
        if self.point is None:
            self.point = problem.evaluate(self.x)
            self.ledger.bill[purpose] += problem.n
        return self.point


class Method(Protocol):
    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> Any:
        """A new `State`."""

    def carry(self, problem: LinearProblem, before: LinearProblem, old: Any, ledger: Ledger) -> Any:
        """Like `start`, from where the problem `before` ended, with all that is still of use."""

    def advance(self, problem: LinearProblem, state: Any) -> None:
        """One outer iteration: about a pass over the data."""
