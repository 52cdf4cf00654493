"""What lies between X·w and Xᵀ·u: sums go up the graph of risk sets, and weight flows down it.

Each term's weight enters at its root, and each union splits what it gets between its children in
proportion to their sums of weight·eᶻ. What reaches a row is its expected events. The Hessian is
Σ flow·p·q·(the difference of the children's means)² over the unions, where p and q are the shares.
"""

import math

import numpy as np

from sagafit.glm.constants import NEGLIGIBLE
from sagafit.glm.rows import (
    CORRECT,
    CURVATURE,
    ENERGY,
    ERRORS,
    EVALUATE,
    FAILURES,
    LOSS,
    PEARSON,
    PREDICTIONS,
    SLOPES,
    STIFFEST,
    Rows,
)
from sagafit.glm.survival.risk_sets import (
    FACTOR,
    LEFT_EVENTS,
    REMAINDER,
    RIGHT_EVENTS,
    SIZE,
    WEIGHT,
    RiskSets,
)
from sagafit.jit import EPSILON, Array, exact, inline, routine
from sagafit.jit.blas import copy, fill
from sagafit.jit.elementary import add_product, exp, log
from sagafit.jit.intrinsics import at, flat
from sagafit.jit.struct import Code, Pointer, Struct, Table, Unsigned, Vector, struct

_SCALE = 64.0  # a sum is held as mass·eˢᶜᵃˡᵉ, with a multiple of this as its scale


@struct
class Flows(Struct):
    """The graph, and what the last evaluation left in it."""

    children: Unsigned
    unions: Table
    roots: Unsigned
    terms: Table
    events: Pointer  # each row's weight, if it has an event
    masses: Pointer  # of each node; spare after an evaluation
    scales: Pointer
    p: Pointer  # of each union
    q: Pointer
    inflow: Pointer
    pushes: Pointer  # how much of it a change moves from the right child to the left
    logs: Pointer  # of each term's mass/size
    sums: Pointer  # of the pass
    point: Vector  # x with the intercept that keeps its predictions small
    means: Vector  # room for a Hessian that takes several calls
    places: Unsigned  # of each union's mean in that room
    slots: int
    couple: Code
    information: Code

    def __init__(self, sets: RiskSets, events: Array, d: int) -> None:
        count = len(sets.children)
        nodes, unions = np.empty((2, len(events) + 1 + count)), np.empty((4, count))
        logs, sums, point = np.empty(len(sets.roots)), np.empty(ERRORS), np.empty(d + 1)
        super().__init__(*sets[:4], events, *nodes, *unions, logs, sums, point, point[:0])


@inline
def couple(flows: Flows, rows: Rows) -> None:
    """Turn the staged predictions, or their changes, into the task's weighted slopes."""
    u, tails, sums = flat(rows.staged), at(rows.staged, rows.staged.shape[1]), flows.sums
    fill(ERRORS, 0.0, sums)
    if rows.task == EVALUATE:
        sums[LOSS] = _share_out(flows, rows, u)
        _expect(flows, rows, u, tails)
        _add_up(flows, rows, u)
    else:
        _respond(flows, rows, u, tails)
    for i in range(rows.n if rows.task in (EVALUATE, CORRECT) else 0):
        if rows.precise:
            u[i], tails[i] = add_product(u[i], tails[i], flows.events[i], -1.0)
        else:
            u[i] -= flows.events[i]
    for i in range(rows.n if rows.slots and rows.task == CORRECT else 0):
        rows.duals[i, rows.slot] = u[i]


