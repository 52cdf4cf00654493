"""Builds the kind of Hessian that a problem's size allows, and tells what that costs."""

import functools
import math

import numpy as np

from sagafit.glm.linear.curvature.base import Curvature
from sagafit.glm.linear.curvature.explicit import ByClass, Explicit
from sagafit.glm.linear.curvature.implicit import Implicit
from sagafit.glm.linear.curvature.sampling import draw
from sagafit.glm.linear.design import Design
from sagafit.glm.linear.objective import LinearProblem, Point, add_up
from sagafit.glm.matrix.gram import gram, gram_root, gram_row_cost
from sagafit.jit import Array
from sagafit.penalties import Penalty

LARGEST_MATRIX = 4200  # its factorisation takes about half a second
_MOST_ENTRIES = 2 * LARGEST_MATRIX**2
_FIRST_DRAW = 5


class Hessians:
    def __init__(self, problem: LinearProblem) -> None:
        self.problem = problem
        size, K = problem.shape
        largest = LARGEST_MATRIX
        if not problem.penalty.straight:  # each of a step's many faces needs a factorisation
            largest = min(largest, max(10 * int(problem.pass_cost ** (1 / 3)), 400))
        self.whole = size * K <= largest
        by_class = size <= largest and K * size**2 <= _MOST_ENTRIES
        self.fits = self.whole or (by_class and problem.penalty.separable)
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
        if self.problem.design.has_gram:
            return factorisation
        drawing = 0 if rows >= self.problem.n else 15 * K * min(_FIRST_DRAW * rows, self.problem.n)
        return min(rows, self.problem.n) * row_cost + drawing + factorisation

    def exact(self, point: Point, precise: bool = False, excess: float = 0.0) -> Curvature:
        """The Hessian at a point. If its `excess` is large, a loss that straightens is damped."""
        if self.whole:
            return self.whole_matrix(point, precise, excess)
        return self.implicit(point, excess)

    def implicit(self, point: Point, excess: float) -> Implicit:
        return Implicit(self.problem, point, self.damping(point, excess))

    def whole_matrix(self, point: Point, precise: bool, excess: float = 0.0) -> Explicit:
        """A `precise` one resolves nearly dependent columns."""
        problem, design, damping = self.problem, self.problem.design, self.damping(point, excess)
        if problem.loss.quadratic and not precise:
            return least_squares_hessian(design, problem.penalty)
        grams = problem.total(_exact_grams, point, damping)
        if precise and problem.loss.width == 1 and problem.penalty.smooth:
            roots = problem.each(_root, point, damping)
            return self._explicit(grams, functools.reduce(_joint_root, roots))
        return self._explicit(grams)

    def sampled(
        self, point: Point, count: int, rng: np.random.Generator, excess: float
    ) -> Explicit | ByClass:
        """An estimate from about `count` rows, drawn by their leverage and curvature."""
        seed, damping = int(rng.integers(2**63)), self.damping(point, excess)
        grams = self.problem.total(_sampled_grams, point, damping, count, seed, self.whole)
        if self.whole:
            return self._explicit(grams)
        return ByClass([self._explicit(own[None]) for own in grams])

    def of_exempt(self, point: Point) -> Explicit:
        """The Hessian in the intercept and the columns that the penalty exempts."""
        design, exempt = self.problem.design, self.problem.penalty.exempt
        grams = self.problem.total(_exempt_grams, point, exempt)
        unfactorised = Penalty(positive=True)  # since some columns may be held at bounds
        return Explicit.from_grams(grams, design.shift[exempt], design.fit_intercept, unfactorised)

    def damping(self, point: Point, excess: float) -> float:
        if not (self.problem.loss.straightens and excess > 0):
            return 0.0
        return min(math.sqrt(excess / (point.objective + 1e-300)), 1.0)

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


def _exact_grams(problem: LinearProblem, point: Point, damping: float) -> Array:
    rows = np.flatnonzero(problem.design.weights)
    return _grams(problem, problem.here(point), damping, rows, problem.design.weights[rows])


def _exempt_grams(problem: LinearProblem, point: Point, exempt: Array) -> Array:
    part = LinearProblem(
        problem.design.few_columns(exempt), problem.y, problem.offset, problem.loss, Penalty()
    )
    return _exact_grams(part, problem.here(point), 0.0)


def _root(problem: LinearProblem, point: Point, damping: float) -> Array:
    design, curvature = problem.design, problem.terms(point, damping).curvature[:, 0]
    return gram_root(design.matrix, design.weights * curvature, design.shift)


def _sampled_grams(
    problem: LinearProblem, point: Point, damping: float, count: int, seed: int, whole: bool
) -> Array:
    """For each pair of classes if `whole`, else for each class."""
    design, point, rng = problem.design, problem.here(point), np.random.default_rng(seed)
    count = -(-count * problem.n // design.rows)
    # Curvature is only computed for a larger first draw, so the cost does not grow with n.
    rows, weights = draw(design.weights, design.leverage, _FIRST_DRAW * count, rng)
    z, y = point.z.take(rows, axis=0), problem.y[rows]
    curvatures = problem.loss.terms(z, y, damping=damping).curvature
    leverage = design.leverage[rows]
    if whole:
        kept, weights = draw(weights, leverage * np.einsum("ik->i", curvatures), count, rng)
        return _grams(problem, point, damping, rows[kept], weights)
    draws = (draw(weights * curvature, leverage, count, rng) for curvature in curvatures.T)
    return np.concatenate(
        [gram(design.matrix, rows[kept], shares[:, None], design.shift) for kept, shares in draws]
    )


def _grams(
    problem: LinearProblem, point: Point, damping: float, rows: Array, weights: Array
) -> Array:
    """A Gram matrix for each pair of classes. Rows go in parts, as pairs can be many."""
    loss, length = problem.loss, 2**23 // problem.loss.width**2 + 1

    def part(start: int) -> Array:
        some = rows[start : start + length]
        z, y = point.z.take(some, axis=0), problem.y[some]
        entries = loss.hessian_entries(loss.terms(z, y, damping=damping), y)
        entries *= weights[start : start + length, None]
        return gram(problem.design.matrix, some, entries, problem.design.shift)

    return add_up(map(part, range(0, max(len(rows), 1), length)))
