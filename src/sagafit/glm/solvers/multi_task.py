"""The subproblem of multi-task least squares, in which one task's Hessian serves them all.

Block coordinate descent, a column at a time, finds the columns in the model. Newton's method
solves for them, by conjugate gradients until those have cost as much as a direct solve.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm import constants as limits
from sagafit.glm.gram import gram_cost
from sagafit.glm.problem import Problem
from sagafit.glm.rows import LENGTH, Rows, spend
from sagafit.glm.solvers.cholesky import factor_cost
from sagafit.glm.solvers.hessian import COLUMNS, MATRIX, PRODUCTS, Hessian
from sagafit.jit import EPSILON, inline, kernel, routine
from sagafit.jit.blas import LOWER, N, T, axpy, copy, dgemm, dot, dpotrf, dpotri, dpotrs, fill
from sagafit.jit.intrinsics import at, flat, keep
from sagafit.jit.struct import Pointer
from sagafit.penalties.terms import L1, L2, METRIC, Terms, column

_LEFT = 1e-3  # the share of a sweep's gain that a Newton step leaves
_STRAIGHT = 3  # trials along that step


def suits(problem: Problem) -> bool:
    """Whether there are tasks, and a column costs no more than its norm and an l2 term.

    An l2 term alone has quicker solvers, unless the Hessian is a matrix.
    """
    penalty = problem.penalty
    if problem.shape[1] == 1 or not problem.loss.quadratic:
        return False
    apart = penalty.labels is None or np.bincount(penalty.labels).max() == 1
    plain = apart and not (penalty.bounded or penalty.own or penalty.table[:, L1].any())
    return plain and (penalty.selects or forms(problem)[0][0] == MATRIX)


def forms(problem: Problem) -> list[tuple[int, float]]:
    """Of the Hessian, in the order to try them, and the work that each may do."""
    rows, size, stored = problem.rows, problem.shape[0], problem.design.matrix.stored
    sparse = problem.local and stored < limits.SPARSE * problem.n * size
    cost = gram_cost(rows, rows.d, 0, 1.0) + factor_cost(size)
    without = (COLUMNS if sparse else PRODUCTS), limits.HANDOVER * cost
    if size > limits.LARGEST_MATRIX:
        return [without]
    return [without] * (sparse and size**2 > 8 * stored) + [(MATRIX, math.inf)]


@kernel
def minimise() -> Any:
    def loop(
        H: Hessian,
        rows: Rows,
        penalty: Terms,
        x: Pointer,
        gradient: Pointer,
        accuracy: float,
        end: Pointer,
    ) -> float:
        """As `subproblem.minimise`. A column's slopes are those at x, plus what `_read` adds."""
        d, K = rows.d, rows.K
        last, length = d * K, _state_size(H, rows)
        room = np.zeros(2 * length + 9 * (last + K))
        state, slopes, spare = flat(room), at(room, length), at(room, length + last + K)
        copy(last + K, x, end)
        floor = _prepare(H, rows, penalty, gradient, slopes)
        until, target, enough, before = rows.work + 4 * rows.cost, 0.0, 0.0, math.inf
        H.regret = math.inf if penalty.smooth else H.regret  # one direct solve ends a ridge
        for turn in range(100):
            began = rows.work
            gain, of_switches = _sweep(H, rows, end, slopes, state, spare)
            if turn == 0:
                target = min(max(floor, accuracy * accuracy * gain), gain / 4)
                enough = max(target, limits.FORCING**3 * gain)
            if not gain > (enough if rows.work > until else target):
                break
            sweeps = 4 + 3000 / (rows.work - began)  # as dear as a step
            steps = (of_switches < gain / 2 or turn > 3) and (gain / before) ** sweeps > _LEFT
            steps |= penalty.smooth
            while steps:
                steps = _newton_step(H, rows, end, slopes, state, spare, _LEFT * gain)
            before = gain
        for k in range(K if H.intercept else 0):
            end[last + k] -= gradient[last + k] / H.diagonal[d]
            for j in range(d):
                end[last + k] -= H.centre[j] * (end[j * K + k] - x[j * K + k])
        keep(room)
        return 0.0

    return loop


