"""Builds each risk set as a union of disjoint sets, so that no sum over one ever subtracts.

Nodes 0 to n − 1 are the rows, node n is the empty set, and node n + 1 + j is union j. A union has
two earlier nodes as its children. Strata, ties and late entry all end here: the passes see a graph.
"""

from typing import Any, NamedTuple

import numpy as np

from sagafit.jit import Array, inline, kernel
from sagafit.jit.elementary import add_product
from sagafit.losses.cox import EVENT, START, STOP, STRATUM

# Of a union: the factor on its right child, and the weight of the events that are in each child.
FACTOR, LEFT_EVENTS, RIGHT_EVENTS = range(3)
# Of a term weight·log(sum/size). The remainder is what rounding took from the weights of its time.
WEIGHT, REMAINDER, SIZE, TIME = range(4)


class RiskSets(NamedTuple):
    children: Array  # two for each union
    unions: Array  # a column for each
    roots: Array  # the node of each term of the likelihood
    terms: Array  # a column for each
    moments: Array  # for each row, the number of its event's time, or −1


def risk_sets(y: Array, weights: Array, efron: bool) -> RiskSets:
    """Rows without weight are in none."""
    order, strata = np.argsort(y[:, STOP]), y[:, STRATUM]
    if top := int(strata.max()):
        order = order[np.argsort(strata.astype(np.min_scalar_type(top))[order], kind="stable")]
    return RiskSets(*_build()(y, weights, order, efron))


@kernel
def _build() -> Any:
    def loop(y: Array, weights: Array, order: Array, efron: bool) -> tuple[Array, ...]:
        n = len(y)
        spans, firsts, events = _spans(y, weights, order)
        times, levels = len(firsts), _levels(spans, firsts)
        used = np.bincount(levels)
        room = 3 * n + 2 * events + times * (2 + np.count_nonzero(used[1:]))
        graph = np.empty((room, 2), np.uint32), np.empty((room, 3)), np.array([n, 0])
        late = np.full(times, n)  # at each time, the rows at risk that were not from the first
        for level in range(len(used) - 1, 0, -1):
            for forward in range(2 if used[level] else 0):
                _add_late_rows(graph, late, spans, order, levels, level, forward)
        roots, terms = np.empty(events, np.uint32), np.empty((4, events))
        moments, count, last, chain = np.full(n, -1, np.int32), 0, n - 1, n
        for t in range(times - 1, -1, -1):
            chain = n if t == times - 1 or firsts[t + 1] > t else chain
            tied, tally, weight, tail, all_early, top = n, 0, 0.0, 0.0, True, last
            while last >= 0 and spans[last, 1] + spans[last, 2] > t:
                (begin, end, event), i = spans[last], order[last]
                if event:
                    tied, tally = _join(graph, tied, i, weight, weights[i]), tally + 1
                    weight, tail = add_product(weight, tail, weights[i], 1.0)
                    moments[i] = t
                    all_early &= begin == firsts[t]
                elif begin == firsts[t] and begin < end:
                    chain = _join(graph, chain, i, 0.0, 0.0)
                last -= 1
            rest, parts = _join(graph, late[t], chain, 0.0, 0.0), tally if efron else 1
            share, whole = weight / parts, n
            for part in range(1, parts + 1):
                roots[count] = whole = _union(graph, rest, tied, part / parts, 0.0, share)
                terms[WEIGHT, count], terms[SIZE, count] = share, weight * part / parts
                terms[REMAINDER, count], terms[TIME, count] = 0.0, t
                count += 1
            weight, tail = add_product(weight, tail, share, -float(parts))
            terms[REMAINDER, count - 1] = weight + tail
            if all_early and t > firsts[t]:
                chain = whole if late[t] == n else _join(graph, chain, tied, 0.0, 0.0)
            for k in range(top, last if t > firsts[t] and not all_early else top, -1):
                if spans[k, 2] and spans[k, 0] == firsts[t]:
                    chain = _join(graph, chain, order[k], 0.0, 0.0)
        children, unions, (_, made) = graph
        kept = np.ascontiguousarray(unions[:made].T), roots[:count], terms[:, :count].copy()
        return children[:made], kept[0], kept[1], kept[2], moments

    return loop


