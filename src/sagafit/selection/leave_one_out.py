"""Ridge regression's exact prediction for each row from all the others, at many strengths."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from sagafit.data.dataset import Data, LocalData
from sagafit.glm.linear import LinearProblem
from sagafit.jit import Array

_LARGEST = 12_000  # the order of the matrix that is decomposed
_HUGE = 1e6  # a squared length, relative to the shortest of the columns that span the rows
_AT_ONCE = 64  # directions, each of which takes a number for each row


def leave_one_out(data: Data, alphas: Array) -> Array:
    """By row, strength and target. `alphas` weigh the penalty against the summed loss."""
    objective, (problem, total) = data.objective, data.whole[0]
    n, d = problem.n, problem.shape[0] - 1
    if objective.bounded or objective.standardize:
        raise ValueError(
            "Leave-one-out has no closed form with bounds, positive or standardize, since they "
            "change with the rows. Pass cv=5, or a splitter."
        )
    if np.count_nonzero(data.rows.weights) == 1:
        raise ValueError("Leave-one-out needs two rows with weight, but there is one sample.")
    if alphas.min() == 0:
        raise ValueError("Leave-one-out needs every alpha above 0. Pass cv=5 to try alpha=0.")
    factors = np.broadcast_to(objective.imposed(problem, 1.0, data.encoding).penalty.l2, (d, 1))[
        :, 0
    ]
    by_rows = isinstance(data, LocalData) and n <= d
    if (n if by_rows else d) > _LARGEST:
        raise ValueError(
            f"Leave-one-out on {n} rows and {d} columns needs too large a matrix. Pass cv=5."
        )
    y, offset = data.rows.y, data.rows.offset
    free = y - offset if len(offset) else y
    solve: Any = _by_rows if by_rows else _by_columns
    return y[:, None] - solve(data, free, factors, alphas / total)


def _by_columns(data: Data, y: Array, factors: Array, alphas: Array) -> Array:
    """The residuals, in a basis that makes the Hessian diagonal at every strength."""
    problem, design = data.whole[0].problem, data.whole[0].problem.design
    kept = slice(None if design.fit_intercept else -1)
    penalty = np.append(factors, 0.0)[kept]
    hessian = design.gram[0, kept, kept] + np.diag(alphas.min() * penalty)
    scales = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    sizes, vectors = np.linalg.eigh(hessian * scales * scales[:, None])
    sound = sizes > 1e-15 * len(sizes) * sizes[-1]
    whitened = scales[:, None] * vectors[:, sound] / np.sqrt(sizes[sound])
    shares, turn = np.linalg.eigh(whitened.T * penalty @ whitened)
    basis = np.zeros((len(factors) + 1, len(turn)))
    basis[kept] = whitened @ turn
    basis[-1] -= design.shift @ basis[:-1]
    gains = 1 / (1 + np.outer(np.maximum(shares, 0), alphas - alphas.min()))

    zero = np.zeros(problem.shape)
    gradients = np.hstack([posed.problem.evaluate(zero).gradient for posed in data.whole])
    parts = problem.each(_fits_and_leverages, basis, gains, -basis.T @ gradients)
    fits, leverages = map(np.concatenate, zip(*parts, strict=True))
    return (y[:, None] - fits) / (1 - leverages)[:, :, None]


def _fits_and_leverages(
    rows: LinearProblem, basis: Array, gains: Array, pulls: Array
) -> tuple[Array, Array]:
    coefficients = (gains[:, :, None] * pulls[:, None]).reshape(len(gains), -1)
    fits, leverages = np.zeros((rows.n, coefficients.shape[1])), np.zeros((rows.n, gains.shape[1]))
    for first in range(0, len(gains), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        z = rows.design.predict(np.array(basis[:, some], order="C"))
        fits += z @ coefficients[some]
        leverages += z**2 @ gains[some]
    return fits.reshape(rows.n, gains.shape[1], -1), leverages * rows.design.weights[:, None]


def _by_rows(data: LocalData, y: Array, factors: Array, alphas: Array) -> Array:
    """The residuals, from the rows' inner products. Rows without weight get zeros."""
    design = data.whole[0].problem.design
    rows = np.flatnonzero(design.weights)
    X, roots = data.X[rows].astype(np.float64, copy=False), np.sqrt(design.weights[rows, None])
    sparse = scipy.sparse.issparse(X)
    X = X if sparse else X - design.centre
    inverses = np.divide(1, factors, 0 * factors, where=factors > 0)
    # In the inner products, a few huge columns would round the others away.
    sizes = inverses * (roots[:, 0] ** 2 @ (X.multiply(X) if sparse else X * X))
    huge = sizes > _HUGE * max(np.sort(sizes)[-len(rows)], alphas.min())
    inner = _dense(X @ scipy.sparse.diags_array(inverses * ~huge) @ X.T) * roots * roots.T

    def apart(columns: Array) -> Array:
        return (_dense(X[:, columns]) - sparse * design.centre[columns]) * roots

    spanned = np.column_stack([apart(factors == 0), roots * design.fit_intercept])
    lengths = np.linalg.norm(spanned, axis=0)
    rest = scipy.linalg.null_space((spanned / np.where(lengths > 0, lengths, 1)).T)
    spectrum, vectors = np.linalg.eigh(rest.T @ inner @ rest)
    basis, residuals = rest @ vectors, np.zeros((len(y), len(alphas), y.shape[1]))
    large = basis.T @ apart(huge) * np.sqrt(inverses[huge])
    y = roots * (y[rows] - design.fit_intercept * y[rows].mean(axis=0))
    for k, alpha in enumerate(alphas):
        gains = (np.maximum(spectrum, 0) + alpha) ** -0.5
        half = basis * gains  # half @ half.T is the inverse of the penalised inner products
        if count := large.shape[1]:
            turn = scipy.linalg.qr(np.vstack([gains[:, None] * large, np.eye(count)]))[0]
            half = half @ turn[:-count, count:]
        residuals[rows, k] = half @ (half.T @ y) / (half**2).sum(axis=1)[:, None] / roots
    return residuals


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
