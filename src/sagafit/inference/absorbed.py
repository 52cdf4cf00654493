"""The information in a few coefficients, beside fixed effects that are too many for a matrix."""

import functools
from typing import Any

import numpy as np
import scipy.linalg

from sagafit.data.dataset import Posed
from sagafit.glm.fixed_effects.echelon import echelon_of
from sagafit.glm.problem import Problem
from sagafit.inference import families, passes
from sagafit.inference.basis import Basis
from sagafit.inference.covariance import Covariance
from sagafit.inference.information import Information
from sagafit.inference.passes import Estimate
from sagafit.jit import Array

_ACCURACY = 1e-9
_STRAY = 1e-6  # of a null direction, the share in other columns that is rounding


class UnknownRank(Exception):
    """Hundreds of the sparse columns are no levels of factors, as with a slope for each level."""


class Absorbed(Information):
    """Its basis spans only the columns of the inverse information that belong to `wanted`."""

    partial = True

    def __init__(self, wanted: Array, kept: Any, posed: Posed, x: Array, **how: Any) -> None:
        """`kept` is the fit's echelon, or None."""
        self.wanted, self.echelon = wanted, kept
        self.pool = posed.problem.design.matrix.pool if posed.problem.local else None
        super().__init__(posed, x, **how)

    def _add_up(self, problem: Problem) -> None:
        self.pearson, self.rows = 0.0, 0
        if families.is_dispersed(problem.loss) and not problem.loss.quadratic:
            self.pearson, self.rows = problem.total(_spread, self.at)
        self.echelon = self.echelon or echelon_of(problem, _curvatures, self.at)
        if not self.echelon.spans:
            raise UnknownRank

    @property
    def rank(self) -> int:
        return self.echelon.rank

    @functools.cached_property
    def undetermined(self) -> Array:
        """Those that are wanted."""
        diagonal = self.echelon.hessian.diagonal
        sizes = abs(self.echelon.null_directions()) * np.sqrt(diagonal)[:, None]
        aliased = (sizes[self.wanted] > _STRAY * sizes.max(axis=0)).any(axis=1)
        return self.wanted[aliased | (diagonal[self.wanted] == 0)]

    @functools.cached_property
    def basis(self) -> Basis:  # type: ignore[override]
        hessian, known = self.echelon.hessian, np.setdiff1d(self.wanted, self.undetermined)
        units = np.zeros((len(self.at.x), len(known)))
        units[known, np.arange(len(known))] = 1.0
        units = hessian.shifted(units)
        if self.parameter is not None:
            units = np.column_stack([units, np.zeros(len(units))])
            units[self.free, -1] = self.parameter[0]
        solved = hessian.solve(units, _ACCURACY, self.pool)
        try:
            root = np.linalg.cholesky(solved.T @ hessian.times(solved))
        except np.linalg.LinAlgError:
            raise ValueError("The terms are too nearly dependent on the fixed effects.") from None
        vectors = scipy.linalg.solve_triangular(root, solved.T, lower=True).T[self.free]
        return Basis(vectors, vectors[:, :0], vectors[:, :0])

    @property
    def inverse(self) -> passes.Inverse:
        hessian = self.echelon.hessian
        return passes.Inverse(
            hessian.unshifted(hessian.dense_basis())[None], hessian.inverse[:-1, 0]
        )

    def covariance(self, middle: Array | float) -> Covariance:
        vectors = self.directions[0]
        whole = Covariance(vectors, middle, vectors[:, :0], np.ones(len(vectors)))
        return whole.lacking(self.undetermined)

    def newton(self, problem: Problem) -> tuple[Array, float]:
        hessian = self.echelon.hessian
        gradient = hessian.shifted(self._gradient(problem)[0])
        step = -hessian.solve(gradient, _ACCURACY)
        return hessian.unshifted(step), float(-np.vdot(step, gradient))


def _curvatures(rows: Problem, at: Estimate) -> Array:
    if rows.loss.quadratic:
        return rows.design.weights
    own = passes.terms(rows, at)
    return own.weights * own.curvatures[:, 0]


def _spread(rows: Problem, at: Estimate) -> tuple[float, int]:
    own = passes.terms(rows, at)
    return passes.pearson(rows, own), int(np.count_nonzero(own.weights))
