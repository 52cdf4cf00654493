"""How a run can end."""

from enum import StrEnum


class Status(StrEnum):
    """Only `CERTIFIED` says that a bound computed at the returned point met the tolerance."""

    CERTIFIED = "certified"
    NOT_CERTIFIED = "not_certified"
    MAX_ITER = "max_iter"
    STALLED = "stalled"
    NO_OPTIMUM = "no_optimum"
    STATIONARY = "stationary"

    @property
    def advice(self) -> str:
        """What happened, and what to do about it."""
        return _ADVICE[self]


_ADVICE = {
    Status.CERTIFIED: "The gap meets the tolerance.",
    Status.NOT_CERTIFIED: "The gap exceeds the tolerance. Fit the model again, more accurately.",
    Status.MAX_ITER: "The iterations ran out. Raise max_iter, or leave it at its default.",
    Status.STALLED: (
        "Rounding prevents further progress. Raise tol, strengthen the penalty, "
        "or drop columns that are nearly collinear."
    ),
    Status.NO_OPTIMUM: (
        "The objective falls for ever as some coefficients grow, so their sizes mean nothing. "
        "Add a penalty, or drop the columns concerned."
    ),
    Status.STATIONARY: (
        "The gradient is small, but there are too many unpenalised columns to prove a bound. "
        "Add a small l2 penalty to get a certificate."
    ),
}
