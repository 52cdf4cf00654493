"""CSR matrices. Columns may come in any order within a row."""

import functools
from typing import Any, Self

import numpy as np
from numba import carray, float64, uint64

from sagafit.glm.matrix.base import Matrix, read_only, row_codes
from sagafit.jit import Array, Formulas, ThreadPool, inline, kernel, store
from sagafit.jit.intrinsics import prefetch, scratch
from sagafit.jit.struct import Pointer
from sagafit.jit.threads import cut

Parts = tuple[Array, Array, Array]  # values, their columns, and where each row starts


class Sparse(Matrix):
    """Kernels do not check bounds: the indices must have been validated."""

    def __init__(self, parts: Parts, shape: tuple[int, int], pool: ThreadPool) -> None:
        values, columns, starts = (np.require(part, requirements=("C", "A")) for part in parts)
        unsigned = columns.view(np.uint32 if columns.itemsize == 4 else np.uint64)
        starts = starts.astype(np.uint64)
        super().__init__(n=shape[0], d=shape[1], stored=int(starts[-1]), block=256)
        self.values, self.indices, self.starts = values, unsigned, starts
        self.arrays, self.pool = tuple(map(read_only, (values, unsigned, starts))), pool
        super().__init__(**row_codes(self.formulas()))

    @property
    def layout(self) -> str:
        values, columns, _ = self.arrays
        return f"sparse {values.dtype} int{8 * columns.itemsize}"

    def formulas(self, width: int = 1) -> Formulas:
        values, columns, _ = self.arrays
        # Unrolled loops over classes are worth a kernel of their own on large data only.
        compiled_in = width == 1 or (width <= 32 and self.stored * width > 5_000_000)
        return _formulas(values.dtype.type, columns.dtype.type, width if compiled_in else 0)

    def pass_cost(self, width: int) -> float:
        return self.stored * (0.7 + 0.5 * width)

    def has_duplicates(self) -> bool:
        """Whether some row stores a column twice."""
        loop = _count_duplicates(self.formulas())

        def part(start: int, stop: int) -> int:
            return loop(self.arrays, start, stop, np.zeros(self.shape[1], np.uint32))

        return self.pool.sum(part, self.shape[0], self.stored) > 0

    def columns(self, kept: Array, entries: int) -> Self:
        values, columns, starts = self.arrays
        loop, n = _select(self.formulas()), self.shape[0]
        renamed = np.full(self.shape[1], len(kept), columns.dtype)
        renamed[kept] = np.arange(len(kept))
        room = min(entries, self.stored) + 1  # the loop writes each entry before it drops it
        parts: Any = (
            *(store.empty((room,), own.dtype) for own in (values, columns)),
            np.zeros_like(starts),
        )
        for start, stop in cut(n, self.stored):
            loop(self.arrays, start, stop, renamed, len(kept), parts)
        return type(self)(parts, (n, len(kept)), self.pool)

    def on_rows(self, kept: Array) -> Self:
        values, columns, starts = self.arrays
        firsts, lasts = starts[kept].astype(np.intp), starts[kept + 1].astype(np.intp)
        ends = np.append(0, (lasts - firsts).cumsum())
        places = np.repeat(firsts - ends[:-1], lasts - firsts) + np.arange(ends[-1])
        return type(self)((values[places], columns[places], ends), (len(kept), self.d), self.pool)

    def by_columns(self) -> Parts:
        """A copy in CSC form: float64 values, their rows, and where each column starts."""
        out = (
            store.empty((self.stored,)),
            store.empty((self.stored,), np.uint32),
            np.zeros(self.d + 2, np.int64),
        )
        _transpose(self.formulas())(self, *out)
        return out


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


@functools.cache
def _formulas(dtype: type, index_type: type, width: int) -> Formulas:
    @inline
    def open(matrix: Matrix) -> Parts:
        return (
            carray(matrix.values, matrix.stored, dtype),
            carray(matrix.indices, matrix.stored, index_type),
            carray(matrix.starts, matrix.n + 1, np.uint64),
        )

    @inline
    def forward(
        X: Parts, start: int, stop: int, K: int, w: Pointer, out: Pointer, buffer: Pointer
    ) -> None:
        classes, total = uint64(width or K), scratch(width, buffer)
        for i in range(start, stop):
            for k in range(classes):
                total[k] = 0.0
            first, last = _span(X, i)
            for position in range(first, last):
                j, value = _entry(X, i, position)
                for k in range(classes):
                    total[k] += value * w[j * classes + k]
            for k in range(classes):
                out[uint64(i - start) * classes + k] = total[k]

    @inline
    def backward(
        X: Parts, start: int, stop: int, K: int, u: Pointer, out: Pointer, buffer: Pointer
    ) -> None:
        classes, factor = uint64(width or K), scratch(width, buffer)
        for i in range(start, stop):
            for k in range(classes):
                factor[k] = u[uint64(i - start) * classes + k]
            first, last = _span(X, i)
            for position in range(first, last):
                j, value = _entry(X, i, position)
                for k in range(classes):
                    out[j * classes + k] += value * factor[k]

    return Formulas(
        open=open,
        span=_span,
        entry=_entry,
        locate=_locate,
        fetch=_fetch,
        forward=forward,
        backward=backward,
        width=width,
        dense=False,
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


@kernel
def _transpose(rows: Formulas) -> Any:
    def loop(matrix: Matrix, values: Array, indices: Array, starts: Array) -> None:
        """A counting sort. `starts` has a spare entry, so that each cursor ends as a start."""
        X = rows.open(matrix)
        for j in X[1]:
            starts[j + uint64(2)] += 1
        for j in range(2, len(starts)):
            starts[j] += starts[j - 1]
        for i in range(matrix.n):
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                cursor = uint64(starts[j + uint64(1)])
                values[cursor], indices[cursor] = value, i
                starts[j + uint64(1)] += 1

    return loop
