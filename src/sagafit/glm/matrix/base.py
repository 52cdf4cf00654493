"""Operations on a whole matrix, written once in terms of each format's row formulas."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from sagafit.jit import Array, Formulas, Team, kernel


class Matrix(ABC):
    """A read-only matrix. Every product is computed in float64, whatever it stores."""

    shape: tuple[int, int]
    stored: int  # how many entries it holds
    arrays: Any  # what kernels receive as X
    team: Team

    @property
    @abstractmethod
    def layout(self) -> str:
        """How the entries are stored, which affects the last bits of a fit."""

    @abstractmethod
    def formulas(self, width: int = 1) -> Formulas:
        """Row operations for kernels, on `width` columns of coefficients.

        span(X, i)                          the positions of row i's entries
        entry(X, i, position)               a column and a value
        locate(X, i), fetch(X, i)           prefetch where row i is, then the row itself
        load(X, start, stop, buffer)        a block of rows
        forward(block, w, out, spare)       out = block·w
        backward(block, u, out, spare)      out += blockᵀ·u
        width                               the width if it is compiled in, else 0
        """

    @abstractmethod
    def pass_cost(self, width: int) -> float:
        """The work of a product with `width` columns, forward and back."""

    @abstractmethod
    def block_rows(self) -> int:
        """How many rows to load at a time."""

    @abstractmethod
    def workspace(self, rows: int, width: int) -> tuple[Array, Array]:
        """The `buffer` and `spare` that one thread needs for blocks of so many rows."""

    @abstractmethod
    def columns(self, kept: Array, entries: int) -> Self:
        """A copy of some columns, given in rising order. They store at most so many entries."""

    @property
    def row_nonzeros(self) -> float:
        """About how many entries of a row are not zero."""
        return self.stored / self.shape[0]

    def times(self, w: Array) -> Array:
        """X·w."""
        loop, width = _times(self.formulas(w.shape[1])), w.shape[1]
        out, length = np.empty((self.shape[0], width)), self.block_rows()

        def part(start: int, stop: int) -> None:
            loop(self.arrays, start, stop, length, w, out, *self.workspace(length, width))

        self.team.run(part, self.shape[0], self.pass_cost(width) / 2)
        return out

    def transposed_times(self, u: Array, spare_rows: int = 0) -> Array:
        """Xᵀ·u, with some rows of zeros below it."""
        loop, width = _transposed_times(self.formulas(u.shape[1])), u.shape[1]
        length = self.block_rows()

        def part(start: int, stop: int) -> Array:
            out = np.zeros((self.shape[1] + spare_rows, width))
            own = out[: self.shape[1]]
            loop(self.arrays, start, stop, length, u, own, *self.workspace(length, width))
            return out

        return self.team.sum(part, self.shape[0], self.pass_cost(width) / 2)

    def moments(self, weights: Array, centre: Array | None = None) -> Array:
        """For each column's stored entries less its centre: the count, Σ weight·x, Σ weight·x²."""
        loop = _moments(self.formulas(), _centring(centre))
        # Sparse rows hit columns at random, so they want a column's sums in one cache line.
        order: Any = "C" if self.stored == self.shape[0] * self.shape[1] else "F"

        def part(start: int, stop: int) -> Array:
            out = np.zeros((3, self.shape[1]), order=order)
            loop(self.arrays, start, stop, weights, _NONE if centre is None else centre, out)
            return out

        return self.team.sum(part, self.shape[0], self.pass_cost(1))

    def row_norms(self, scales: Array, centre: Array) -> Array:
        """Σⱼ scaleⱼ·(xᵢⱼ − centreⱼ)² over each row's stored entries."""
        loop, out = _row_norms(self.formulas()), np.empty(self.shape[0])
        self.team.run(
            lambda start, stop: loop(self.arrays, start, stop, scales, centre, out),
            self.shape[0],
            self.pass_cost(1) / 2,
        )
        return out


_NONE = np.empty(0)
_CENTRED, _UNCENTRED = Formulas(used=True), Formulas(used=False)


def _centring(centre: Array | None) -> Formulas:
    return _UNCENTRED if centre is None else _CENTRED


@kernel
def _times(rows: Formulas) -> Any:
    def loop(
        X: Any,
        start: int,
        stop: int,
        length: int,
        w: Array,
        out: Array,
        buffer: Array,
        spare: Array,
    ) -> None:
        for first in range(start, stop, length):
            last = min(first + length, stop)
            rows.forward(rows.load(X, first, last, buffer), w, out[first:last], spare)

    return loop


@kernel
def _transposed_times(rows: Formulas) -> Any:
    def loop(
        X: Any,
        start: int,
        stop: int,
        length: int,
        u: Array,
        out: Array,
        buffer: Array,
        spare: Array,
    ) -> None:
        for first in range(start, stop, length):
            last = min(first + length, stop)
            rows.backward(rows.load(X, first, last, buffer), u[first:last], out, spare)

    return loop


@kernel
def _moments(rows: Formulas, centring: Formulas) -> Any:
    def loop(X: Any, start: int, stop: int, weights: Array, centre: Array, out: Array) -> None:
        for i in range(start, stop):
            weight = weights[i]
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                if centring.used:
                    value -= centre[j]
                out[0, j] += 1.0
                out[1, j] += weight * value
                out[2, j] += weight * value * value

    return loop


@kernel
def _row_norms(rows: Formulas) -> Any:
    def loop(X: Any, start: int, stop: int, scales: Array, centre: Array, out: Array) -> None:
        for i in range(start, stop):
            total = 0.0
            first, last = rows.span(X, i)
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                total += scales[j] * (value - centre[j]) * (value - centre[j])
            out[i] = total

    return loop


def read_only(array: Array) -> Array:
    """A view that kernels cannot write to. It also gives memory maps the same kernels as arrays."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
