"""What is known of a matrix whose rows are elsewhere: enough to estimate the cost of using it."""

from dataclasses import dataclass, replace
from typing import Self

from sagafit.glm.matrix.base import Matrix
from sagafit.jit import Array


@dataclass(frozen=True)
class Outline:
    shape: tuple[int, int]
    stored: int
    nonzeros: float
    costs: tuple[float, float]  # of a pass with one column of coefficients, and with two

    @staticmethod
    def of(matrix: Matrix) -> "Outline":
        costs = matrix.pass_cost(1), matrix.pass_cost(2)
        return Outline(matrix.shape, matrix.stored, matrix.row_nonzeros * matrix.shape[0], costs)

    def __add__(self, below: "Outline") -> "Outline":
        if self.shape[1] != below.shape[1]:
            raise ValueError(f"Blocks of X have {self.shape[1]} and {below.shape[1]} columns.")
        costs = self.costs[0] + below.costs[0], self.costs[1] + below.costs[1]
        shape = self.shape[0] + below.shape[0], self.shape[1]
        return Outline(shape, self.stored + below.stored, self.nonzeros + below.nonzeros, costs)

    @property
    def row_nonzeros(self) -> float:
        return self.nonzeros / self.shape[0]

    def pass_cost(self, width: int) -> float:
        return self.costs[0] + (width - 1) * (self.costs[1] - self.costs[0])

    def of_columns(self, counts: Array) -> Self:
        """The outline of some columns, which store so many entries each."""
        share = counts.sum() / max(self.stored, 1)
        costs, shape = (share * self.costs[0], share * self.costs[1]), (self.shape[0], len(counts))
        return replace(
            self, shape=shape, stored=int(counts.sum()), nonzeros=share * self.nonzeros, costs=costs
        )
