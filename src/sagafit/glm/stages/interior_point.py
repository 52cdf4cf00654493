"""Mehrotra's primal-dual interior-point method, for a piecewise linear loss.

A kink costs max(left·r, right·r) at a residual r = above − below. Its multiplier u lies between the
two slopes, and the method drives above·(right − u) and below·(u − left) to zero together. Each
step is a weighted least-squares problem under the penalty. Nothing here is a proof.
"""

import math
from typing import Any

import numpy as np

from sagafit.glm.problem import Problem
from sagafit.glm.rows import Rows, spend
from sagafit.glm.solvers import quadratic
from sagafit.glm.solvers.quadratic import Quadratic
from sagafit.jit import Array, inline, kernel
from sagafit.jit.blas import add, axpy, copy, fill
from sagafit.jit.intrinsics import at, flat, keep
from sagafit.jit.struct import Pointer, Table, Vector, invoke
from sagafit.penalties.primal import change
from sagafit.penalties.terms import Terms
from sagafit.runs.ledger import Ledger

_MOST_STEPS = 100
_TO_BOUNDARY = 0.995
_START = 2  # a typical loss over the first products
# What is held of each kink.
_RESIDUAL, _ABOVE, _BELOW, _TO_RIGHT, _TO_LEFT, _CURVATURE, _AIM, _SECOND_UP = range(8)
_SECOND_DOWN, _MOVE, _UP, _DOWN, _LEFT, _HELD = range(8, 14)


def solve(
    problem: Problem, x: Array, linear: Array, tol: float, rest: float, cap: float, ledger: Ledger
) -> tuple[Array, Array] | None:
    """x and the rows' multipliers, unless it fails.

    `linear`·x joins the objective. `tol` is relative to that objective plus `rest`, up to `cap`.
    """
    loss: Any = problem.loss
    centres, left, right = loss.kinks(problem.y)
    state, x = np.zeros((_HELD, *centres.shape)), x.copy()
    state[_RESIDUAL], state[_LEFT] = problem.predictions(x)[:, 0] - centres, left
    state[_TO_LEFT] = right - left
    numbers = Quadratic(problem), problem.rows, problem.penalty, state.reshape(_HELD, -1)
    steps, found = _steps()(*numbers, x.ravel(), linear.ravel(), tol, rest, cap)
    ledger.record("interior_point", steps, 2 * steps * problem.n)
    return (x, (left + state[_TO_LEFT]).sum(axis=0)) if found else None


@kernel
def _steps() -> Any:
    def loop(
        model: Quadratic,
        rows: Rows,
        penalty: Terms,
        state: Table,
        x: Vector,
        linear: Vector,
        tol: float,
        rest: float,
        cap: float,
    ) -> tuple[int, bool]:
        """Returns the count of steps, and whether they converged."""
        n, size, count = rows.n, len(x), state.shape[1]
        room = np.empty(3 * size + n + rows.matrix.buffer + 1)
        gradient, end, step, z = flat(room), at(room, size), at(room, 2 * size), at(room, 3 * size)
        total, found, short = count // n * add(n, rows.weights), False, 0
        fill(size, 0.0, step)
        first = _sizes(state, rows, _TO_LEFT) + change(penalty, 1, step, flat(x)) * (rest == 0)
        product = first = min(first / total, 10 * cap) / _START + 1e-300
        _centre(state, product)
        taken = 0
        while taken < _MOST_STEPS and short < 6 and product < math.inf and not found:
            _curvatures(state, rows)
            quadratic.rebuild(model, rows, 1.0)
            target = length = 0.0
            for corrects in range(2):
                _slopes(state, rows, target, z)
                copy(size, flat(linear), gradient)
                _multiply(rows, False, z, gradient, at(z, n))
                quadratic.step(model, rows, penalty, flat(x), gradient, 1e-6, end)
                for a in range(size):
                    step[a] = end[a] - x[a]
                _multiply(rows, True, step, z, at(z, n))
                length = min(_TO_BOUNDARY * _direction(state, n, z), 1.0)
                if not corrects:
                    target = product * (_products(state, rows, length) / total / product) ** 3
            product, before = _products(state, rows, length) / total, product
            _move(state, n, z, length)
            axpy(size, length, step, flat(x))
            spend(rows, 2 * rows.cost + 20 * count)
            rows.passes, short = rows.passes + 2, (short + 1) * (length < 1e-3)
            fill(size, 0.0, step)
            for k in range(count):
                state[_AIM, k] = state[_LEFT, k] + state[_TO_LEFT, k]
            objective = rest + _sizes(state, rows, _AIM) + change(penalty, 1, step, flat(x))
            found = 2 * total * product <= tol * min(objective, cap)
            found |= (
                product < 1e-11 * first and not 1e-16 * first < product < before / 2
            )  # rounding
            if found and length > 0.5:  # only the end of a step has the penalty's exact zeros
                copy(size, end, flat(x))
            taken += 1
        keep(room)
        return taken, found

    return loop


@inline
def _multiply(rows: Rows, forward: bool, by: Pointer, out: Pointer, buffer: Pointer) -> None:
    """out = X·by with the intercept, or out += its transpose times `by`."""
    for first in range(0, rows.n, rows.block):
        last, code = min(first + rows.block, rows.n), rows.forward if forward else rows.backward
        source, target = at(by, 0 if forward else first), at(out, first * forward)
        invoke(code, rows.matrix, first, last, 1, source, target, buffer)
    intercept = by[rows.d] if forward else add(rows.n, by)
    for i in range(0 if forward else rows.d, rows.n if forward else rows.d + 1):
        out[i] += intercept


