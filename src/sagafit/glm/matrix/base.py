"""Operations on a whole matrix, written once in terms of each format's row formulas."""

import functools
from typing import Any, Self

import numpy as np
from numba import uint64

from sagafit.jit import Array, Formulas, ThreadPool, floats, kernel
from sagafit.jit.intrinsics import at, flat
from sagafit.jit.struct import (
    Code,
    Memory,
    Pointer,
    ShortIndices,
    Struct,
    Table,
    Vector,
    address,
    invoke,
    struct,
)

COUNT, MEAN, SQUARE, LARGEST = range(4)  # the rows of `moments`


@struct
class Matrix(Struct):
    """A read-only matrix. Every product is computed in float64, whatever it stores."""

    n: int
    d: int
    stored: int  # how many entries it holds
    dense: bool
    values: Memory
    indices: Memory
    starts: Memory
    block: int  # how many rows to multiply at a time
    buffer: int  # the floats that a block's product needs
    read_row: Code
    add_moments: Code
    arrays: Any  # what specialised kernels receive as X
    pool: ThreadPool

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.d

    @property
    def layout(self) -> str:
        """How the entries are stored, which affects the last bits of a fit."""
        raise NotImplementedError

    def formulas(self, width: int = 1) -> Formulas:
        """Row operations for kernels, on `width` columns of coefficients.

        open(matrix)                                     its `arrays`, X
        span(X, i)                                       the positions of row i's entries
        entry(X, i, position)                            a column and a value
        locate(X, i), fetch(X, i)                        prefetch where row i is, then the row
        forward(X, start, stop, K, w, out, buffer)       out = X[start:stop]·w
        backward(X, start, stop, K, u, out, buffer)      out += X[start:stop]ᵀ·u
        width                                            the width if it is compiled in, else 0
        """
        raise NotImplementedError

    def pass_cost(self, width: int) -> float:
        """The work of a product with `width` columns, forward and back: roughly nanoseconds."""
        raise NotImplementedError

    def columns(self, kept: Array, entries: int) -> Self:
        """A copy of some columns, given in rising order. They store at most so many entries."""
        raise NotImplementedError

    def on_rows(self, kept: Array) -> Self:
        """A copy of some rows."""
        raise NotImplementedError

    @property
    def row_nonzeros(self) -> float:
        """About how many entries of a row are not zero."""
        return self.stored / self.n

    def products(self, width: int) -> tuple[Code, Code]:
        """The forward and the backward kernel."""
        return _product_codes(self.formulas(width))

    def times(self, w: Array) -> Array:
        """X·w."""
        K, w = w.shape[1], floats(w)
        out, (forward, _) = np.empty((self.n, K)), self.products(K)

        def part(start: int, stop: int) -> None:
            _by_blocks()(self, forward, start, stop, w, out, True)

        self.pool.run(part, self.n, self.pass_cost(K) / 2)
        return out

    def transposed_times(self, u: Array) -> Array:
        """Xᵀ·u."""
        K, u = u.shape[1], floats(u)
        _, backward = self.products(K)

        def part(start: int, stop: int) -> Array:
            out = np.zeros((self.d, K))
            _by_blocks()(self, backward, start, stop, u, out, False)
            return out

        return self.pool.sum(part, self.n, self.pass_cost(K) / 2)

    def moments(self, weights: Array, centre: Array | None = None) -> Array:
        """For each column's stored entries less its centre: the count, Σ weight·x, Σ weight·x²,
        and the largest |x| that has weight."""
        loop, centre = _moments(self.formulas()), _NONE if centre is None else centre

        def part(start: int, stop: int) -> Array:
            out = np.zeros(4 * self.d)
            loop(self, start, stop, weights[start:], centre, out)
            return out.reshape(4, -1) if self.formulas().dense else out.reshape(-1, 4).T

        return functools.reduce(joint_moments, self.pool.map(part, self.n, self.pass_cost(1)))

    def row_norms(self, scales: Array, centre: Array) -> Array:
        """Σⱼ scaleⱼ·(xᵢⱼ − centreⱼ)² over each row's stored entries."""
        loop, out = _row_norms(self.formulas()), np.empty(self.n)
        self.pool.run(
            lambda start, stop: loop(self, start, stop, scales, centre, out),
            self.n,
            self.pass_cost(1) / 2,
        )
        return out


