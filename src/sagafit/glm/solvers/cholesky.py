"""A Cholesky factor of the free coefficients' Hessian, carried from one step to the next.

It only preconditions conjugate gradients, so it may be damped, and its penalty out of date.
"""

import math

from sagafit.glm.constants import DAMPING
from sagafit.glm.solvers.hessian import Hessian
from sagafit.jit import inline, routine
from sagafit.jit.blas import LOWER, axpy, copy, dot, dpotrf
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Pointer
from sagafit.penalties.groups import member, span
from sagafit.penalties.terms import Terms


@inline
def factor_cost(count: float) -> float:
    return count * count * (1.5 + count / 120)


@routine
def update_cost(H: Hessian, count: int) -> float:
    """Of bringing the factor to the `count` free coefficients in `order`, one change at a time."""
    kept, stale = 0, False
    for m in range(count):
        a = H.order[m]
        kept += H.places[a] > 0
        stale |= H.places[a] > 0 and H.factored[a] != H.ridge[a] + H.extra[a]
    changes = count + H.rank - 2 * kept
    return (changes / 5 + stale) * count * (count + 20.0) + H.regret * stale


@routine
def update(H: Hessian, penalty: Terms, count: int) -> None:
    for group in range(len(penalty.ends)):
        start, stop = span(penalty, group, H.K)
        for position in range(start, stop):
            H.groups[member(penalty, position, H.K)[0]] = group
    afresh = update_cost(H, count) > factor_cost(count)
    for place in range(-1 if afresh else H.rank - 1, -1, -1):
        if H.left[H.members[place]] != H.right[H.members[place]]:
            _remove(H, place)
    for m in range(count):
        afresh = afresh or not (H.places[H.order[m]] or _append(H, penalty, H.order[m]))
    damping = DAMPING
    while afresh and damping < 1e6:
        for a in range(H.size):
            H.places[a] = 0
        for m in range(count):
            H.members[m], H.places[H.order[m]] = H.order[m], m + 1
        H.rank, H.regret = count, 0.0
        for m in range(count):
            _line(H, penalty, H.order[m], damping, m, at(H.factor, m * H.size))
        afresh, damping = dpotrf(LOWER, count, H.factor, H.size) != 0, 1e3 * damping


@routine
def _line(H: Hessian, penalty: Terms, a: int, damping: float, first: int, out: Pointer) -> None:
    """A member's entries in the matrix that is factored, from the `first` member on."""
    line = at(H.matrix, a * H.size)
    for m in range(first, H.rank):
        out[m] = line[H.members[m]]
    if H.radial[a]:
        start, stop = span(penalty, H.groups[a], H.K)
        for position in range(start, stop):
            b, _ = member(penalty, position, H.K)
            if H.places[b] > first:
                out[H.places[b] - 1] -= H.radial[a] * H.radial[b]
    out[H.places[a] - 1] += H.extra[a] + H.ridge[a] + damping * (H.diagonal[a] + H.ridge[a])
    H.factored[a] = H.ridge[a] + H.extra[a]


@inline
def _append(H: Hessian, penalty: Terms, a: int) -> bool:
    last, line = H.rank, H.solved
    H.members[last], H.places[a], H.rank = a, last + 1, last + 1
    _line(H, penalty, a, DAMPING, 0, line)
    _forward(H, last, line)
    pivot = line[last] - dot(last, line, line)
    for m in range(last):
        H.factor[m * H.size + last] = line[m]
    H.factor[last * H.size + last] = math.sqrt(abs(pivot))
    return pivot > DAMPING / 4 * line[last]


@inline
def _remove(H: Hessian, place: int) -> None:
    """Close the gap in each row, then rotate away what that puts below the diagonal."""
    size, rank = H.size, H.rank - 1
    H.places[H.members[place]], H.rank = 0, rank
    for m in range(rank + 1):
        line, first = at(H.factor, m * size), max(place, m - 1)
        copy(rank - first, at(line, first + 1), H.spare)
        copy(rank - first, H.spare, at(line, first))
    for m in range(place, rank):
        H.members[m] = H.members[m + 1]
        H.places[H.members[m]] = m + 1
        upper, lower = at(H.factor, m * size + m), at(H.factor, m * size + size + m)
        length = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for b in range(rank - m):
            above, below = upper[b], lower[b]
            upper[b], lower[b] = cosine * above + sine * below, cosine * below - sine * above


@routine
def _forward(H: Hessian, count: int, v: Pointer) -> None:
    for m in range(count):
        line = at(H.factor, m * H.size + m)
        v[m] /= line[0]
        axpy(count - m - 1, -v[m], at(line, 1), at(v, m + 1))


@inline
def solve(H: Hessian, v: Pointer, out: Pointer) -> None:
    """It sets only the members' entries."""
    rank, packed = H.rank, H.spare
    for m in range(rank):
        packed[m] = v[H.members[m]]
    _forward(H, rank, packed)
    for m in range(rank - 1, -1, -1):
        line = at(H.factor, m * H.size + m)
        packed[m] = (packed[m] - dot(rank - m - 1, at(line, 1), at(packed, m + 1))) / line[0]
        out[H.members[m]] = packed[m]
