"""Rows as a model takes them, whatever file they came from."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.data.table import Categories
from sagafit.io.spelling import level
from sagafit.jit import Array


@dataclass(frozen=True)
class Batch:
    """X is a table or a CSR matrix."""

    X: Any
    y: Any = None
    weights: Array | None = None
    offset: Array | None = None
    ids: list[str] | None = None
    skipped: Counter[str] = field(default_factory=Counter)  # lines that are not data, by kind
    left_out: int = 0  # rows that were removed for having no target
    survival: dict[str, Any] | None = None  # the columns of the `SURVIVAL` roles

    def labelled(self) -> "Batch":
        """The rows that have a target."""
        kept = ~is_missing(self.y)
        return self if kept.all() else replace(self[kept], left_out=int((~kept).sum()))

    def __getitem__(self, rows: Array | slice) -> "Batch":
        return replace(self, **{name: _taken(getattr(self, name), rows) for name in _BY_ROW})

    def missing(self) -> Counter[str]:
        """How many values each feature lacks."""
        table = self.X if isinstance(self.X, dict) else {}
        return +Counter({name: int(is_missing(cells).sum()) for name, cells in table.items()})


_BY_ROW = ("X", "y", "weights", "offset", "ids", "survival")


def stacked(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    parts = {name: _joined([getattr(batch, name) for batch in batches]) for name in _BY_ROW}
    left_out, skipped = zip(*((one.left_out, one.skipped) for one in batches), strict=True)
    return Batch(**parts, left_out=sum(left_out), skipped=sum(skipped, Counter()))


def is_missing(column: Array | Categories) -> Array:
    return column.codes < 0 if isinstance(column, Categories) else np.isnan(column)


def _taken(data: Any, kept: Array | slice) -> Any:
    if isinstance(data, dict):
        return {name: _taken(column, kept) for name, column in data.items()}
    if isinstance(data, Categories):
        codes = data.codes[kept]
        used = [data.levels[k] for k in np.unique(codes[codes >= 0])]
        return Categories(recoded(Categories(codes, data.levels), used), used)
    return None if data is None else data[kept]


def _joined(parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, dict):
        return {name: _joined([part[name] for part in parts]) for name in first}
    if isinstance(first, Categories):
        levels = sorted({level for part in parts for level in part.levels})
        return Categories(np.concatenate([recoded(part, levels) for part in parts]), levels)
    if scipy.sparse.issparse(first):
        return scipy.sparse.vstack(parts, "csr")
    return None if first is None else np.concatenate(parts)


def class_codes(classes: Array, y: Array | Categories) -> Array:
    """Each row's index among the classes, or −1."""
    if isinstance(y, Categories):
        return recoded(y, list(map(level, classes.tolist())))
    values = classes.astype(float)
    order = np.argsort(values)
    nearest = order[np.searchsorted(values[order], y).clip(max=len(order) - 1)]
    return np.where(values[nearest] == y, nearest, -1)


def recoded(column: Categories, levels: list[str]) -> Array:
    """Each row's index among other levels, or −1."""
    places = {level: k for k, level in enumerate(levels)}
    return np.array([*(places.get(old, -1) for old in column.levels), -1], np.int32)[column.codes]
