"""What inference asks of some rows. A Dask worker runs these on its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sagafit.glm.gram import gram_matrix
from sagafit.glm.matrix import Matrix
from sagafit.glm.matrix.views import predicted
from sagafit.glm.problem import Problem
from sagafit.inference import families
from sagafit.jit import Array, floats

_AT_ONCE = 2**16  # numbers in the rows' products with some directions


class Estimate(NamedTuple):
    """A fitted point, and how to read the rows at it."""

    x: Array
    total_weight: float
    observed: bool = False  # whether the information is the observed one, or else the expected
    frequency: bool = False  # whether a row stands for as many observations as its weight
    factors: Array | None = None  # the class weights
    step: Array | None = None  # Newton's. Rows that it still moves far count as perfectly fitted.


class Sums(NamedTuple):
    """Over all the rows."""

    deviance: float
    pearson: float
    observations: float
    size: float  # of the sample, for BIC
    saturated: float  # the log-likelihood of a perfect fit
    squares: float  # about Σ weight·z², against which the deviance is rounded


class Inverse(NamedTuple):
    """The inverse information: the sum of the directions' outer products, and any diagonal."""

    directions: Array
    diagonal: Array | None


class Terms(NamedTuple):
    """Of each row. A multinomial model's first class is left out."""

    weights: Array
    z: Array
    values: Array
    slopes: Array
    curvatures: Array
    p: Array  # −p·pᵀ is off the diagonal of the row's Hessian


def terms(rows: Problem, at: Estimate) -> Terms:
    z, weights, loss = rows.predictions(at.x), rows.design.weights, rows.loss
    if at.step is not None:
        change = rows.design.predict(at.step)
        if loss.width > 1:
            z = np.where(change < change.max(axis=1, keepdims=True) - 0.5, z - 1e4, z)
        elif loss.probabilistic:  # steps shorten in a light tail, but still take the whole slope
            _, slopes, curvatures = loss.terms(z, rows.y)
            weights = weights * (abs(change * curvatures) < 0.5 * abs(slopes))[:, 0]
        else:
            weights = weights * (abs(change[:, 0]) < 0.5)
    if not weights.all():
        z[weights == 0] = 0  # they might overflow
    values, slopes, curvatures = loss.terms(z, rows.y)
    if loss.width > 1:
        p = slopes + (rows.y[:, None] == np.arange(loss.width))
        return Terms(weights, z, values, slopes[:, 1:], curvatures[:, 1:], p[:, 1:])
    if not at.observed:
        curvatures = families.expected_curvatures(loss, z, curvatures)
    return Terms(weights, z, values, slopes, curvatures, np.zeros(z.shape))


def counts(rows: Problem, at: Estimate, weights: Array) -> Array:
    """How many observations each row stands for."""
    if not at.frequency:
        return 1.0 * (weights > 0)
    if at.factors is not None:
        weights = weights / (at.factors[rows.y.clip(0).astype(np.intp)] + (weights == 0))
    return at.total_weight * weights


def precisions(rows: Problem, at: Estimate) -> Array:
    """The weight of each of a row's observations."""
    weights = rows.design.weights
    return at.total_weight * weights / (counts(rows, at, weights) + (weights == 0))


def pearson(rows: Problem, own: Terms) -> float:
    """Over the total weight. A far row may have neither slope nor curvature."""
    if rows.loss.width > 1:
        return float(own.weights @ np.expm1(np.minimum(own.values, 700)))
    variances = families.expected_curvatures(rows.loss, own.z, own.curvatures)
    return float(own.weights @ (own.slopes**2 / (variances + 1e-300))[:, 0])


def information(rows: Problem, at: Estimate) -> tuple[float, int, Array]:
    """Pearson's statistic, the rows with weight, and a matrix of a block for each two classes."""
    own, size = terms(rows, at), len(at.x)
    weights, p, classes = own.weights, own.p, own.p.shape[1]
    blocks = np.empty((classes, size, classes, size))
    for a in range(classes):
        blocks[a, :, a] = gram_matrix(rows, weights * own.curvatures[:, a])
        for b in range(a):
            blocks[a, :, b] = blocks[b, :, a] = -gram_matrix(rows, weights * p[:, a] * p[:, b])
    spread = pearson(rows, own) if families.is_dispersed(rows.loss) else 0.0
    return spread, int(np.count_nonzero(weights)), blocks.reshape(classes * size, -1)


