"""Standard errors of an unpenalised fit, from the expected information."""

import functools
from typing import Any

import numpy as np

from sagafit.data.dataset import Data, Posed
from sagafit.data.objective import Objective
from sagafit.glm.gram import gram_matrix
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SHIFT
from sagafit.inference.basis import Basis, is_resolved, orthogonalise
from sagafit.jit import EPSILON, Array
from sagafit.losses import Binomial, Gamma, Logistic, Multinomial, Poisson, Squared, Tweedie
from sagafit.runs.result import Result
from sagafit.theory.status import Status

_DISPERSED = (Squared, Gamma, Tweedie)  # their dispersion is estimated; the others' is 1
_LIKELIHOODS = (*_DISPERSED, Binomial, Logistic, Multinomial, Poisson)
_MOST = 2000  # coefficients
_AT_ONCE = 2**21  # numbers in the rows' products with some directions


def information_of(data: Data, objective: Objective, results: list[Result]) -> "Information | None":
    """None if the fit has no standard errors."""
    if objective.penalised or objective.bounded:
        return None
    posed, x, statuses = data.whole[0], results[0].x, {result.status for result in results}
    if not (
        statuses <= {Status.CERTIFIED, Status.NO_OPTIMUM}
        and type(posed.problem.loss) in _LIKELIHOODS
        and x.size <= _MOST
        and len(x) <= posed.problem.n
    ):
        return None
    found = Information(posed, x)
    if posed.problem.loss.quadratic:
        found.pearson = [2 * result.objective for result in results]
    if Status.NO_OPTIMUM in statuses:
        found = Information(posed, x, found.newton(posed.problem)[0])
        if not found.newton(posed.problem)[1] < 0.01 * found.dispersion[0]:
            return None  # the other coefficients are not within a tenth of an error of their limit
    if (factors := data.targets.factors) is not None and (factors != 1).any():
        vectors = found.basis.vectors
        found.meat = vectors.T @ found.measure(posed.problem, vectors, factors[0])[0]
    return found


class Information:
    """The expected information at x. It keeps no rows, and is factorised when it is first used.

    It is about shifted columns, and about a multinomial model's differences from its first class.
    The rows that Newton's `step` still moves far are separated: they count as perfectly fitted.
    """

    meat: Array | None = None  # of the sandwich estimator, in the basis

    def __init__(self, posed: Posed, x: Array, step: Array | None = None) -> None:
        problem, design, size = posed.problem, posed.problem.design, len(x)
        self.x, self.step, self.weight = x, step, posed.total_weight
        self.shift = design.table[SHIFT, :-1]
        self.classes, self.dispersed = max(x.shape[1] - 1, 1), type(problem.loss) in _DISPERSED
        if problem.loss.quadratic:
            pearson, self.rows, matrix = (
                0.0,
                problem.total(_weighted_rows),
                _gram(problem),
            )
        else:
            pearson, self.rows, matrix = problem.total(_information, x, step)
        self.free: Any = slice(None)
        if not design.fit_intercept:
            self.free = np.arange(1, len(matrix) + 1) % size > 0
        self.pearson, self.whole, self.matrix = [pearson], matrix, matrix[self.free][:, self.free]
        if not is_resolved(self.matrix):
            measure = functools.partial(self.measure, problem)
            self.basis = orthogonalise(self.matrix, measure, self._noise)

    @functools.cached_property
    def basis(self) -> Basis:
        return orthogonalise(self.matrix)

    @property
    def freedom(self) -> int | None:
        """The degrees of freedom of the dispersion, if it is estimated."""
        return self.rows - self.basis.vectors.shape[1] if self.dispersed else None

    @property
    def dispersion(self) -> Array:
        """Of each target, divided by the total weight."""
        if self.freedom is None:
            return np.array([1 / self.weight])
        return np.array(self.pearson) / (self.freedom or np.nan)

    def errors(self) -> Array:
        """In the shape of the model's x. A coefficient that the data do not determine gets NaN."""
        vectors, null = self._unshifted(self.basis.vectors), self._unshifted(self.basis.null)
        variances = (vectors**2).sum(axis=2)
        # Rounding puts a little of each other direction into a null one.
        stray = np.minimum(10 * np.sqrt(variances), 1e12 / np.maximum(self._lengths, 1e-150))
        undetermined = (abs(null) > stray[..., None] * self._noise(self.basis.null)).any(axis=2)
        if self.meat is not None:
            variances = abs(((vectors @ self.meat) * vectors).sum(axis=2))
        errors = np.sqrt(np.where(undetermined, np.nan, variances).T * self.dispersion)
        return np.pad(errors, [(0, 0), (self.x.shape[1] - self.classes, 0)], constant_values=np.nan)

    def spectrum(self) -> tuple[int, Array]:
        """The rank and the singular values of the weighted X, centred if there is an intercept."""
        factor, width = self.basis.images.T, len(self.shift)
        if factor.shape[1] > width:
            factor = np.linalg.qr(np.roll(factor, 1, axis=1)).R[1:, 1:]
        singular = np.linalg.svd(factor, compute_uv=False) * np.sqrt(self.weight)
        return len(factor), np.pad(singular, (0, width - len(factor)))

    def measure(self, problem: Problem, directions: Array, factors: Any = None) -> Any:
        """For `orthogonalise`. With class weights as `factors`, it is the meat that multiplies."""
        directions = self._unshifted(directions)
        products, squares = problem.total(_products, self.x, self.step, directions, factors)
        return self._shifted(products), squares

    def newton(self, problem: Problem) -> tuple[Array, float]:
        """Newton's step from x, and its squared length in the information."""
        gradient = self._shifted(problem.total(_gradient, self.x, self.step))
        lengths = self.basis.vectors.T @ gradient
        step = self._unshifted(self.basis.vectors @ -lengths)[..., 0].T
        return np.pad(step, [(0, 0), (self.x.shape[1] - self.classes, 0)]), (lengths**2).sum()

    @functools.cached_property
    def _lengths(self) -> Array:
        """Of the weighted columns as they are stored, within a factor of two."""
        lengths = np.sqrt(self.whole.diagonal()).reshape(self.classes, -1)
        return lengths + np.append(abs(self.shift), 0) * lengths[:, -1:]

    def _noise(self, directions: Array) -> Array:
        """How long rounding alone can make X·direction."""
        return 4 * EPSILON * np.tensordot(self._lengths, abs(self._unshifted(directions)))

    def _unshifted(self, directions: Array) -> Array:
        """As changes of x: by class, coefficient and direction."""
        changes = np.zeros((len(self.whole), directions.shape[1]))
        changes[self.free] = directions
        changes = changes.reshape(self.classes, len(self.x), -1)
        changes[:, -1] -= self.shift @ changes[:, :-1]
        return changes

    def _shifted(self, gradients: Array) -> Array:
        gradients = gradients - np.append(self.shift, 0)[:, None] * gradients[:, -1:]
        return gradients.reshape(len(self.whole), -1)[self.free]


