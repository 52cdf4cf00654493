"""The free coefficients, with a Cholesky root of their Hessian that follows as they change."""

import math
from typing import Any

import numpy as np
import scipy.linalg
from numba import uint64

from sagafit.glm.linear.curvature.coordinates import follow
from sagafit.jit import Array, inline, kernel
from sagafit.penalties import Penalty


class ActiveSet:
    """It moves `w` in place. The root is damped, so that dependent columns get a long step, which
    ends where one of them reaches a kink or a bound."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.members, self.root = matrix, np.empty(0, np.intp), np.empty((0, 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return ActiveSet, (self.matrix,)  # the root is quicker to rebuild than to send

    def begin(self, w: Array, corner: Penalty) -> None:
        """Start from w, keeping the root if few members change."""
        self.w, self.corner, self.signs = w, corner, np.sign(w)
        free = corner.face(w)[0][:, 0] & (self.matrix.diagonal() > 0)
        leaving, size = np.flatnonzero(~free[self.members]), len(self.members)
        if len(leaving) > 4 + size // 32:
            self.members = self.members[:0]
        elif len(leaving):
            _delete_columns()(self.root, size, leaving)
            self.members = np.delete(self.members, leaving)
        free[self.members] = False
        self._append(np.flatnonzero(free))

    def walk(self, gradient: Array) -> None:
        """Go to the minimum on the face. Coefficients that reach its edge on the way leave.

        The gradient follows, in place.
        """
        before = self.w[:, 0].copy()
        members, size, done = self.members, len(self.members), False
        residual = (gradient + self.corner.l1 * self.signs)[members, 0]
        edges = np.hstack(self.corner.edges(self.signs))
        while not done:  # in short calls, so that Ctrl-C is seen
            size, done = _walk()(
                self.root, members, size, self.w[:, 0], edges, residual, np.empty(size)
            )
        self.members = members[:size]
        follow(self.matrix, gradient[:, 0], before, self.w[:, 0])

    def admit(self, residual: Array) -> bool:
        """Let those that are pulled hardest off a kink or bound enter. False if there are none."""
        violations, diagonal = residual[:, 0], self.matrix.diagonal()
        violations[self.members] = 0
        if not len(pulled := (violations * diagonal).nonzero()[0]):
            return False
        urgency = violations[pulled] ** 2 / diagonal[pulled]
        entering = pulled[np.argsort(-urgency)[: 4 + len(self.members) // 8]]
        at = self.w[entering, 0]
        self.signs[entering, 0] = np.sign(np.where(at == 0, -violations[entering], at))
        self._append(entering)
        return True

    def _append(self, new: Array) -> None:
        if not len(new):
            return
        size, end, rows = len(self.members), len(self.members) + len(new), self.matrix[new]
        if end > len(self.root):
            old, room = self.root[:size, :size], min(end * 5 // 4 + 8, len(self.matrix))
            self.root = np.zeros((room, room))
            self.root[:size, :size] = old
        block = rows[:, new]
        if size:
            side = scipy.linalg.lapack.dtrtrs(self.root[:size].T, rows[:, self.members].T, lower=1)[
                0
            ]
            self.root[:size, size:end] = side
            block -= side.T @ side
        for damping in 10.0 ** np.arange(-12, 3):
            damped = block + np.diag(damping * self.matrix.diagonal()[new])
            lower, failed = scipy.linalg.lapack.dpotrf(damped.T, lower=True, overwrite_a=True)
            if not failed:
                break
        self.root[size:end, size:end] = lower.T
        self.members = np.concatenate([self.members, new])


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
def _delete_columns() -> Any:
    def loop(root: Array, size: int, columns: Array) -> None:
        for done in range(len(columns)):
            _delete_column(root, size - done, columns[-1 - done])

    return loop


@kernel
def _walk() -> Any:
    def loop(
        root: Array, members: Array, size: int, w: Array, edges: Array, residual: Array, step: Array
    ) -> tuple[int, bool]:
        for _ in range(1 + 10**8 // (size * size + 1)):
            for m in range(size):
                step[m] = -residual[m]
            _solve(root, size, step)
            length, leaving = 1.0, -1
            for m in range(size):
                j = members[m]
                room = abs(edges[j, int(step[m] > 0)] - w[j])
                if room < length * abs(step[m]):
                    length, leaving = room / abs(step[m]), m
            for m in range(size):
                j = members[m]
                moved = min(max(w[j] + length * step[m], edges[j, 0]), edges[j, 1])
                w[j] = edges[j, int(step[m] > 0)] if m == leaving else moved
                residual[m] *= 1 - length
            if leaving < 0:
                return size, True
            _delete_column(root, size, leaving)
            size -= 1
            for m in range(leaving, size):
                members[m], residual[m] = members[m + 1], residual[m + 1]
        return size, False

    return loop