_NONE = np.empty(0)


def joint_moments(first: Array, second: Array) -> Array:
    """Of two parts of the rows."""
    joint = first + second
    joint[..., LARGEST, :] = np.maximum(first[..., LARGEST, :], second[..., LARGEST, :])
    return joint


@functools.cache
def row_codes(rows: Formulas) -> dict[str, Code]:
    return {"read_row": address(_row(rows)), "add_moments": address(_moments(rows))}


@functools.cache
def _product_codes(rows: Formulas) -> tuple[Code, Code]:
    forward, backward = (Formulas(open=rows.open, apply=f) for f in (rows.forward, rows.backward))
    return address(_product(forward)), address(_product(backward))


@kernel
def _product(rows: Formulas) -> Any:
    def loop(
        matrix: Matrix, start: int, stop: int, K: int, by: Pointer, out: Pointer, buffer: Pointer
    ) -> float:
        rows.apply(rows.open(matrix), start, stop, K, by, out, buffer)
        return 0.0

    return loop


@kernel
def _by_blocks() -> Any:
    def loop(
        matrix: Matrix, code: Code, start: int, stop: int, by: Table, out: Table, forward: bool
    ) -> None:
        K = by.shape[1]
        buffer = np.empty(matrix.buffer + K)
        block = matrix.block if matrix.buffer else max(matrix.block, 256)
        for first in range(start, stop, block):
            source, target = at(by, 0 if forward else first * K), at(out, first * K * forward)
            last = min(first + block, stop)
            invoke(code, matrix, first, last, K, source, target, flat(buffer))

    return loop


@kernel
def _row(rows: Formulas) -> Any:
    def loop(matrix: Matrix, i: int, coming: int, columns: ShortIndices, values: Pointer) -> float:
        """Copy row i out, and return its length. A dense row leaves `columns` as 0, 1, 2..."""
        X = rows.open(matrix)
        rows.fetch(X, coming)
        first, last = rows.span(X, i)
        for position in range(first, last):
            j, values[position - first] = rows.entry(X, i, position)
            if not rows.dense:
                columns[position - first] = j
        return float(last - first)

    return loop


@kernel
def _moments(rows: Formulas) -> Any:
    def loop(
        matrix: Matrix, start: int, stop: int, weights: Vector, centre: Vector, sums: Vector
    ) -> float:
        X, out, centred = rows.open(matrix), flat(sums), len(centre) > 0
        # Sparse rows hit columns at random, so they want a column's sums in one cache line.
        across, down = uint64(1 if rows.dense else 4), uint64(matrix.d if rows.dense else 1)
        for i in range(start, stop):
            weight = weights[i - start]
            present = 1.0 if weight > 0 else 0.0
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                value, cell = value - centre[j] if centred else value, j * across
                out[cell] += 1.0
                out[cell + down] += weight * value
                out[cell + down + down] += weight * value * value
                size, largest = present * abs(value), out[cell + down + down + down]
                out[cell + down + down + down] = size if size > largest else largest
        return 0.0

    return loop


@kernel
def _row_norms(rows: Formulas) -> Any:
    def loop(
        matrix: Matrix, start: int, stop: int, scales: Array, centre: Array, out: Array
    ) -> None:
        X = rows.open(matrix)
        for i in range(start, stop):
            total = 0.0
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                total += scales[j] * (value - centre[j]) * (value - centre[j])
            out[i] = total

    return loop


def read_only(array: Array) -> Array:
    """A view that kernels cannot write to. It also gives memory maps the same kernels as arrays."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view
