"""Builds a matrix from entries, each of which puts at most one value in every row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.jit import Array, ThreadPool, store

Entries = list[tuple[Any, Any]]
"""Pairs of a column and a value, each one for all rows or an array. A negative column is none."""

_DENSE = 0.4  # the share of entries from which a dense matrix is as quick
_BLOCK = 4096  # rows, which stay in cache while each entry is written
_PART = 2**19  # entries


def assembled(entries: Entries, n: int, width: int, pool: ThreadPool) -> Any:
    """In each row, the entries' columns must rise."""
    if len(entries) >= _DENSE * width:
        return _dense(entries, n, width)
    return _sparse(entries, n, width, pool)


def assembled_in_parts(
    entries_of: Callable[[slice], Entries], count: int, shape: tuple[int, int], pool: ThreadPool
) -> Any:
    """Of `count` entries, a few rows at a time, and in the store on disk if memory is short."""
    n, width = shape
    step, end, kind = _PART // count + 1, 0, _index_type(count, n, width)
    if is_dense := count >= _DENSE * width:
        matrix = store.empty((n, width), order="F")
    else:
        data, indices = store.empty((n * count,)), store.empty((n * count,), kind)
        starts = np.zeros(n + 1, kind)
    for first in range(0, n, step):
        rows = slice(first, last := min(first + step, n))
        part = assembled(entries_of(rows), last - first, width, pool)
        if is_dense:
            matrix[rows] = part
        else:
            starts[first + 1 : last + 1] = part.indptr[1:] + kind(end)
            own = slice(end, end := end + part.nnz)
            data[own], indices[own] = part.data, part.indices
        store.release()
    if is_dense:
        return matrix
    return scipy.sparse.csr_array((data[:end], indices[:end], starts), (n, width))


def _index_type(count: int, n: int, width: int) -> Any:
    return np.int32 if max(n * count, width) < 2**31 else np.int64


def _dense(entries: Entries, n: int, width: int) -> Array:
    columns = np.zeros((width + 1, n))  # the last takes the values that have no column
    for places, values in entries:
        if isinstance(places, int):
            columns[places] = values
        else:
            columns.ravel()[np.maximum(places, -1, dtype=np.intp) * n + np.arange(n)] = values
    return columns[:-1].T


def _sparse(entries: Entries, n: int, width: int, pool: ThreadPool) -> Any:
    kind = _index_type(len(entries), n, width)
    starts: Array = np.full(n + 1, len(entries), kind)
    for places, _ in entries:
        if not isinstance(places, int):
            starts[1:] -= places < 0
    starts[0] = 0
    np.cumsum(starts, out=starts)
    indices, data = np.empty(starts[-1], kind), np.empty(starts[-1])

    def fill(start: int, stop: int) -> None:
        blocks = np.empty((_BLOCK, len(entries)), kind), np.empty((_BLOCK, len(entries)))
        for first in range(start, stop, _BLOCK):
            rows = slice(first, last := min(first + _BLOCK, stop))
            columns, numbers = (block[: last - first] for block in blocks)
            for k, (places, values) in enumerate(entries):
                columns[:, k], numbers[:, k] = _of(places, rows), _of(values, rows)
            own, kept = slice(starts[first], starts[last]), np.flatnonzero(columns >= 0)
            columns.take(kept, out=indices[own], mode="clip")  # "raise" would buffer the output
            numbers.take(kept, out=data[own], mode="clip")

    pool.run(fill, n, 10 * n * len(entries))
    return scipy.sparse.csr_array((data, indices, starts), (n, width))


def _of(values: Any, rows: Any) -> Any:
    return values[rows] if isinstance(values, np.ndarray) else values
