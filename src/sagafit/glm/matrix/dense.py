"""Dense matrices in C or Fortran order. Blocks of rows go through BLAS."""

import functools
from typing import Any, Self

import numpy as np
from numba import carray, farray, float64, uint64

from sagafit.glm.matrix.base import Matrix, read_only, row_codes
from sagafit.jit import Array, Formulas, ThreadPool, inline, store
from sagafit.jit.blas import N, T, dgemm, dgemv
from sagafit.jit.intrinsics import at, prefetch
from sagafit.jit.struct import Pointer


class Dense(Matrix):
    def __init__(self, X: Array, pool: ThreadPool) -> None:
        flags, (n, d) = X.flags, X.shape
        self._by_rows = flags.c_contiguous or not flags.f_contiguous
        if not (flags.forc and flags.aligned):
            X, given = store.empty(X.shape, X.dtype, "C" if self._by_rows else "F"), X
            X[...] = given
        self._formulas = _formulas(X.dtype.type, self._by_rows)
        # A block should stay in cache from the forward product to the backward one.
        block = min(max(2**15 // (d + 1), 32 if self._by_rows else 128), 512, n)
        buffer = 0 if X.itemsize == 8 else block * d
        codes = row_codes(self._formulas)
        super().__init__(n=n, d=d, stored=n * d, values=X, block=block, buffer=buffer, **codes)
        self.dense, self.arrays, self.pool = True, read_only(X), pool

    @property
    def layout(self) -> str:
        return f"dense {self.arrays.dtype} {'C' if self._by_rows else 'F'}"

    def formulas(self, width: int = 1) -> Formulas:
        return self._formulas

    def pass_cost(self, width: int) -> float:
        return self.stored * (0.15 + 0.15 * width)

    def columns(self, kept: Array, entries: int) -> Self:
        X = self.arrays
        out = store.empty((self.n, len(kept)), X.dtype, "C" if self._by_rows else "F")
        source, axis, target = (X, 1, out) if self._by_rows else (X.T, 0, out.T)
        source.take(kept, axis, target, "clip")  # "raise" would buffer the output
        return type(self)(out, self.pool)

    def on_rows(self, kept: Array) -> Self:
        return type(self)(self.arrays[kept], self.pool)

    def row_products(self, centre: Array, scales: Array) -> Array:
        """The inner products of the rows (x − centre)·scale."""
        X, (n, d) = self.arrays, self.shape
        scales, width = np.broadcast_to(scales, d), max(2**17 // n, 256)

        def part(start: int, stop: int) -> Array:
            out = np.zeros((n, n))
            for first in range(start, stop, width):
                some = slice(first, min(first + width, stop))
                block = X[:, some] - centre[some]
                block *= scales[some]
                out += block @ block.T
            return out

        return self.pool.sum(part, d, n * d * (2 + n / 400))

    @functools.cached_property
    def row_nonzeros(self) -> float:
        some = self.arrays[:: self.n // min(64, 2**16 // self.d + 4) + 1]
        return np.count_nonzero(some) / len(some) if self.stored > 10**5 else self.d


@inline
def _span(X: Array, i: int) -> tuple[int, int]:
    return uint64(0), uint64(X.shape[1])


@inline
def _entry(X: Array, i: int, position: int) -> tuple[int, float]:
    return uint64(position), float64(X[uint64(i), uint64(position)])


@inline
def _skip(X: Array, i: int) -> None:
    pass


@inline
def _fetch(X: Array, i: int) -> None:
    for j in range(0, min(X.shape[1], 64), 8):
        prefetch(X, i * X.shape[1] + j)


@functools.cache
def _formulas(dtype: type, by_rows: bool) -> Formulas:
    view = carray if by_rows else farray

    @inline
    def open(matrix: Matrix) -> Array:
        return view(matrix.values, (matrix.n, matrix.d), dtype)

    @inline
    def in_place(X: Array, start: int, stop: int, buffer: Pointer) -> tuple[Pointer, int]:
        """Some rows as a Fortran matrix, which is their transpose if X is in C order."""
        n, d = X.shape
        return at(X, start * d if by_rows else start), max(d, 1) if by_rows else n

    @inline
    def converted(X: Array, start: int, stop: int, buffer: Pointer) -> tuple[Pointer, int]:
        source, stride = in_place(X, start, stop, buffer)
        lines, length = (1, (stop - start) * X.shape[1]) if by_rows else (X.shape[1], stop - start)
        for line in range(lines):
            for m in range(length):
                buffer[line * length + m] = source[line * stride + m]
        return buffer, stride if by_rows else length

    load: Any = in_place if dtype is np.float64 else converted

    @inline
    def forward(
        X: Array, start: int, stop: int, K: int, w: Pointer, out: Pointer, buffer: Pointer
    ) -> None:
        (block, stride), count, d = load(X, start, stop, buffer), stop - start, X.shape[1]
        if K > 1:
            dgemm(N, N if by_rows else T, K, count, d, 1.0, w, K, block, stride, 0.0, out, K)
        elif by_rows:
            dgemv(T, d, count, 1.0, block, stride, w, 1, 0.0, out, 1)
        else:
            dgemv(N, count, d, 1.0, block, stride, w, 1, 0.0, out, 1)

    @inline
    def backward(
        X: Array, start: int, stop: int, K: int, u: Pointer, out: Pointer, buffer: Pointer
    ) -> None:
        (block, stride), count, d = load(X, start, stop, buffer), stop - start, X.shape[1]
        if K > 1:
            dgemm(N, T if by_rows else N, K, d, count, 1.0, u, K, block, stride, 1.0, out, K)
        elif by_rows:
            dgemv(N, d, count, 1.0, block, stride, u, 1, 1.0, out, 1)
        else:
            dgemv(T, count, d, 1.0, block, stride, u, 1, 1.0, out, 1)

    return Formulas(
        open=open,
        span=_span,
        entry=_entry,
        locate=_skip,
        fetch=_fetch if by_rows else _skip,
        forward=forward,
        backward=backward,
        width=0,
        dense=True,
    )
