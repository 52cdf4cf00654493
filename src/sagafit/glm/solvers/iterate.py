"""The driver's point."""

from sagafit.glm.rows import EVALUATE, LOSS, Rows, sweep
from sagafit.jit import inline, routine
from sagafit.jit.struct import Pointer, Struct, struct
from sagafit.penalties import primal
from sagafit.penalties.terms import Terms


@struct
class Iterate(Struct):
    """A point, and what its last evaluation found."""

    x: Pointer
    gradient: Pointer
    left: Pointer  # the penalty's slopes
    right: Pointer
    end: Pointer  # of the next step
    zeros: Pointer
    size: int
    rows: Rows
    penalty: Terms
    loss: float
    objective: float
    decrement: float  # twice what the next step is expected to gain


@routine
def evaluate(point: Iterate) -> None:
    sweep(point.rows, EVALUATE, point.x, point.gradient)
    point.loss = point.rows.sums[LOSS]


@inline
def reprice(point: Iterate) -> None:
    penalty, K = point.penalty, point.rows.K
    point.objective = point.loss + primal.change(penalty, K, point.zeros, point.x)
    primal.subgradients(penalty, K, point.x, point.gradient, point.left, point.right)


@routine
def decrement(point: Iterate) -> float:
    rise = primal.change(point.penalty, point.rows.K, point.x, point.end)
    for a in range(point.size):
        rise += point.gradient[a] * primal.difference(point.end[a], point.x[a])
    return -rise
