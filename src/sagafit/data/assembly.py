"""Builds a matrix from entries, each of which puts at most one value in every row."""

from typing import Any

import numpy as np
import scipy.sparse

from sagafit.jit import Array, ThreadPool

Entries = list[tuple[Any, Any]]
"""Pairs of a column and a value, each one for all rows or an array. A negative column is none."""

_DENSE = 0.4  # the share of entries from which a dense matrix is as quick
_BLOCK = 4096  # rows, which stay in cache while each entry is written


def assembled(entries: Entries, n: int, width: int, pool: ThreadPool) -> Any:
    """In each row, the entries' columns must rise."""
    if len(entries) >= _DENSE * width:
        return _dense(entries, n, width)
    return _sparse(entries, n, width, pool)


def _dense(entries: Entries, n: int, width: int) -> Array:
    columns = np.zeros((width + 1, n))  # the last takes the values that have no column
    for places, values in entries:
        if isinstance(places, int):
            columns[places] = values
        else:
            columns.ravel()[np.maximum(places, -1, dtype=np.intp) * n + np.arange(n)] = values
    return columns[:-1].T


def _sparse(entries: Entries, n: int, width: int, pool: ThreadPool) -> Any:
    kind = np.int32 if max(n * len(entries), width) < 2**31 else np.int64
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
