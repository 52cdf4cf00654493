"""The prox of a penalty with `l2_matrix` or `monotone`, for a linear model as a finite sum."""

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse

from sagafit.data import inputs
from sagafit.finite_sum.prox import Prox
from sagafit.glm.design import Design
from sagafit.glm.problem import Problem
from sagafit.glm.solve import solve
from sagafit.jit import Array
from sagafit.losses import Squared
from sagafit.losses.multi_task import MultiTask
from sagafit.penalties.terms import L2
from sagafit.theory.guarantee import Number


class TiedProx(Prox):
    """Where there is no formula, it is a fit of its own: least squares on an identity matrix."""

    compiled = smooth = False

    def __init__(self, problem: Problem) -> None:
        self.penalty, self.shape, self.apply = problem.penalty, problem.shape, self._apply
        penalty, d, self._prox = self.penalty, self.shape[0] - 1, self._fitted
        alike = (
            penalty.uniform or not np.diff(penalty.table[c], axis=0).any() for c in penalty.chains
        )
        if not penalty.matrices and not len(penalty.ends) and all(alike):
            self._prox = self._isotonic
        elif penalty.smooth and not (penalty.chains or penalty.own):
            self._tied = np.unique(np.concatenate([matrix.used for matrix in penalty.matrices]))
            part = penalty.columns(self._tied)
            hessian = np.diag(part.term(L2))
            for matrix in part.matrices:
                matrix.add_to(hessian, 1)
            self._spectrum, self._prox = scipy.linalg.eigh(hessian), self._linear
        else:
            identity = inputs.as_matrix(scipy.sparse.eye_array(d, format="csr"), inputs.ALONE)
            self._design = Design(identity, np.full(d, 1 / d), False)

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

    def _fitted(self, u: Array, step: float) -> Array:
        (d, K), penalty = u[:-1].shape, self.penalty
        loss, penalty = Squared() if K == 1 else MultiTask(K), penalty.without([-1])
        problem = Problem(self._design, np.zeros(d), -u[:-1], loss, penalty)
        (fits,) = solve(problem, [step / d], 1e-14, start=u)
        return np.vstack([fits.whole()[:-1], self.penalty.project(u)[-1]])

    def value(self, x: Array) -> Number:
        return self.penalty.value(x.reshape(self.shape))

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        return None if last is None else gradient + last