@inline
def _prepare(H: Hessian, rows: Rows, penalty: Terms, gradient: Pointer, slopes: Pointer) -> float:
    """Centre the slopes. Returns the gain of a sweep that their rounding alone would give."""
    K, floor = rows.K, 0.0
    for j in range(rows.d):
        terms, own = column(penalty, j), at(slopes, j * K)
        noise = rows.magnitude * rows.columns[LENGTH, j] * (not rows.precise)
        H.ridge[j], H.right[j] = terms[L2], terms[METRIC]
        H.extra[j] = limits.FLAT * H.raw[j] + 1e-150
        copy(K if H.diagonal[j] else 0, at(gradient, j * K), own)
        axpy(K if H.diagonal[j] else 0, -H.centre[j], at(gradient, rows.d * K), own)
        floor += EPSILON**2 * (noise * noise + dot(K, own, own)) / (H.diagonal[j] or math.inf)
    return floor


@inline
def _state_size(H: Hessian, rows: Rows) -> int:
    """The slopes' changes task by task; or else the predictions', and then their mean."""
    return rows.K * (H.size if H.form == MATRIX else rows.n + 1)


@routine
def _move(H: Hessian, rows: Rows, j: int, change: Pointer, state: Pointer) -> float:
    """Note a change of column j's coefficients. Returns the work."""
    K = rows.K
    if H.form == MATRIX:
        for k in range(K):
            axpy(H.size, change[k], at(H.matrix, j * H.size), at(state, k * H.size))
        return 30 + K * H.size / 6
    values, indices, curvatures = H.values, H.indices, H.curvatures
    for position in range(H.starts[j], H.starts[j + 1]):
        i = indices[position]
        axpy(K, values[position] * curvatures[i], change, at(state, i * uint64(K)))
    axpy(K, H.mean[j] * H.raw[rows.d], change, at(state, rows.n * K))
    return 30 + (H.starts[j + 1] - H.starts[j]) * (4.0 + K)


@routine
def _read(H: Hessian, rows: Rows, j: int, state: Pointer, out: Pointer) -> None:
    """Add how those changes have moved column j's slopes."""
    K = rows.K
    if H.form == MATRIX:
        for k in range(K):
            out[k] += state[k * H.size + j]
    elif H.diagonal[j]:
        values, indices = H.values, H.indices
        for position in range(H.starts[j], H.starts[j + 1]):
            axpy(K, values[position], at(state, indices[position] * uint64(K)), out)
        axpy(K, -H.mean[j], at(state, rows.n * K), out)


@routine
def _sweep(
    H: Hessian, rows: Rows, w: Pointer, slopes: Pointer, state: Pointer, change: Pointer
) -> tuple[float, float]:
    """Returns twice the gain, and that of the columns that entered or left the model."""
    K, gain, of_switches, work = rows.K, 0.0, 0.0, 0.0
    for j in range(rows.d):
        own, curvature = at(w, j * K), H.diagonal[j] + H.extra[j]
        copy(K, at(slopes, j * K), change)
        _read(H, rows, j, state, change)
        axpy(K, -curvature, own, change)
        force, was_out = math.sqrt(dot(K, change, change)), dot(K, own, own) == 0
        factor = (H.right[j] / force - 1) / (curvature + H.ridge[j]) if force > H.right[j] else 0.0
        if factor == 0 and was_out:
            continue
        for k in range(K):
            change[k], own[k] = factor * change[k] - own[k], factor * change[k]
        gained = (curvature + H.ridge[j]) * dot(K, change, change)
        gain, of_switches = gain + gained, of_switches + gained * (was_out or factor == 0)
        work += _move(H, rows, j, change, state) if H.diagonal[j] else 0.0
    spend(rows, work + (10.0 + K) * rows.d)
    return gain, of_switches


