"""A penalty's part in the duality gap. Each entry of the gradient is known within its `error`."""

import math

from sagafit.jit import EPSILON, routine
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Pointer
from sagafit.penalties.groups import group_gauge, member, span, take_share
from sagafit.penalties.terms import (
    CONJUGATE,
    L1,
    L2,
    METRIC,
    SCALE,
    VALUE,
    Column,
    Terms,
    clip,
    column,
    is_opposed,
    is_own,
    kink,
    quadratic_gap,
    shape,
    slopes,
)


@routine
def gauge(
    penalty: Terms, K: int, w: Pointer, gradient: Pointer, error: Pointer, far: bool, out: Pointer
) -> float:
    """For each column, how many times as steep as the penalty its gradient is; and the largest.

    The penalty's slopes are those beside zero, or `far` from it. A column without any gets zero.
    A force against a bound that w has reached does not count.
    """
    largest = 0.0
    for j in range(penalty.d):
        terms, steepness = column(penalty, j), 0.0
        left, right = kink(penalty, terms, far)
        for a in range(j * K, j * K + K if right > 0 > left else 0):
            up = 0.0 if is_opposed(terms, w[a], 1.0) else (error[a] - gradient[a]) / right
            down = 0.0 if is_opposed(terms, w[a], -1.0) else (error[a] + gradient[a]) / -left
            steepness = max(steepness, up if up > down else down)
        out[j] = steepness
    for group in range(len(penalty.ends) if penalty.strength > 0 else 0):
        first, last = span(penalty, group, 1)
        steepness = group_gauge(penalty, group, K, w, gradient, error)
        for position in range(first, last):
            out[member(penalty, position, 1)[1]] = steepness
    for j in range(penalty.d):
        largest = largest if largest >= out[j] else out[j]
    return largest


@routine
def shrinkage(
    penalty: Terms, K: int, w: Pointer, gradient: Pointer, error: Pointer, spare: Pointer
) -> float:
    """The largest factor up to 1 that brings the gradient among the penalty's slopes.

    If only some columns have an l2 term, that takes any gradient, so the others set the factor.
    """
    steepest = 0.0 if penalty.smooth else gauge(penalty, K, w, gradient, error, True, spare)
    without_l2 = 0.0
    for j in range(penalty.d if steepest > 1 and len(penalty.table) > 2 else 0):
        without_l2 = max(without_l2, 0.0 if column(penalty, j)[L2] else spare[j])
    steepest = without_l2 or steepest
    return 1.0 if steepest <= 1 else (1 - 4 * EPSILON) / steepest


@routine
def fenchel_gap(
    penalty: Terms,
    K: int,
    w: Pointer,
    gradient: Pointer,
    error: Pointer,
    scale: float,
    spare: Pointer,
) -> float:
    """value(w) + conjugate(−g) + w·g for g = scale·gradient, summed from non-negative terms.

    `spare` has room for two vectors.
    """
    total, force, size = 0.0, spare, K * (penalty.d + 1)
    for a in range(size):
        force[a] = -scale * gradient[a]
    if len(penalty.ends):
        margin = at(spare, size)
        for a in range(size):
            margin[a] = scale * error[a]
        for group in range(len(penalty.ends)):
            total += take_share(penalty, group, K, w, force, margin)
    for j in range(penalty.d + 1):
        terms = column(penalty, j)
        in_group = penalty.own == 0 and terms[METRIC] > 0
        for a in range(j * K, j * K + K):
            net, margin_of_one = force[a] - terms[L2] * w[a], 0.0 if in_group else scale * error[a]
            if penalty.smooth and terms[L2] > 0:
                total += (abs(net) + margin_of_one) * (abs(net) + margin_of_one) / (2 * terms[L2])
            elif w[a] != 0 or penalty.own or not abs(net) + margin_of_one < terms[L1]:
                gap = _gap(penalty, terms, w[a], force[a] + margin_of_one)
                if margin_of_one > 0:  # the gap is convex in the force
                    gap = max(gap, _gap(penalty, terms, w[a], force[a] - margin_of_one))
                total += gap
        if not total < math.inf:
            return math.inf
    return total


@routine
def _gap(penalty: Terms, terms: Column, w: float, force: float) -> float:
    """The better of two splits: the l1 term takes only its own slope, or all that it can."""
    net = force - terms[L2] * w
    left, right = slopes(penalty, terms, w)
    best = quadratic_gap(terms, w, force - clip(net, left, right))
    left, right = kink(penalty, terms, True)
    taken = clip(net, left, right)
    if is_own(penalty, terms):
        scaled = clip(taken / (terms[L1] * terms[SCALE]), penalty.limits[0], penalty.limits[3])
        costs = shape(penalty, VALUE, terms[SCALE] * w, 0.0) + shape(
            penalty, CONJUGATE, scaled, 0.0
        )
        of_l1 = max(terms[L1] * costs - taken * w, 0.0)
    else:
        of_l1 = abs(w) * (terms[L1] - (taken if w > 0 else -taken))
    other = of_l1 + quadratic_gap(terms, w, force - taken)
    return other if other < best else best
