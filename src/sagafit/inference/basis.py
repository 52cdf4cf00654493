"""An orthonormal basis of the columns, from their Gram matrix and, where it is too coarse, rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from sagafit.jit import Array

_RESOLVED = 1e-8  # the least eigenvalue of a scaled Gram matrix that keeps half of its digits


class Basis(NamedTuple):
    """Of a Gram matrix H: vectorsᵀ·H·vectors = I, H·null = 0, and images = H·vectors."""

    vectors: Array
    images: Array
    null: Array


def is_resolved(gram: Array) -> bool:
    """Whether a basis can be found without the rows."""
    lowered = gram.copy()
    lowered.flat[:: len(gram) + 1] *= 1 - 10 * _RESOLVED
    return not lapack.dpotrf(lowered.T, overwrite_a=True, clean=False)[1]


def from_cholesky(gram: Array) -> Basis:
    """Of a matrix that `is_resolved`."""
    root = lapack.dpotrf(gram)[0]
    return Basis(lapack.dtrtri(root)[0], root.T, np.empty((len(gram), 0)))


def orthogonalise(gram: Array, measure: Any, noise: Any) -> Basis:
    """Each round keeps the directions that it resolves, and measures the others on the rows.

    `measure(V)` gives H·V and the diagonal of Vᵀ·H·V. A direction is null if its length is at most
    its `noise`.
    """
    vectors = images = null = np.empty((len(gram), 0))
    rest, products, inner, least = np.eye(len(gram)), gram, gram, _RESOLVED
    while True:
        lengths = np.sqrt(inner.diagonal())
        real = lengths > noise(rest)
        null, lengths = np.hstack([null, rest[:, ~real]]), lengths[real]
        sizes, turn = np.linalg.eigh(inner[np.ix_(real, real)] / lengths / lengths[:, None])
        turn, strong = turn / lengths[:, None], sizes > least
        unit = turn[:, strong] / np.sqrt(sizes[strong])
        vectors = np.hstack([vectors, rest[:, real] @ unit])
        images = np.hstack([images, products[:, real] @ unit])
        if strong.all():
            return Basis(vectors, images, null)
        rest = rest[:, real] @ turn[:, ~strong]
        for _ in range(2):  # Gram-Schmidt: twice is enough
            rest -= vectors @ (vectors.T @ measure(rest)[0])
        products, squares = measure(rest)
        inner, least = rest.T @ products, 0.1  # these products have few digits
        np.fill_diagonal(inner, squares)
