"""Minimises a quadratic plus the penalty's corner: coordinate descent, then a solve on the support."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from sagafit.jit import Array, Formulas, kernel
from sagafit.penalties import Penalty

_ROUNDS = 30


def minimise_with_corner(
    matrix: Array, gradient: Array, w: Array, corner: Penalty, accuracy: float
) -> Array:
    """The s that minimises gradient·s + s·matrix·s/2 + corner(w + s)."""
    descend = _descend(corner.formulas)
    moved, gradient, goal = w.copy(), gradient.copy(), None
    # Sweeps get about as long as a factorisation takes.
    sweeps = int(np.clip(np.count_nonzero(w) / 30, 8, 40))
    for _ in range(_ROUNDS):
        first, last = descend(matrix, gradient, moved, corner.corner, sweeps, accuracy**2)
        goal = accuracy**2 * first if goal is None else goal
        if last <= goal or last <= 1e-30 * (matrix.diagonal() @ moved**2):
            break
        _solve_on_support(matrix, gradient, moved, corner)
    return moved - w


def _solve_on_support(matrix: Array, gradient: Array, w: Array, corner: Penalty) -> None:
    """Newton's step with the signs held. Coefficients that reach zero stay there."""
    for _ in range(8):
        support = np.flatnonzero(w)
        if not len(support):
            return
        rows, start = matrix[support], w[support]
        block, residual = rows[:, support], corner.residual(start, gradient[support])
        # Damped, so that dependent columns get a long step, which ends where one reaches zero.
        damped = block + np.diag(1e-13 * block.diagonal())
        _, step, failed = lapack.dposv(damped.T, -residual, lower=True, overwrite_a=True)
        if failed:
            return
        crossing = start * (start + step) < 0
        reach = np.divide(-start, step, out=np.full(len(step), np.inf), where=crossing)
        length, nearest = 1.0, min(reach.min(), 1.0)
        while True:
            trial = np.where(reach <= length, -start, length * step)
            if length <= nearest or trial @ (residual + 0.5 * (block @ trial)) < 0:
                break
            length = max(length / 2, nearest) if length > 1e-3 else nearest
        w[support] += trial
        gradient += trial @ rows
        if not crossing.any():
            return


@kernel
def _descend(penalty: Formulas) -> Any:
    def loop(
        matrix: Array, gradient: Array, w: Array, corner: Any, sweeps: int, reduction: float
    ) -> tuple[float, float]:
        """Returns the squared length of the first and the last sweep's moves."""
        first = last = 0.0
        for sweep in range(sweeps):
            last = 0.0
            for j in range(len(w)):
                curvature = matrix[j, j]
                if curvature > 0:
                    new = penalty.prox(w[j] - gradient[j] / curvature, 1 / curvature, corner)
                else:
                    new = 0.0
                change, w[j] = new - w[j], new
                if change != 0:
                    last += curvature * change * change
                    for m in range(len(w)):
                        gradient[m] += change * matrix[j, m]
            if sweep == 0:
                first = last
            if last <= reduction * first:
                break
        return first, last

    return loop
