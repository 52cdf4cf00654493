"""The weighted rows and the intercept: all of a linear model that does not depend on the target."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from sagafit.glm.matrix import Matrix, base
from sagafit.glm.rows import CENTRE, LARGEST, LENGTH, SHIFT, SPREAD
from sagafit.jit import Array, kernel

COUNT, MEAN, VARIANCE = range(5, 8)  # further rows of the table


def describe(moments_about: Callable[[Array | None], Array], n: int, intercept: bool) -> Array:
    """The table of columns, which ends in the intercept's. A second pass is taken if need be.

    CENTRE is what the intercept can absorb, and SPREAD bounds the root mean square about it. LENGTH
    is that about zero. SHIFT is the centre where a Gram matrix would lose digits without it.
    """
    moments = np.ascontiguousarray(moments_about(None))
    table = np.zeros((8, moments.shape[1] + 1))
    if _tabulate()(moments, n, intercept, False, table):
        centre = np.where(table[COUNT] == n, table[MEAN], 0.0)[:-1]
        _tabulate()(np.ascontiguousarray(moments_about(centre)), n, intercept, True, table)
    return table


class Design:
    def __init__(
        self,
        matrix: Matrix,
        weights: Array,
        fit_intercept: bool,
        table: Array | None = None,
        n: int | None = None,
    ) -> None:
        """If the matrix is a shard, `table` and `n` are those of the whole."""
        self.matrix, self.fit_intercept, self.n = matrix, fit_intercept, n or matrix.n
        self.weights = weights  # they sum to 1 over the whole
        if table is None:
            table = describe(functools.partial(matrix.moments, weights), self.n, fit_intercept)
        self.table = table
        self.hessian: Any = None  # of the squared loss: it serves every target

    @property
    def counts(self) -> Array:
        """Of each column's stored entries."""
        return self.table[COUNT, :-1]

    @property
    def means(self) -> Array:
        return self.table[MEAN, :-1]

    @property
    def mean_squares(self) -> Array:
        return self.table[LENGTH, :-1] ** 2

    @property
    def deviations(self) -> Array:
        """Each column's weighted standard deviation."""
        return np.sqrt(self.table[VARIANCE, :-1])

    @functools.cached_property
    def centre(self) -> Array:
        """What the intercept can absorb without filling in zeros: the means of full columns."""
        return np.where(self.counts == self.n, self.table[CENTRE, :-1], 0.0)

    @functools.cached_property
    def shares(self) -> Array:
        """How much of each column's entries, and of the rows, this shard holds."""
        own = self.matrix.moments(self.weights)[base.COUNT]
        return np.append(own / np.maximum(self.counts, 1), self.matrix.n / self.n)

    def columns(self, kept: Array) -> Self:
        table = self.table.take(np.append(kept, -1), axis=1)
        matrix = self.matrix.columns(kept, int(table[COUNT, :-1].sum()))
        return type(self)(matrix, self.weights, self.fit_intercept, table, self.n)

    def predict(self, x: Array) -> Array:
        z = self.matrix.times(x[:-1])
        z += x[-1]
        return z

    def mean(self, terms: Array) -> float:
        """Of a number for each row. A row without weight may overflow."""
        return float(self.weights @ np.where(self.weights > 0, terms.ravel(), 0.0))

    def centred(self, gradient: Array) -> Array:
        """About what a gradient becomes once the intercept has adjusted."""
        centred = gradient - self.table[CENTRE, :, None] * gradient[-1]
        centred[-1] = 0.0
        return centred


@kernel
def _tabulate() -> Any:
    def loop(moments: Array, n: int, intercept: bool, centred: bool, table: Array) -> bool:
        """Returns whether digits of a variance have cancelled."""
        d, cancelled = moments.shape[1], False
        for j in range(d):
            count, mean, square = (
                moments[base.COUNT, j],
                moments[base.MEAN, j],
                moments[base.SQUARE, j],
            )
            variance, noise = square - mean * mean, 1e-11 * square
            cancelled |= count == n and variance < 1e4 * noise and square > 0
            if not centred:
                table[LENGTH, j], table[LARGEST, j] = math.sqrt(square), moments[base.LARGEST, j]
            elif count == n:
                mean += table[MEAN, j]
            table[COUNT, j], table[MEAN, j] = count, mean
            table[VARIANCE, j] = variance if variance > noise else 0.0
            table[CENTRE, j] = mean if intercept else 0.0
            table[SPREAD, j] = (
                math.sqrt(max(variance, 0.0) + noise) if intercept else table[LENGTH, j]
            )
            table[SHIFT, j] = table[CENTRE, j] if count == n and 9 * variance < mean * mean else 0.0
        table[COUNT, d], table[LENGTH, d], table[LARGEST, d] = n, 1.0, 1.0
        return cancelled

    return loop
