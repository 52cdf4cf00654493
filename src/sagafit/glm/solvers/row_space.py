"""A problem with more columns than rows, as an equal one with at most a column for each row.

With an l2 penalty or none, the shortest optimum is a mix of the rows. In an orthonormal basis of
their span, the rows are a Cholesky factor of their inner products.
"""

from typing import Any

import numpy as np
import scipy.linalg

from sagafit.glm.constants import LARGEST_MATRIX
from sagafit.glm.design import Design
from sagafit.glm.matrix import Dense
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SPREAD
from sagafit.jit import Array
from sagafit.penalties import build_penalty
from sagafit.penalties.terms import L2

_HUGE = 1e6


class RowSpace:
    """In the `reduced` problem, the columns that are copied as they are come first."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        matrix, n = problem.design.matrix, problem.n
        wide = isinstance(matrix, Dense) and 1.5 * n + 20 < matrix.d and n < LARGEST_MATRIX
        return wide and problem.local and problem.penalty.smooth and len(_copied(problem)) < n

    def __init__(self, whole: Problem) -> None:
        design, l2 = whole.design, whole.penalty.at(1.0).term(L2)
        matrix: Any = design.matrix
        self.whole, self._copied = whole, _copied(whole)
        self._centre = design.means * design.fit_intercept
        self._metric = l2.max() / np.where(l2 > 0, l2, np.inf) if l2.any() else np.ones(1)
        if len(self._copied):
            self._metric[self._copied] = 0.0
        products = matrix.row_products(self._centre, np.sqrt(self._metric))
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf(products, overwrite_a=True)
        self._factor, self._pivots = np.triu(factor[: max(rank, 1)]), order - 1
        self._factor[0, 0] = self._factor[0, 0] if rank else 1e-150  # every column is constant
        rows = np.hstack([matrix.arrays[:, self._copied], self._factor.T[np.argsort(order)]])
        part = Design(Dense(rows, matrix.pool), design.weights, design.fit_intercept)
        d, copied = rows.shape[1], len(self._copied)
        factors = np.append(l2[self._copied] / l2.max(), np.ones(d - copied)) if copied else None
        penalty = build_penalty(
            d, 0.0, intercept=design.fit_intercept, factors=factors, strength=l2.max()
        )
        self.reduced = type(whole)(
            part, whole.y, whole.offset, whole.loss, penalty.at(whole.penalty.strength)
        )

    def projected(self, x: Array) -> Array:
        """A model with the same predictions, in the reduced columns."""
        rank, w = len(self._factor), x[:-1].copy()
        if not w.any():
            return np.vstack([np.zeros((self.reduced.shape[0] - 1, x.shape[1])), x[-1]])
        w[self._copied] = 0.0
        z = self.whole.design.matrix.times(w) - self._centre @ w
        mix = scipy.linalg.solve_triangular(self._factor[:, :rank], z[self._pivots[:rank]], "T")
        return np.vstack([x[self._copied], mix, x[-1] + self._centre @ w])

    def lifted(self, x: Array) -> Array:
        """The same model, in the whole's columns."""
        whole, rank = self.whole, len(self._factor)
        mix, lifted = np.zeros((whole.n, x.shape[1])), np.empty(whole.shape)
        mix[self._pivots[:rank]] = scipy.linalg.solve_triangular(
            self._factor[:, :rank], x[-1 - rank : -1], check_finite=False
        )
        w = whole.design.matrix.transposed_times(mix) - np.outer(self._centre, mix.sum(axis=0))
        lifted[:-1] = w * self._metric[:, None]
        lifted[-1] = x[-1] - self._centre @ lifted[:-1]
        lifted[self._copied] = x[: -1 - rank]
        return lifted


def _copied(problem: Problem) -> Array:
    """Columns whose inner products would drown the others': unpenalised ones, and huge ones."""
    l2 = problem.penalty.at(1.0).term(L2)
    if not l2.any():
        return np.empty(0, int)
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.where(l2 > 0, problem.design.table[SPREAD, :-1] ** 2 / l2, np.inf)
    usual = np.partition(sizes, -problem.n)[-problem.n] or np.inf
    return np.flatnonzero((sizes > _HUGE * usual) | (l2 == 0))
