"""Ridge regression's exact prediction for each row from all the others, at many strengths.

A row's error is (P·y)ᵢ/Pᵢᵢ, where P takes targets to residuals. P comes from the eigenvectors of
the columns' Gram matrix, or of the rows'. Columns so large that either would round the others
away, as one missing-value code makes them, are added afterwards by Gaussian elimination.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from sagafit.data.dataset import Data, LocalData
from sagafit.data.targets import Rows
from sagafit.glm.gram import gram_matrix
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SHIFT
from sagafit.jit import EPSILON, Array
from sagafit.penalties.terms import L2, UPPER

_LARGEST = 12_000  # the order of the matrix that is decomposed
_HUGE = 1e6  # the ratio of squared lengths up to which a Gram matrix keeps enough digits
_CODE = 1e9  # from this size, an entry rounds away the ordinary ones that are added to it
_AT_ONCE = 64  # directions, each of which takes a number for each row
_CHEAP, _DEAR = 1e8, 1e10  # operations of an elimination that helps, and of one that is needed
_REFILLED = 1e8  # rows times entries, up to which each row left out refills the missing numbers


def leave_one_out(data: Data, rows: Rows, alphas: Array) -> Array:
    """The errors by row, strength and target. `alphas` are against the summed loss."""
    whole, data = data.whole, copy.copy(data)
    vars(data).update(rows=rows, whole=whole)
    n, d = data.whole[0].problem.n, data.whole[0].problem.shape[0] - 1
    if replace(data.objective, penalty_factor=None).bounded or data.objective.standardize:
        raise ValueError(
            "Leave-one-out has no closed form with bounds, positive or standardize, or with "
            "monotone, since they change with the rows. Pass cv=5, or a splitter."
        )
    if np.count_nonzero(data.rows.weights) == 1:
        raise ValueError("Leave-one-out needs two rows with weight, but there is one sample.")
    if alphas.min() == 0:
        raise ValueError("Leave-one-out needs every alpha above 0. Pass cv=5 to try alpha=0.")
    by_rows = isinstance(data, LocalData) and data.objective.l2_matrix is None
    if (min(n, d) if by_rows else d) > _LARGEST:
        raise ValueError(
            f"Leave-one-out on {n} rows and {d} columns needs too large a matrix. Pass cv=5."
        )
    errors = _errors(data, alphas)
    if data.by_fold and isinstance(data, LocalData) and n * n * d <= _REFILLED:
        for row in range(n):
            with data.learnt_from(np.delete(np.arange(n), row)) as own:
                errors[row] = _errors(own, alphas)[row]
    return errors


def as_regression(data: Data) -> Rows:
    """The rows as they are fitted: labels are signs, and a row has its class's weight too."""
    (y, weights, offset), targets = data.rows, data.targets
    if targets.factors is not None:
        weights = weights * targets.factors[0, y.astype(np.intp)]
    return Rows(targets.table(y), weights, offset)


def _errors(data: Data, alphas: Array) -> Array:
    (problem, total), rows = data.whole[0], data.rows
    design, d, alphas = problem.design, problem.shape[0] - 1, alphas / total
    penalty = data.objective.imposed(problem, 1.0, data.encoding).penalty
    free = penalty.term(UPPER) > 0  # the others are excluded
    factors = np.append(np.where(free, penalty.term(L2), np.inf), 0.0)  # then the intercept's
    used = np.append(free & (design.mean_squares + penalty.squares > 0), design.fit_intercept)
    y = rows.y - rows.offset if len(rows.offset) else rows.y
    if penalty.matrices:
        tied = _ByColumns(data, used, factors, alphas, penalty.matrices)
        if not (tied.resolved and tied.diagonal.min() * _HUGE > 1):
            raise ValueError(
                "With l2_matrix, leave-one-out cannot resolve these columns, or a row that alone "
                "sets a coefficient. Replace any missing-value codes, raise alpha, or pass cv=5."
            )
        return tied.errors(y)
    inverses = np.divide(1, factors[:-1], np.zeros(d), where=factors[:-1] > 0)
    sizes, usual = design.mean_squares * inverses, alphas.min()
    if isinstance(data, LocalData) and problem.n <= d:
        kind: Any = _ByRows
        rest = kind(data, used & (factors > 0), factors, alphas)
        if rest.least * _HUGE**1.5 > 1:
            return _with_columns(data, rest, used & (factors == 0), factors, alphas, y)
        lengths = design.matrix.row_norms(inverses, np.zeros(d))[rows.weights > 0]
        usual = max(usual, min(np.sort(sizes)[-len(lengths)], np.quantile(lengths, 0.1)))
    else:
        kind, rest = _ByColumns, _ByColumns(data, used, factors, alphas)
        if rest.least * _HUGE**1.5 > 1 and rest.diagonal.min() * _HUGE > 1:
            return rest.errors(y)
    order, counts = np.argsort(-sizes), np.arange(1.0, d + 1)
    work, apart = (problem.n + counts) * counts**2, factors == 0
    needed = sizes[order] > 1e4 * _HUGE * max(usual, 1 / total)
    if needed[work > _DEAR].any():
        raise ValueError(
            f"Leave-one-out cannot resolve {needed.sum()} columns that are huge beside alpha. "
            "Replace any missing-value codes, scale the columns, or pass cv=5."
        )
    apart[order] |= needed | ((sizes[order] > _HUGE * alphas.min()) & (work < _CHEAP))
    rest = kind(data, used & ~apart, factors, alphas)
    return _with_columns(data, rest, used & apart, factors, alphas, y)


