"""Solves with a positive semi-definite matrix, whatever its rank or the scale of its columns."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from sagafit.jit import Array

# Columns that are this close to depending on others, relative to their length, count as dependent.
_GRAM_RESOLUTION = 3e-7
_QR_RESOLUTION = 1e-14


@dataclass(frozen=True)
class Factor:
    """A triangular root for the independent columns, and an orthonormal basis of the null space."""

    root: Array
    independent: Array
    null_space: Array

    @staticmethod
    def of_matrix(matrix: Array) -> "Factor":
        scale = _positive(np.sqrt(matrix.diagonal()))
        scaled = (matrix / scale / scale[:, None]).T
        root, failed = lapack.dpotrf(scaled, lower=True, clean=False)
        if not failed and root.diagonal().min(initial=1) > 1e-4:  # pivoting takes twice as long
            return _factor(root.T, np.arange(len(scale)), len(scale), scale)
        root, order, rank, _ = lapack.dpstrf(scaled, tol=_GRAM_RESOLUTION**2, lower=True)
        return _factor(root.T, order - 1, rank, scale)

    @staticmethod
    def of_root(root: Array) -> "Factor":
        """From any R with RᵀR equal to the matrix."""
        scale = _positive(np.linalg.norm(root, axis=0))
        root, order = scipy.linalg.qr(root / scale, mode="r", pivoting=True)
        return _factor(root, order, int((abs(root.diagonal()) > _QR_RESOLUTION).sum()), scale)

    def solve(self, rhs: Array) -> Array:
        """The shortest solution."""
        solution = np.zeros(len(rhs))
        if len(self.independent):
            half = scipy.linalg.blas.dtrsv(self.root.T, rhs[self.independent], lower=True)
            solution[self.independent] = scipy.linalg.blas.dtrsv(
                self.root.T, half, lower=True, trans=1
            )
        if self.null_space.size:
            solution -= self.null_space @ (solution @ self.null_space)
        return solution


def _positive(scale: Array) -> Array:
    return np.where(scale > 0, scale, 1.0)


def _factor(root: Array, order: Array, rank: int, scale: Array) -> Factor:
    size = len(scale)
    null_space = np.zeros((size, size - rank))
    if rank < size:
        shares = scipy.linalg.solve_triangular(root[:rank, :rank], root[:rank, rank:])
        # Rounding noise here would tie columns of very different scales together.
        null_space[order[:rank]] = -np.where(abs(shares) > 1e-13, shares, 0)
        null_space[order[rank:]] = np.eye(size - rank)
        null_space = np.linalg.qr(null_space / scale[:, None])[0]
    root = np.multiply(root[:rank, :rank], scale[order[:rank]], order="C")
    return Factor(root, order[:rank], null_space)
