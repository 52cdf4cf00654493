"""Which component each draw picks. It is a function of the draw's number, so it has no state."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.finite_sum.space import Space
from sagafit.jit import Array

_LOT = 4096  # draws made at a time, at least


@dataclass
class Draws:
    n: int
    seed: int
    order: str | Array  # "uniform", "permuted", or indices that repeat in a cycle
    chances: Array | None  # of each component, if they differ

    @staticmethod
    def of(order: Any, probabilities: Any, n: int, seed: int, space: Space) -> "Draws":
        if not isinstance(order, str):
            order = checked_indices(order, n, "order")
        if probabilities is None:
            return Draws(n, seed, order, None)
        if np.shape(probabilities) != (n,) or not all(0 < p < np.inf for p in probabilities):
            raise ValueError(f"probabilities must be {n} numbers above 0, one for each component.")
        chances = space.numbers(probabilities)
        return Draws(n, seed, order, chances / chances.sum())

    @property
    def independent(self) -> bool:
        return isinstance(self.order, str) and self.order == "uniform"

    @property
    def uniform(self) -> bool:
        return self.independent and (self.chances is None or len(set(self.chances)) == 1)

    def between(self, start: int, stop: int) -> Array:
        if not isinstance(self.order, str):
            return self.order[np.arange(start, stop) % len(self.order)]
        plain = self.order == "uniform" and self.chances is None  # else a lot costs n anyway
        length = _LOT if plain else self.n * -(-_LOT // self.n)
        lots = range(start // length, (stop - 1) // length + 1)
        parts = [self._lot(k, length)[max(start - k * length, 0) : stop - k * length] for k in lots]
        return np.concatenate(parts)

    def _lot(self, number: int, length: int) -> Array:
        kept: Any = getattr(self, "_kept", None)
        if kept is None or kept[0] != number:
            rng = np.random.default_rng([self.seed, number])
            if self.order == "permuted":
                lot = rng.permuted(
                    np.tile(np.arange(self.n), (length // self.n, 1)), axis=1
                ).ravel()
            elif self.chances is None:
                lot = rng.integers(self.n, size=length)
            else:
                lot = rng.choice(self.n, length, p=self.chances.astype(float))
            kept = self._kept = number, lot
        return kept[1]


def checked_indices(indices: Any, n: int, name: str) -> Array:
    array = np.array(indices, ndmin=1).ravel()
    if not len(array) or array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= n:
        raise ValueError(f"{name} must hold indices from 0 to {n - 1}.")
    return array.astype(np.int64)
