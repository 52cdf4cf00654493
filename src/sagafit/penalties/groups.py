"""The group lasso's norms, ‖metric∘w‖. A group's coefficients are its columns' in all classes."""

import math
from typing import Any

from sagafit.jit import Array, Formulas, inline, routine
from sagafit.jit.struct import Pointer
from sagafit.penalties.terms import (
    L1,
    L2,
    LOWER,
    METRIC,
    UPPER,
    Terms,
    bounded_threshold,
    clip,
    column,
    column_terms,
    is_opposed,
    prox,
)

_TINY = 1e-150


@inline
def _shrink(w: Array, first: int, classes: int, step: float, terms: Any) -> None:
    squares = _TINY**2
    for k in range(classes):
        squares += w[first + k] * w[first + k]
    factor = max(1 - step * terms[METRIC] / math.sqrt(squares), 0.0)
    for k in range(classes):
        w[first + k] *= factor


ONE_COLUMN_EACH = Formulas(terms=column_terms, prox=bounded_threshold, shrink=_shrink)


@inline
def span(penalty: Terms, group: int, K: int) -> tuple[int, int]:
    """The positions of a group's coefficients, for `member`."""
    return K * penalty.ends[group - 1] if group else 0, K * penalty.ends[group]


@inline
def member(penalty: Terms, position: int, K: int) -> tuple[int, int]:
    """A coefficient's index, and its column."""
    place = position if K == 1 else position // K
    j = penalty.order[place]
    return (j - place) * K + position, j


@routine
def norm(penalty: Terms, group: int, K: int, w: Pointer) -> float:
    (first, last), squares = span(penalty, group, 1), 0.0
    for place in range(first, last):
        j = penalty.order[place]
        metric = column(penalty, j)[METRIC]
        for a in range(j * K, j * K + K):
            squares += (metric * w[a]) * (metric * w[a])
    return math.sqrt(squares)


@routine
def group_prox(
    penalty: Terms, group: int, K: int, v: Pointer, steps: Pointer, out: Pointer
) -> None:
    """A group of norm r has each coefficient shrunk by a ridge of metric²/r. Solve for r."""
    first, last = span(penalty, group, K)
    low = high = below = above = 0.0
    radius, side = math.inf, 0
    for trial in range(60):
        for position in range(first, last):
            a, j = member(penalty, position, K)
            terms = column(penalty, j)
            shrink = 1 / (1 + steps[a] * terms[METRIC] * terms[METRIC] / radius)
            out[a] = prox(penalty, terms, shrink * v[a], shrink * steps[a])
        length = norm(penalty, group, K, out)
        excess = radius / length - 1  # it rises with the radius, almost in a straight line
        if trial == 0 and length > 0:
            high, radius = length, length
        elif trial == 1 and excess > 1e-14:
            above, radius = excess, 1e-30 * high
        elif trial == 2 and excess >= 0:
            for position in range(first, last):
                out[member(penalty, position, K)[0]] = 0.0
            return
        elif not 1e-14 < abs(excess) < math.inf:
            return
        else:  # regula falsi, in its Illinois form
            if excess < 0:
                low, below, above, side = radius, excess, above / 2 if side < 0 else above, -1
            else:
                high, above, below, side = radius, excess, below / 2 if side > 0 else below, 1
            side, radius = side * (trial > 2), (low * above - high * below) / (above - below)


@inline
def _is_pinned(terms: Any, w: float) -> bool:
    return w != 0 and (w <= terms[LOWER] or w >= terms[UPPER])


@routine
def group_gauge(
    penalty: Terms, group: int, K: int, w: Pointer, gradient: Pointer, error: Pointer
) -> float:
    """By Newton's method on a convex function, the scale at which the group is at its limit."""
    first, last = span(penalty, group, K)
    first_member, j = member(penalty, first, K)
    terms, squares = column(penalty, j), 0.0
    if last - first == K and terms[L1] == 0 and -terms[LOWER] == terms[UPPER] == math.inf:
        for a in range(first_member, first_member + K):  # as in the multi-task lasso
            squares += (abs(gradient[a]) + error[a]) * (abs(gradient[a]) + error[a])
        return (1 + 2e-14) * (math.sqrt(squares) / terms[METRIC] + _TINY)
    length, scale = norm(penalty, group, K, w), 0.0
    for trial in range(50):
        room, squares, slope, kinks = 1.0, 0.0, _TINY**2, 0.0
        for position in range(first, last):
            a, j = member(penalty, position, K)
            terms = column(penalty, j)
            if _is_pinned(terms, w[a]):
                room -= (terms[METRIC] * w[a] / length) * (terms[METRIC] * w[a] / length)
                continue
            size = abs(gradient[a]) * (-1 if is_opposed(terms, w[a], -gradient[a]) else 1)
            size, limit = max(size + error[a], 0.0) / terms[METRIC], terms[L1] / terms[METRIC]
            beyond = max(scale * size - limit, 0.0) if trial else size
            squares, slope = squares + beyond * beyond, slope + beyond * size
            kinks += limit * limit
        room, reached = math.sqrt(max(room, 0.0) + 1e-14), math.sqrt(squares)
        step = max(reached - room, 0.0) * reached / slope
        scale = scale - step if trial else (room + math.sqrt(kinks)) / (reached + _TINY)
        if kinks == 0 or (trial and step <= 1e-15 * scale):
            break
    return (1 + 2e-14) / scale


@routine
def take_share(
    penalty: Terms, group: int, K: int, w: Pointer, force: Pointer, error: Pointer
) -> float:
    """The norm takes what it can of the force beyond the kinks, and leaves the rest in its place.

    Returns the norm's Fenchel–Young gap, with the force at the far end of its error.
    """
    first, last = span(penalty, group, K)
    length, share, gap = norm(penalty, group, K, w), 0.0, 0.0
    for taking in (False, True):
        for position in range(first, last):
            a, j = member(penalty, position, K)
            terms = column(penalty, j)
            net = force[a] - terms[L2] * w[a]
            slope = terms[METRIC] * terms[METRIC] * w[a] / length if w[a] else 0.0
            if _is_pinned(terms, w[a]):
                taken, kept = slope * (1 - 1e-14), net - slope * (1 - 1e-14)
            else:
                opposed = is_opposed(terms, w[a], net) and abs(net) > error[a]
                upwards = not is_opposed(terms, w[a], 1.0) and (
                    net > 0 or is_opposed(terms, w[a], -1.0)
                )
                net += error[a] if upwards else -error[a]
                kept = net if opposed else clip(net, -terms[L1], terms[L1])
                taken = net - kept
            if taking:
                gap += w[a] * (slope - share * taken) + 2 * error[a] * abs(w[a])
                force[a] = kept + (1 - share) * taken + terms[L2] * w[a]
            else:
                share += (taken / terms[METRIC]) * (taken / terms[METRIC])
        share = 1 / math.sqrt(max(share, 1.0))
    return gap
