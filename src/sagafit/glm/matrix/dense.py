"""Dense matrices in C or Fortran order. Blocks of rows go through BLAS."""

import functools
from typing import Any, Self

import numpy as np
from numba import carray, farray, float64, uint64

from sagafit.glm.matrix.base import Matrix, read_only
from sagafit.jit import Array, Formulas, Team, inline
from sagafit.jit.intrinsics import flat, prefetch


class Dense(Matrix):
    def __init__(self, X: Array, team: Team) -> None:
        self._by_rows = X.flags.c_contiguous or not X.flags.f_contiguous
        self.arrays = read_only(np.require(X, requirements=("C" if self._by_rows else "F", "A")))
        self.shape, self.stored, self.team = (X.shape[0], X.shape[1]), X.size, team
        self._in_place = self._by_rows and X.dtype == np.float64

    @property
    def layout(self) -> str:
        return f"dense {self.arrays.dtype} {'C' if self._by_rows else 'F'}"

    def formulas(self, width: int = 1) -> Formulas:
        return _formulas(self.arrays.dtype.char, self._by_rows, width == 1)

    def pass_cost(self, width: int) -> float:
        return self.stored * (0.4 + 0.2 * width)

    def block_rows(self) -> int:
        # A block should stay in cache from the forward product to the backward one.
        fitting = 2**14 // max(self.shape[1], 1)
        return min(max(fitting, 32 if self._by_rows else 128), 512, self.shape[0])

    def workspace(self, rows: int, width: int) -> tuple[Array, Array]:
        buffer = np.empty(0 if self._in_place else rows * self.shape[1])
        return buffer, np.empty((self.shape[1], width))

    def columns(self, kept: Array, entries: int) -> Self:
        X = self.arrays
        return type(self)(X.take(kept, axis=1) if self._by_rows else X[:, kept], self.team)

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

        return self.team.sum(part, d, n * d * (2 + n / 400))

    @functools.cached_property
    def row_nonzeros(self) -> float:
        some = self.arrays[:: self.shape[0] // 64 + 1]
        return np.count_nonzero(some) / len(some)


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


@inline
def _view(X: Array, start: int, stop: int, buffer: Array) -> Array:
    return X[start:stop]


@inline
def _copy_rows(X: Array, start: int, stop: int, buffer: Array) -> Array:
    source = flat(X[start:stop])
    for m in range((stop - start) * X.shape[1]):
        buffer[m] = source[m]
    return carray(flat(buffer), (stop - start, X.shape[1]))


@inline
def _copy_columns(X: Array, start: int, stop: int, buffer: Array) -> Array:
    block = farray(flat(buffer), (stop - start, X.shape[1]))
    for j in range(X.shape[1]):
        for i in range(stop - start):
            block[i, j] = X[uint64(start + i), j]
    return block


@inline
def _as_vector(array: Array) -> Array:
    return carray(flat(array), array.size)


@inline
def _as_is(array: Array) -> Array:
    return array


@functools.cache
def _formulas(dtype: str, by_rows: bool, single: bool) -> Formulas:
    operand: Any = (
        _as_vector if single else _as_is
    )  # BLAS is quicker on a vector than on one column

    @inline
    def forward(block: Array, w: Array, out: Array, spare: Array) -> None:
        np.dot(block, operand(w), operand(out))

    @inline
    def backward(block: Array, u: Array, out: Array, spare: Array) -> None:
        np.dot(block.T, operand(u), operand(spare))
        total, part = flat(out), flat(spare)
        for m in range(out.size):
            total[m] += part[m]

    return Formulas(
        span=_span,
        entry=_entry,
        locate=_skip,
        fetch=_fetch if by_rows else _skip,
        load=(_view if dtype == "d" else _copy_rows) if by_rows else _copy_columns,
        forward=forward,
        backward=backward,
        width=int(single),
        dtype=dtype,
    )
