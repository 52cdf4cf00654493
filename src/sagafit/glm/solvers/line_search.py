"""The search along a Newton step. Slopes decide where rounding hides the objective's change."""

import math

from sagafit.glm.solvers.iterate import Iterate, evaluate
from sagafit.jit import EPSILON, inline
from sagafit.jit.blas import copy, dot
from sagafit.jit.struct import Pointer
from sagafit.penalties import primal


@inline
def search(point: Iterate, start: Pointer, step: Pointer, patient: bool) -> float:
    """Move x, evaluate it, and return the share of the step that was taken.

    A loss with straight parts, or a far row, has nearly a kink. A `patient` search that meets one
    goes on to the bottom of the line, where the next Hessian will see it.
    """
    rows, size, K, x, expected = point.rows, point.size, point.rows.K, point.x, point.decrement
    loss, objective, damping = point.loss, point.objective, rows.damping
    of_penalty = primal.change(point.penalty, K, start, point.end)
    low, high, below, above, length = 0.0, 1.0, -expected, 0.0, 1.0
    tiny = expected <= 1e-20 * objective
    for trial in range(2 if tiny else 100 if patient else 8):
        for a in range(size):
            x[a] = point.end[a] if length == 1 else start[a] + length * step[a]
        rows.damping = min(max(damping * (min(1 / length, 10) if trial else 0.1), 1e-20), 1.0)
        evaluate(point)
        slope = dot(size, point.gradient, step) + of_penalty
        rise = point.loss - loss + primal.change(point.penalty, K, start, x)
        descends = slope <= 0 and rise < math.inf
        good = rise <= -1e-4 * length * expected - 8 * EPSILON * objective
        good |= descends and expected > 0 and rise <= 1e-4 * objective
        good |= rise <= 1e-12 * objective and (slope <= expected / 2 or tiny)
        kinked = rows.straightens or (trial > 0 and not rows.concordant) or (patient and trial > 2)
        if good and kinked and not tiny and trial < 90 and high - low > 1e-14 * high:
            good = slope <= expected / 10 and (trial == 0 or slope >= -expected / 10)
        if good:
            return length
        if descends:
            low, below = length, slope
        else:
            high, above = length, slope
        share = below / (below - above)  # where the slope would be zero, were it straight
        if not share > 0.1:
            share = 0.5 if low else 0.1
        length = low + (high - low) * min(share, 0.9 if trial % 2 else 0.5)
    copy(size, start, x)
    evaluate(point)
    return 0.0
