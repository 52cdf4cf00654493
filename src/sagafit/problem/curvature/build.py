"""Builds the kind of Hessian that a problem's size allows, and tells what that costs."""

import functools

import numpy as np

from sagafit.jit import Array
from sagafit.matrix.gram import gram, gram_root, gram_row_cost
from sagafit.problem.curvature.base import Curvature
from sagafit.problem.curvature.explicit import ByClass, Explicit
from sagafit.problem.curvature.implicit import Implicit
from sagafit.problem.linear import LinearProblem, Point

_LARGEST_MATRIX = 4200  # its factorisation takes about half a second
_MOST_ENTRIES = 2 * _LARGEST_MATRIX**2
_FIRST_DRAW = 6


class Hessians:
    def __init__(self, problem: LinearProblem) -> None:
        self.problem = problem
        size, K = problem.shape
        self.whole = size * K <= _LARGEST_MATRIX
        self.fits = size <= _LARGEST_MATRIX and K * size**2 <= _MOST_ENTRIES
        self.order = size * K if self.whole else size  # of each matrix

    def cost(self, rows: int) -> float:
        """The work of building one from so many rows, and of factorising it."""
        (size, K), matrix = self.problem.shape, self.problem.design.matrix
        if not self.fits:
            return np.inf
        matrices, grams = (1, K * (K + 1) // 2) if self.whole else (K, K)
        row_cost = gram_row_cost(matrix, grams) if self.whole else K * gram_row_cost(matrix, 1)
        factorisation = matrices * (self.order**3 / 90 + 15 * self.order**2)
        return min(rows, self.problem.n) * row_cost + factorisation

    def exact(self, point: Point, precise: bool = False) -> Curvature:
        """The Hessian at a point. A `precise` one resolves nearly dependent columns."""
        problem, design = self.problem, self.problem.design
        if not self.whole:
            return Implicit(problem, point)
        if problem.loss.quadratic and not precise:
            if problem.penalty not in design.factorised:
                design.factorised = {problem.penalty: self._explicit(design.gram)}
            return design.factorised[problem.penalty]
        rows = np.flatnonzero(design.weights)
        grams = self._grams(point, rows, design.weights[rows])
        if precise and problem.loss.width == 1 and problem.penalty.smooth:
            weights = design.weights * problem.terms(point.z).curvature[:, 0]
            return self._explicit(grams, gram_root(design.matrix, weights, design.shift))
        return self._explicit(grams)

    def sampled(self, point: Point, count: int, rng: np.random.Generator) -> Curvature:
        """An estimate from about `count` rows, drawn by their leverage and curvature."""
        problem, design = self.problem, self.problem.design
        # Curvature is only computed for a larger first draw, so the cost does not grow with n.
        if _FIRST_DRAW * count < problem.n:
            rows, spacing = _spaced(design.cumulative_leverage, _FIRST_DRAW * count, rng)
            weights = spacing / design.leverage[rows]
        else:
            rows = np.flatnonzero(design.weights)
            weights = design.weights[rows]
        leverage = weights * design.leverage[rows]
        curvatures = problem.loss.terms(point.z.take(rows, axis=0), problem.y[rows]).curvature

        def draw(curvature: Array) -> tuple[Array, Array]:
            importance = leverage * curvature
            chances = np.minimum(importance * (count / max(importance.sum(), 1e-290)), 1)
            if count >= problem.n:
                chances = (importance > 0).astype(float)
            ends = np.cumsum(chances)
            kept = np.searchsorted(ends, np.arange(rng.random(), ends[-1]), side="right")
            return kept, weights[kept] / chances[kept]

        if self.whole:
            kept, scale = draw(curvatures @ np.ones(problem.loss.width))
            return self._explicit(self._grams(point, rows[kept], scale))
        blocks = []
        for curvature in curvatures.T:
            kept, scale = draw(curvature)
            entries = (curvature[kept] * scale)[:, None]
            blocks.append(self._explicit(gram(design.matrix, rows[kept], entries, design.shift)))
        return ByClass(blocks)

    def _grams(self, point: Point, rows: Array, weights: Array) -> Array:
        """A Gram matrix for each pair of classes. Rows go in parts, as pairs can be many."""
        problem, loss = self.problem, self.problem.loss

        def part(start: int) -> Array:
            some = rows[start : start + length]
            y = problem.y[some]
            entries = loss.hessian_entries(loss.terms(point.z.take(some, axis=0), y), y)
            entries *= weights[start : start + length, None]
            return gram(problem.design.matrix, some, entries, problem.design.shift)

        length = 2**23 // loss.width**2 + 1
        return functools.reduce(np.add, map(part, range(0, max(len(rows), 1), length)))

    def _explicit(self, grams: Array, root: Array | None = None) -> Explicit:
        design = self.problem.design
        return Explicit.from_grams(grams, design.shift, design.fit_intercept, self.problem.penalty, root)


def _spaced(ends: Array, count: int, rng: np.random.Generator) -> tuple[Array, float]:
    """The intervals that hold `count` evenly spaced points, and the spacing."""
    spacing = ends[-1] / count
    points = (rng.random() + np.arange(count)) * spacing
    return np.searchsorted(ends[:-1], points, side="right"), spacing