@inline
def _newton_step(
    H: Hessian,
    rows: Rows,
    w: Pointer,
    slopes: Pointer,
    state: Pointer,
    spare: Pointer,
    target: float,
) -> bool:
    """On the columns in the model, which are packed. Returns whether a short step removed any.

    A norm curves by `radial` across its column's unit vector, and not along it. If that step fails,
    the search is over the norms alone: given them, the best point is that of a ridge of `radial`.
    """
    K, count, size = rows.K, 0, rows.d * rows.K
    units, slope, remaining = spare, at(spare, size), at(spare, 2 * size)
    step, image, more = at(spare, 3 * size), at(spare, 4 * size), at(spare, 5 * size)
    for j in range(rows.d):
        own, first = at(w, j * K), count * K
        norm = math.sqrt(dot(K, own, own))
        if norm > 0 and H.diagonal[j] > 0:
            H.order[count], H.w[count], H.move[count] = j, norm, 0.0
            copy(K, at(slopes, j * K), at(slope, first))
            _read(H, rows, j, state, at(slope, first))
            for k in range(K):
                units[first + k] = own[k] / norm
            count += 1
    for m in range(count if H.form == MATRIX else 0):
        for other in range(count):
            H.factor[m * count + other] = H.matrix[H.order[m] * H.size + H.order[other]]
    length, nearest = 1.0, math.inf
    for attempt in range(_STRAIGHT + 7 if count else 0):
        straight, change = attempt < _STRAIGHT, remaining
        solves = attempt == 0 or not straight
        for m in range(count * solves):
            j, norm = H.order[m], H.w[m] + length * H.move[m]
            pinned = 1e12 * (H.diagonal[j] + H.ridge[j]) * (H.right[j] > 0)
            H.radial[m] = H.right[j] / norm if norm > 0 else pinned
            for k in range(K):
                remaining[m * K + k] = -slope[m * K + k] - (H.ridge[j] + H.radial[m]) * w[j * K + k]
        if solves:
            _solve(H, rows, count, units, remaining, step, image, more, target)
        rise, removes = 0.0, False
        for m in range(count):
            j, own, norm = H.order[m], at(change, m * K), H.w[m]
            if attempt == 0 and H.right[j] > 0:
                H.move[m] = dot(K, at(units, m * K), at(step, m * K))
                nearest = (
                    min(nearest, -(1 + 1e-12) * norm / H.move[m]) if H.move[m] < 0 else nearest
                )
            leaves = norm + length * H.move[m] <= 0
            share, removes = length if straight else 1.0, removes or leaves
            for k in range(K):
                own[k] = -w[j * K + k] if leaves else share * step[m * K + k]
            growth = 2 * dot(K, own, at(w, j * K)) + dot(K, own, own)  # of the squared norm
            both = norm + math.sqrt(max(norm * norm + growth, 0.0) * (not leaves))
            rise += growth * (H.ridge[j] / 2 + H.right[j] / both)
        _times(H, rows, count, change, image, at(more, 2 * size))
        if rise + dot(count * K, change, slope) + dot(count * K, change, image) / 2 < 0:
            for m in range(count):
                axpy(K, 1.0, at(change, m * K), at(w, H.order[m] * K))
                spend(rows, _move(H, rows, H.order[m], at(change, m * K), state))
            return removes and length < 1 and not straight
        fill(count * K, 0.0, units)
        if straight:
            length = length / 2 if attempt + 1 < _STRAIGHT else 1.0
        else:
            first_kink = nearest < length and (attempt > _STRAIGHT + 1 or length < 4 * nearest)
            length = nearest if first_kink else length / 4
    return False


@routine
def _times(H: Hessian, rows: Rows, count: int, v: Pointer, out: Pointer, state: Pointer) -> None:
    """The loss's Hessian in the packed columns."""
    K, work = rows.K, 0.0
    if H.form == MATRIX:
        dgemm(N, N, K, count, count, 1.0, v, K, H.factor, count, 0.0, out, K)
    else:
        fill(_state_size(H, rows), 0.0, state)
        fill(count * K, 0.0, out)
        for m in range(count):
            work += _move(H, rows, H.order[m], at(v, m * K), state)
        for m in range(count):
            _read(H, rows, H.order[m], state, at(out, m * K))
    spend(rows, _product_cost(count, K) if H.form == MATRIX else work)


@inline
def _product_cost(count: int, K: int) -> float:
    return count * (30.0 + 4 * K + count * (0.3 + K / 16))


