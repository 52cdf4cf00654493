"""Minimises a quadratic, held as a matrix, plus the penalty's corner.

Coordinate descent is enough if the columns are nearly orthogonal. If not, an active-set method
finishes: it takes a finite number of steps, however correlated or dependent the columns are. A
curved corner alternates between coordinate descent and Newton's steps.
"""

import numpy as np

from sagafit.glm.linear.curvature.active_set import ActiveSet
from sagafit.glm.linear.curvature.coordinates import descend
from sagafit.glm.linear.curvature.faces import FaceSearch
from sagafit.glm.linear.curvature.factor import Factor
from sagafit.jit import Array
from sagafit.penalties import Penalty
from sagafit.penalties.bend import Bend

_SWEEPS = 12
_CURVED_SWEEPS = 100  # they cost about as much as two of Newton's steps
_FEW = 50  # coefficients: sweeps cost less than the calls of the active-set method
_ROUNDS = 30


def minimise_with_corner(
    active: ActiveSet, gradient: Array, w: Array, corner: Penalty, accuracy: float
) -> Array:
    """The s that minimises gradient·s + s·matrix·s/2 + corner(w + s). Each has one column."""
    matrix, least = active.matrix, max(accuracy**2, 1e-15)
    if not corner.straight:
        return _minimise_curved(matrix, gradient, w, corner, least)
    moved, slope, gained = w.copy(), gradient.copy(), 0.0
    sweeps_first = len(w) < _FEW or not len(active.members)
    if sweeps_first or corner.bounds:
        sweeps = _SWEEPS + 50_000 // len(w) ** 2 if sweeps_first else 1
        if descend(matrix, slope[:, 0], moved[:, 0], corner, sweeps, accuracy**2 / 100):
            return moved - w
    active.begin(moved, corner)
    for number in range(20 + len(w)):
        active.walk(slope)
        step = moved - w
        if not active.admit(corner.residual(moved, slope)):
            break
        before, gained = gained, -0.5 * np.vdot(step, gradient + slope) - corner.change(w, step)
        if number > 1 and gained - before <= least * gained:
            break
    return moved - w


def _minimise_curved(
    matrix: Array, gradient: Array, w: Array, corner: Penalty, least: float
) -> Array:
    x, slope = (np.vstack([part, [0.0]]) for part in (w, gradient))
    search = FaceSearch(_Held(matrix), corner, x, slope)
    for number in range(_ROUNDS):
        before, moved, slope = search.gained, search.x.copy(), search.slope.copy()
        sweeps = _CURVED_SWEEPS if least < 1e-9 and number == 0 else _SWEEPS
        descend(matrix, slope[:-1, 0], moved[:-1, 0], corner, sweeps, least)
        if not search.accept(moved, 0.0):
            search.proximal_step()
        search.newton_steps(0.0, most=len(w), least=least)
        if search.gained - before <= least * search.gained:
            break
    return search.x[:-1] - w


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
            block = self.matrix.take(members, axis=0).take(members, axis=1)
            block.flat[:: len(block) + 1] *= 1 + 1e-11  # dependent columns get a long step
            block += bend.matrix(free) if bend else 0
            step[members, 0] = Factor.of_matrix(block).solve(-residual[members, 0])
        return step