@inline
def _sizes(state: Table, rows: Rows, which: int) -> float:
    """The weighted sum of |residual| times one of the state's rows."""
    residual, factor, weights, total = flat(state[_RESIDUAL]), flat(state[which]), rows.weights, 0.0
    for first in range(0, state.shape[1], rows.n):
        for i in range(rows.n):
            total += weights[i] * abs(residual[first + i] * factor[first + i])
    return total


@inline
def _centre(state: Table, product: float) -> None:
    """Start each kink where both of its products are equal. `_TO_LEFT` holds the whole width."""
    for k in range(state.shape[1]):
        residual, width = state[_RESIDUAL, k], state[_TO_LEFT, k]
        far = abs(residual) * width
        near = 2 * product * width / (far + 2 * product + math.hypot(far, 2 * product))
        state[_TO_RIGHT, k] = near if residual > 0 else width - near
        state[_TO_LEFT, k] = width - near if residual > 0 else near
        state[_ABOVE, k] = product / state[_TO_RIGHT, k]
        state[_BELOW, k] = product / state[_TO_LEFT, k]


@inline
def _curvatures(state: Table, rows: Rows) -> None:
    curvatures, n = flat(rows.curvatures), rows.n
    above, below, own = flat(state[_ABOVE]), flat(state[_BELOW]), flat(state[_CURVATURE])
    right, left = flat(state[_TO_RIGHT]), flat(state[_TO_LEFT])
    for k in range(state.shape[1]):
        own[k] = right[k] * left[k] / (above[k] * left[k] + below[k] * right[k])
    fill(2 * state.shape[1], 0.0, flat(state[_SECOND_UP]))
    fill(n, 0.0, curvatures)
    for first in range(0, state.shape[1], n):
        axpy(n, 1.0, at(own, first), curvatures)


@inline
def _slopes(state: Table, rows: Rows, target: float, out: Pointer) -> None:
    """The weighted multipliers, as they would be if no prediction moved."""
    residual, own, aim = flat(state[_RESIDUAL]), flat(state[_CURVATURE]), flat(state[_AIM])
    right, left, lowest = flat(state[_TO_RIGHT]), flat(state[_TO_LEFT]), flat(state[_LEFT])
    up, down, n, weights = flat(state[_SECOND_UP]), flat(state[_SECOND_DOWN]), rows.n, rows.weights
    for k in range(state.shape[1]):
        up[k], down[k] = (target + up[k]) / right[k], (target + down[k]) / left[k]
    for k in range(state.shape[1]):
        aim[k] = residual[k] - up[k] + down[k]
    fill(n, 0.0, out)
    for first in range(0, state.shape[1], n):
        for i in range(n):
            k = first + i
            out[i] += lowest[k] + left[k] + own[k] * aim[k]
    squares = 0.0
    for i in range(n):
        squares += weights[i] * out[i] * out[i]
        out[i] *= weights[i]
    rows.magnitude = math.sqrt(squares)  # or rounding would drive steps along dependent columns


@inline
def _direction(state: Table, n: int, z: Pointer) -> float:
    """How each kink answers a change z of the predictions. Returns the longest legal step."""
    above, below, own = flat(state[_ABOVE]), flat(state[_BELOW]), flat(state[_CURVATURE])
    right, left, aim = flat(state[_TO_RIGHT]), flat(state[_TO_LEFT]), flat(state[_AIM])
    move, up, down = flat(state[_MOVE]), flat(state[_UP]), flat(state[_DOWN])
    second_up, second_down, steepest = flat(state[_SECOND_UP]), flat(state[_SECOND_DOWN]), 1e-9
    for first in range(0, state.shape[1], n):
        for i in range(n):
            move[first + i] = own[first + i] * (z[i] + aim[first + i])
    for k in range(state.shape[1]):
        up[k] = second_up[k] + above[k] * (move[k] / right[k] - 1)
    for k in range(state.shape[1]):
        down[k] = second_down[k] - below[k] * (move[k] / left[k] + 1)
    for k in range(state.shape[1]):
        second_up[k], second_down[k] = up[k] * move[k], -down[k] * move[k]
    for k in range(state.shape[1]):
        rate = move[k] / (right[k] if move[k] > 0 else -left[k])
        aim[k] = max(rate, max(-up[k] / above[k], -down[k] / below[k]))
    for k in range(state.shape[1]):
        steepest = aim[k] if aim[k] > steepest else steepest
    return 1 / steepest


@inline
def _products(state: Table, rows: Rows, length: float) -> float:
    """Their weighted sum, halved, after a step of this length."""
    above, below, total = flat(state[_ABOVE]), flat(state[_BELOW]), 0.0
    right, left, weights = flat(state[_TO_RIGHT]), flat(state[_TO_LEFT]), rows.weights
    move, up, down = flat(state[_MOVE]), flat(state[_UP]), flat(state[_DOWN])
    for first in range(0, state.shape[1], rows.n):
        for i in range(rows.n):
            k = first + i
            upper = (above[k] + length * up[k]) * (right[k] - length * move[k])
            lower = (below[k] + length * down[k]) * (left[k] + length * move[k])
            total += weights[i] * (upper + lower)
    return total / 2


@inline
def _move(state: Table, n: int, z: Pointer, length: float) -> None:
    count = state.shape[1]
    for first in range(0, count, n):
        axpy(n, length, z, at(state[_RESIDUAL], first))
    axpy(count, length, flat(state[_UP]), flat(state[_ABOVE]))
    axpy(count, length, flat(state[_DOWN]), flat(state[_BELOW]))
    axpy(count, -length, flat(state[_MOVE]), flat(state[_TO_RIGHT]))
    axpy(count, length, flat(state[_MOVE]), flat(state[_TO_LEFT]))