@inline
def _solve(
    H: Hessian,
    rows: Rows,
    count: int,
    units: Pointer,
    remaining: Pointer,
    step: Pointer,
    image: Pointer,
    spare: Pointer,
    target: float,
) -> None:
    """Conjugate gradients, preconditioned by each column's own block.

    They stop once their gains tail off (Nash and Sofer 1990), or when columns have passed zero.
    """
    K, size, before = rows.K, count * rows.K, math.inf
    solved, direction, state = spare, at(spare, size), at(spare, 2 * rows.d * K)
    gained, cost = 0.0, _product_cost(count, K)
    if H.form == MATRIX and H.regret + 3 * cost > 8 * factor_cost(count):
        damping = limits.FLAT
        while damping < 1 and not _solve_directly(H, rows, count, units, remaining, step, damping):
            damping *= 1e3
        return
    fill(size, 0.0, step)
    fill(size, 0.0, direction)
    for turn in range(limits.MOST_PRODUCTS):
        for m in range(count):
            j, unit, own = H.order[m], at(units, m * K), at(remaining, m * K)
            along = 1 / (H.diagonal[j] + H.ridge[j])
            across = along / (1 + along * H.radial[m])
            outwards = (along - across) * dot(K, unit, own)
            for k in range(K):
                solved[m * K + k] = across * own[k] + outwards * unit[k]
        gain = dot(size, remaining, solved)
        if not gain > target * (turn > 0):
            return
        for a in range(size):
            direction[a] = solved[a] + gain / before * direction[a]
        _times(H, rows, count, direction, image, state)
        for m in range(count):
            unit, own, out = at(units, m * K), at(direction, m * K), at(image, m * K)
            axpy(K, H.ridge[H.order[m]] + H.radial[m], own, out)
            axpy(K, -H.radial[m] * dot(K, unit, own), unit, out)
        length, before = gain / max(dot(size, direction, image), 1e-15 * gain), gain
        axpy(size, length, direction, step)
        axpy(size, -length, image, remaining)
        gained, beyond, H.regret = gained + length * gain, 0.0, H.regret + cost
        for m in range(count):
            excess = min(H.w[m] + dot(K, at(units, m * K), at(step, m * K)), 0.0)
            beyond += H.diagonal[H.order[m]] * excess * excess * (H.radial[m] > 0)
        if 6 * (turn + 1) * length * gain < gained or 10 * beyond > gained:
            return


@inline
def _solve_directly(
    H: Hessian, rows: Rows, count: int, units: Pointer, v: Pointer, out: Pointer, damping: float
) -> bool:
    """By Woodbury's identity: the Hessian is one matrix in each task, less a term a column."""
    K, along, room = rows.K, H.solved, np.empty((2, count * count))
    inverse, inner = flat(room), at(room, count * count)
    spend(rows, 4 * factor_cost(count))
    copy(count * count, H.factor, inverse)
    for m in range(count):
        j = H.order[m]
        inverse[m * count + m] += damping * H.raw[j] + H.ridge[j] + H.radial[m]
        H.steps[m] = math.sqrt(H.radial[m])
    if dpotrf(LOWER, count, inverse, count) or dpotri(LOWER, count, inverse, count):
        return False
    dgemm(T, N, count, count, K, 1.0, units, K, units, K, 0.0, inner, count)
    for m in range(count):
        for other in range(m, count):
            inverse[other * count + m] = entry = inverse[m * count + other]
            inner[m * count + other] *= -entry * H.steps[m] * H.steps[other]
        inner[m * count + m] += 1 + damping
    dgemm(N, N, K, count, count, 1.0, v, K, inverse, count, 0.0, out, K)
    for m in range(count):
        along[m] = H.steps[m] * dot(K, at(units, m * K), at(out, m * K))
    if dpotrf(LOWER, count, inner, count) or dpotrs(LOWER, count, 1, inner, count, along, count):
        return False
    for m in range(count):
        axpy(K, H.steps[m] * along[m], at(units, m * K), at(v, m * K))
    dgemm(N, N, K, count, count, 1.0, v, K, inverse, count, 0.0, out, K)
    keep(room)
    return True
