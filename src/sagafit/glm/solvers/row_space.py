"""A problem with more columns than rows, as an equal one with at most a column for each row.

With an l2 penalty or none, the shortest optimum is a mix of the rows. In an orthonormal basis of
their span, the rows are a Cholesky root of their inner products.
"""

from typing import Any

import numpy as np
import scipy.linalg

from sagafit.glm.linear.curvature.build import LARGEST_MATRIX
from sagafit.glm.linear.design import Design
from sagafit.glm.linear.objective import LinearProblem
from sagafit.glm.matrix import Dense
from sagafit.jit import Array
from sagafit.penalties import Penalty, build_penalty


class RowSpace(LinearProblem):
    """Exempt columns come first, as they are. A checkpoint knows it by the whole alone."""

    arguments: Any = None

    @staticmethod
    def suits(problem: LinearProblem) -> bool:
        penalty, (n, d) = problem.penalty, problem.design.matrix.shape
        uniform = penalty.coercive or not penalty.strongly_convex
        wide = isinstance(problem.design.matrix, Dense) and 1.5 * n + 20 < d and n < LARGEST_MATRIX
        return wide and penalty.smooth and uniform

    def __init__(self, whole: LinearProblem) -> None:
        design, l2, exempt = whole.design, np.ravel(whole.penalty.l2), whole.penalty.exempt
        matrix: Any = design.matrix
        self._centre = design.means * design.fit_intercept
        self._metric = l2.max() / np.where(l2 > 0, l2, np.inf) if l2.any() else np.ones(1)
        products = matrix.row_products(self._centre, np.sqrt(self._metric))
        root, order, rank, _ = scipy.linalg.lapack.dpstrf(products, overwrite_a=True)
        self._root, self._pivots = np.triu(root[: max(rank, 1)]), order - 1
        self._root[0, 0] = self._root[0, 0] if rank else 1e-150  # every column is constant
        rows = np.hstack([matrix.arrays[:, exempt], self._root.T[np.argsort(order)]])
        part = Design(Dense(rows, matrix.team), design.weights, design.fit_intercept)
        super().__init__(part, whole.y, whole.offset, whole.loss, Penalty())
        vars(self)["penalty"], self.arguments = self.penalty_for(whole), {"whole": whole}

    def penalty_for(self, whole: LinearProblem) -> Penalty:
        exempt = len(whole.penalty.exempt)
        factors = np.arange(self.shape[0] - 1) >= exempt if exempt else None
        return build_penalty(np.max(whole.penalty.l2), 0.0, factors=factors)

    def lifted(self, x: Array) -> Array:
        """The same model, in the whole's columns."""
        whole, rank = self.arguments["whole"], len(self._root)
        mix, lifted = np.zeros((self.n, x.shape[1])), np.empty(whole.shape)
        mix[self._pivots[:rank]] = scipy.linalg.solve_triangular(
            self._root[:, :rank], x[-1 - rank : -1], check_finite=False
        )
        w = whole.design.matrix.transposed_times(mix) - np.outer(self._centre, mix.sum(axis=0))
        lifted[:-1] = w * self._metric[:, None]
        lifted[-1] = x[-1] - self._centre @ lifted[:-1]
        lifted[whole.penalty.exempt] = x[: -1 - rank]
        return lifted
