"""The non-zero coefficients, with a Cholesky root of their Hessian that follows as they change."""

import math
from typing import Any

import numpy as np
import scipy.linalg
from numba import uint64

from sagafit.jit import Array, inline, kernel


class ActiveSet:
    """It moves `w` in place. The root is damped, so that dependent columns get a long step, which
    ends where one of them reaches zero."""

    def __init__(self, matrix: Array, w: Array) -> None:
        self.matrix, self.w, self.signs = matrix, w, np.sign(w)
        self.members, self.root = np.empty(0, np.intp), np.empty((0, 0))
        self._append(np.flatnonzero(w))

    def walk(self, l1: float, gradient: Array) -> None:
        """Go to the minimum with the signs held. Coefficients that reach zero on the way leave."""
        members, size, done = self.members, len(self.members), False
        residual = gradient[members] + l1 * self.signs[members]
        while not done:  # in short calls, so that Ctrl-C is seen
            size, done = _walk()(
                self.root, members, size, self.w, self.signs, residual, np.empty(size)
            )
        self.members = members[:size]

    def admit(self, violations: Array) -> bool:
        """Let the zeros that are pulled hardest enter. False if there are none."""
        pulled = np.flatnonzero(violations * self.matrix.diagonal())
        if not len(pulled):
            return False
        urgency = violations[pulled] ** 2 / self.matrix.diagonal()[pulled]
        entering = pulled[np.argsort(-urgency)[: 4 + len(self.members) // 8]]
        entering = entering[~np.isin(entering, self.members)]
        self.signs[entering] = -np.sign(violations[entering])
        self._append(entering)
        return len(entering) > 0

    def _append(self, new: Array) -> None:
        if not len(new):
            return
        size, rows = len(self.members), self.matrix[new]
        root = np.zeros((size + len(new),) * 2)
        old = root[:size, :size] = self.root[:size, :size]
        block = rows[:, new]
        if size:
            root[:size, size:] = side = scipy.linalg.blas.dtrsm(
                1.0, old.T, rows[:, self.members].T, lower=True
            )
            block -= side.T @ side
        for damping in 10.0 ** np.arange(-12, 3):
            damped = block + np.diag(damping * self.matrix.diagonal()[new])
            lower, failed = scipy.linalg.lapack.dpotrf(damped.T, lower=True, overwrite_a=True)
            if not failed:
                break
        root[size:, size:] = lower.T
        self.root, self.members = root, np.concatenate([self.members, new])


@inline
def _solve(root: Array, size: int, x: Array) -> None:
    """x ← (rootᵀ·root)⁻¹x, for an upper triangular root."""
    for i in range(size):
        x[i] = solved = x[i] / root[i, i]
        for j in range(uint64(i + 1), uint64(size)):
            x[j] -= solved * root[i, j]
    for i in range(size - 1, -1, -1):
        known = 0.0
        for j in range(uint64(i + 1), uint64(size)):
            known += root[i, j] * x[j]
        x[i] = (x[i] - known) / root[i, i]


@inline
def _delete_column(root: Array, size: int, column: int) -> None:
    """Close the gap, and rotate pairs of rows until the root is triangular again."""
    for i in range(size):
        for j in range(uint64(max(column, i - 1)), uint64(size - 1)):
            root[i, j] = root[i, j + uint64(1)]
    for i in range(column, size - 1):
        length = math.hypot(root[i, i], root[i + 1, i])
        cosine, sine = root[i, i] / length, root[i + 1, i] / length
        for j in range(uint64(i), uint64(size - 1)):
            upper, lower = root[i, j], root[i + 1, j]
            root[i, j], root[i + 1, j] = (
                cosine * upper + sine * lower,
                cosine * lower - sine * upper,
            )


@kernel
def _walk() -> Any:
    def loop(
        root: Array, members: Array, size: int, w: Array, signs: Array, residual: Array, step: Array
    ) -> tuple[int, bool]:
        for _ in range(1 + 10**8 // (size * size + 1)):
            for m in range(size):
                step[m] = -residual[m]
            _solve(root, size, step)
            length, leaving = 1.0, -1
            for m in range(size):
                j = members[m]
                if signs[j] * step[m] < 0 and abs(w[j]) < length * abs(step[m]):
                    length, leaving = abs(w[j] / step[m]), m
            for m in range(size):
                j = members[m]
                moved = w[j] + length * step[m]
                w[j] = moved if m != leaving and moved * signs[j] > 0 else 0.0
                residual[m] *= 1 - length
            if leaving < 0:
                return size, True
            _delete_column(root, size, leaving)
            size -= 1
            for m in range(leaving, size):
                members[m], residual[m] = members[m + 1], residual[m + 1]
        return size, False

    return loop
