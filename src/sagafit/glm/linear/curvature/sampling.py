"""Draws rows in proportion to their importance, evenly spaced so that the sample varies little."""

from typing import Any

import numpy as np

from sagafit.jit import Array, kernel


def draw(
    weights: Array, scores: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """At most `count` rows, drawn by weight × score, with weights that keep sums unbiased."""
    if count >= len(weights):
        rows = np.flatnonzero(weights * scores)
        return rows, weights[rows]
    rows = np.empty(count + 2, np.intp)
    scale = count / max(float(weights @ scores), 1e-290)
    found = _draw()(weights, scores, scale, rng.random(), rows)
    rows = rows[:found]
    return rows, np.maximum(weights[rows], 1 / (scale * scores[rows]))


@kernel
def _draw() -> Any:
    def loop(weights: Array, scores: Array, scale: float, position: float, rows: Array) -> int:
        found = 0
        for i in range(len(weights)):
            chance = weights[i] * scores[i] * scale
            position += chance if chance < 1 else 1.0
            rows[found] = i
            found = min(int(position), len(rows) - 1)
        return found

    return loop
