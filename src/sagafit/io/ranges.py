"""What a number may be in a column with a use. Readers check it, since they know the line."""

from typing import Any

import numpy as np

from sagafit.io.batch import class_codes, is_missing
from sagafit.jit import Array

_AT_LEAST_0 = "a number of at least 0", lambda values: values >= 0
_ABOVE_0 = "a number above 0", lambda values: values > 0
_ROLES: dict[str, tuple[str, str, Any]] = {
    "weight": ("a weight", *_AT_LEAST_0),
    "offset": ("an offset", "a number", np.isfinite),
    "exposure": ("an exposure", *_ABOVE_0),
}
_TARGETS: dict[str | None, tuple[str, Any]] = {
    "poisson": _AT_LEAST_0,
    "tweedie": _AT_LEAST_0,
    "gamma": _ABOVE_0,
    "binomial": ("a proportion from 0 to 1", lambda values: (values >= 0) & (values <= 1)),
}


def bad_value(role: str, values: Array, needed: Any) -> tuple[int, str] | None:
    """The first of the needed rows that is out of range, and the cause."""
    return _first(values, needed, *_ROLES[role])


def bad_target(loss: str | None, y: Any, classes: Any = None) -> tuple[int, str] | None:
    if classes is not None:
        rows = np.flatnonzero((class_codes(classes, y) < 0) & ~is_missing(y))
        return (int(rows[0]), "is a class that the model lacks") if len(rows) else None
    if loss not in _TARGETS:
        return None
    return _first(y, ~np.isnan(y), f"a target of the {loss} loss", *_TARGETS[loss])


def _first(values: Array, needed: Any, use: str, rule: str, valid: Any) -> tuple[int, str] | None:
    rows = np.flatnonzero(needed & ~valid(values))
    return (int(rows[0]), f"is not {use}, which is {rule}") if len(rows) else None