@inline
def _share_out(flows: Flows, rows: Rows, predictions: Pointer) -> float:
    """Set each union's shares, and return the loss."""
    n, children, masses, scales = rows.n, flows.children, flows.masses, flows.scales
    z, offset, unions, terms, loss = flat(rows.z), flat(rows.offset), flows.unions, flows.terms, 0.0
    copy(n, predictions, z)
    for i in range(len(rows.offset)):
        z[i] += offset[i]
    for i in range(n):
        scales[i] = _SCALE * np.floor(z[i] * (1 / _SCALE) + 0.5)
    for i in range(n):
        masses[i] = z[i] - scales[i]
    for i in range(n):
        loss -= flows.events[i] * masses[i] if flows.events[i] else 0.0
    for i in range(n):
        masses[i] = rows.weights[i] * exp(masses[i])
    masses[n], scales[n] = 0.0, -1e308
    for j in range(unions.shape[1]):
        a, b = children[2 * j], children[2 * j + 1]
        left, right, lead = masses[a], unions[FACTOR, j] * masses[b], scales[a] - scales[b]
        if lead > 0:
            right, loss = right * exp(-lead), loss + unions[RIGHT_EVENTS, j] * lead
        elif lead < 0:
            left, loss = left * exp(lead), loss - unions[LEFT_EVENTS, j] * lead
        masses[n + 1 + j], scales[n + 1 + j] = left + right, scales[a if lead > 0 else b]
        flows.p[j], flows.q[j] = left, right
    for j in range(unions.shape[1]):
        inverse = 1 / masses[n + 1 + j]
        flows.p[j], flows.q[j] = flows.p[j] * inverse, flows.q[j] * inverse
    for k in range(terms.shape[1]):
        flows.logs[k] = masses[flows.roots[k]]
    for k in range(terms.shape[1]):
        flows.logs[k] = log(flows.logs[k] / terms[SIZE, k])
    for k in range(terms.shape[1]):
        loss += terms[WEIGHT, k] * flows.logs[k]
    return max(loss, 0.0) if loss == loss else math.inf


@routine
def pour(flows: Flows, rows: Rows, fed: bool, pushed: bool, u: Pointer, tails: Pointer) -> None:
    """Each node's flow. In a precise pass, `tails` holds all that rounding would lose of it."""
    n, children, terms, count = rows.n, flows.children, flows.terms, flows.unions.shape[1]
    precise = rows.precise
    fill(n + 1 + count, 0.0, u)
    fill((n + 1 + count) * precise, 0.0, tails)
    for k in range(terms.shape[1] * fed):
        u[flows.roots[k]] = terms[WEIGHT, k]
    for k in range(terms.shape[1] * fed * precise):
        tails[flows.roots[k]] = terms[REMAINDER, k]
    for j in range(count - 1, -1, -1):
        a, b, p, q = children[2 * j], children[2 * j + 1], flows.p[j], flows.q[j]
        whole, push = u[n + 1 + j], flows.pushes[j] if pushed else 0.0
        if precise:
            a, b, part = (a, b, p * whole + push) if p < q else (b, a, q * whole - push)
            whole, tail = add_product(whole, tails[n + 1 + j], part, -1.0)
            u[a], tails[a] = add_product(u[a], tails[a], part, 1.0)
            u[b], tails[b] = add_product(u[b], tails[b] + tail, whole, 1.0)
        else:
            u[a] += p * whole + push
            u[b] += q * whole - push


@routine
def _expect(flows: Flows, rows: Rows, u: Pointer, tails: Pointer) -> None:
    """The rows' curvatures are those of a Poisson model, whose Hessian bounds this one."""
    pour(flows, rows, True, False, u, tails)
    copy(flows.unions.shape[1], at(u, rows.n + 1), flows.inflow)
    slopes, curvatures = flat(rows.slopes), flat(rows.curvatures)
    for i in range(rows.n):
        curvatures[i] = u[i] / (rows.weights[i] + 1e-300)
    for i in range(rows.n):
        slopes[i] = curvatures[i] - (1.0 if flows.events[i] else 0.0)


