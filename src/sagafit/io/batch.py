"""Rows as a model takes them, whatever file they came from."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.data.blocks import row_count
from sagafit.data.table import Categories
from sagafit.io.spelling import level
from sagafit.jit import Array, store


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


def stacked(batches: Iterable[Batch], rows: int | None = None) -> Batch:
    """Given the most `rows` that there can be, it holds one batch at a time.

    A large table goes to the store on disk, since a fit reads it only to build its matrix.
    """
    if rows is None:
        if len(batches := list(batches)) == 1:
            return batches[0]
        rows = sum(row_count(batch.y) for batch in batches)
    whole, start, left_out, skipped = None, 0, 0, Counter[str]()
    for batch in batches:
        is_large = isinstance(batch.X, dict) and 8 * rows * len(batch.X) > store.SMALL
        room = functools.partial(store.on_disk if is_large else np.empty, (rows,))
        whole = _appended(whole, {name: getattr(batch, name) for name in _BY_ROW}, start, room)
        start, left_out = start + row_count(batch.y), left_out + batch.left_out
        skipped += batch.skipped
        store.release()
    return Batch(**_finished(whole, start), left_out=left_out, skipped=skipped)


def is_missing(column: Array | Categories) -> Array:
    return column.codes < 0 if isinstance(column, Categories) else np.isnan(column)


def _taken(data: Any, kept: Array | slice) -> Any:
    if isinstance(data, dict):
        return {name: _taken(column, kept) for name, column in data.items()}
    if isinstance(data, Categories):
        codes = data.codes[kept]
        used = [data.levels[k] for k in np.flatnonzero(np.bincount(codes + 1)[1:])]
        return Categories(recoded(Categories(codes, data.levels), used), used)
    return None if data is None else data[kept]


def _appended(whole: Any, part: Any, start: int, room: Callable[[Any], Array]) -> Any:
    """Until they are finished, categories number their levels as they come."""
    if isinstance(part, dict):
        return {key: _appended(whole and whole[key], part[key], start, room) for key in part}
    if isinstance(part, Categories):
        codes, places = whole or (None, dict[str, int]())
        new = np.array([*(places.setdefault(text, len(places)) for text in part.levels), -1], "i4")
        return _appended(codes, new.take(part.codes), start, room), places
    if part is None or scipy.sparse.issparse(part):
        return None if part is None else [*(whole or []), part]
    whole = room(part.dtype) if whole is None else whole
    whole[start : start + len(part)] = part
    return whole


def _finished(whole: Any, rows: int) -> Any:
    if isinstance(whole, dict):
        return {key: _finished(column, rows) for key, column in whole.items()}
    if isinstance(whole, tuple):
        codes, levels = whole[0][:rows], sorted(whole[1])
        if levels != list(whole[1]):
            codes[:] = recoded(Categories(codes, list(whole[1])), levels)
        return Categories(codes, levels)
    if isinstance(whole, list):
        lengths = np.concatenate([[0], *(np.diff(part.indptr) for part in whole)])
        kind = np.int32 if lengths.sum() < 2**31 else np.int64
        data, indices = (store.empty((int(lengths.sum()),), own) for own in (np.float64, kind))
        np.concatenate([part.data for part in whole], out=data)
        np.concatenate([part.indices for part in whole], out=indices)
        shape = rows, whole[0].shape[1]
        return scipy.sparse.csr_array((data, indices, lengths.cumsum(dtype=kind)), shape)
    return None if whole is None else whole[:rows]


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
