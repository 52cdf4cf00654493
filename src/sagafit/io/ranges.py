"""What a value may be in a column with a use. Readers check it, since they know the line."""

from typing import Any

import numpy as np

from sagafit.io.batch import class_codes

_AT_LEAST_0 = "a number of at least 0", lambda values: values >= 0
_ABOVE_0 = "a number above 0", lambda values: values > 0
_RULES: dict[str | None, tuple[str, Any]] = {  # of roles, and of the targets of losses
    "weight": _AT_LEAST_0,
    "offset": ("a number", np.isfinite),
    "exposure": _ABOVE_0,
    "event": ("1, or 0 if censored", lambda values: (values == 0) | (values == 1)),
    "start": ("a number", np.isfinite),
    "strata": ("any label", lambda values: values.codes >= 0),
    "poisson": _AT_LEAST_0,
    "tweedie": _AT_LEAST_0,
    "gamma": _ABOVE_0,
    "binomial": ("a proportion from 0 to 1", lambda values: (values >= 0) & (values <= 1)),
}


def first_fault(
    role: str, values: Any, needed: Any, loss: str | None, classes: Any
) -> tuple[int, str] | None:
    """The first of the needed rows that is out of range, and the cause."""
    if role == "target" and classes is not None:
        is_valid, cause = class_codes(classes, values) >= 0, "is a class that the model lacks."
    elif rule := _RULES.get(loss if role == "target" else role):
        use = f"a target of the {loss} loss" if role == "target" else f"a valid {role}"
        is_valid, cause = rule[1](values), f"is not {use}, which is {rule[0]}."
    else:
        return None
    return next(((int(row), cause) for row in np.flatnonzero(needed & ~is_valid)), None)