@inline
def _add_up(flows: Flows, rows: Rows, expected: Pointer) -> None:
    n, sums, unions, sizes = rows.n, flows.sums, flows.unions, flows.masses
    z, offset, curvatures = flat(rows.z), flat(rows.offset), flat(rows.curvatures)
    for i in range(n):
        sizes[i] = abs(z[i]) if rows.weights[i] > 0 else 0.0
    for i in range(len(rows.offset)):
        sizes[i] += 2 * abs(offset[i])
    whole = stiffest = squares = predictions = pearson = 0.0
    for i in range(n):
        whole += expected[i]
        stiffest += expected[i] * curvatures[i]
        squares += flows.events[i] * (2 * curvatures[i] + 1)
        predictions += expected[i] * sizes[i] * sizes[i]
    for j in range(unions.shape[1]):
        p, q = flows.p[j], flows.q[j]
        surplus = unions[LEFT_EVENTS, j] * q - unions[RIGHT_EVENTS, j] * p
        pearson += surplus * surplus / (flows.inflow[j] * p * q) if surplus else 0.0
    if rows.precise:  # a far row that makes up its whole risk set has no curvature
        predictions = 0.0
        for j in range(unions.shape[1]):
            both = sizes[flows.children[2 * j]] + sizes[flows.children[2 * j + 1]]
            predictions += curvature(flows, j) * both * both
            average(flows, n, j, sizes)
    # A slope is a difference of expected and observed events, so it has the rounding of their sum.
    sums[SLOPES], sums[CURVATURE], sums[STIFFEST] = stiffest + squares, whole, stiffest
    sums[PREDICTIONS] = predictions + 64 * n * whole  # with the rounding of the shares
    sums[PEARSON] = max(2 * pearson, 4 / 3 * sums[LOSS]) if pearson == pearson else math.inf


@inline
def curvature(flows: Flows, j: int) -> float:
    return flows.inflow[j] * flows.p[j] * flows.q[j]


@inline
def average(flows: Flows, n: int, j: int, values: Pointer) -> float:
    """Set a union's mean, from its heavier child so that a far row cannot take its digits.

    Returns the difference of its children's.
    """
    left, right = values[flows.children[2 * j]], values[flows.children[2 * j + 1]]
    p, q, difference = flows.p[j], flows.q[j], left - right
    values[n + 1 + j] = mean(p, q, left, right)
    return difference


@exact
def mean(p: float, q: float, left: float, right: float) -> float:
    return right + p * (left - right) if p < q else left - q * (left - right)


@inline
def _respond(flows: Flows, rows: Rows, u: Pointer, tails: Pointer) -> None:
    """How the flows answer a change of the predictions, to first order."""
    n, sums, corrects, energy = rows.n, flows.sums, rows.task == CORRECT, 0.0
    u[n] = tails[n] = 0.0
    for j in range(flows.unions.shape[1]):
        difference = average(flows, n, j, u)
        flows.pushes[j] = curvature(flows, j) * difference
        energy += flows.pushes[j] * difference
        if rows.precise and not corrects:  # the tails are the sizes of the changes' terms
            limit = 4 * EPSILON * (tails[flows.children[2 * j]] + tails[flows.children[2 * j + 1]])
            sums[FAILURES] += curvature(flows, j) > 0 and not abs(difference) <= limit
            average(flows, n, j, tails)
    sums[ENERGY] = energy
    pour(flows, rows, corrects, True, u, tails)
    if corrects and rows.reach:
        _check_correction(flows, rows, u)
    if sums[LOSS]:
        rows.sums[PEARSON] = math.inf
        _expect(flows, rows, u, tails)


@inline
def _check_correction(flows: Flows, rows: Rows, corrected: Pointer) -> None:
    """Count the edges that may lose a third of their flow, to this correction and the further one.

    One that has hardly any share loses that too, at a cost of −log(1 − share) at most.
    """
    for j in range(flows.unions.shape[1]):
        before, after = flows.inflow[j], corrected[rows.n + 1 + j]
        for side in range(2):
            share = flows.q[j] if side else flows.p[j]
            flow, push = share * before, -flows.pushes[j] if side else flows.pushes[j]
            spare = share * after + push - 2 / 3 * flow
            safe = spare >= rows.reach * flow or spare >= rows.rest * math.sqrt(flow)
            flows.sums[FAILURES] += not safe
            if not safe and share < NEGLIGIBLE:
                flows.p[j], flows.q[j] = side, 1 - side
                flows.sums[LOSS] += 2 * share
                break
