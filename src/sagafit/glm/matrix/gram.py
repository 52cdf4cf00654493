"""Weighted Gram matrices of the rows (x − shift, 1)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
from numba import uint64

from sagafit.glm.matrix.base import Matrix
from sagafit.jit import Array, Formulas, kernel
from sagafit.jit.intrinsics import flat


def gram(matrix: Matrix, rows: Array, weights: Array, shift: Array) -> Array:
    """Σ weight·(x − shift, 1)(x − shift, 1)ᵀ over `rows`, for each column of `weights`.

    The weights in a column share one sign. A sparse column with a shift must be stored in full.
    """
    size, count = matrix.shape[1] + 1, weights.shape[1]
    by_pairs, by_blas, by_products = _row_costs(matrix, count)

    def scatter(start: int, stop: int) -> Array:
        half = np.zeros((size, size, count))
        _scatter(matrix.formulas(), _SINGLE if count == 1 else _SEVERAL)(
            matrix.arrays,
            rows[start:stop],
            weights[start:stop],
            shift,
            np.empty(size, np.uint64),
            np.empty(size),
            half,
        )
        return half

    def multiply(start: int, stop: int) -> Array:
        out = np.zeros((count, size, size))
        for total, weight in zip(out, weights[start:stop].T, strict=True):
            for block in _blocks(matrix, rows[start:stop], abs(weight), shift):
                total += block.T @ block
            total *= -1 if weight.sum() < 0 else 1
        return out

    def multiply_products(start: int, stop: int) -> Array:
        """For many small matrices: the products of a row's entries serve them all."""
        out, first = np.zeros((count, size * size)), start
        for block in _blocks(matrix, rows[start:stop], np.ones(stop - start), shift, length=256):
            products = np.einsum("ij,ik->ijk", block, block).reshape(len(block), -1)
            out += weights[first : first + len(block)].T @ products
            first += len(block)
        return out.reshape(count, size, size)

    if by_products < min(by_blas, by_pairs):
        return matrix.team.sum(multiply_products, len(rows), len(rows) * by_products)
    if by_blas < by_pairs:
        return matrix.team.sum(multiply, len(rows), len(rows) * by_blas)
    half = matrix.team.sum(scatter, len(rows), len(rows) * by_pairs).transpose(2, 0, 1)
    return half + half.transpose(0, 2, 1)


def gram_root(matrix: Matrix, weights: Array, shift: Array) -> Array:
    """A triangular R with RᵀR the Gram matrix of (1, x − shift). QR keeps twice as many digits."""
    size = matrix.shape[1] + 1
    root = np.zeros((size, size))
    for block in _blocks(matrix, np.arange(len(weights)), weights, shift):
        root = scipy.linalg.lapack.dtpqrt(
            0, min(size, 32), root, block[:, np.arange(-1, size - 1)]
        )[0]
    return root


def gram_row_cost(matrix: Matrix, count: int) -> float:
    """The work that each row adds to `count` Gram matrices."""
    return min(_row_costs(matrix, count))


def _row_costs(matrix: Matrix, count: int) -> tuple[float, float, float]:
    """Nanoseconds a row, roughly, in each of the three ways."""
    size = matrix.shape[1] + 1
    pairs = (matrix.row_nonzeros + 1) ** 2 / 2
    by_pairs = matrix.stored / matrix.shape[0] + pairs * (1 if count == 1 else 3 + count / 4)
    return by_pairs, count * (5 + size + size * size / 40), 20 + size * size * (1 + count / 28)


def _blocks(
    matrix: Matrix, rows: Array, weights: Array, shift: Array, length: int = 0
) -> Iterator[Array]:
    """Dense blocks of the rows √weight·(x − shift, 1). Each overwrites the last."""
    size, expand = len(shift) + 1, _expand(matrix.formulas())
    length, roots = length or max(512, 2**15 // size), np.sqrt(weights)
    block = np.zeros((min(length, len(rows)), size))
    for start in range(0, len(rows), length):
        some = rows[start : start + length]
        expand(matrix.arrays, some, roots[start:], shift, block)
        yield block[: len(some)]


_SINGLE, _SEVERAL = Formulas(count=1), Formulas(count=0)


@kernel
def _expand(rows: Formulas) -> Any:
    def loop(X: Any, chosen: Array, roots: Array, shift: Array, out: Array) -> None:
        for m in range(len(chosen)):
            rows.fetch(X, chosen[min(m + 4, len(chosen) - 1)])
            root, (first, last) = roots[m], rows.span(X, chosen[m])
            if last - first < uint64(len(shift)):
                for column in range(len(shift)):
                    out[m, column] = 0.0
            for position in range(first, last):
                j, value = rows.entry(X, chosen[m], position)
                out[m, j] = root * (value - shift[j])
            out[m, len(shift)] = root

    return loop


@kernel
def _scatter(rows: Formulas, matrices: Formulas) -> Any:
    def loop(
        X: Any, chosen: Array, weights: Array, shift: Array, at: Array, values: Array, half: Array
    ) -> None:
        """Add each pair of a row's non-zeros once: the Gram matrix is half + halfᵀ."""
        count, size = uint64(matrices.count or weights.shape[1]), uint64(len(shift) + 1)
        for m in range(len(chosen)):
            rows.fetch(X, chosen[min(m + 4, len(chosen) - 1)])
            found = uint64(0)
            first, last = rows.span(X, chosen[m])
            for position in range(first, last):
                j, value = rows.entry(X, chosen[m], position)
                at[found], values[found] = j, value - shift[j]
                found += uint64(value != shift[j])
            at[found], values[found] = len(shift), 1.0
            out, weight, base = flat(half), flat(weights), uint64(m) * count
            for a in range(found + uint64(1)):
                left, line = values[a], at[a] * size
                for c in range(count):
                    out[(line + at[a]) * count + c] += 0.5 * left * left * weight[base + c]
                for b in range(a):
                    product, cell = left * values[b], (line + at[b]) * count
                    for c in range(count):
                        out[cell + c] += product * weight[base + c]

    return loop
