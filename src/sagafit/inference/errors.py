"""Standard errors of an unpenalised fit, from the expected information."""

import numpy as np

from sagafit.data.dataset import Posed
from sagafit.data.objective import Objective
from sagafit.glm.linear import LinearProblem
from sagafit.glm.matrix.gram import gram
from sagafit.jit import Array
from sagafit.losses import Binomial, Gamma, Logistic, Multinomial, Poisson, Squared, Tweedie

_DISPERSED = (Squared, Gamma, Tweedie)  # their dispersion is estimated; the others' is 1
_LIKELIHOODS = (*_DISPERSED, Binomial, Logistic, Multinomial, Poisson)
_MOST = 2000  # coefficients


def has_errors(objective: Objective, problem: LinearProblem) -> bool:
    return (
        type(problem.loss) in _LIKELIHOODS
        and not (objective.penalised or objective.bounded)
        and problem.shape[0] * problem.shape[1] <= _MOST
        and problem.shape[0] <= problem.n
    )


def standard_errors(posed: Posed, x: Array) -> tuple[Array, int | None]:
    """In the shape of x, and the degrees of freedom of the dispersion if it is estimated.

    A multinomial model's are of the differences from the first class. A coefficient that the data
    do not determine gets NaN.
    """
    problem, design, (size, K) = posed.problem, posed.problem.design, x.shape
    classes = max(K - 1, 1)
    if problem.loss.quadratic:
        pearson, rows = problem.total(_pearson, x)
        information = design.gram[0]
    else:
        pearson, rows, grams = problem.total(_information, x)
        pairs = np.empty((classes, classes), int)
        upper = np.triu_indices(classes)
        pairs[upper] = pairs[upper[::-1]] = np.arange(len(grams))
        information = grams[pairs].transpose(0, 2, 1, 3).reshape(classes * size, -1)
    free = np.tile(np.append(np.ones(size - 1), design.fit_intercept), classes)
    scales = free / np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1))
    sizes, vectors = np.linalg.eigh(information * scales * scales[:, None])
    sound = sizes > 1e-14 * len(sizes) * sizes[-1]
    # Each column is a direction of x. The information is about shifted columns.
    directions = (vectors * np.where(free, scales, 1)[:, None]).reshape(classes, size, -1)
    directions[:, -1] -= design.shift @ directions[:, :-1]
    squares = directions**2
    variances = squares[..., sound] @ (1 / sizes[sound])
    variances[squares[..., ~sound].sum(axis=2) > 1e-10 * squares.sum(axis=2)] = np.nan
    freedom = int(rows - sound.sum()) if type(problem.loss) in _DISPERSED else None
    scale = 1 / posed.total_weight if freedom is None else pearson / freedom if freedom else np.nan
    errors = np.full((size, K), np.nan)
    errors[:, K - classes :] = np.sqrt(scale * variances).T
    return errors, freedom


def _pearson(rows: LinearProblem, x: Array) -> tuple[float, int]:
    weights, residuals = rows.design.weights, rows.predictions(np.array(x))[:, 0] - rows.y
    return float(weights @ residuals**2), int(np.count_nonzero(weights))


def _information(rows: LinearProblem, x: Array) -> tuple[float, int, Array]:
    """Pearson's statistic, the rows with weight, and a Gram matrix for each pair of classes."""
    design, loss = rows.design, rows.loss
    kept = np.flatnonzero(design.weights)
    z, y, weights = rows.predictions(np.array(x))[kept], rows.y[kept], design.weights[kept]
    terms, pearson = loss.terms(z, y), 0.0
    if type(loss) in _DISPERSED:
        entries = loss.terms(z, loss.mean(z[:, 0])).curvature
        pearson = float(weights @ (terms.slope**2 / entries)[:, 0])
    else:
        entries = loss.hessian_entries(terms, y)[:, loss.width * (loss.width > 1) :]
    return pearson, len(kept), gram(design.matrix, kept, entries * weights[:, None], design.shift)
