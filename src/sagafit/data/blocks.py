"""Dask collections as lined-up blocks of rows. Nothing here brings X to the client."""

import itertools
import sys
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.data.table import Categories
from sagafit.jit import Array
from sagafit.theory.arguments import is_lazy


def row_blocks(
    X: Any, others: dict[str, Any], pieces: int
) -> tuple[list[Any], list[tuple[Any, ...]], Any]:
    """Delayed blocks of X, the same rows of each of `others`, and the blocks' lengths if known.

    Data in memory are cut into so many `pieces`.
    """
    if is_lazy(X) and X.ndim != 2:
        raise ValueError(f"Expected a 2D array for X, but it has {X.ndim} dimension(s).")
    X = X.tocsr() if scipy.sparse.issparse(X) else X
    lengths = _lengths(X, pieces)
    pieces = len(lengths)

    def pairs_up(data: Any) -> bool:
        return (
            data is None
            or np.isscalar(data)
            or (is_lazy(data) and np.isnan(sum(_lengths(data))) and len(_lengths(data)) == pieces)
        )

    if np.isnan(sum(lengths)) and not all(map(pairs_up, others.values())):
        lengths = _measured(X)
    columns = [_cut(data, name, lengths) for name, data in others.items()]
    return _cut(X, "X", lengths), list(zip(*columns, strict=True)), lengths


def map_rows(function: Any, X: Any, offset: Any, empty: Array) -> Any:
    """function(block of X, its offsets) as a lazy Dask array. `empty` is its result for no rows."""
    import dask
    import dask.array

    blocks, offsets, lengths = row_blocks(X, {"offset": offset}, 1)
    apply, shared = dask.delayed(_unless_empty), dask.delayed([function], traverse=False)
    parts = [
        dask.array.from_delayed(
            apply(shared, empty, block, *others), (length, *empty.shape[1:]), meta=empty
        )
        for block, others, length in zip(blocks, offsets, lengths, strict=True)
    ]
    return dask.array.concatenate(parts)


def row_count(data: Any) -> int:
    """Of an array, a matrix, a frame, a table or one of its columns."""
    if isinstance(data, dict):
        return row_count(next(iter(data.values()), []))
    return len(data.codes) if isinstance(data, Categories) else np.shape(data)[0]


def computed(*data: Any) -> tuple[Any, ...]:
    """In memory, with lazy ones as arrays. They go by blocks: `dask.compute` can reorder a mix."""
    if not any(map(is_lazy, data)):
        return data
    (blocks,) = sys.modules["dask"].compute([_delayed(one) if is_lazy(one) else [] for one in data])
    return tuple(
        np.concatenate(parts) if parts else one for one, parts in zip(data, blocks, strict=True)
    )


def _unless_empty(shared: list[Any], empty: Array, X: Any, offset: Any) -> Any:
    return shared[0](X, offset) if X.shape[0] else empty


def take_rows(data: Any, rows: slice | Array) -> Any:
    if isinstance(data, dict):
        return {name: take_rows(column, rows) for name, column in data.items()}
    if isinstance(data, Categories):
        return Categories(data.codes[rows], data.levels)
    return getattr(data, "iloc", data)[rows]


def _lengths(data: Any, pieces: int = 1) -> tuple[Any, ...]:
    """NaN where they are not known yet."""
    if not is_lazy(data):
        return tuple(np.diff(np.linspace(0, row_count(data), pieces + 1).astype(int)).tolist())
    return data.chunks[0] if hasattr(data, "chunks") else (np.nan,) * data.npartitions


def _measured(data: Any) -> tuple[int, ...]:
    import dask

    return dask.compute(*(block.shape[0] for block in _delayed(data)))


def _delayed(data: Any) -> list[Any]:
    # Optimised apart, X and y could get other partitions, or each a shuffle of its own.
    data = data.rechunk({1: -1}) if hasattr(data, "chunks") and data.ndim == 2 else data
    blocks = data.to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else list(blocks.ravel())


def _cut(data: Any, name: str, lengths: tuple[Any, ...]) -> list[Any]:
    import dask

    if data is None or np.isscalar(data):
        return [data] * len(lengths)
    own = _lengths(data)
    if is_lazy(data) and np.isnan(sum(lengths)):
        return _delayed(data)
    own = _measured(data) if np.isnan(sum(own)) else own
    if sum(own) != sum(lengths):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {sum(lengths)} rows, but "
            f"{name} has length {sum(own)}."
        )
    edges = np.cumsum([0, *lengths]).tolist()
    if not is_lazy(data):
        if isinstance(data, Categories):
            data = np.array([*data.levels, None], object)[data.codes]
        return [
            dask.delayed(take_rows(data, slice(a, b)), traverse=False)
            for a, b in itertools.pairwise(edges)
        ]
    if own == lengths:
        return _delayed(data)
    blocks, starts = _delayed(data), np.cumsum([0, *own]).tolist()
    return [
        dask.delayed(_joined)(
            [
                (block, max(a - start, 0), b - start)
                for block, start, stop in zip(blocks, starts, starts[1:], strict=False)
                if start < b and a < stop
            ]
        )
        for a, b in itertools.pairwise(edges)
    ]


def _joined(parts: list[tuple[Any, int, int]]) -> Any:
    return np.concatenate([np.asarray(block)[a:b] for block, a, b in parts] or [np.empty(0)])
