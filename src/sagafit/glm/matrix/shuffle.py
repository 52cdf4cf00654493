"""Rows in a random order, a chunk at a time.

Random rows arrive from memory more slowly than SAGA can use them. So a second thread copies the
next chunk into a small CSR matrix while the first takes steps, and the result is the same bits.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm.matrix.base import Matrix
from sagafit.jit import Array, Formulas, kernel

Chunk = tuple[Array, Array, Array, Array]  # row numbers; values, columns and starts

_ENTRIES_A_CHUNK = 100_000
_AHEAD = 8  # rows


def permutation(n: int, rng: np.random.Generator) -> Array:
    order = np.arange(n)
    _shuffle()(order, rng.integers(2**63, dtype=np.uint64))
    return order


def shuffled_rows(matrix: Matrix, centre: Array, rng: np.random.Generator) -> Iterator[Chunk]:
    """Every row once, less `centre`. A chunk is valid until the next one is asked for."""
    n = matrix.shape[0]
    order = permutation(n, rng)
    length = max(1, _ENTRIES_A_CHUNK * n // max(matrix.stored, n))
    gather, centre = _gather(matrix.formulas()), centre if centre.any() else centre[:0]
    buffers = [(np.empty(0), np.empty(0, np.uint32))] * 2

    def chunk(number: int) -> Chunk:
        rows = order[number * length : (number + 1) * length]
        starts = np.zeros(len(rows) + 1, np.uint64)
        while not gather(matrix.arrays, rows, centre, *buffers[number % 2], starts):
            room = int(starts[-1]) * 5 // 4
            buffers[number % 2] = np.empty(room), np.empty(room, np.uint32)
        return rows, *buffers[number % 2], starts

    return matrix.pool.ahead(chunk, -(-n // length))


@kernel
def _shuffle() -> Any:
    def loop(order: Array, state: int) -> None:
        """Fisher–Yates on a linear congruential generator: several times quicker than NumPy's."""
        for i in range(len(order) - 1, 0, -1):
            state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
            j = ((state >> uint64(32)) * uint64(i + 1)) >> uint64(32)
            order[i], order[j] = order[j], order[i]

    return loop


@kernel
def _gather(rows: Formulas) -> Any:
    def loop(
        X: Any, chosen: Array, centre: Array, values: Array, columns: Array, starts: Array
    ) -> bool:
        """False if the rows do not fit. The last start then tells how much room they need."""
        count, end = len(chosen), uint64(0)
        for m in range(count):
            rows.locate(X, chosen[min(m + 2 * _AHEAD, count - 1)])
            rows.fetch(X, chosen[min(m + _AHEAD, count - 1)])
            i = chosen[m]
            first, last = rows.span(X, i)
            if end + (last - first) <= uint64(len(values)):
                for position in range(first, last):
                    j, value = rows.entry(X, i, position)
                    at = end + (position - first)
                    columns[at], values[at] = j, value - centre[j] if len(centre) else value
            end += last - first
            starts[m + 1] = end
        return end <= uint64(len(values))

    return loop
