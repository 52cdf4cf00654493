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
    SIZES,
    SLOPES,
    STIFFEST,
    Rows,
)
from sagafit.glm.survival.risk_sets import RiskSets
from sagafit.jit import EPSILON, exact, inline, routine
from sagafit.jit.blas import copy, fill
from sagafit.jit.elementary import add_product, exp, log
from sagafit.jit.intrinsics import at, flat
from sagafit.jit.struct import Code, Pointer, Struct, Unsigned, Vector, struct

_SCALE = 256.0  # a sum is held as mass·eˢᶜᵃˡᵉ, with a multiple of this as its scale


@struct
class Flows(Struct):
    """The `RiskSets`, and what the last evaluation left in them."""

    children: Unsigned
    factors: Pointer
    observed: Pointer
    places: Unsigned
    roots: Unsigned
    weights: Pointer
    remainders: Pointer
    sizes: Pointer
    times: Unsigned
    events: Pointer
    masses: Pointer  # of each node; spare after an evaluation
    scales: Pointer
    p: Pointer  # each union's shares
    q: Pointer
    inflow: Pointer
    pushes: Pointer  # how much of it a change moves from the right child to the left
    logs: Pointer  # of each term's mass/size
    sums: Pointer  # of the pass
    point: Vector  # the pass's vector, with the intercept that keeps its predictions small
    evaluated: Vector  # the last x
    unions: int
    terms: int
    slots: int  # one more than the last of the places
    couple: Code
    share_of_gram: Code
    scaled: bool  # otherwise every scale is zero, and none is stored

    def __init__(self, sets: RiskSets, d: int, *more: int) -> None:
        unions, terms = len(sets.factors), len(sets.roots)
        nodes = len(sets.events) + 1 + unions
        lengths = (nodes, nodes, unions, unions, unions, unions, terms, ERRORS, d + 1, d + 1)
        super().__init__(*sets[:-1], *map(np.empty, lengths), unions, terms, *more)


@inline
def couple(flows: Flows, rows: Rows) -> None:
    """Turn the staged predictions, or their changes, into the task's weighted slopes."""
    u, tails, events = flat(rows.staged), at(rows.staged, rows.staged.shape[1]), flows.events
    fill(ERRORS, 0.0, flows.sums)
    if rows.task == EVALUATE:
        _weigh(flows, rows, u)
        _share_out(flows, rows.n)
        _expect(flows, rows, u, tails)
        _add_up(flows, rows, u)
    else:
        _respond(flows, rows, u, tails)
    count, precise = rows.n if rows.task in (EVALUATE, CORRECT) else 0, rows.precise
    for i in range(count if precise else 0):
        u[i], tails[i] = add_product(u[i], tails[i], events[i], -1.0)
    for i in range(0 if precise else count):
        u[i] -= events[i]
    for i in range(rows.n if rows.slots and rows.task == CORRECT else 0):
        rows.duals[i, rows.slot] = u[i]


@inline
def _weigh(flows: Flows, rows: Rows, z: Pointer) -> None:
    """Set the rows' masses, and the sums that need their predictions."""
    n, weights, events, scales = rows.n, rows.weights, flows.events, flows.scales
    offset, sizes, fourths, far, loss = flat(rows.offset), flat(rows.z), 0.0, 0, 0.0
    for i in range(len(rows.offset)):
        sizes[i] = abs(z[i]) + abs(offset[i])
        z[i] += offset[i]
    copy(n if rows.precise and not len(rows.offset) else 0, z, sizes)
    sizes = sizes if len(rows.offset) else z
    for i in range(n):
        square = sizes[i] * sizes[i] if weights[i] > 0 else 0.0
        fourths, far = fourths + weights[i] * square * square, far + (square >= _SCALE**2 / 4)
    for i in range(n if far else 0):
        scales[i] = _SCALE * np.floor(z[i] * (1 / _SCALE) + 0.5)
        z[i] -= scales[i]
    for i in range(n):
        loss -= events[i] * (z[i] if events[i] else 0.0)
        flows.masses[i] = weights[i] * exp(z[i])
    flows.masses[n], scales[n], flows.scaled = 0.0, -1e308, far > 0
    flows.sums[LOSS], flows.sums[PREDICTIONS] = loss, math.sqrt(fourths)


@inline
def _share_out(flows: Flows, n: int) -> None:
    """Set each union's shares, and finish the loss."""
    children, masses, scales, scaled = flows.children, flows.masses, flows.scales, flows.scaled
    loss, mass = flows.sums[LOSS], 0.0
    for j in range(flows.unions):
        a, b = children[2 * j], children[2 * j + 1]
        left, right = mass if a == n + j else masses[a], flows.factors[j] * masses[b]
        if scaled:
            lead, scales[n + 1 + j] = scales[a] - scales[b], max(scales[a], scales[b])
            if lead > 0:
                right, loss = right * exp(-lead), loss + flows.observed[2 * j + 1] * lead
            elif lead < 0:
                left, loss = left * exp(lead), loss - flows.observed[2 * j] * lead
        masses[n + 1 + j] = mass = left + right
        inverse = 1 / mass
        flows.p[j], flows.q[j] = left * inverse, right * inverse
    for k in range(flows.terms):
        flows.logs[k] = masses[flows.roots[k]]
    for k in range(flows.terms):
        flows.logs[k] = own = log(flows.logs[k] / flows.sizes[k])
        loss += flows.weights[k] * own
    flows.sums[LOSS] = max(loss, 0.0) if loss == loss and mass == mass else math.inf


