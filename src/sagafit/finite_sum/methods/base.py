"""What every method for a finite sum keeps, and how it pays for its gradients."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from sagafit.finite_sum.evidence import Evidence
from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.finite_sum.space import finite
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger
from sagafit.runs.result import Record
from sagafit.theory.guarantee import Guarantee, Number
from sagafit.theory.status import Halt, Status


@dataclass(kw_only=True)
class SumState:
    ledger: Ledger
    x: Array
    evidence: Evidence
    history: list[Record] = field(default_factory=list)
    limit: float = math.inf  # on the steps
    block_end: int = 0  # the step at which this outer iteration ends
    whole: Whole | None = None  # the latest
    first: Whole | None = None  # the one at x0, if it was computed
    estimate: float | None = None  # of the gradient's length; never a bound
    shown: tuple[Array, float] | None = None  # see `subgradient`
    stalled: bool = False  # no step can be taken, but x may still be certified
    ending: Status | None = None
    cause: str = ""
    error: Exception | None = None

    @property
    def patience(self) -> int:
        """The checks without progress that end a run, once the gradient is down to rounding."""
        return 6

    def employing(self, oracle: Oracle, backend: Any) -> contextlib.AbstractContextManager[None]:
        """The threads or workers of a run."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def billing(self, purpose: str) -> Iterator[Array]:
        count = np.zeros(1, np.int64)
        try:
            yield count
        finally:
            self.ledger.bill[purpose] += int(count[0])

    @contextlib.contextmanager
    def guard(self, oracle: Oracle, failure: Status = Status.FUNCTION_FAILED) -> Iterator[None]:
        """Turn a failure into an ending. If it is the very first call's, nothing can be lost."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # the status tells of those
                yield
        except Halt as halt:
            self.ending, self.cause = halt.status, halt.cause
        except Exception as error:
            if not self.ledger.steps and self.ledger.bill.total() <= oracle.first_call:
                raise
            self.ending, self.error = failure, error
            self.cause = f"{type(error).__name__} after {self.ledger.bill.total()} queries: {error}"

    def is_fresh(self) -> bool:
        return self.whole is not None and np.array_equal(self.whole.x, self.x)

    def fresh(self, oracle: Oracle, purpose: str, table: Array | None = None) -> Whole:
        """The whole gradient at x. Unless it is at hand, it is billed to `purpose`."""
        if self.whole is not None and table is None and self.is_fresh():
            return self.whole
        with self.billing(purpose) as count:
            whole = self.compute(oracle, count, table)
        if not finite(whole.gradient):
            raise Halt(
                Status.NON_FINITE, f"A gradient is not finite after {self.ledger.steps} steps."
            )
        self.keep(oracle, whole)
        return whole

    def keep(self, oracle: Oracle, whole: Whole) -> None:
        self.evidence.add(oracle, whole)
        self.whole, self.first = whole, self.first or (None if self.ledger.steps else whole)

    def compute(self, oracle: Oracle, count: Array, table: Array | None) -> Whole:
        return oracle.whole(self.x, count, table)

    def subgradient(self) -> tuple[Array | None, float]:
        """The penalty's at x, as the last prox showed it, and the size of what was rounded."""
        return self.shown or (None, 0.0)


class SumMethod(ABC):
    """Frozen settings. A method only creates and advances a state."""

    name: ClassVar[str]
    step: Any
    without_theorem: ClassVar[Status] = Status.BUDGET_FINISHED  # if all steps were taken

    @property
    def given_steps(self) -> int | None:
        """How many steps the settings spell out."""
        return None

    def catch_up(self, oracle: Oracle, state: Any) -> None:  # noqa: B027
        """Work out what a checkpoint leaves out."""

    @abstractmethod
    def limit(self, oracle: Oracle, steps: int | None, parallel: bool) -> int:
        """The steps asked for, if the method can take them. Without any, a generous limit."""

    @abstractmethod
    def start(self, oracle: Oracle, x0: Array, seed: int) -> Any:
        """A new `SumState`. No gradient is computed yet."""

    @abstractmethod
    def advance(self, oracle: Oracle, state: Any) -> None:
        """Prepare the run, or take steps up to the end of a block or to the limit."""

    @abstractmethod
    def guarantee(
        self, oracle: Oracle, state: Any, start: tuple[Number, Number], fixed: bool, tol: Number
    ) -> Guarantee:
        """`start` is (R2, D0), each None if unknown. `fixed`: the steps were set in advance."""

    @abstractmethod
    def finish(self, oracle: Oracle, state: Any) -> dict[str, Any]:
        """Run the last checks. Returns what the method adds to the result."""
