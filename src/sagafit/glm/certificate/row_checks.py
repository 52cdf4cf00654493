"""What a pass checks in each row for the certificate. `u` is how the slopes answer `change`."""

import math

from sagafit.glm.constants import NEGLIGIBLE, TRUSTED
from sagafit.glm.rows import ENERGY, FAILURES, LOSS, SLOPES, Rows, loss_terms
from sagafit.jit import EPSILON, inline, routine
from sagafit.jit.blas import add, dot, fill
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Pointer


@inline
def count_moved(
    rows: Rows, first: int, count: int, change: Pointer, sizes: Pointer, u: Pointer, sums: Pointer
) -> None:
    """The curved rows that a direction moves by more than rounding, and its squared length."""
    K, curvatures = rows.K, at(rows.curvatures, first * rows.K)
    for i in range(count):
        row, limit, moves = i * K, 4 * EPSILON * add(K, at(sizes, i * K)), False
        for m in range(row, row + K):
            moves |= curvatures[m] > 0 and not abs(change[m]) <= limit
        sums[FAILURES] += moves
        if abs(change[row]) > limit:
            sums[SLOPES] += rows.weights[first + i] * abs(rows.slopes[first + i, 0] * change[row])
        sums[ENERGY] += rows.weights[first + i] * dot(K, at(u, row), at(change, row))


@inline
def check_correction(
    rows: Rows,
    first: int,
    count: int,
    change: Pointer,
    probe: Pointer,
    u: Pointer,
    spare: Pointer,
    sums: Pointer,
) -> None:
    """Count the rows whose slope may not answer a correction within 1.5 times its change.

    In any other row, the Fenchel–Young gap is at most 1.5·u·change. A row that fails loses its
    curvature. With hardly any loss or slope it loses its slope too, so that loss is its gap.
    """
    K, weights, y = rows.K, at(rows.weights, first), at(rows.y, first)
    slopes, curvatures = at(rows.slopes, first * K), at(rows.curvatures, first * K)
    found, losses, unused = spare, at(spare, count), at(spare, 2 * count)
    for side in range(0 if rows.concordant else 2):  # either end of what the change may come to
        z, sign = at(rows.z, first), 2.0 * side - 1.0
        for i in range(count):
            probe[i] = z[i] + 1.5 * _end(change[i], sign * _slack(rows, first + i))
        loss_terms(rows, y, count, probe, unused, found, unused)
        for i in range(count):
            asked = curvatures[i] * _end(change[i], sign * _slack(rows, first + i))
            if curvatures[i] > 0 and asked != 0 and not (found[i] - slopes[i]) / asked >= 1:
                u[i] = math.nan
        loss_terms(rows, y, count * side, z, losses, found, unused)
    for i in range(count):
        row, fails, slack = i * K, False, _slack(rows, first + i)
        for m in range(row, row + K):
            if rows.concordant and not rows.quadratic and curvatures[m] > 0:
                fails |= not abs(change[m]) + slack <= TRUSTED / min(K, 2)
        if fails or u[row] != u[row]:
            loss = _most_loss(rows, at(slopes, row), at(curvatures, row))
            loss = loss if rows.concordant else losses[i]
            fill(K, 0.0, at(curvatures, row))
            steep = rows.straightens and abs(slopes[row]) > NEGLIGIBLE / 10 * rows.magnitude
            if loss < NEGLIGIBLE and not steep:
                fill(K, 0.0, at(slopes, row))
                sums[LOSS] += weights[i] * loss
            sums[FAILURES] += 1
        sums[ENERGY] += weights[i] * dot(K, at(u, row), at(change, row))


@inline
def _end(change: float, slack: float) -> float:
    """change + slack, or further out if they cancel: so short a probe would see only rounding."""
    return change + slack if abs(change + slack) > abs(slack) / 2 else slack / 2


@routine
def _slack(rows: Rows, i: int) -> float:
    """How far the further correction may move row i: its leverage is at most 1.

    A probe must also reach beyond the rounding of the slope.
    """
    curvatures, least = at(rows.curvatures, i * rows.K), math.inf
    for k in range(rows.K):
        least = curvatures[k] if 0 < curvatures[k] < least else least
    slack = min(rows.K * rows.rest / math.sqrt(rows.weights[i] * least + 1e-300), rows.reach)
    if rows.concordant:
        return slack
    return slack + 16 * EPSILON * (abs(rows.z[i, 0]) + abs(rows.slopes[i, 0]) / least)


@inline
def _most_loss(rows: Rows, slopes: Pointer, curvatures: Pointer) -> float:
    """Of a self-concordant loss, above its least: χ² bounds a Kullback–Leibler divergence."""
    total = math.inf if rows.straightens else 0.0
    for k in range(rows.K):
        total += slopes[k] * slopes[k] / (curvatures[k] + 1e-300)
    return total
