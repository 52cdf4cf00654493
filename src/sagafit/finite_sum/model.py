"""The default method's quadratic model: a sampled Hessian P, corrected by L-BFGS to a matrix B."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import dsymm
from scipy.linalg.lapack import dpotrf, dpotrs

from sagafit.jit import Array, inline, kernel
from sagafit.jit.blas import axpy, dot

MEMORY = 40  # pairs
_COMPACT_MEMORY = 15  # where each solve costs their number squared
_NO_FACTOR = np.empty((0, 0))


class Model:
    def __init__(self, d: int) -> None:
        self.pairs = np.zeros((2, MEMORY, d))  # a ring of moves s and changes y, with s·y = 1
        self.count = 0
        self.scale = 1.0  # B starts from P/scale
        self.restart(np.ones(d))

    def restart(self, entries: Array) -> None:
        """From P's diagonal, or from all its rows, of which the upper triangle counts."""
        d = self.pairs.shape[2]
        self.matrix = entries.size > d
        self.hessian = entries.reshape(d, d) if self.matrix else entries
        self.diagonal = self.hessian.diagonal().copy() if self.matrix else entries
        self._free: Any = None
        self._factor: Array | None = None

    def add(self, move: Array, change: Array, free: Array | None) -> None:
        factor, free = self._cholesky(free), np.empty(0, int) if free is None else free
        scale = _add()(self.pairs, self.count, move, change, free, factor, self.diagonal)
        if scale:
            # A move along a few steep directions says little of all the others.
            floor = 0.7 * self.scale if self.count and not self.matrix else 0.0
            self.count, self.scale = self.count + 1, max(scale, floor)

    def solve(self, vector: Array, times: float) -> Array:
        """times·B⁻¹·vector."""
        factor = self._cholesky(None)
        return _two_loops()(
            self.pairs, self.count, vector, times, self.scale, factor, self.diagonal
        )

    def compact(self) -> tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]:
        """Functions for B·v, and for a solve with B's free rows and columns.

        B = P/scale − WᵀM⁻¹W (Byrd, Nocedal and Schnabel 1994).
        """
        k = min(self.count, _COMPACT_MEMORY)
        S, Y = self.pairs[:, np.arange(self.count - k, self.count) % MEMORY]
        W, M, products = np.vstack([self._times(S), Y]), -np.eye(2 * k), np.tril(S @ Y.T, -1)
        M[:k, :k], M[:k, k:], M[k:, :k] = W[:k] @ S.T, products, products.T
        inverse = np.linalg.inv(M)

        def solve(vector: Array, free: Array) -> Array:
            own = W[:, free]
            parts = self.scale * np.vstack([own, vector])
            if self.matrix:
                parts = dpotrs(self._cholesky(free).T, parts.T, lower=True)[0].T
            else:
                parts /= self.diagonal[free]
            return parts[-1] + np.linalg.solve(M - own @ parts[:-1].T, own @ parts[-1]) @ parts[:-1]

        return lambda v: self._times(v[None])[0] - inverse @ (W @ v) @ W, solve

    def _times(self, rows: Array) -> Array:
        if self.matrix and len(rows):
            return dsymm(1 / self.scale, self.hessian.T, rows.T, lower=True).T
        return rows * (self.diagonal / self.scale)

    def _cholesky(self, free: Any) -> Array:
        """The upper factor of P, or of its `free` rows and columns."""
        if not self.matrix:
            return _NO_FACTOR
        if self._factor is None or not (free is self._free or np.array_equal(free, self._free)):
            part = self.hessian if free is None else self.hessian[free][:, free]
            factor, failed = dpotrf(part.T, lower=True, clean=False)
            self._free, self._factor = free, np.diag(part.diagonal() ** 0.5) if failed else factor.T
        return self._factor


@inline
def _forward(factor: Array, vector: Array) -> None:
    for j in range(len(factor)):
        vector[j] /= factor[j, j]
        axpy(len(vector) - j - 1, -vector[j], factor[j, j + 1 :], vector[j + 1 :])


@kernel
def _add() -> Any:
    def loop(
        pairs: Array, count: int, s: Array, y: Array, free: Array, factor: Array, diagonal: Array
    ) -> float:
        """Store the pair, and return the scale s·y/(y·P⁻¹y); or 0, if there is none."""
        d, part, size = len(s), np.empty(len(free) or len(s)), 0.0
        for j in range(len(part)):
            k = free[j] if len(free) else j
            part[j], size = y[k], size + y[k] * y[k] / diagonal[k]
        if len(factor):
            _forward(factor, part)
            size = dot(len(part), part, part)
        curvature = dot(d, s, y)
        if not 0 < curvature / size < math.inf:
            return 0.0
        slot, share = count % pairs.shape[1], 1 / math.sqrt(curvature)
        for j in range(d):
            pairs[0, slot, j], pairs[1, slot, j] = share * s[j], share * y[j]
        return curvature / size

    return loop


@kernel
def _two_loops() -> Any:
    def loop(
        pairs: Array,
        count: int,
        given: Array,
        times: float,
        scale: float,
        factor: Any,
        diagonal: Any,
    ) -> Array:
        _, memory, d = pairs.shape
        first, shares, vector = max(count - memory, 0), np.empty(memory), np.zeros(d)
        axpy(d, times, given, vector)
        for turn in range(count - 1, first - 1, -1):
            k = turn % memory
            shares[k] = dot(d, pairs[0, k], vector)
            axpy(d, -shares[k], pairs[1, k], vector)
        for j in range(d):
            vector[j] *= scale if len(factor) else scale / diagonal[j]
        _forward(factor, vector)
        for j in range(len(factor) - 1, -1, -1):
            later = dot(d - j - 1, factor[j, j + 1 :], vector[j + 1 :])
            vector[j] = (vector[j] - later) / factor[j, j]
        for turn in range(first, count):
            k = turn % memory
            axpy(d, shares[k] - dot(d, pairs[1, k], vector), pairs[0, k], vector)
        return vector

    return loop
