"""Builds each risk set as a union of disjoint sets, so that no sum over one ever subtracts.

Nodes 0 to n − 1 are the rows, node n is the empty set, and node n + 1 + j is union j. A union has
two earlier nodes as its children. Strata, ties and late entry all end here: the passes see a graph.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sagafit.jit import Array, inline, kernel
from sagafit.jit.elementary import add_product
from sagafit.losses.cox import EVENT, START, STOP, STRATUM


class RiskSets(NamedTuple):
    """The loss is Σ weight·log(root's sum/size) over the terms, less the events' predictions."""

    children: Array  # two for each union
    factors: Array  # on its right child
    observed: Array  # in each child, the weight of the events whose own terms reach it from here
    places: Array  # see `_places`
    roots: Array  # the node of each term, from the last time to the first
    weights: Array
    remainders: Array  # what rounding took from the weights of a term's time
    sizes: Array
    times: Array  # the number of each term's time
    events: Array  # each row's weight, if it has an event
    moments: Array  # the number of that event's time, or −1


def risk_sets(y: Array, weights: Array, efron: bool) -> RiskSets:
    """Rows without weight are in none."""
    order, strata = y[:, STOP].argsort(), y[:, STRATUM]
    if top := int(strata[strata.argmax()]):
        order = order[strata.astype(np.min_scalar_type(top))[order].argsort(kind="stable")]
    return RiskSets(*_build()(y, weights, order, efron))


@kernel
def _build() -> Any:
    def loop(y: Array, weights: Array, order: Array, efron: bool) -> tuple[Array, ...]:
        n, events = len(y), weights * y[:, EVENT]
        spans, firsts = _spans(y, weights, order)
        levels, used = _levels(spans, firsts)
        room = 5 * n + len(firsts) * (2 + 2 * used.sum())
        children, factors = np.empty((room, 2), np.uint32), np.empty(room)
        graph = children, factors, np.empty((room, 2)), np.array([n, 0])
        late = np.full(len(firsts), n, np.uint32)  # at each time, the rows that entered late
        for level in range(len(used) - 1, 0, -1):
            for forward in range(2 * used[level]):
                _add_late_rows(graph, late, spans, order, levels, level, forward)
        roots, times, terms = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty((3, n))
        moments, count, last, chain = np.full(n, -1, np.int32), 0, n - 1, n
        for t in range(len(firsts) - 1, -1, -1):
            chain = n if t == len(firsts) - 1 or firsts[t + 1] > t else chain
            tied, tally, weight, tail, all_early, top = n, 0, 0.0, 0.0, True, last
            while last >= 0 and spans[last, 1] + spans[last, 2] > t:
                begin, i = spans[last, 0], order[last]
                if spans[last, 2]:
                    tied, tally = _join(graph, tied, i, weight, weights[i]), tally + 1
                    weight, tail = add_product(weight, tail, weights[i], 1.0)
                    moments[i], all_early = t, all_early and begin == firsts[t]
                elif begin == firsts[t]:
                    chain = _join(graph, chain, i, 0.0, 0.0)
                last -= 1
            rest, parts = _join(graph, np.int64(late[t]), chain, 0.0, 0.0), tally if efron else 1
            share, whole = weight / parts, n
            for part in range(1, parts + 1):
                roots[count] = whole = _union(graph, rest, tied, part / parts, 0.0, share)
                terms[0, count], terms[1, count], terms[2, count] = share, 0.0, share * part
                times[count], count = t, count + 1
            weight, tail = add_product(weight, tail, share, -float(parts))
            terms[1, count - 1] = weight + tail
            if all_early and t > firsts[t]:
                chain = whole if late[t] == n else _join(graph, chain, tied, 0.0, 0.0)
            for k in range(top, last if t > firsts[t] and not all_early else top, -1):
                if spans[k, 2] and spans[k, 0] == firsts[t]:
                    chain = _join(graph, chain, order[k], 0.0, 0.0)
        made = graph[3][1]
        unions = children[:made], factors[:made], graph[2][:made], _places(children[:made], n)
        numbers = terms[0, :count], terms[1, :count], terms[2, :count]
        return unions + (roots[:count],) + numbers + (times[:count], events, moments)  # noqa: RUF005

    return loop


@inline
def _spans(y: Array, weights: Array, order: Array) -> tuple[Array, Array]:
    """Number the event times. For each row in order: the range of those that it survives, and
    whether it has an event at the next. For each time: its stratum's first."""
    n = len(y)
    spans, times = np.empty((n, 3), np.int32), np.empty(n)
    firsts = np.empty(n, np.int32)
    count = first = head = 0
    while head < n:
        stop, stratum, end, found = y[order[head], STOP], y[order[head], STRATUM], head, 0
        first = count if head and stratum != y[order[head - 1], STRATUM] else first
        while end < n and y[order[end], STOP] == stop and y[order[end], STRATUM] == stratum:
            spans[end, 2] = event = y[order[end], EVENT] > 0 and weights[order[end]] > 0
            end, found = end + 1, found + event
        times[count], firsts[count] = stop, first
        count += found > 0
        for k in range(head, end):
            start, low, high = y[order[k], START], first, count
            high = first if start < times[first] else high
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if times[middle] <= start else (low, middle)
            spans[k, 0], spans[k, 1] = low if weights[order[k]] > 0 else count, count - spans[k, 2]
        head = end
    return spans, firsts[:count]


@inline
def _levels(spans: Array, firsts: Array) -> tuple[Array, Array]:
    """For a row that enters late: the highest bit in which its first and last times differ.

    Also whether each level is in use.
    """
    levels, used = np.zeros(len(spans), np.uint8), np.zeros(33, np.int64)
    for k in range(len(spans)):
        begin, end = spans[k, 0], spans[k, 1]
        if begin < end and begin > firsts[begin]:
            levels[k] = level = math.frexp(float((begin ^ (end - 1)) | 1))[1]
            used[level] = 1
    return levels, used


@inline
def _add_late_rows(
    graph: Any, late: Array, spans: Array, order: Array, levels: Array, level: int, forward: int
) -> None:
    """A span of this level is the end of one aligned block of times, and the start of the next.

    So within a block the rows only arrive: going forward in the one, and backward in the other.
    """
    empty, mask = graph[3][0], (1 << (level - 1)) - 1
    heads, following = np.full(len(late), -1, np.int32), np.empty(len(spans), np.int32)
    for k in range(len(spans)):
        if levels[k] == level and not (forward and spans[k, 0] == spans[k, 1] - 1):
            t = spans[k, 0] if forward else spans[k, 1] - 1
            following[k], heads[t] = heads[t], k
    chain = joined = empty
    before: Any = -1
    for step in range(len(late)):
        t = step if forward else len(late) - 1 - step
        if (t + 1 - forward) & mask == 0:
            chain, before = empty, -1
        k = heads[t]
        while k >= 0:
            chain, before, k = _join(graph, chain, order[k], 0.0, 0.0), -1, following[k]
        if late[t] != before:
            before = np.int64(late[t])
            joined = _join(graph, before, chain, 0.0, 0.0)
        late[t] = joined


@inline
def _join(graph: Any, left: Any, right: int, left_events: float, right_events: float) -> int:
    empty = graph[3][0]
    if left == empty or right == empty:
        return left + right - empty
    return _union(graph, left, right, 1.0, left_events, right_events)


@inline
def _union(
    graph: Any, left: int, right: int, factor: float, left_events: float, right_events: float
) -> int:
    children, factors, observed, counts = graph
    j, counts[1] = counts[1], counts[1] + 1
    children[j, 0], children[j, 1], factors[j] = left, right, factor
    observed[j, 0], observed[j, 1] = left_events, right_events
    return counts[0] + 1 + j


@inline
def _places(children: Array, n: int) -> Array:
    """Where a Hessian keeps each union's mean, until its last parent reads it. 0 if it has none."""
    places, free = np.zeros(len(children), np.uint32), np.empty(len(children), np.uint32)
    spare = used = 0
    for j in range(len(children) - 1, -1, -1):
        for side in range(2):
            child = np.int64(children[j, side]) - n - 1
            if child >= 0 and not places[child]:
                places[child] = free[spare - 1] if spare else used + 1
                spare, used = max(spare - 1, 0), used + (spare == 0)
        free[spare], spare = places[j], spare + (places[j] > 0)
    return places
