"""The information matrix of a linear model, and a basis that is orthonormal under it."""

import functools
from typing import Any

import numpy as np

from sagafit.data.dataset import Posed
from sagafit.glm.gram import gram_matrix
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SHIFT
from sagafit.inference import passes
from sagafit.inference.basis import Basis, from_cholesky, is_resolved, orthogonalise
from sagafit.inference.covariance import Covariance
from sagafit.inference.passes import Estimate
from sagafit.jit import EPSILON, Array


class Information:
    """It keeps no rows, and is factorised when it is first used.

    It is about shifted columns, and about a multinomial model's differences from its first class.

    Attributes:
        pearson: Pearson's statistic over the total weight, for the Gamma and Tweedie losses.
        rows: How many have weight.
        parameter: The Hessian's column and diagonal entry for an estimated parameter of the loss.
    """

    resolved = False  # whether a Gram matrix has the digits that the basis needs
    partial = False  # whether the basis serves only some coefficients
    parameter: tuple[Array, float] | None = None

    def __init__(self, posed: Posed, x: Array, **how: Any) -> None:
        """`how` has the further fields of an `Estimate`."""
        problem, at = posed.problem, Estimate(x, posed.total_weight, **how)
        if problem.loss.estimates:  # only the observed information shows what the parameter costs
            at = at._replace(observed=True)
        design, (size, outputs) = problem.design, x.shape
        self.at, self.shift, self.classes = at, design.table[SHIFT, :-1], max(outputs - 1, 1)
        self.free: Any = slice(None)
        if not design.fit_intercept:
            self.free = np.arange(1, self.classes * size + 1) % size > 0
        if problem.loss.estimates:
            column, entry = problem.total(passes.parameter_information, at)
            self.parameter = self._shifted(column)[:, 0], entry
        self._add_up(problem)

    def _add_up(self, problem: Problem) -> None:
        if problem.loss.quadratic:
            self.pearson, (self.rows, whole) = 0.0, _gram(problem)
        else:
            self.pearson, self.rows, whole = problem.total(passes.information, self.at)
        self.diagonal, self.matrix = whole.diagonal(), whole[self.free][:, self.free]
        self.resolved = is_resolved(self.matrix)
        if not self.resolved:
            measure = functools.partial(self._measure, problem)
            self.basis = orthogonalise(self.matrix, measure, self._noise)

    @functools.cached_property
    def basis(self) -> Basis:
        return from_cholesky(self.matrix)

    @property
    def rank(self) -> int:
        return self.basis.vectors.shape[1]

    @functools.cached_property
    def directions(self) -> Array:
        """The basis as changes of x: by class, coefficient and direction."""
        return self._unshifted(self.basis.vectors)

    @functools.cached_property
    def coupling(self) -> tuple[Any, Array | None]:
        """The inverse information in the basis, and what each score loses for each unit of the
        estimated parameter's. That is the identity and None, if there is no such parameter."""
        if self.parameter is not None:
            cross, entry = self.parameter[0] @ self.basis.vectors, self.parameter[1]
            if entry > cross @ cross:  # else it is at its limit, where it has no effect
                inverse = np.eye(len(cross)) + np.outer(cross, cross) / (entry - cross @ cross)
                return inverse, cross / entry
        return 1.0, None

    @property
    def inverse(self) -> passes.Inverse:
        return passes.Inverse(self.directions, None)

    def covariance(self, middle: Array | float) -> Covariance:
        """Of x, class after class."""
        vectors, null = self.directions, self._unshifted(self.basis.null)
        length = self.classes * len(self.at.x)
        limits = 1e12 / np.maximum(self._lengths.ravel(), 1e-100)
        if null.size:
            null = null / np.maximum(self._noise(self.basis.null), 1e-140)
        return Covariance(vectors.reshape(length, -1), middle, null.reshape(length, -1), limits)

    def spectrum(self) -> tuple[int, Array]:
        """The rank and the singular values of the weighted X, centred if there is an intercept."""
        factor, width = self.basis.images.T, len(self.shift)
        if factor.shape[1] > width:
            factor = np.linalg.qr(np.roll(factor, 1, axis=1)).R[1:, 1:]
        singular = np.linalg.svd(factor, compute_uv=False) * np.sqrt(self.at.total_weight)
        return len(factor), np.pad(singular, (0, width - len(factor)))

    def newton(self, problem: Problem) -> tuple[Array, float]:
        """Newton's step from x, and its squared length in the information."""
        lengths = self.basis.vectors.T @ self._shifted(self._gradient(problem))
        step = (self.directions @ -lengths)[..., 0].T
        return np.pad(step, [(0, 0), (self.at.x.shape[1] - self.classes, 0)]), (lengths**2).sum()

    def _gradient(self, problem: Problem) -> Array:
        return problem.total(passes.gradient, self.at)  # type: ignore[no-any-return]

    def _measure(self, problem: Problem, directions: Array) -> tuple[Array, Array]:
        products, squares = problem.total(passes.products, self.at, self._unshifted(directions))
        return self._shifted(products), squares

    @functools.cached_property
    def _lengths(self) -> Array:
        """Of the weighted columns as they are stored, within a factor of two."""
        lengths = np.sqrt(self.diagonal).reshape(self.classes, -1)
        return lengths + np.append(abs(self.shift), 0) * lengths[:, -1:]

    def _noise(self, directions: Array) -> Array:
        """How long rounding alone can make X·direction."""
        return 4 * EPSILON * np.tensordot(self._lengths, abs(self._unshifted(directions)))

    def _unshifted(self, directions: Array) -> Array:
        changes = np.zeros((self.classes * len(self.at.x), directions.shape[1]))
        changes[self.free] = directions
        changes = changes.reshape(self.classes, len(self.at.x), -1)
        changes[:, -1] -= self.shift @ changes[:, :-1]
        return changes

    def _shifted(self, gradients: Array) -> Array:
        gradients = gradients - np.append(self.shift, 0)[:, None] * gradients[:, -1:]
        return gradients.reshape(self.classes * len(self.at.x), -1)[self.free]


def _gram(problem: Problem) -> tuple[int, Array]:
    """With the number of rows. The solver may have left it, about the columns' centres."""
    kept = problem.design.hessian
    if kept is None or kept.share < 1:
        return problem.total(_counted_gram)
    (block,) = kept.blocks
    matrix = block.matrix.reshape(block.size, -1)
    matrix = matrix + block.mean[:, None] * matrix[-1]
    return problem.total(_weighted_rows), matrix + matrix[:, -1:] * block.mean


def _counted_gram(rows: Problem) -> tuple[int, Array]:
    return _weighted_rows(rows), gram_matrix(rows)


def _weighted_rows(rows: Problem) -> int:
    return int(np.count_nonzero(rows.design.weights))
