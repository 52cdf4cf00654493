"""Builds the kind of Hessian that a problem's size allows, and tells what that costs."""

import functools

import numpy as np

from sagafit.jit import Array
from sagafit.matrix.gram import gram, gram_root, gram_row_cost
from sagafit.penalties import Penalty
from sagafit.problem.linear.curvature.base import Curvature
from sagafit.problem.linear.curvature.explicit import ByClass, Explicit
from sagafit.problem.linear.curvature.implicit import Implicit
from sagafit.problem.linear.curvature.sampling import draw
from sagafit.problem.linear.design import Design
from sagafit.problem.linear.objective import LinearProblem, Point, add_up

LARGEST_MATRIX = 4200  # its factorisation takes about half a second
_MOST_ENTRIES = 2 * LARGEST_MATRIX**2
_FIRST_DRAW = 5


class Hessians:
    def __init__(self, problem: LinearProblem) -> None:
        self.problem = problem
        size, K = problem.shape
        self.whole = size * K <= LARGEST_MATRIX
        self.fits = size <= LARGEST_MATRIX and K * size**2 <= _MOST_ENTRIES
        self.order = size * K if self.whole else size  # of each matrix

    @property
    def first_sample(self) -> int:
        """How many rows a first estimate needs."""
        return max(4 * self.order, 3000)

    def cost(self, rows: int) -> float:
        """The work of building one from so many rows, and of factorising it."""
        K, matrix = self.problem.loss.width, self.problem.design.matrix
        if not self.fits:
            return np.inf
        matrices, grams = (1, K * (K + 1) // 2) if self.whole else (K, K)
        row_cost = gram_row_cost(matrix, grams) if self.whole else K * gram_row_cost(matrix, 1)
        factorisation = matrices * (self.order**3 / 90 + 15 * self.order**2)
        drawing = 0 if rows >= self.problem.n else 15 * K * min(_FIRST_DRAW * rows, self.problem.n)
        return min(rows, self.problem.n) * row_cost + drawing + factorisation

    def exact(self, point: Point, precise: bool = False) -> Curvature:
        """The Hessian at a point."""
        return self.whole_matrix(point, precise) if self.whole else Implicit(self.problem, point)

    def whole_matrix(self, point: Point, precise: bool) -> Explicit:
        """A `precise` one resolves nearly dependent columns."""
        problem, design = self.problem, self.problem.design
        if problem.loss.quadratic and not precise:
            return least_squares_hessian(design, problem.penalty)
        grams = problem.total(_exact_grams, point)
        if precise and problem.loss.width == 1 and problem.penalty.smooth:
            return self._explicit(grams, functools.reduce(_joint_root, problem.each(_root, point)))
        return self._explicit(grams)

    def sampled(self, point: Point, count: int, rng: np.random.Generator) -> Explicit | ByClass:
        """An estimate from about `count` rows, drawn by their leverage and curvature."""
        grams = self.problem.total(
            _sampled_grams, point, count, int(rng.integers(2**63)), self.whole
        )
        return (
            self._explicit(grams)
            if self.whole
            else ByClass([self._explicit(g[None]) for g in grams])
        )

    def _explicit(self, grams: Array, root: Array | None = None) -> Explicit:
        design = self.problem.design
        return Explicit.from_grams(
            grams, design.shift, design.fit_intercept, self.problem.penalty, root
        )


def least_squares_hessian(design: Design, penalty: Penalty) -> Explicit:
    """It is the same at every point and for every target, so the design keeps the last one."""
    if penalty not in design.factorised:
        hessian = Explicit.from_grams(design.gram, design.shift, design.fit_intercept, penalty)
        design.factorised = {penalty: hessian}
    return design.factorised[penalty]


def _joint_root(upper: Array, lower: Array) -> Array:
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))


# Sums over rows, for `LinearProblem.total`.


def _exact_grams(problem: LinearProblem, point: Point) -> Array:
    rows = np.flatnonzero(problem.design.weights)
    return _grams(problem, problem.here(point), rows, problem.design.weights[rows])


def _root(problem: LinearProblem, point: Point) -> Array:
    design = problem.design
    return gram_root(
        design.matrix, design.weights * problem.terms(point).curvature[:, 0], design.shift
    )


def _sampled_grams(
    problem: LinearProblem, point: Point, count: int, seed: int, whole: bool
) -> Array:
    """For each pair of classes if `whole`, else for each class."""
    design, point, rng = problem.design, problem.here(point), np.random.default_rng(seed)
    count = -(-count * problem.n // design.rows)
    # Curvature is only computed for a larger first draw, so the cost does not grow with n.
    rows, weights = draw(design.weights, design.leverage, _FIRST_DRAW * count, rng)
    curvatures = problem.loss.terms(point.z.take(rows, axis=0), problem.y[rows]).curvature
    leverage = design.leverage[rows]
    if whole:
        kept, weights = draw(weights, leverage * np.einsum("ik->i", curvatures), count, rng)
        return _grams(problem, point, rows[kept], weights)
    draws = (draw(weights * curvature, leverage, count, rng) for curvature in curvatures.T)
    return np.concatenate(
        [gram(design.matrix, rows[kept], shares[:, None], design.shift) for kept, shares in draws]
    )


def _grams(problem: LinearProblem, point: Point, rows: Array, weights: Array) -> Array:
    """A Gram matrix for each pair of classes. Rows go in parts, as pairs can be many."""
    loss, length = problem.loss, 2**23 // problem.loss.width**2 + 1

    def part(start: int) -> Array:
        some = rows[start : start + length]
        y = problem.y[some]
        entries = loss.hessian_entries(loss.terms(point.z.take(some, axis=0), y), y)
        entries *= weights[start : start + length, None]
        return gram(problem.design.matrix, some, entries, problem.design.shift)

    return add_up(map(part, range(0, max(len(rows), 1), length)))