def _gram(problem: Problem) -> Array:
    """The solver may have left it, about the columns' centres."""
    kept = problem.design.hessian
    if kept is None or kept.share < 1:
        return problem.total(gram_matrix)
    (block,) = kept.blocks
    matrix = block.matrix.reshape(block.size, -1)
    matrix = matrix + block.mean[:, None] * matrix[-1]
    return matrix + matrix[:, -1:] * block.mean


def _weighted_rows(rows: Problem) -> int:
    return int(np.count_nonzero(rows.design.weights))


def _terms(rows: Problem, x: Array, step: Array | None) -> tuple[Array, ...]:
    """Each row's weight, slopes, expected curvatures, and p, where −p·pᵀ is off the diagonal."""
    z, weights, loss = rows.predictions(x), rows.design.weights, rows.loss
    if step is not None:
        change = rows.design.predict(step)
        if loss.width > 1:
            z = np.where(change < change.max(axis=1, keepdims=True) - 0.5, z - 1e4, z)
        else:
            weights = weights * (abs(change[:, 0]) < 0.5)
    z[weights == 0] = 0  # they might overflow
    _, slopes, curvatures = loss.terms(z, rows.y)
    if loss.width > 1:
        p = slopes + (rows.y[:, None] == np.arange(loss.width))
        return weights, slopes[:, 1:], curvatures[:, 1:], p[:, 1:]
    if type(loss) in _DISPERSED:
        curvatures = loss.terms(z, loss.mean(z[:, 0])).curvature
    return weights, slopes, curvatures, np.zeros_like(z)


def _information(rows: Problem, x: Array, step: Array | None) -> tuple[float, int, Array]:
    """Pearson's statistic, the rows with weight, and a matrix of a block for each two classes."""
    weights, slopes, curvatures, p = _terms(rows, x, step)
    classes = p.shape[1]
    blocks = np.empty((classes, len(x), classes, len(x)))
    for a in range(classes):
        blocks[a, :, a] = gram_matrix(rows, weights * curvatures[:, a])
        for b in range(a):
            blocks[a, :, b] = blocks[b, :, a] = -gram_matrix(rows, weights * p[:, a] * p[:, b])
    pearson = 0.0
    if type(rows.loss) in _DISPERSED:  # a far row may have neither slope nor curvature
        pearson = weights @ (slopes**2 / (curvatures + 1e-300))[:, 0]
    return pearson, int(np.count_nonzero(weights)), blocks.reshape(classes * len(x), -1)


def _gradient(rows: Problem, x: Array, step: Array | None) -> Array:
    weights, slopes, *_ = _terms(rows, x, step)
    return _transposed_times(rows, (weights[:, None] * slopes)[..., None])


def _products(
    rows: Problem, x: Array, step: Array | None, directions: Array, factors: Array | None
) -> tuple[Array, Array]:
    weights, *terms = _terms(rows, x, step)
    slopes, curvatures, p = (term[..., None] for term in terms)
    products, squares, count = [], [], _AT_ONCE // p.size + 1
    for first in range(0, directions.shape[2], count):
        change = rows.design.predict(np.hstack(list(directions[..., first : first + count])))
        change = change.reshape(*p.shape[:2], -1)
        if factors is None:
            response = curvatures * change - p * ((p * change).sum(1, keepdims=True) - p * change)
        else:
            response = slopes * (slopes * change).sum(1, keepdims=True)
            response *= factors[rows.y.astype(np.intp), None, None]
        response *= weights[:, None, None]
        products.append(_transposed_times(rows, response))
        squares.append(abs((response * change).sum(axis=(0, 1))))
    return np.concatenate(products, axis=2), np.concatenate(squares)


def _transposed_times(rows: Problem, u: Array) -> Array:
    """(X, 1)ᵀ·u, from rows by classes by directions to classes by coefficients by directions."""
    flat = np.ascontiguousarray(u).reshape(len(u), -1)
    products = np.vstack([rows.design.matrix.transposed_times(flat), flat.sum(axis=0)])
    return products.reshape(-1, *u.shape[1:]).swapaxes(0, 1)
