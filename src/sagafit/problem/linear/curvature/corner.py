"""Minimises a quadratic, held as a matrix, plus the penalty's corner.

Coordinate descent is enough if the columns are nearly orthogonal. If not, an active-set method
finishes: it takes a finite number of steps, however correlated or dependent the columns are.
"""

from typing import Any

import numpy as np

from sagafit.jit import Array, Formulas, kernel
from sagafit.penalties import Penalty
from sagafit.penalties.bend import Bend
from sagafit.problem.linear.curvature.active_set import ActiveSet
from sagafit.problem.linear.curvature.faces import minimise_on_faces
from sagafit.problem.linear.curvature.factor import Factor

_SWEEPS = 12
_ROUNDS = 50


def minimise_with_corner(
    active: ActiveSet, gradient: Array, w: Array, corner: Penalty, accuracy: float
) -> Array:
    """The s that minimises gradient·s + s·matrix·s/2 + corner(w + s). Each has one column."""
    matrix = active.matrix
    if not corner.straight:
        x, slope = (np.vstack([part, [0.0]]) for part in (w, gradient))
        return minimise_on_faces(_Held(matrix), corner, x, slope, accuracy, _ROUNDS)[:-1]
    moved, slope, gained = w.copy(), gradient.copy(), 0.0
    descend, sweeps = _descend(corner.formulas), 1 if len(active.members) else _SWEEPS
    if descend(matrix, slope[:, 0], moved[:, 0], corner.data, sweeps, accuracy**2 / 100):
        return moved - w
    active.begin(moved, corner)
    for number in range(20 + len(w)):
        active.walk(slope)
        step = moved - w
        slope = gradient + matrix @ step
        before, gained = gained, -0.5 * np.vdot(step, gradient + slope) - corner.change(w, step)
        if number > 1 and gained - before <= max(accuracy**2, 1e-15) * gained:
            break
        if not active.admit(corner.residual(moved, slope)):
            break
    return moved - w


class _Held:
    """The matrix as a `Quadratic`, with an intercept that takes no part."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.means, diagonal = matrix, np.zeros(len(matrix)), matrix.diagonal()
        self.scales = 1 / np.where(diagonal > 0, diagonal, 1e-100)[:, None]

    def times(self, direction: Array) -> Array:
        return np.append(self.matrix @ direction[:-1, 0], 0.0)[:, None]

    def solve_on_face(
        self, residual: Array, free: Array, accuracy: float, bend: Bend | None
    ) -> Array:
        members, step = np.flatnonzero(free), np.zeros_like(residual)
        if len(members):
            block = self.matrix[members][:, members]
            block.flat[:: len(block) + 1] *= 1 + 1e-11  # dependent columns get a long step
            block += bend.matrix(free) if bend else 0
            step[members, 0] = Factor.of_matrix(block).solve(-residual[members, 0])
        return step


@kernel
def _descend(penalty: Formulas) -> Any:
    def loop(
        matrix: Array, gradient: Array, w: Array, data: Any, sweeps: int, reduction: float
    ) -> bool:
        """Whether the squared length of a sweep's moves fell by `reduction`, or to rounding."""
        goal = 0.0
        for sweep in range(sweeps):
            moves = size = 0.0
            for j in range(len(w)):
                curvature, aim, step = matrix[j, j], 0.0, 1.0
                if curvature > 0:
                    aim, step = w[j] - gradient[j] / curvature, 1 / curvature
                new = penalty.prox(aim, step, penalty.terms(data, j))
                change, w[j] = new - w[j], new
                size += curvature * new * new
                if change != 0:
                    moves += curvature * change * change
                    for m in range(len(w)):
                        gradient[m] += change * matrix[j, m]
            if sweep == 0:
                goal = reduction * moves
            if moves <= goal + 1e-31 * size:
                return True
        return False

    return loop