def gradient(rows: Problem, at: Estimate) -> Array:
    own = terms(rows, at)
    return _transposed_times(rows, (own.weights[:, None] * own.slopes)[..., None])


def parameter_information(rows: Problem, at: Estimate) -> tuple[Array, float]:
    """The Hessian's column for the loss's estimated parameter, and its diagonal entry."""
    own, loss = terms(rows, at), rows.loss
    _, cross = families.parameter_terms(loss, own.z[:, 0], rows.y, own.slopes[:, 0])
    _, second = loss.derivatives(own.z[:, 0], rows.y, own.weights)  # type: ignore[attr-defined]
    return _transposed_times(rows, (own.weights * cross)[:, None, None]), second


def products(rows: Problem, at: Estimate, directions: Array) -> tuple[Array, Array]:
    """The information times some directions, and their squared lengths under it."""
    own = terms(rows, at)
    curvatures, p = own.curvatures[..., None], own.p[..., None]
    found, squares, count = [], [], 32 * _AT_ONCE // p.size + 1
    for first in range(0, directions.shape[2], count):
        change = rows.design.predict(np.hstack(list(directions[..., first : first + count])))
        change = change.reshape(*p.shape[:2], -1)
        response = curvatures * change - p * ((p * change).sum(1, keepdims=True) - p * change)
        response *= own.weights[:, None, None]
        found.append(_transposed_times(rows, response))
        squares.append(abs((response * change).sum(axis=(0, 1))))
    return np.concatenate(found, axis=2), np.concatenate(squares)


def moves(matrix: Matrix, directions: Array) -> Iterator[tuple[slice, Array]]:
    """Some rows at a time, and their predictions' changes: by row, class and direction."""
    classes, size, count = directions.shape
    x = floats(directions.swapaxes(0, 1).reshape(size, classes * count))
    length = _AT_ONCE // (classes * count + 1) + 64
    for start in range(0, matrix.n, length):
        stop = min(start + length, matrix.n)
        change = predicted(matrix, start, stop, x)
        yield slice(start, stop), change.reshape(stop - start, classes, count)


def hat_blocks(matrix: Matrix, own: Terms, inverse: Inverse) -> Array:
    """Each row's diagonal block of the hat matrix."""
    parts = moves(matrix, inverse.directions)
    forms = np.concatenate([np.einsum("iam,ibm->iab", change, change) for _, change in parts])
    if inverse.diagonal is not None:
        forms[:, 0, 0] += matrix.row_norms(floats(inverse.diagonal), np.zeros(matrix.d))
    hessians, diagonal = -own.p[:, :, None] * own.p[:, None], np.arange(own.p.shape[1])
    hessians[:, diagonal, diagonal] = own.curvatures
    return np.einsum("i,iab,ibc->iac", own.weights, hessians, forms)


def leverage(rows: Problem, at: Estimate, inverse: Inverse) -> Array:
    return np.einsum("iaa->i", hat_blocks(rows.design.matrix, terms(rows, at), inverse))


def residuals(rows: Problem, at: Estimate, kind: str) -> Array:
    """A multinomial model has a column for each class, but one deviance residual."""
    z, loss, y = rows.predictions(at.x), rows.loss, rows.y
    values, slopes, curvatures = loss.terms(z, y)
    if kind == "response":
        return -slopes if loss.width > 1 else y - loss.mean(z[:, 0])
    weights = precisions(rows, at)
    if kind == "deviance":
        signs = 1.0 if loss.width > 1 else -np.sign(slopes[:, 0])
        return signs * np.sqrt(2 * weights * np.where(weights > 0, values, 0))
    variances = (
        loss.mean(z) if loss.width > 1 else families.expected_curvatures(loss, z, curvatures)
    )
    found = -slopes * np.sqrt(weights[:, None] / (variances + 1e-300))
    return found if loss.width > 1 else found[:, 0]


def _transposed_times(rows: Problem, u: Array) -> Array:
    """(X, 1)ᵀ·u, from rows by classes by directions to classes by coefficients by directions."""
    flat = np.ascontiguousarray(u).reshape(len(u), -1)
    found = np.vstack([rows.design.matrix.transposed_times(flat), flat.sum(axis=0)])
    return found.reshape(-1, *u.shape[1:]).swapaxes(0, 1)