class _ByColumns:
    """P for some columns, in a basis that makes their Hessian diagonal at every strength."""

    def __init__(
        self, data: Data, kept: Array, factors: Array, alphas: Array, matrices: Any = ()
    ) -> None:
        self.data, self.problem, penalty = data, data.whole[0].problem, np.diag(factors[kept])
        for matrix in matrices:
            matrix.moved(np.where(kept, kept.cumsum() - 1, -1)).add_to(penalty, 1)
        hessian = self.problem.total(gram_matrix)[np.ix_(kept, kept)] + alphas.min() * penalty
        scales = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        sizes, vectors = np.linalg.eigh(hessian * scales * scales[:, None])
        self.least, sound = sizes.min(initial=1), sizes > 1e-15 * len(sizes) * sizes.max(initial=1)
        whitened = scales[:, None] * vectors[:, sound] / np.sqrt(sizes[sound])
        null = scales[:, None] * vectors[:, ~sound]  # it may be left out if it costs nothing
        costless = abs(penalty @ null) <= 1e-6 * penalty.max(initial=0) * abs(null).sum(axis=0)
        self.resolved = costless.all() and sizes[sound].min(initial=1) * _HUGE**2 > 1
        weighted = whitened.T @ penalty if matrices else whitened.T * penalty.diagonal()
        shares, turn = np.linalg.eigh(weighted @ whitened)
        self.basis = np.zeros((len(kept), len(turn)))
        self.basis[kept] = whitened @ turn
        self.basis[-1] -= self.problem.design.table[SHIFT, :-1] @ self.basis[:-1]
        self.gains = 1 / (1 + np.outer(np.maximum(shares, 0), alphas - alphas.min()))
        self.diagonal = 1 - np.concatenate([*self.problem.each(_leverages, self.basis, self.gains)])

    def errors(self, targets: Array) -> Array:
        residuals = self._residuals(targets, self._sums(targets), self.gains.T)
        return np.divide(residuals, self.diagonal[:, :, None], out=residuals)

    def residuals(self, targets: Array) -> Iterator[Array]:
        """P·targets at each strength."""
        sums, count = self._sums(targets), _AT_ONCE // targets.shape[1] + 1
        for gains in np.split(self.gains.T, range(count, self.gains.shape[1], count)):
            yield from self._residuals(targets, sums, gains).swapaxes(0, 1)

    def _sums(self, targets: Array) -> Array:
        weights = self.data.rows.weights / self.data.whole[0].total_weight
        products = self.data.transposed_product(targets * weights[:, None])
        return self.basis.T @ np.vstack([products, weights @ targets])

    def _residuals(self, targets: Array, sums: Array, gains: Array) -> Array:
        first, *rest = self.problem.each(_fits, self.basis @ np.hstack([*gains[:, :, None] * sums]))
        fits = (np.concatenate([first, *rest]) if rest else first).reshape(
            len(targets), len(gains), -1
        )
        return np.subtract(targets[:, None], fits, out=fits)


def _fits(rows: Problem, xs: Array) -> Array:
    return rows.design.predict(xs)


