"""The rank and the null space of X, and a bound on a gradient's length under the inverse Hessian.

Given the pivot rows, only the directions of the free columns need a Gram matrix.
"""

import math
from typing import Any

import numpy as np

from sagafit.glm.certificate.basis import Basis
from sagafit.glm.fixed_effects import assembly
from sagafit.glm.fixed_effects.hessian import SparseHessian
from sagafit.glm.fixed_effects.layout import MOST_DENSE, Layout, layout_of
from sagafit.glm.fixed_effects.pivots import Pivots, joined, peeled
from sagafit.glm.matrix.views import as_csr
from sagafit.glm.problem import Problem, add_up
from sagafit.glm.rows import ENERGY, FAILURES, LARGEST, MULTIPLY, Rows, error
from sagafit.jit import Array

_LIGHT = 1e-4  # against its column's mean, the curvature of a row that is no pivot
_ROOM = 2**24  # numbers in the mixes
_APART = 64  # free columns; more of them are first tried in random mixes


class Echelon(Basis):
    """A basis of the directions that move no pivot row. Its entries are mixes of free columns.

    Attributes:
        lifts: Each entry as a change of all the shifted columns.
        spans: Whether the entries reach all that the free columns can move.
        whole: Whether each free column is an entry, so that no null direction is missing.
    """

    def __init__(self, rows: Rows, hessian: SparseHessian, pivots: Pivots) -> None:
        self.pivots, self.hessian = pivots, hessian
        layout, diagonal = hessian.layout, hessian.diagonal
        free = (layout.places < 0) & (diagonal > 0)
        free[pivots.columns] = free[-1] = False
        total, dense, rng = int(free.sum()), len(layout.dense), np.random.default_rng(0)
        most = min(MOST_DENSE, _ROOM // len(free))
        for count in (total if total <= _APART else 4, min(_APART, most), most):
            whole = count >= total  # else whole numbers keep null directions exact
            mixes = np.eye(total) if whole else rng.integers(-(2**20), 2**20, (total, count))
            self.lifts = self._lifted(free, mixes)
            self.images = hessian.times(self.lifts)
            gram = self.lifts.T @ self.images
            sizes = np.einsum("j,jk,jk->k", diagonal, self.lifts, self.lifts)
            mixed = gram[dense:, dense:] / np.sqrt(np.outer(sizes[dense:], sizes[dense:]) + 1e-300)
            self.whole, self.spans = whole, whole or np.linalg.eigvalsh(mixed)[0] < 1e-14
            if self.spans:
                break
        super().__init__(np.arange(len(gram)), rows, gram, sizes, *np.zeros((2, len(gram))))

    def _lifted(self, free: Array, mixes: Array) -> Array:
        """A direction for each dense column and for each mix, and at least one."""
        dense, count = self.hessian.layout.dense, mixes.shape[1]
        lifts = np.zeros((len(free), max(len(dense) + count, 1)))
        lifts[dense, np.arange(len(dense))] = 1.0
        lifts[free, len(dense) : len(dense) + count] = mixes
        intercepts = lifts[-1].copy()
        lifts[-1] -= self.hessian.shift[dense] @ lifts[dense]  # the pivot rows are not shifted
        self.pivots.complete(lifts)
        lifts[-1] = intercepts
        return lifts

    @property
    def rank(self) -> int:
        return len(self.pivots.columns) + self.vectors.shape[1]

    def null_directions(self) -> Array:
        """In the columns as they are stored. Those without curvature are null too, each alone."""
        return self.hessian.unshifted(self.lifts @ self.null_space())

    def bound(self, rows: Rows, gradient: Array) -> tuple[float, float]:
        """The length of a change of the rows' slopes that cancels the last evaluation's gradient,
        whatever its rounding, and the most that this moves a prediction."""
        hessian, weights, entries = self.hessian, self.pivots.weights, np.arange(rows.d + 1)
        if not self.spans or gradient[:-1][hessian.diagonal[:-1] == 0].any():
            return math.inf, math.inf
        noise, gradient = error(rows, rows.sums, entries, entries), hessian.shifted(gradient)[:, 0]
        noise = noise + abs(hessian.shift) * noise[-1]
        precise, rows.precise, self.null = rows.precise, True, []
        try:
            # Only a truly null mix shows that the mixes miss nothing.
            if not self.refine(rows) or (self.refined and not self.whole):
                return math.inf, math.inf
        finally:
            rows.precise = precise
        for direction in (self.lifts @ null for null in self.null):  # it must gain nothing
            if abs(gradient @ direction) > 2 * noise @ abs(direction):
                return math.inf, math.inf
        # A step in the basis comes first. The factor covers the basis's own rounding.
        vectors, images = self.lifts @ self.vectors, self.images @ self.vectors
        along = abs(gradient @ vectors)
        lengths = 1.5 * (along + noise @ np.abs(vectors, out=vectors))
        left = abs(gradient) + noise + np.abs(images, out=images) @ lengths
        moves = 1.01 * self.pivots.carried(left) / weights
        reach = 2 * rows.columns[LARGEST] @ vectors @ lengths + moves.max(initial=0)
        return math.hypot(*lengths) + math.sqrt(weights @ moves**2), float(reach)

    def _overlap(self, rows: Rows, direction: Array) -> tuple[Array, float]:
        """Lifting loses digits. A null direction gets them back from a step of refinement."""
        hessian, whole = self.hessian, self.lifts @ direction[:, None]
        lengths = np.sqrt(hessian.diagonal)[:, None]
        for turn in range(2):
            whole *= abs(whole) * lengths >= 1e-14 * (size := (abs(whole) * lengths).max())
            product, sums = rows.run(MULTIPLY, hessian.unshifted(whole))
            product, energy = hessian.shifted(product), sums[ENERGY] * (sums[FAILURES] > 0)
            if turn or not 0 < energy < (1e-12 * size) ** 2:
                break
            whole -= hessian.solve(product, 1e-6)
        return product[:, 0] @ self.lifts @ self.vectors, float(energy)


def hessian_of(problem: Problem, curvatures: Any, *arguments: Any) -> SparseHessian:
    """Under the rows' weighted `curvatures(rows, *arguments)`."""
    return _gathered(problem, False, curvatures, arguments)[0]


def echelon_of(problem: Problem, curvatures: Any, *arguments: Any) -> Echelon:
    """Likewise, and in the same pass."""
    hessian, parts = _gathered(problem, True, curvatures, arguments)
    return Echelon(problem.rows, hessian, joined(parts, hessian.layout))


def _gathered(problem: Problem, *request: Any) -> tuple[SparseHessian, Any]:
    layout: Any = layout_of(problem)
    sums, pivots = zip(*problem.each(_parts, layout, *request), strict=True)
    return SparseHessian(problem, layout, *add_up(sums)), pivots


def _parts(rows: Problem, layout: Layout, pivoted: bool, curvatures: Any, arguments: Any) -> Any:
    weights, pivots = curvatures(rows, *arguments), None
    block, pairs = assembly.parts(rows, weights, layout)
    if pivoted:
        least = _LIGHT * block[:-1, -1] / np.maximum(rows.design.counts, 1)
        pivots = peeled(as_csr(rows.design.matrix), weights, layout, least)
    return (block, pairs), pivots