@routine
def pour(flows: Flows, rows: Rows, fed: bool, pushed: bool, u: Pointer, tails: Pointer) -> None:
    """Each node's flow. In a precise pass, `tails` holds all that rounding would lose of it."""
    n, children, precise, carried = rows.n, flows.children, rows.precise, 0.0
    fill(n + 1 + flows.unions, 0.0, u)
    fill((n + 1 + flows.unions) * precise, 0.0, tails)
    for k in range(flows.terms * fed):
        u[flows.roots[k]] = flows.weights[k]
    for k in range(flows.terms * fed * precise):
        tails[flows.roots[k]] = flows.remainders[k]
    for j in range(flows.unions - 1, -1, -1):
        a, b, p, q = children[2 * j], children[2 * j + 1], flows.p[j], flows.q[j]
        u[n + 1 + j] = whole = u[n + 1 + j] + carried
        push, carried = flows.pushes[j] if pushed else 0.0, 0.0
        if precise:
            a, b, part = (a, b, p * whole + push) if p < q else (b, a, q * whole - push)
            whole, tail = add_product(whole, tails[n + 1 + j], part, -1.0)
            u[a], tails[a] = add_product(u[a], tails[a], part, 1.0)
            u[b], tails[b] = add_product(u[b], tails[b] + tail, whole, 1.0)
            continue
        u[b] += q * whole - push
        if a == n + j:  # along a chain it stays in a register
            carried = p * whole + push
        else:
            u[a] += p * whole + push


@routine
def _expect(flows: Flows, rows: Rows, u: Pointer, tails: Pointer) -> None:
    """The rows' curvatures are those of a Poisson model, whose Hessian bounds this one."""
    pour(flows, rows, True, False, u, tails)
    copy(flows.unions, at(u, rows.n + 1), flows.inflow)
    slopes, curvatures = flat(rows.slopes), flat(rows.curvatures)
    for i in range(rows.n):
        curvatures[i] = expected = u[i] / (rows.weights[i] + 1e-300)
        slopes[i] = expected - (1.0 if flows.events[i] else 0.0)


@inline
def _add_up(flows: Flows, rows: Rows, expected: Pointer) -> None:
    n, sums, sizes, curvatures = rows.n, flows.sums, flows.masses, flat(rows.curvatures)
    whole = stiffest = squares = pearson = 0.0
    for i in range(n):
        whole += expected[i]
        stiffest += expected[i] * curvatures[i]
        squares += flows.events[i] * (2 * curvatures[i] + 1)
    for j in range(flows.unions):
        surplus = flows.observed[2 * j] * flows.q[j] - flows.observed[2 * j + 1] * flows.p[j]
        pearson += surplus * surplus / (curvature(flows, j) + (surplus == 0))
    predictions = sums[PREDICTIONS] * math.sqrt(stiffest)
    if rows.precise:  # a far row that makes up its whole risk set has no curvature
        sizes[n] = predictions = 0.0
        for i in range(n):
            sizes[i] = abs(rows.z[i, 0])
        for j in range(flows.unions):
            both = sizes[flows.children[2 * j]] + sizes[flows.children[2 * j + 1]]
            predictions += curvature(flows, j) * both * both
            average(flows, n, j, sizes)
    # A slope is a difference of expected and observed events, so it has the rounding of their sum.
    sums[SLOPES], sums[CURVATURE], sums[STIFFEST] = stiffest + squares, whole, stiffest
    of_shares = 64 * n * whole  # their rounding acts like that of the predictions
    sums[PREDICTIONS], sums[SIZES] = predictions + of_shares, 4 * of_shares
    sums[PEARSON] = max(2 * pearson, 4 / 3 * sums[LOSS]) if pearson == pearson else math.inf


@inline
def curvature(flows: Flows, j: int) -> float:
    return flows.inflow[j] * flows.p[j] * flows.q[j]


@exact
def average(flows: Flows, n: int, j: int, values: Pointer) -> float:
    """Set a union's mean, from its heavier child so that a far row cannot take its digits.

    Returns the difference of its children's.
    """
    left, right = values[flows.children[2 * j]], values[flows.children[2 * j + 1]]
    p, q, difference = flows.p[j], flows.q[j], left - right
    values[n + 1 + j] = right + p * difference if p < q else left - q * difference
    return difference


@inline
def _respond(flows: Flows, rows: Rows, u: Pointer, tails: Pointer) -> None:
    """How the flows answer a change of the predictions, to first order."""
    n, sums, corrects, energy = rows.n, flows.sums, rows.task == CORRECT, 0.0
    u[n] = tails[n] = 0.0
    for j in range(flows.unions):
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
        _expect(flows, rows, u, tails)


@inline
def _check_correction(flows: Flows, rows: Rows, corrected: Pointer) -> None:
    """Count the edges that may lose a third of their flow, to this correction and the further one.

    One that has hardly any share loses that too, at a cost of −log(1 − share) at most.
    """
    for j in range(flows.unions):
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
