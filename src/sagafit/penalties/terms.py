"""A penalty as kernels see it, and its formulas for one coefficient.

A coefficient costs l2/2·w² + l1·shape(scale·w) within its bounds. The shape is the absolute value
unless it is a user's. Groups of columns add ‖metric∘w‖, over all classes.
"""

import math
from typing import Any

from sagafit.jit import inline, routine
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Code, Indices, Struct, Table, Vector, invoke, struct
from sagafit.penalties.plain import threshold

L2, MINUS_L1, L1, LOWER, UPPER, METRIC = range(6)  # the columns of the table
SCALE = METRIC  # a user's shape has no groups
VALUE, SLOPE, CURVATURE, PROX, CONJUGATE = range(5)  # the functions of a shape

Column = tuple[float, float, float, float, float, float]  # a row of the table, at the strength


@struct
class Terms(Struct):
    """The intercept is one more column, the last. A model without one has it bounded to zero."""

    table: Table  # a row for each column, or one for all of them; then the intercept's
    d: int
    strength: float  # a factor on all but the bounds
    smooth: bool  # it is the l2 term alone
    order: Indices  # the columns that are in groups, group by group
    ends: Indices  # of the groups, in that order
    own: Code  # the user's shape, or 0
    parameters: Vector
    limits: Vector  # the shape's slopes: far to the left, beside zero twice, far to the right


@inline
def column_terms(data: Any, j: int) -> Any:
    table, more = data
    return table[j, 0], table[j, 1], table[j, 2], table[j, 3], table[j, 4], table[j, 5], more


@inline
def bounded_threshold(w: float, step: float, terms: Any) -> float:
    w = threshold(w, step, terms)
    return terms[LOWER] if w < terms[LOWER] else terms[UPPER] if w > terms[UPPER] else w


@inline
def clip(value: float, lower: float, upper: float) -> float:
    return lower if value < lower else upper if value > upper else value


@inline
def column(penalty: Terms, j: int) -> Column:
    table, strength = penalty.table, penalty.strength
    last = len(table) - 1
    row = at(table, 6 * (last if j == penalty.d else j if last > 1 else 0))
    l1, sixth = strength * row[L1], row[METRIC] if penalty.own else strength * row[METRIC]
    return strength * row[L2], -l1, l1, row[LOWER], row[UPPER], sixth


@inline
def is_own(penalty: Terms, terms: Column) -> bool:
    return penalty.own != 0 and terms[L1] > 0


@inline
def is_unpenalised(penalty: Terms, terms: Column) -> bool:
    return terms[L1] == 0 and terms[L2] == 0 and (penalty.own != 0 or terms[METRIC] == 0)


@routine
def shape(penalty: Terms, which: int, w: float, step: float) -> float:
    return invoke(penalty.own, which, w, step, penalty.parameters)


@inline
def kink(penalty: Terms, terms: Column, far: bool) -> tuple[float, float]:
    """The slopes of the l1 term on either side of zero: beside it, or far away."""
    if not is_own(penalty, terms):
        return terms[MINUS_L1], terms[L1]
    unit, limits = terms[L1] * terms[SCALE], penalty.limits
    return unit * limits[0 if far else 1], unit * limits[3 if far else 2]


@inline
def slopes(penalty: Terms, terms: Column, w: float) -> tuple[float, float]:
    """Of the l1 term, to the left and to the right of w."""
    if is_own(penalty, terms):
        return _own_slopes(penalty, terms, w)
    return terms[L1] if w > 0 else -terms[L1], -terms[L1] if w < 0 else terms[L1]


@routine
def _own_slopes(penalty: Terms, terms: Column, w: float) -> tuple[float, float]:
    unit, scaled = terms[L1] * terms[SCALE], terms[SCALE] * w
    near = 1e-15 * abs(scaled) + 1e-300  # scaling may round a coefficient off its kink
    left = unit * shape(penalty, SLOPE, scaled - near, 0.0)
    right = unit * shape(penalty, SLOPE, scaled + near, 0.0)
    return (
        (left, left) if right - left < 1e-9 * (abs(left) + abs(right)) + 1e-100 else (left, right)
    )


@inline
def prox(penalty: Terms, terms: Column, v: float, step: float) -> float:
    """Of all but a group's norm."""
    shrink = 1 / (1 + step * terms[L2])
    if not is_own(penalty, terms):
        return bounded_threshold(shrink * v, shrink * step, terms)
    scale = terms[SCALE]
    w = shape(penalty, PROX, scale * shrink * v, shrink * step * terms[L1] * scale * scale) / scale
    return clip(w, terms[LOWER], terms[UPPER])


@inline
def edges(penalty: Terms, terms: Column, w: float) -> tuple[float, float]:
    """How far a free coefficient can move before it meets a bound, or the kink at zero."""
    left, right = kink(penalty, terms, False)
    kinked = right - left > 1e-30 * terms[L1]
    lower = 0.0 if kinked and w > 0 > terms[LOWER] else terms[LOWER]
    return lower, 0.0 if kinked and w < 0 < terms[UPPER] else terms[UPPER]


@inline
def is_opposed(terms: Column, w: float, force: float) -> bool:
    """Whether w is at a bound that resists this force."""
    return w >= terms[UPPER] if force > 0 else w <= terms[LOWER]


@inline
def quadratic_gap(terms: Column, w: float, force: float) -> float:
    """The Fenchel–Young gap of the l2 term within the bounds: what the best response gains."""
    if force == 0 and terms[L2] == 0:
        return 0.0
    best = clip(force / terms[L2], terms[LOWER], terms[UPPER])
    return (best - w) * (force - 0.5 * terms[L2] * (best + w)) if abs(best) < math.inf else math.inf
