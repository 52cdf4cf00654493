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
            count, self.whole = min(count, total), count >= total
            lifts = np.zeros((len(free), dense + count + (dense + count == 0)))
            lifts[layout.dense, np.arange(dense)] = 1.0
            mixes = np.eye(total) if self.whole else rng.integers(-(2**20), 2**20, (total, count))
            lifts[free, dense : dense + count] = mixes  # whole numbers keep null directions exact
            lifts[-1] -= hessian.shift[layout.dense] @ lifts[layout.dense]
            pivots.complete(lifts)
            lifts[-1] = np.arange(len(lifts.T)) == dense - 1 if layout.places[-1] >= 0 else 0.0
            self.lifts, self.images = lifts, hessian.times(lifts)
            gram, sizes, zeros = (
                lifts.T @ self.images,
                np.einsum("j,jk,jk->k", diagonal, lifts, lifts),
                np.zeros(len(lifts.T)),
            )
            lengths = np.sqrt(sizes[dense:])
            mixed = gram[dense:, dense:] / lengths / lengths[:, None]
            self.spans = self.whole or np.linalg.eigvalsh(mixed)[0] < 1e-14
            if self.spans:
                break
        super().__init__(np.arange(len(gram)), rows, gram, sizes, zeros, zeros)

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
            if not self.refine(rows):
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
