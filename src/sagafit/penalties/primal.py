"""A penalty's value, derivatives and prox. A vector has K entries a column, like a flat x."""

import math

from sagafit.jit import exact, inline, routine
from sagafit.jit.struct import Pointer
from sagafit.penalties.groups import group_prox, member, norm, span
from sagafit.penalties.terms import (
    CURVATURE,
    L1,
    L2,
    LOWER,
    METRIC,
    SCALE,
    SLOPE,
    UPPER,
    VALUE,
    Terms,
    clip,
    column,
    edges,
    is_own,
    prox,
    shape,
    slopes,
)


@exact
def difference(a: float, b: float) -> float:
    """It is rounded before it joins a sum that may be reordered."""
    return a - b


@routine
def change(penalty: Terms, K: int, old: Pointer, new: Pointer) -> float:
    """value(new) − value(old), free of cancellation. It ignores the bounds."""
    total = 0.0
    for j in range(penalty.d):
        terms = column(penalty, j)
        for a in range(j * K, j * K + K):
            before, after = old[a], new[a]
            total += 0.5 * terms[L2] * (after - before) * (after + before)
            if not is_own(penalty, terms):
                total += terms[L1] * difference(abs(after), abs(before))
            elif before != after:
                total += terms[L1] * _own_change(
                    penalty, terms[SCALE] * before, terms[SCALE] * after
                )
    for group in range(len(penalty.ends)):
        first, last = span(penalty, group, K)
        squares, both = 0.0, norm(penalty, group, K, old) + norm(penalty, group, K, new)
        for position in range(first, last):
            a, j = member(penalty, position, K)
            metric = column(penalty, j)[METRIC]
            squares += metric * metric * difference(new[a], old[a]) * (new[a] + old[a])
        total += squares / (both + 1e-300)
    return total


@routine
def _own_change(penalty: Terms, before: float, after: float) -> float:
    """By convexity it lies between the slopes at the two ends, which resolve a tiny step."""
    plain = shape(penalty, VALUE, after, 0.0) - shape(penalty, VALUE, before, 0.0)
    least = (after - before) * shape(penalty, SLOPE, before, 0.0)
    return clip(plain, least, (after - before) * shape(penalty, SLOPE, after, 0.0))


@routine
def subgradients(
    penalty: Terms, K: int, w: Pointer, gradient: Pointer, left: Pointer, right: Pointer
) -> None:
    """The penalty's slopes on either side of each coefficient. They are equal if it is free.

    A group at zero has a ball of slopes, so it gets those that best resist the gradient.
    """
    for j in range(penalty.d + 1):
        terms = column(penalty, j)
        for a in range(j * K, j * K + K):
            below, above = slopes(penalty, terms, w[a])
            left[a] = -math.inf if w[a] <= terms[LOWER] else below + terms[L2] * w[a]
            right[a] = math.inf if w[a] >= terms[UPPER] else above + terms[L2] * w[a]
    for group in range(len(penalty.ends)):
        first, last = span(penalty, group, K)
        length, squares = norm(penalty, group, K, w), 0.0
        for position in range(first, last if length == 0 else first):
            a, j = member(penalty, position, K)
            beyond = residual(gradient[a], left[a], right[a]) / column(penalty, j)[METRIC]
            squares += beyond * beyond
        for position in range(first, last):
            a, j = member(penalty, position, K)
            metric, slope, room = column(penalty, j)[METRIC], 0.0, 0.0
            if length > 0:
                slope = metric * metric * w[a] / length
            elif squares > 1:
                room = abs(residual(gradient[a], left[a], right[a])) / math.sqrt(squares) + 1e-300
            else:
                room = math.inf
            left[a], right[a] = left[a] + slope - room, right[a] + slope + room


@inline
def residual(gradient: float, left: float, right: float) -> float:
    """The least of gradient + slope: zero exactly at an optimum."""
    return gradient + clip(-gradient, left, right)


@routine
def hessian(penalty: Terms, K: int, w: Pointer, diagonal: Pointer, radial: Pointer) -> None:
    """In the free coefficients: a diagonal, less the outer product of each group's `radial`."""
    for j in range(penalty.d + 1):
        terms = column(penalty, j)
        for a in range(j * K, j * K + K):
            diagonal[a] = terms[L2]
            if is_own(penalty, terms):
                second = min(shape(penalty, CURVATURE, terms[SCALE] * w[a], 0.0), 1e100)
                diagonal[a] += terms[L1] * terms[SCALE] * terms[SCALE] * second
    for group in range(len(penalty.ends)):
        first, last = span(penalty, group, K)
        length = norm(penalty, group, K, w)
        inverse = 1 / length if length > 0 else 0.0
        for position in range(first, last):
            a, j = member(penalty, position, K)
            metric = column(penalty, j)[METRIC]
            diagonal[a] += metric * metric * inverse
            radial[a] = metric * metric * w[a] * inverse * math.sqrt(inverse)


@routine
def add_hessian_times(
    penalty: Terms, K: int, diagonal: Pointer, radial: Pointer, direction: Pointer, out: Pointer
) -> None:
    for a in range(K * penalty.d):
        out[a] += diagonal[a] * direction[a]
    for group in range(len(penalty.ends)):
        first, last = span(penalty, group, K)
        along = 0.0
        for position in range(first, last):
            a, _ = member(penalty, position, K)
            along += radial[a] * direction[a]
        for position in range(first, last):
            a, _ = member(penalty, position, K)
            out[a] -= radial[a] * along


@routine
def whole_prox(penalty: Terms, K: int, v: Pointer, steps: Pointer, out: Pointer) -> None:
    """With a step for each coefficient."""
    for j in range(penalty.d + 1):
        terms = column(penalty, j)
        for a in range(j * K, j * K + K):
            out[a] = prox(penalty, terms, v[a], steps[a])
    for group in range(len(penalty.ends)):
        group_prox(penalty, group, K, v, steps, out)


@routine
def confine(penalty: Terms, K: int, w: Pointer, moved: Pointer) -> None:
    """Stop the coefficients of `moved` that have passed a bound, or a kink at zero, from w."""
    for j in range(penalty.d + 1):
        terms = column(penalty, j)
        for a in range(j * K, j * K + K):
            lower, upper = edges(penalty, terms, w[a])
            moved[a] = clip(moved[a], lower, upper)
    for group in range(len(penalty.ends)):
        first, last = span(penalty, group, K)
        along = 0.0
        for position in range(first, last):
            a, j = member(penalty, position, K)
            metric = column(penalty, j)[METRIC]
            along += metric * metric * w[a] * moved[a]
        for position in range(first, last if along <= 0 else first):
            a, j = member(penalty, position, K)
            terms = column(penalty, j)
            moved[a] = clip(0.0, terms[LOWER], terms[UPPER])


@inline
def is_symmetric(penalty: Terms, j: int) -> bool:
    """Whether a column's classes cost least when they add up to zero."""
    terms = column(penalty, j)
    return terms[L1] == 0 and terms[LOWER] == -math.inf and terms[UPPER] == math.inf
