"""Least squares on tall data, as an equal problem with about one row for each column.

Its rows are a Cholesky root of the Gram matrix of the centred (X, y). After that one pass over the
data, a whole path of penalties needs no other.
"""

import math

import numpy as np
from scipy.linalg import lapack

from sagafit.glm.linear.curvature import Hessians
from sagafit.glm.linear.curvature.build import least_squares_hessian
from sagafit.glm.linear.design import Design
from sagafit.glm.linear.objective import EPSILON, LinearProblem
from sagafit.glm.matrix import Dense
from sagafit.jit import Array, Team
from sagafit.penalties import Penalty


class Compressed:
    @staticmethod
    def suits(problem: LinearProblem) -> bool:
        size, matrix = problem.shape[0], problem.design.matrix
        return problem.loss.quadratic and Hessians(problem).whole and matrix.stored > 2 * size**2

    def __init__(self, whole: LinearProblem) -> None:
        design, null, size = whole.design, whole.null_model, whole.shape[0]
        hessian = least_squares_hessian(design, Penalty(l1=1.0))
        self._means, gram = hessian.means[:, 0], np.empty((size, size))
        self._intercept = null.x[-1, 0] - null.gradient[-1, 0]
        gram[:-1, :-1], gram[-1, -1] = (
            hessian.matrix,
            2 * null.objective - null.gradient[-1, 0] ** 2,
        )
        gram[-1, :-1] = gram[:-1, -1] = -hessian.reduced(null.gradient)
        scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        root, order, rank, _ = lapack.dpstrf(gram / scale / scale[:, None])
        rows = np.zeros((max(rank, 1), size))
        rows[:rank, order - 1] = np.triu(root[:rank]) * math.sqrt(rank)
        rows *= scale
        weights = np.full(len(rows), 1 / len(rows))
        small = Design(Dense(rows[:, :-1].copy(), Team(1)), weights, fit_intercept=False)
        small.gram, small.has_gram = np.zeros((1, size, size)), True
        small.gram[0, :-1, :-1], small.gram[0, -1, -1] = hessian.matrix, 1
        self.problem = LinearProblem(
            small, rows[:, -1].copy(), np.empty((0, 1)), whole.loss, whole.penalty
        )
        self._lengths = np.sqrt(design.gram[0].diagonal()[:-1]) * hessian.varies
        self._target = math.sqrt(2 * null.objective)
        self._uncentred = design.lengths
        self._rounding = (16 + math.sqrt(whole.n) + 2 * size) * EPSILON

    def restored(self, x: Array) -> Array:
        """With the intercept that goes with these coefficients."""
        return np.vstack([x[:-1], self._intercept - self._means @ x[:-1]])

    def slack(self, x: Array, objective: float, penalty: Penalty) -> float:
        """How much rounding in the Gram matrix can add to the gap of a restored x."""
        own = self._target + self._lengths @ abs(x[:-1, 0])
        of_optimum = self._target + penalty.extent(self._lengths, objective)
        # The residuals at the null model were themselves rounded, as is the intercept.
        blur = 4 * EPSILON * (self._uncentred @ abs(x[:, 0]) + abs(self._intercept))
        return float(self._rounding * own * (own + of_optimum) + blur * (blur + own + of_optimum))
