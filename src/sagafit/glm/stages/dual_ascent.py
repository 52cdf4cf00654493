"""Dual coordinate ascent for a loss with kinks, under an l2 penalty (Hsieh et al. 2008).

Rows far from a kink are left out until the next review. Nearly equal rows converge slowly, so after
each sweep it returns to the few that moved most. The intercept is a column with a weak penalty
about its last value. Nothing here is a proof.
"""

import functools
import math
from typing import Any, cast

import numpy as np

from sagafit.glm.matrix.shuffle import permutation
from sagafit.glm.problem import Problem
from sagafit.jit import Array, Formulas, exact, kernel
from sagafit.jit.intrinsics import prefetch
from sagafit.jit.memory import aligned_zeros
from sagafit.jit.threads import cut
from sagafit.losses import ScalarLoss
from sagafit.losses.envelope import smoothed_of
from sagafit.penalties.terms import L2
from sagafit.runs.ledger import Ledger

_TARGET, _OFFSET, _WEIGHT, _STEP, _MULTIPLIER, _MOVED = range(6)  # the columns of the table
_INTERCEPT = 0.02  # its squared entry, as a share of a row's squared length
_RETURNS, _RETURN_WORK = 3, 0.3  # to ever fewer rows, and the work of each against a sweep's
_PATIENCE = 60.0  # epochs, after which each doubling of the work must halve the gap


def solve(
    problem: Problem, unit: float, tol: float, cap: float, ledger: Ledger
) -> tuple[Array, Array, bool]:
    """x, the multipliers, and whether it stalled. `unit` is a typical residual over a slope."""
    design, penalty, n, loss = (
        problem.design,
        problem.penalty,
        problem.n,
        cast(ScalarLoss, problem.loss),
    )
    matrix, inverse = design.matrix, 1 / penalty.term(L2)
    lengths = matrix.row_norms(inverse, np.zeros(matrix.d))
    of_intercept = max(_INTERCEPT * design.mean(lengths), 3 * unit) * design.fit_intercept
    table = aligned_zeros(n, 8)
    table[:, _TARGET], table[:, _WEIGHT] = problem.y, design.weights
    table[:, _STEP] = np.maximum(design.weights * (lengths + of_intercept), 1e-12 * unit)
    table[:, _OFFSET] = problem.offset[:, 0] if problem.has_offset else 0.0
    formulas = _formulas(smoothed_of(loss), loss.slope, loss.value)
    sweep, review = _sweep(matrix.formulas(), formulas, penalty.formulas), _review(formulas)
    aim, active = problem.null_model[:, 0].copy(), np.flatnonzero(design.weights)
    given = table, aim, of_intercept, loss.parameters, penalty.data
    sweeps, work, imbalance, due, marked = 0, 0.0, 0.0, _PATIENCE, math.inf
    while True:
        for _ in range(min(2 + sweeps // 4, 15)):
            order, returns = active[permutation(len(active), ledger.rng)], _RETURNS * (sweeps > 7)
            for first, last in cut(len(order), 4 * problem.pass_cost * len(order) / n):
                steps, change = sweep(matrix.arrays, order[first:last], returns, *given)
                work, imbalance = work + steps / n, imbalance + change
                ledger.record("sdca", steps, steps)
            aim[-1], sweeps = aim[-1] - of_intercept * imbalance, sweeps + 1
        x = aim[:, None].copy()
        if not penalty.smooth:  # with so long a step, the prox minimises penalty − l2·aim·w
            x[:-1] *= 2.0**60
            x = penalty.prox(x, np.append(2.0**60 * inverse, 0)[:, None])
        z, active = design.predict(x)[:, 0], np.empty(n, np.int64)
        value, gap, count = review(z, table, unit, loss.parameters, active)
        gap, active, work = gap + 10 * of_intercept * imbalance**2, active[:count], work + 0.3
        stalled = work > due and not gap < marked / 2
        if gap <= tol * min(value + penalty.value(x), cap) or stalled or not count:
            return x, table[:, _MULTIPLIER].copy(), stalled
        if work > due:
            due, marked = 2 * work, gap


@functools.cache
def _formulas(*formulas: Any) -> Formulas:
    return Formulas(**dict(zip(("smoothed", "slope", "value"), map(exact, formulas), strict=True)))


@kernel
def _sweep(rows: Formulas, loss: Formulas, penalty: Formulas) -> Any:
    def loop(
        X: Any,
        order: Array,
        returns: int,
        table: Array,
        aim: Array,
        of_intercept: float,
        more: Any,
        of_penalty: Any,
    ) -> tuple[int, float]:
        """`aim` is w before the prox. Returns the steps, and the change of the weighted slopes."""
        count, steps, imbalance = len(order), 0, 0.0
        for level in range(returns + 1):
            for _ in range(min(int(_RETURN_WORK * len(order) / count) + 1, 200) if level else 1):
                squares = 0.0
                for m in range(count):
                    rows.locate(X, order[min(m + 8, count - 1)])
                    rows.fetch(X, order[min(m + 4, count - 1)])
                    prefetch(table, 8 * order[min(m + 4, count - 1)])
                    i = order[m]
                    (start, stop), z = rows.span(X, i), aim[-1] + table[i, _OFFSET]
                    for position in range(start, stop):
                        j, value = rows.entry(X, i, position)
                        terms = penalty.terms(of_penalty, j)
                        z += value * penalty.prox(aim[j], 1 / terms[0], terms)
                    old, step = table[i, _MULTIPLIER], table[i, _STEP]
                    new = loss.smoothed(z + step * old, table[i, _TARGET], step, *more)[0]
                    table[i, _MULTIPLIER], table[i, _MOVED] = new, (new - old) * (new - old)
                    if new != old:
                        change = table[i, _WEIGHT] * (new - old)
                        squares, imbalance = squares + table[i, _MOVED], imbalance + change
                        aim[-1] -= of_intercept * change
                        for position in range(start, stop):
                            j, value = rows.entry(X, i, position)
                            aim[j] -= value * (change * (1 / penalty.terms(of_penalty, j)[0]))
                steps += count
            kept = 0
            for m in range(count if level < returns else 0):
                order[kept] = order[m]
                kept += table[order[m], _MOVED] > squares / (2 * count)
            if not kept:
                break
            count = kept
        return steps, imbalance

    return loop


@kernel
def _review(loss: Formulas) -> Any:
    def loop(
        z: Array, table: Array, unit: float, more: Any, active: Array
    ) -> tuple[float, float, int]:
        """The loss, about the duality gap, and how many rows may yet move."""
        value = gap = squares = 0.0
        free = count = 0
        for i in range(len(z)):
            y, old, weight = table[i, _TARGET], table[i, _MULTIPLIER], table[i, _WEIGHT]
            z[i], step = z[i] + table[i, _OFFSET], 100 * unit
            if weight > 0:
                new, curvature = loss.smoothed(z[i] + step * old, y, step, *more)
                value += weight * loss.value(z[i], y, *more)
                gap += weight * step * (new - old) * (loss.slope(z[i], y, *more) - (new + old) / 2)
                squares, free = squares + (step * (new - old)) ** 2, free + (curvature > 0)
        margin = 3 * math.sqrt(squares / (free + 1)) + 1e-3 * unit
        for i in range(len(z)):
            y, old = table[i, _TARGET], table[i, _MULTIPLIER]
            stays = (
                loss.slope(z[i] - margin, y, *more) == old == loss.slope(z[i] + margin, y, *more)
            )
            active[count] = i
            count += table[i, _WEIGHT] > 0 and not stays
        return value, gap, count

    return loop