@inline
def _spans(y: Array, weights: Array, order: Array) -> tuple[Array, Array, int]:
    """Number the event times. For each row in order: the range of those that it survives, and
    whether it has an event at the next. For each time: its stratum's first."""
    n = len(y)
    spans, times = np.empty((n, 3), np.int32), np.empty(n)
    firsts = np.empty(n, np.int32)
    count = first = head = events = 0
    while head < n:
        stop, stratum, end, found = y[order[head], STOP], y[order[head], STRATUM], head, 0
        first = count if head and stratum != y[order[head - 1], STRATUM] else first
        while end < n and y[order[end], STOP] == stop and y[order[end], STRATUM] == stratum:
            spans[end, 2] = event = y[order[end], EVENT] > 0 and weights[order[end]] > 0
            end, found = end + 1, found + event
        times[count], firsts[count] = stop, first
        count, events = count + (found > 0), events + found
        for k in range(head, end):
            start, low, high = y[order[k], START], first, count
            high = first if start < times[first] else high
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if times[middle] <= start else (low, middle)
            spans[k, 0], spans[k, 1] = low if weights[order[k]] > 0 else count, count - spans[k, 2]
        head = end
    return spans, firsts[:count], events


@inline
def _levels(spans: Array, firsts: Array) -> Array:
    """For a row that enters late: the highest bit in which its first and last times differ."""
    levels = np.zeros(len(spans), np.uint8)
    for k in range(len(spans)):
        begin, end = spans[k, 0], spans[k, 1]
        if begin < end and begin > firsts[begin]:
            levels[k] = 1
            while (begin ^ (end - 1)) >> levels[k]:
                levels[k] += 1
    return levels


@inline
def _add_late_rows(
    graph: Any, late: Array, spans: Array, order: Array, levels: Array, level: int, forward: int
) -> None:
    """A span of this level is the end of one aligned block of times, and the start of the next.

    So within a block the rows only arrive: going forward in the first, and backward in the second.
    """
    empty, mask = graph[2][0], (1 << (level - 1)) - 1
    heads, following = np.full(len(late), -1, np.int32), np.empty(len(spans), np.int32)
    for k in range(len(spans)):
        if levels[k] == level and not (forward and spans[k, 0] == spans[k, 1] - 1):
            t = spans[k, 0] if forward else spans[k, 1] - 1
            following[k], heads[t] = heads[t], k
    chain = before = joined = empty
    for step in range(len(late)):
        t = step if forward else len(late) - 1 - step
        if (t + 1 - forward) & mask == 0:
            chain, before = empty, -1
        k = heads[t]
        while k >= 0:
            chain, before, k = _join(graph, chain, order[k], 0.0, 0.0), -1, following[k]
        if late[t] != before or step == 0:
            before, joined = late[t], _join(graph, late[t], chain, 0.0, 0.0)
        late[t] = joined


@inline
def _join(graph: Any, left: int, right: int, left_events: float, right_events: float) -> int:
    empty = graph[2][0]
    if left == empty or right == empty:
        return left + right - empty
    return _union(graph, left, right, 1.0, left_events, right_events)


@inline
def _union(
    graph: Any, left: int, right: int, factor: float, left_events: float, right_events: float
) -> int:
    children, unions, counts = graph
    j, counts[1] = counts[1], counts[1] + 1
    children[j, 0], children[j, 1], unions[j, FACTOR] = left, right, factor
    unions[j, LEFT_EVENTS], unions[j, RIGHT_EVENTS] = left_events, right_events
    return counts[0] + 1 + j
