"""A matrix as NumPy and SciPy see it."""

from typing import Any

import scipy.sparse

from sagafit.glm.matrix.base import Matrix


def as_array(matrix: Matrix) -> Any:
    """An array or a CSR array. It shares the matrix's entries."""
    if matrix.dense:
        return matrix.arrays
    values, columns, starts = matrix.arrays
    kind = f"i{columns.itemsize}"
    starts = starts.astype(kind if matrix.stored < 2**31 else "i8")
    return scipy.sparse.csr_array((values, columns.view(kind), starts), matrix.shape)
