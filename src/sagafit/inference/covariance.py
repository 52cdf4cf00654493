"""A covariance matrix as a product, which keeps the digits of nearly dependent columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from sagafit.data import inputs
from sagafit.inference.passes import moves
from sagafit.jit import Array


@dataclass
class Covariance:
    """It is vectors·middle·vectorsᵀ. Each array has a row for each of some linear combinations."""

    vectors: Array
    middle: Array | float
    null: Array  # their changes along directions that move no row, in units of rounding
    limits: Array  # on how much of those changes can be rounding

    def __getitem__(self, rows: Array) -> "Covariance":
        return Covariance(self.vectors[rows], self.middle, self.null[rows], self.limits[rows])

    @property
    def aliases(self) -> Array:
        """`null` without rounding, which puts a little of each other direction into a null one."""
        stray = np.minimum(10 * np.linalg.norm(self.vectors, axis=1), self.limits)
        return self.null * (abs(self.null) > stray[:, None])

    @property
    def undetermined(self) -> Array:
        return np.asarray((self.aliases if self.null.size else self.null).any(axis=1))

    def errors(self) -> Array:
        """NaN for what the data do not determine, and for a negative two-way variance."""
        variances = np.einsum("im,im->i", np.dot(self.vectors, self.middle), self.vectors)
        return np.sqrt(np.where(self.undetermined | (variances < 0), np.nan, variances))

    def of_predictions(self, X: Any, rows: Array, intercept: bool, slopes: Any = None) -> Array:
        """The errors of X·x, or of each row's `slopes` times that, from these rows of x."""
        both, width = np.hstack([self.vectors, self.null]), self.vectors.shape[1]
        directions = np.zeros((len(both) // max(len(rows), 1) or 1, X.shape[1] + 1, both.shape[1]))
        directions[:, rows] = both.reshape(len(directions), len(rows), both.shape[1])
        directions[:, -1] *= intercept
        errors = []
        for some, change in moves(inputs.as_matrix(X, inputs.ALONE), directions):
            change = change if slopes is None else slopes[some] @ change
            flat = change.reshape(-1, change.shape[2])
            own = Covariance(
                flat[:, :width], self.middle, flat[:, width:], np.full(len(flat), np.inf)
            )
            errors.append(own.errors().reshape(change.shape[:2]))
        return np.concatenate(errors)

    def matrix(self) -> Array:
        vectors = np.where(self.undetermined[:, None], np.nan, self.vectors)
        matrix = np.dot(vectors, self.middle) @ vectors.T
        return (matrix + matrix.T) / 2

    def without(self, information: Array) -> "Covariance":
        """Whatever rests on this part of the information, in the basis, becomes undetermined."""
        sizes, axes = np.linalg.eigh(information)
        changes = 1e7 * self.vectors @ (axes * np.sqrt(sizes.clip(0)))[:, sizes > 1e-12]
        return replace(self, null=np.hstack([self.null, changes]))

    def lacking(self, rows: Array) -> "Covariance":
        """These rows become undetermined, each on its own."""
        null = np.zeros((len(self.null), len(rows)))
        null[rows, np.arange(len(rows))] = 1e12 * self.limits[rows]
        return replace(self, null=np.hstack([self.null, null]))

    def wald(self, values: Array) -> tuple[float, int]:
        """χ² and its degrees of freedom, for all that the data determine of these combinations."""
        vectors, aliases = self.vectors, self.aliases
        if aliases.any():
            aliases = aliases[:, aliases.any(axis=0)] * self.limits[:, None] ** -1
            contrasts = scipy.linalg.null_space((aliases / abs(aliases).max(axis=0)).T, 1e-7)
            contrasts = contrasts.T / self.limits
            vectors, values = contrasts @ vectors, contrasts @ values
        if not 0 < len(values) <= vectors.shape[1]:
            return np.nan, len(values)
        turn, root = np.linalg.qr(vectors.T)
        middle = np.dot(turn.T, self.middle) @ turn
        sizes, axes = np.linalg.eigh(np.nan_to_num(middle))
        if not sizes[0] > 1e-12 * sizes[-1]:  # as with fewer clusters than coefficients
            return np.nan, len(values)
        lengths = scipy.linalg.solve_triangular(root, values, "T") @ axes
        return float(lengths**2 @ (1 / sizes)), len(values)
