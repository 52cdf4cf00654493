"""The prox of a penalty with `l2_matrix` or `monotone`, for a linear model as a finite sum."""

import numpy as np
import scipy.linalg
import scipy.optimize

from sagafit.finite_sum.prox import Prox
from sagafit.glm.problem import Problem
from sagafit.jit import Array
from sagafit.penalties.terms import L2
from sagafit.theory.guarantee import Number


class TiedProx(Prox):
    compiled = smooth = False

    def __init__(self, problem: Problem) -> None:
        self.penalty, self.shape, self.apply = problem.penalty, problem.shape, self._apply
        penalty, d = self.penalty, self.shape[0] - 1
        table = np.broadcast_to(penalty.table[:-1], (d, 6))
        alike = all((table[chain] == table[chain[0]]).all() for chain in penalty.chains)
        if alike and not (penalty.matrices or len(penalty.ends)):
            self._prox = self._isotonic
        elif penalty.smooth and not (penalty.chains or penalty.own):
            self._tied = np.unique(np.concatenate([matrix.used for matrix in penalty.matrices]))
            part = penalty.columns(self._tied)
            hessian = np.diag(part.table[:-1, L2] * np.ones(part.d))
            for matrix in part.matrices:
                matrix.add_to(hessian, 1)
            self._spectrum, self._prox = scipy.linalg.eigh(hessian), self._linear
        else:
            raise ValueError(
                "A finite sum needs a formula for the prox. There is one for l2_matrix without an "
                "l1 term, bounds or monotone, and for monotone without groups if the ordered "
                "coefficients have the same penalty and bounds. Use fit."
            )

    def _apply(self, data: None, u: Array, step: float, out: Array) -> None:
        out[:] = self._prox(u.reshape(self.shape), step).ravel()

    def _isotonic(self, u: Array, step: float) -> Array:
        """One prox for all of a chain's coefficients keeps their order, and commutes with it."""
        u = u.copy()
        for chain in self.penalty.chains:
            u[chain] = np.transpose([scipy.optimize.isotonic_regression(w).x for w in u[chain].T])
        return self.penalty.prox(u, step)

    def _linear(self, u: Array, step: float) -> Array:
        (values, vectors), x = self._spectrum, self.penalty.prox(u, step)
        gains = 1 / (1 + step * self.penalty.strength * np.maximum(values, 0.0))
        x[self._tied] = vectors @ (gains[:, None] * (vectors.T @ u[self._tied]))
        return x

    def value(self, x: Array) -> Number:
        return self.penalty.value(x.reshape(self.shape))

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        return None if last is None else gradient + last
