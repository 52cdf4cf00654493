"""How a run can end."""

from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """Only `CERTIFIED` says that a bound computed at the returned point met the tolerance."""

    CERTIFIED = "certified"
    NOT_CERTIFIED = "not_certified"
    STATIONARY = "stationary"
    MAX_ITER = "max_iter"
    BUDGET_FINISHED = "budget_finished"
    OUTSIDE_THEOREM = "outside_theorem"
    STOPPED = "stopped"
    STALLED = "stalled"
    NO_OPTIMUM = "no_optimum"
    CONTRADICTED = "contradicted"
    NON_FINITE = "non_finite"
    FUNCTION_FAILED = "function_failed"
    INCOMPLETE_TABLE = "incomplete_table"
    TABLE_MISMATCH = "table_mismatch"
    TABLE_TOO_LARGE = "table_too_large"
    INVALID_VERSION = "invalid_version"
    WORKERS_LOST = "workers_lost"

    @property
    def advice(self) -> str:
        """What happened, and what to do about it."""
        return _ADVICE[self]


class Halt(Exception):
    """Ends a run with a status. Where it reaches the user, `x` is the last good point.

    Attributes:
        status: The `Status` that the run ends with.
        cause: What went wrong, in words.
    """

    x: Any = None

    def __init__(self, status: Status, cause: str) -> None:
        super().__init__(status, cause)
        self.status, self.cause = status, cause

    def __str__(self) -> str:
        return f"{self.status}: {self.cause} {self.status.advice}"


_ADVICE = {
    Status.CERTIFIED: "The gap meets the tolerance.",
    Status.NOT_CERTIFIED: "The gap exceeds the tolerance. Fit the model again, more accurately.",
    Status.STATIONARY: (
        "The gradient is small, which does not bound the excess. For a certificate, add a small "
        "l2 penalty to a linear model, or declare the mu of a finite sum."
    ),
    Status.MAX_ITER: "The iterations ran out. Raise max_iter, or leave it at its default.",
    Status.BUDGET_FINISHED: (
        "The steps were all taken, and nothing is certified. For a certificate, pass tol and "
        "allow enough steps."
    ),
    Status.OUTSIDE_THEOREM: (
        "The steps were all taken, but no theorem covers them, which does not mean that they "
        "diverge. See the guarantee for the reason, or pass tol for a certificate."
    ),
    Status.STOPPED: "The callback stopped the run. Let it go on to get a certificate.",
    Status.STALLED: (
        "Rounding prevents further progress. Raise tol, or make the problem better conditioned: "
        "strengthen the penalty, or drop columns that are nearly collinear."
    ),
    Status.NO_OPTIMUM: (
        "The objective falls for ever as some coefficients grow, so their sizes mean nothing. "
        "Add a penalty, or drop the columns concerned."
    ),
    Status.CONTRADICTED: (
        "Nothing that rests on the declared constants is claimed. Correct them, or check the "
        "gradient."
    ),
    Status.NON_FINITE: "x is the last finite point. Take a smaller step, or check the gradient.",
    Status.FUNCTION_FAILED: "x is the last good point. See the result's error, and fix its cause.",
    Status.INCOMPLETE_TABLE: (
        "No step is taken without every component's gradient. Fix that component, or check n."
    ),
    Status.TABLE_MISMATCH: (
        "Something else wrote to the table or its mean. x is the point of the last audit that "
        "passed: start again from it."
    ),
    Status.TABLE_TOO_LARGE: (
        "Use SVRG, which has no table, or keep the table on disk with table_folder."
    ),
    Status.INVALID_VERSION: "Commit k must read a version from max(0, k − tau) to k.",
    Status.WORKERS_LOST: (
        "x is the last good point. Restore the workers, load the data from a source that Dask can "
        "read again, and start from x."
    ),
}
