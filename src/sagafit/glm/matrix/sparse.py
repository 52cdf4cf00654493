"""CSR matrices. Columns may come in any order within a row."""

import functools
from typing import Any, Self

import numpy as np
from numba import float64, uint64

from sagafit.glm.matrix.base import Matrix, read_only
from sagafit.jit import Array, Formulas, Team, inline, kernel
from sagafit.jit.intrinsics import flat, prefetch, scratch
from sagafit.jit.threads import cut

Parts = tuple[Array, Array, Array]  # values, their columns, and where each row starts


class Sparse(Matrix):
    """Kernels do not check bounds: the indices must have been validated."""

    def __init__(self, parts: Parts, shape: tuple[int, int], team: Team) -> None:
        values, columns, starts = (np.require(part, requirements=("C", "A")) for part in parts)
        unsigned = columns.view(np.uint32 if columns.itemsize == 4 else np.uint64)
        self.arrays = read_only(values), read_only(unsigned), read_only(starts.astype(np.uint64))
        self.shape, self.stored, self.team = shape, int(starts[-1]), team

    @property
    def layout(self) -> str:
        values, columns, _ = self.arrays
        return f"sparse {values.dtype} int{8 * columns.itemsize}"

    def formulas(self, width: int = 1) -> Formulas:
        values, columns, _ = self.arrays
        # Unrolled loops over classes are worth a kernel of their own on large data only.
        compiled_in = width == 1 or (width <= 32 and self.stored * width > 5_000_000)
        return _formulas(values.dtype.char, columns.itemsize, width if compiled_in else 0)

    def pass_cost(self, width: int) -> float:
        return self.stored * (1.0 + width)

    def block_rows(self) -> int:
        return 64

    def workspace(self, rows: int, width: int) -> tuple[Array, Array]:
        return np.empty(0), np.empty((1, width))

    def has_duplicates(self) -> bool:
        """Whether some row stores a column twice."""
        loop = _count_duplicates(self.formulas())

        def part(start: int, stop: int) -> int:
            return loop(self.arrays, start, stop, np.zeros(self.shape[1], np.uint32))

        return self.team.sum(part, self.shape[0], self.stored) > 0

    def columns(self, kept: Array, entries: int) -> Self:
        values, columns, starts = self.arrays
        loop, n = _select(self.formulas()), self.shape[0]
        renamed = np.full(self.shape[1], len(kept), columns.dtype)
        renamed[kept] = np.arange(len(kept))
        room = min(entries, self.stored) + 1  # the loop writes each entry before it drops it
        parts = np.empty(room, values.dtype), np.empty(room, columns.dtype), np.zeros_like(starts)
        for start, stop in cut(n, self.stored):
            loop(self.arrays, start, stop, renamed, len(kept), parts)
        return type(self)(parts, (n, len(kept)), self.team)


@inline
def _span(X: Parts, i: int) -> tuple[int, int]:
    return X[2][uint64(i)], X[2][uint64(i + 1)]


@inline
def _entry(X: Parts, i: int, position: int) -> tuple[int, float]:
    return uint64(X[1][uint64(position)]), float64(X[0][uint64(position)])


@inline
def _locate(X: Parts, i: int) -> None:
    prefetch(X[2], i)


@inline
def _fetch(X: Parts, i: int) -> None:
    """The start of a row; the hardware follows on from there. Clamping saves a branch."""
    first, last = np.intp(X[2][uint64(i)]), np.intp(X[2][uint64(i + 1)]) - 1
    for ahead in (0, 8, 16, 24, 32):
        prefetch(X[0], min(first + ahead, last))
    for ahead in (0, 16, 32):
        prefetch(X[1], min(first + ahead, last))


@inline
def _load(X: Parts, start: int, stop: int, buffer: Array) -> Parts:
    return X[0], X[1], X[2][start : stop + 1]


@functools.cache
def _formulas(dtype: str, index_size: int, width: int) -> Formulas:
    @inline
    def forward(block: Parts, w: Array, out: Array, spare: Array) -> None:
        K = uint64(width or w.shape[1])
        ws, total = flat(w), scratch(width, spare)
        for i in range(len(block[2]) - 1):
            for k in range(K):
                total[k] = 0.0
            first, last = _span(block, i)
            for position in range(first, last):
                j, value = _entry(block, i, position)
                for k in range(K):
                    total[k] += value * ws[j * K + k]
            for k in range(K):
                out[i, k] = total[k]

    @inline
    def backward(block: Parts, u: Array, out: Array, spare: Array) -> None:
        K = uint64(width or u.shape[1])
        totals, factor = flat(out), scratch(width, spare)
        for i in range(len(block[2]) - 1):
            for k in range(K):
                factor[k] = u[i, k]
            first, last = _span(block, i)
            for position in range(first, last):
                j, value = _entry(block, i, position)
                for k in range(K):
                    totals[j * K + k] += value * factor[k]

    return Formulas(
        span=_span,
        entry=_entry,
        locate=_locate,
        fetch=_fetch,
        load=_load,
        forward=forward,
        backward=backward,
        width=width,
        dtypes=(dtype, index_size),
    )


@kernel
def _count_duplicates(rows: Formulas) -> Any:
    def loop(X: Parts, start: int, stop: int, last_seen: Array) -> int:
        duplicates = 0
        for i in range(start, stop):
            mark = np.uint32(i - start + 1)
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, _ = rows.entry(X, i, position)
                duplicates += last_seen[j] == mark
                last_seen[j] = mark
        return duplicates

    return loop


@kernel
def _select(rows: Formulas) -> Any:
    def loop(X: Parts, start: int, stop: int, renamed: Array, dropped: int, out: Parts) -> None:
        values, columns, starts = out
        end = starts[start]
        for i in range(start, stop):
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                values[end], columns[end] = value, renamed[j]
                end += uint64(renamed[j] != dropped)  # a branch here would be unpredictable
            starts[i + 1] = end

    return loop
