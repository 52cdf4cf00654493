"""A matrix as SciPy sees it, and a few of its rows at a time."""

from typing import Any

import numpy as np
import scipy.sparse

from sagafit.glm.matrix.base import Matrix
from sagafit.jit import Array, kernel
from sagafit.jit.intrinsics import at, flat, keep
from sagafit.jit.struct import Code, Table, invoke


def as_csr(matrix: Matrix) -> Any:
    """Of a sparse matrix, whose entries it shares."""
    values, columns, starts = matrix.arrays
    kind = f"i{columns.itemsize}"
    starts = starts.astype(kind if matrix.stored < 2**31 else "i8")
    return scipy.sparse.csr_array((values, columns.view(kind), starts), matrix.shape)


def predicted(matrix: Matrix, start: int, stop: int, x: Array) -> Array:
    """(X, 1)·x on these rows. x is in C order."""
    out = np.empty((stop - start, x.shape[1]))
    if out.size:
        _predict()(matrix, matrix.products(x.shape[1])[0], start, x, out)
    return out


@kernel
def _predict() -> Any:
    def loop(matrix: Matrix, code: Code, start: int, x: Table, out: Table) -> None:
        (n, K), intercept = out.shape, at(x, matrix.d * x.shape[1])
        buffer = np.empty(matrix.buffer + K)
        for first in range(0, n, matrix.block):
            last, target = min(first + matrix.block, n), at(out, first * K)
            invoke(code, matrix, start + first, start + last, K, flat(x), target, flat(buffer))
            for i in range(last - first):
                for k in range(K):
                    target[i * K + k] += intercept[k]
        keep(buffer)

    return loop
