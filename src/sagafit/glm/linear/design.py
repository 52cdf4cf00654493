"""The weighted rows and the intercept: all of a linear model that does not depend on the target."""

import functools
import hashlib
from typing import Any

import numpy as np

from sagafit.glm.matrix import Matrix
from sagafit.glm.matrix.gram import gram
from sagafit.jit import Array


class Design:
    """x has a row for each column, then one for the intercept, and a column for each class."""

    whole: "Design"  # of one that is some columns of another
    has_gram = False  # whether `gram` came with it, at no cost

    def __init__(
        self,
        matrix: Matrix,
        weights: Array,
        fit_intercept: bool,
        moments: Array | None = None,
        rows: int | None = None,
    ) -> None:
        self.matrix = matrix
        # If the matrix is a shard, `rows` and `moments` are those of the whole.
        self.rows = rows or matrix.shape[0]
        self.weights = weights  # they sum to 1 over the whole
        self.fit_intercept = fit_intercept
        self.moments = np.ascontiguousarray(matrix.moments(weights) if moments is None else moments)
        self.counts, self.means, self.mean_squares = self.moments
        self.factorised: dict[Any, Any] = {}  # `gram` with a penalty, kept for the next target
        self._few: dict[bytes, Design] = {}

    def columns(self, kept: Array) -> "Design":
        matrix = self.matrix.columns(kept, int(self.counts[kept].sum()))
        part = Design(matrix, self.weights, self.fit_intercept, self.moments[:, kept], self.rows)
        part.whole = self
        return part

    def few_columns(self, kept: Array) -> "Design":
        """Like `columns`, for those that are asked for again and again."""
        if kept.tobytes() not in self._few:
            self._few = {kept.tobytes(): (few := self.columns(kept))}
            del few.whole  # a cycle would keep X in memory after the fit
        return self._few[kept.tobytes()]

    def predict(self, x: Array) -> Array:
        z = self.matrix.times(x[:-1])
        z += x[-1]
        return z

    def pull_back(self, slopes: Array) -> Array:
        """The gradient in x of a weighted sum of rows that have these slopes."""
        gradient = self.matrix.transposed_times(slopes * self.weights[:, None], spare_rows=1)
        gradient[-1] = self.weights @ slopes * self.fit_intercept
        return gradient

    def centred(self, gradient: Array) -> Array:
        """About what the coefficients' gradient becomes once the intercept has adjusted."""
        return self.means[:, None] * -gradient[-1] + gradient[:-1]

    @functools.cached_property
    def identity(self) -> str:
        arrays = self.matrix.arrays
        parts = arrays if isinstance(arrays, tuple) else [arrays]
        return f"{self.matrix.shape} {digest(*parts)}"

    @functools.cached_property
    def shares(self) -> Array:
        """How much of each column's entries, and of the rows, this shard holds."""
        own = self.matrix.moments(self.weights)[0]
        return np.append(own / np.maximum(self.counts, 1), self.matrix.shape[0] / self.rows)

    @functools.cached_property
    def centre(self) -> Array:
        """What the intercept can absorb without filling in zeros: the means of full columns."""
        full = (self.counts == self.rows) & self.fit_intercept
        return np.where(full, self.means, 0.0)

    @functools.cached_property
    def shift(self) -> Array:
        """The centre, only where a Gram matrix would lose digits without it."""
        return np.where(self.centre**2 > 0.9 * self.mean_squares, self.centre, 0.0)

    @functools.cached_property
    def lengths(self) -> Array:
        """The root mean square of each column, and of the intercept's."""
        return np.sqrt(np.append(self.mean_squares, 1.0))

    @functools.cached_property
    def spread(self) -> Array:
        """Each column's mean square about its centre, kept above the rounding in it."""
        return self.mean_squares * (1 + 1e-12) - self.centre**2

    @functools.cached_property
    def leverage(self) -> Array:
        """How unusual each row is. A sample needs the rows with rare or extreme entries."""
        scales = np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.spread > 0)
        return 1 + self.matrix.row_norms(scales, self.centre)

    @functools.cached_property
    def gram(self) -> Array:
        """The Hessian of the squared loss. It serves every target, at every point."""
        rows = np.arange(len(self.weights))
        return gram(self.matrix, rows, self.weights[:, None], self.shift)


def digest(*arrays: Array) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.ravel(order="K").data)
    return total.hexdigest()
