"""What is known of a matrix whose rows are elsewhere: enough to estimate the cost of using it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sagafit.glm.matrix.base import Matrix
from sagafit.jit import Array


@dataclass(frozen=True)
class MatrixSummary:
    n: int
    d: int
    dense: bool
    stored: int
    nonzeros: float
    costs: Array  # of a pass with one column of coefficients, and of each further one

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        costs = np.diff([0, matrix.pass_cost(1), matrix.pass_cost(2)])
        return cls(
            *matrix.shape, matrix.dense, matrix.stored, matrix.row_nonzeros * matrix.n, costs
        )

    def __add__(self, below: Self) -> Self:
        if self.d != below.d:
            raise ValueError(f"Blocks of X have {self.d} and {below.d} columns.")
        sizes = ("n", "stored", "nonzeros", "costs")
        return replace(self, **{name: vars(self)[name] + vars(below)[name] for name in sizes})

    @property
    def row_nonzeros(self) -> float:
        return self.nonzeros / self.n

    def pass_cost(self, width: int) -> float:
        return float(self.costs[0] + (width - 1) * self.costs[1])

    def columns(self, kept: Array, entries: int) -> Self:
        share = entries / max(self.stored, 1)
        nonzeros, costs = share * self.nonzeros, share * self.costs
        return replace(self, d=len(kept), stored=entries, nonzeros=nonzeros, costs=costs)