def _leverages(rows: Problem, basis: Array, gains: Array) -> Array:
    leverages = np.zeros((rows.n, gains.shape[1]))
    for first in range(0, len(gains), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        leverages += _fits(rows, basis[:, some]) ** 2 @ gains[some]
    return leverages * rows.design.weights[:, None]


class _ByRows:
    """P for some penalised columns, from the rows' inner products. It is 0 without weight."""

    def __init__(self, data: LocalData, kept: Array, factors: Array, alphas: Array) -> None:
        weights = data.rows.weights / data.whole[0].total_weight
        X = data.X @ scipy.sparse.diags_array(np.where(kept, factors, np.inf)[:-1] ** -0.5)
        if data.objective.fit_intercept and not scipy.sparse.issparse(X):
            X -= weights @ X
        inner, roots = X @ X.T, np.sqrt(weights)[:, None]
        inner = inner.toarray() if scipy.sparse.issparse(inner) else inner
        # Neither addition changes the errors, and each keeps an eigenvalue from vanishing.
        usual = inner.diagonal() @ weights / len(inner)
        inner = (inner + usual * data.objective.fit_intercept) * roots * roots.T
        spectrum, vectors = np.linalg.eigh(inner + np.diag(usual * (weights == 0)))
        spectrum = np.maximum(spectrum, 0)[:, None] + alphas
        self.gains, self.least = alphas / spectrum, (spectrum[0] / spectrum[-1]).min()
        self.diagonal = vectors**2 @ self.gains
        self.left, self.right = vectors / np.where(roots > 0, roots, np.inf), (vectors * roots).T

    def residuals(self, targets: Array) -> Iterator[Array]:
        sums = self.right @ targets
        return (self.left @ (gains[:, None] * sums) for gains in self.gains.T)


def _with_columns(
    data: Data, rest: Any, apart: Array, factors: Array, alphas: Array, y: Array
) -> Array:
    """The errors once these columns join the `rest`. Their penalty is a further row for each."""
    columns, weights = np.flatnonzero(apart), data.rows.weights / data.whole[0].total_weight
    (n, targets), c = y.shape, len(columns)
    features = columns[columns < len(factors) - 1]
    X = np.ones((n, c))
    X[:, : len(features)] = data.product(np.arange(n), features, np.eye(len(features)))
    # Of several solutions, a vanishing penalty picks a short one.
    vanishing = 1e-12 * np.where(abs(X) < _CODE, abs(X), 0).max(axis=0) + 1e-100
    vanishing[len(features) :] = 0
    smallest = alphas.min() * data.whole[0].total_weight / data.rows.weights.max()
    X = np.vstack([X, np.diag(np.maximum(np.sqrt(smallest * factors[columns]), vanishing))])
    eligible = np.append(weights > 0, np.ones(c, bool))
    if (codes := abs(X) >= _CODE).any():  # equal codes cancel first, apart from the other entries
        parts = np.asfortranarray(np.vstack([X * codes, X * ~codes]))
        _eliminate(parts, np.append(eligible, np.zeros(n + c, bool)))
        X = parts[: n + c] + parts[n + c :]
    X = np.asfortranarray(X)
    pivots = _eliminate(X, eligible)
    X /= np.where(pivots >= 0, X[pivots, np.arange(c)], 1)
    own = np.flatnonzero((pivots >= 0) & (pivots < n))
    y = np.vstack([y, np.zeros((c, targets))]) - X[:, own] @ y[pivots[own]]
    # Each column is a unit vector plus a remainder. P annuls their sum, so the remainder gives P's
    # row at the pivot, however small it is.
    units = np.zeros_like(X)
    units[pivots[own], own] = 1
    parts = np.hstack([units, X - units, y])
    errors = np.empty((n, len(alphas), targets))
    for k, residuals in enumerate(rest.residuals(parts[:n])):
        inner = parts[:n].T @ (weights[:, None] * residuals)
        inner += alphas[k] / smallest * parts[n:].T @ parts[n:]
        cross, spanned = inner[:c] + inner[c : 2 * c], residuals[:, :c] + residuals[:, c : 2 * c]
        factor = np.linalg.cholesky(cross[:, :c] + cross[:, c : 2 * c])
        shares, spanned = np.hsplit(
            scipy.linalg.solve_triangular(factor, np.hstack([cross[:, c:], spanned.T]), lower=True),
            [c + targets],
        )
        tops = residuals[:, 2 * c :] - spanned.T @ shares[:, c:]
        bottoms = rest.diagonal[:, k] - weights * (spanned**2).sum(axis=0)
        inner = inner[c:, c:] - shares.T @ shares
        tops[pivots[own]], bottoms[pivots[own]] = -inner[own, c:], inner[own, own]
        errors[:, k] = tops / bottoms[:, None]
    return errors


def _eliminate(X: Array, eligible: Array) -> Array:
    """Gauss-Jordan on the columns, in place, with complete pivoting. Returns their rows, or −1."""
    pivots, largest = np.full(X.shape[1], -1), abs(X[eligible]).max(axis=0, initial=0)
    while largest.any():
        column = largest.argmax()
        pivots[column] = row = (abs(X[:, column]) * eligible).argmax()
        largest[column] = 0
        for other in np.setdiff1d(np.flatnonzero(X[row]), column, assume_unique=True):
            own, change = X[:, other], X[row, other] / X[row, column] * X[:, column]
            own -= change
            own[abs(own) <= 4 * EPSILON * abs(change)] = 0
            largest[other] = (abs(own) * eligible).max() * (pivots[other] < 0)
    return pivots
