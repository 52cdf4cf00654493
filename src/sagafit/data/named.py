"""Weights and offsets that are given as names of X's columns."""

from typing import Any

import numpy as np

from sagafit.data import frames
from sagafit.theory.arguments import is_lazy


def names_in(value: Any) -> list[str]:
    """Those that it is: one, a list of them (an offset for each class), or none."""
    if isinstance(value, str):
        return [value]
    is_names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return value if is_names else []


def remembered(sample_weight: Any, offset: Any) -> dict[str, Any]:
    """What a model keeps of them: their names, or True for an offset that was given as numbers."""
    kept = {"sample_weight": sample_weight} if isinstance(sample_weight, str) else {}
    return kept if offset is None else kept | {"offset": offset if names_in(offset) else True}


def taken_out(
    X: Any, sample_weight: Any, offset: Any, unused: Any = (), kept: Any = ()
) -> tuple[Any, Any, Any]:
    """The features, the weights and the offset.

    `unused` may name more that is no feature, and `kept` those that a formula reads as well.
    """
    names = {name for value in (sample_weight, offset, *unused) for name in names_in(value)}
    if not names:
        return X, sample_weight, offset
    features, found = X, []
    if frames.is_tabular(X):
        X = frames.opened(X)
        found = frames.names(X)
        names.difference_update(kept)
        features = frames.select(X, [name for name in found if name not in names])

    def values(role: str, value: Any, neutral: int) -> Any:
        if absent := [name for name in names_in(value) if name not in found]:
            raise ValueError(
                f"The {role} is the column {absent[0]!r}, which X lacks. Pass a data frame that "
                f"has it, or {role}= with numbers ({neutral} for none)."
            )
        if not names_in(value):
            return value
        if isinstance(value, str) or is_lazy(X):
            return X[value]
        return np.column_stack([X[name] for name in value])

    return features, values("sample_weight", sample_weight, 1), values("offset", offset, 0)
