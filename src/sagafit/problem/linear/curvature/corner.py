"""Minimises a quadratic plus the penalty's corner.

Coordinate descent is enough if the columns are nearly orthogonal. If not, an active-set method
finishes: it takes a finite number of steps, however correlated or dependent the columns are.
"""

from typing import Any

from sagafit.jit import Array, Formulas, kernel
from sagafit.penalties import Penalty
from sagafit.problem.linear.curvature.active_set import ActiveSet

_SWEEPS = 12


def minimise_with_corner(
    matrix: Array, gradient: Array, w: Array, corner: Penalty, accuracy: float
) -> Array:
    """The s that minimises gradient·s + s·matrix·s/2 + corner(w + s)."""
    moved, slope = w.copy(), gradient.copy()
    if _descend(corner.formulas)(matrix, slope, moved, corner.corner, accuracy**2 / 100):
        return moved - w
    active, gained = ActiveSet(matrix, moved), 0.0
    for number in range(20 + len(w)):
        active.walk(corner.l1, slope)
        step = moved - w
        slope = gradient + matrix @ step
        before, gained = gained, -0.5 * step @ (gradient + slope) - corner.change(w, step)
        if number > 1 and gained - before <= max(accuracy**2, 1e-15) * gained:
            break
        if not active.admit(corner.residual(moved, slope) * (moved == 0)):
            break
    return moved - w


@kernel
def _descend(penalty: Formulas) -> Any:
    def loop(matrix: Array, gradient: Array, w: Array, corner: Any, reduction: float) -> bool:
        """Whether the squared length of a sweep's moves fell by `reduction`, or to rounding."""
        goal = 0.0
        for sweep in range(_SWEEPS):
            moves = size = 0.0
            for j in range(len(w)):
                curvature, new = matrix[j, j], 0.0
                if curvature > 0:
                    new = penalty.prox(w[j] - gradient[j] / curvature, 1 / curvature, corner)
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
