"""What past points and their gradients tell about the best mix of them."""

from typing import Any

import numpy as np

from sagafit.jit import Array

MEMORY = 8


def differences(past: list[tuple[Array, ...]]) -> list[Array]:
    """For each kind of thing in `past`, a flat row for each earlier one, less the latest."""
    return [
        (np.array(kind[:-1]) - kind[-1]).reshape(len(kind) - 1, -1)
        for kind in zip(*past, strict=True)
    ]


def bends(moves: Array, turns: Array, l2: Any, classes: int) -> tuple[Array, Array]:
    """About the Hessian times each move, with the l2 term, and the scale that makes each a unit."""
    bent = turns.copy()
    bent[:, :-classes] += (np.repeat(l2, classes) if np.ndim(l2) else l2) * moves[:, :-classes]
    return bent, 1 / np.sqrt(abs(np.einsum("ij,ij->i", bent, moves)) + 1e-290)


def solve_scaled(matrix: Array, rhs: Array, scale: Array) -> Array:
    return scale * np.linalg.lstsq(scale[:, None] * matrix * scale, scale * rhs, rcond=1e-12)[0]
