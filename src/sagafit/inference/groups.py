"""From the user's `groups` to numbered clusters."""

from typing import Any

import numpy as np

from sagafit.data import frames
from sagafit.data.blocks import computed
from sagafit.data.table import Categories
from sagafit.jit import Array
from sagafit.theory.arguments import is_lazy


def cluster_labels(groups: Any, X: Any, n: int) -> Array:
    """A column for one way, or three for two ways and their overlap. A row on its own gets −1."""
    ways = [
        _codes(named_column(X, way, "groups") if isinstance(way, str) else way, n)
        for way in _ways(groups, n)
    ]
    if len(ways) not in (1, 2):
        raise ValueError(f"groups must give one or two ways to cluster, not {len(ways)}.")
    if len(ways) == 2:
        ways.append(_codes(ways[0] * (ways[1].max() + 1) + ways[1], n))
    for codes in ways:
        if (alone := np.bincount(codes) == 1).any():
            codes[alone[codes]] = -1
    return np.array(ways).T


def _ways(groups: Any, n: int) -> list[Any]:
    if isinstance(groups, str | Categories):
        return [groups]
    if isinstance(groups, list | tuple):
        if len(groups) != n and all(
            isinstance(way, str | Categories) or np.ndim(way) for way in groups
        ):
            return list(groups)
        groups = np.array(groups, object)
    if frames.is_tabular(groups):
        return [groups[label] for label in frames.labels(groups)]
    return list(groups.T) if np.ndim(groups) == 2 else [groups]


def named_column(X: Any, name: str, role: str) -> Any:
    X = frames.opened(X) if frames.is_tabular(X) else {}
    label_of = dict(zip(frames.names(X), frames.labels(X), strict=True))
    if name not in label_of:
        raise ValueError(f"{role} names the column {name!r}, which X lacks.")
    return X[label_of[name]]


def _codes(labels: Any, n: int) -> Array:
    """Numbers from 0 and below n, with gaps or without."""
    if is_lazy(labels):
        (labels,) = computed(labels)
    if isinstance(labels, Categories):
        codes = labels.codes
    elif hasattr(labels, "cat") and hasattr(labels, "iloc") and len(labels.cat.categories) <= n:
        codes = labels.array.codes
    elif hasattr(labels, "factorize"):
        codes = labels.factorize()[0]
    elif hasattr(labels, "null_count") and hasattr(labels, "rank"):
        codes = labels.rank("dense").cast(int).fill_null(-1).to_numpy()
        codes = np.where(labels.is_nan(), -1, codes) if labels.dtype.is_float() else codes
    elif (labels := np.asarray(labels)).dtype == object and labels.ndim:
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        codes = np.where(np.array(list(map(_is_missing, numbers)))[codes], -1, codes)
    elif labels.dtype.kind in "iu" and labels.size and 0 <= labels.min() <= labels.max() < n:
        codes = labels
    else:
        codes = np.where(labels == labels, np.unique(labels, return_inverse=True)[1], -1)
    if codes.shape != (n,):
        raise ValueError(f"groups must have a label for each of {n} rows, not {codes.size}.")
    if codes.min() < 0:
        raise ValueError(f"groups has a missing value in row {codes.argmin()}.")
    return codes.astype(np.intp)


def _is_missing(label: Any) -> bool:
    return label is None or str(label != label) != "False"  # pandas' NA is neither true nor false
