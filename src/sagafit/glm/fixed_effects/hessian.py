"""The sparse Hessian, and its solver.

The diagonal and the dense columns are eliminated exactly. Conjugate gradients solve the Schur
complement in the rest, so one large factor needs no iteration.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse
from numba import uint64

from sagafit.glm.fixed_effects.layout import DIAGONAL, Layout
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SHIFT
from sagafit.jit import Array, kernel

_FLAT = 1e-12  # the share of a raw curvature that may be rounding
_RIDGE = 1e-13  # keeps conjugate gradients from running off along a null direction
_FORMING = (
    5  # the cost of a term of a sparse matrix product, against one of a product with a vector
)
_MOST_PRODUCTS = 20_000


class SparseHessian:
    """It is about shifted columns. Vectors have a row for each column, then the intercept."""

    def __init__(self, problem: Problem, layout: Layout, block: Array, pairs: Any) -> None:
        """The last two are the sums of what `assembly.parts` gives."""
        self.layout, self.shift = layout, problem.design.table[SHIFT]
        self.block, self.pairs, dense = block[:, :-1].copy(), pairs, layout.dense
        self.corner, self.diagonal = self.block[dense], block[:, -1].copy()
        self.block[dense] = 0.0  # it now couples the dense columns with the others
        own = (layout.places == DIAGONAL) & (self.diagonal > 1e-290)
        self.inverse = np.divide(1, self.diagonal, out=np.zeros(len(own)), where=own)[:, None]

    def shifted(self, gradients: Array) -> Array:
        return gradients - self.shift[:, None] * gradients[-1]

    def unshifted(self, steps: Array) -> Array:
        steps = steps.copy()
        steps[-1] -= self.shift @ steps
        return steps

    def times(self, v: Array) -> Array:
        _, dense, rest, _ = self.layout
        out = self.block @ v[dense]
        out += self.diagonal[:, None] * v
        if len(rest):
            out += self.pairs @ v[rest]
            out[rest] += self.pairs.T @ v
        out[dense] = self.corner @ v[dense] + self.block.T @ v
        return out

    @functools.cached_property
    def _eliminated(self) -> tuple[Array, Array]:
        """Q, with Q·Qᵀ the inverse of the dense columns' Schur complement, and its coupling."""
        scaled, scales = self.inverse * self.block, (self.corner.diagonal() + 1e-300) ** -0.5
        schur = self.corner - self.block.T @ scaled
        sizes, axes = np.linalg.eigh(schur * scales * scales[:, None])
        root = scales[:, None] * axes[:, sizes > _FLAT] / np.sqrt(sizes[sizes > _FLAT])
        return root, (self.block[self.layout.rest] - self.pairs.T @ scaled) @ root

    def dense_basis(self) -> Array:
        """V, such that the inverse is V·Vᵀ plus the diagonal `inverse` if there is no rest."""
        root = self._eliminated[0]
        vectors = -self.inverse * (self.block @ root)
        vectors[self.layout.dense] = root
        return vectors

    def solve(self, g: Array, accuracy: float, pool: Any = None) -> Array:
        """A solution for each column of g. `accuracy` is relative, in the residual."""
        (_, dense, rest, _), (root, coupling) = self.layout, self._eliminated
        first = self.inverse * g
        along = root.T @ (g[dense] - self.block.T @ first)
        known = np.einsum("jk,jk->k", g, first) + (along**2).sum(axis=0)
        rests = g[rest] - self.pairs.T @ first - coupling @ along
        if rests.size:
            rests = self._iterated(rests, known, accuracy, pool)
        along = root @ (along - coupling.T @ rests)
        v = first - self.inverse * (self.pairs @ rests + self.block @ along)
        v[rest], v[dense] = rests, along
        return v

    def _iterated(self, g: Array, known: Array, accuracy: float, pool: Any) -> Array:
        pairs, rest = self.pairs, self.layout.rest
        squares = scipy.sparse.csr_array((pairs.data**2, pairs.indices, pairs.indptr), pairs.shape)
        left = self.diagonal[rest] - squares.T @ self.inverse[:, 0]
        kept = left > _FLAT * self.diagonal[rest] + 1e-290  # else the diagonal columns span it
        scales = np.divide(1, left, out=np.zeros(len(left)), where=kept)
        # Forming the complement pays once the iterations have cost as much.
        patience = _FORMING * np.sum(np.diff(pairs.indptr) ** 2.0) // max(pairs.nnz, 1)
        patience *= "_complement" not in vars(self)
        tasks = [(*own, scales, accuracy, patience) for own in zip(g.T, known, strict=True)]
        if pool is None or pairs.nnz < 50_000:
            return np.column_stack([self._conjugate_gradients(*task) for task in tasks])
        return np.column_stack(pool.each(self._conjugate_gradients, tasks))

    @functools.cached_property
    def _complement(self) -> Any:
        """What `_schur_product` multiplies by, if that is smaller, as where levels mix badly."""
        among, scaled = self.pairs[self.layout.rest], self.pairs * self.inverse
        matrix = among + among.T - self.pairs.T @ scaled
        return matrix if matrix.nnz < 2 * self.pairs.nnz else None

    def _conjugate_gradients(
        self, g: Array, known: float, scales: Array, accuracy: float, patience: float
    ) -> Array:
        pairs, rest, coupling = self.pairs, self.layout.rest, self._eliminated[1]
        diagonal, weights = (1 + _RIDGE) * self.diagonal[rest], -self.inverse[:, 0]
        arrays = pairs.data, pairs.indices, pairs.indptr, self.layout.places, weights
        v, residual, direction = np.zeros(len(g)), g.copy(), scales * g
        size = residual @ direction
        goal = accuracy**2 * (known + size)
        for turn in range(_MOST_PRODUCTS):
            if not size > goal:
                break
            image = diagonal * direction - coupling @ (direction @ coupling)
            if turn >= patience and self._complement is not None:
                image += self._complement @ direction
            else:
                _schur_product()(*arrays, direction, image)
            if not (curvature := direction @ image) > 0:
                break
            v += size / curvature * direction
            residual -= size / curvature * image
            before, size = size, residual**2 @ scales
            direction = scales * residual + size / before * direction
        return v


@kernel
def _schur_product() -> Any:
    def loop(
        values: Array,
        columns: Array,
        starts: Array,
        places: Array,
        weights: Array,
        v: Array,
        out: Array,
    ) -> None:
        """Add what the pairs give. Each of their rows is read once, for both of its uses."""
        for j in range(len(places)):
            first, last, total = uint64(starts[j]), uint64(starts[j + 1]), 0.0
            for m in range(first, last):
                total += values[m] * v[uint64(columns[m])]
            factor = weights[j] * total
            if places[j] < DIAGONAL:
                out[-2 - places[j]] += total
                factor = v[-2 - places[j]]
            for m in range(first, last):
                out[uint64(columns[m])] += values[m] * factor

    return loop
