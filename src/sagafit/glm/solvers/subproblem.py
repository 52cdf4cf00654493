"""Minimises a quadratic plus the penalty.

Coordinate descent finds which coefficients are free: those at no kink and no bound, the active
set. Conjugate gradients solve for them, in one iteration if the Hessian is a matrix and has been
factored.
"""

import math
from typing import Any

from numba import uint64

from sagafit.glm.constants import FLAT, FORCING, MOST_PRODUCTS, SWEEPS
from sagafit.glm.rows import LARGEST, LENGTH, Rows, spend
from sagafit.glm.solvers import cholesky
from sagafit.glm.solvers.hessian import (
    COLUMNS,
    MATRIX,
    PRODUCTS,
    Hessian,
    centre,
    gather,
    scatter,
    times,
    uncentre,
)
from sagafit.jit import EPSILON, inline, kernel
from sagafit.jit.blas import axpy, copy, dot, fill
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Pointer, invoke
from sagafit.penalties import primal
from sagafit.penalties.groups import group_prox, member, norm, span
from sagafit.penalties.terms import METRIC, Terms, clip, column, edges, prox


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
        """Write the Hessian's class of `end`. `accuracy` is the share of the residual to leave."""
        size, first = H.size, max(H.only, 0)
        stride, last = rows.K // H.K, size - H.K
        for a in range(size):
            H.w[a], H.slope[a] = x[first + a * stride] * (a < last), gradient[first + a * stride]
        centre(H, H.slope)
        _prepare(H, rows, penalty)
        target, enough, stepped, until = 0.0, 0.0, False, rows.work + 2 * rows.cost
        failed, failures = False, 0
        for turn in range(30 + size if H.form == MATRIX else 12):
            free, held, count = _measure(H, penalty)
            if turn == 0:
                floor, enough = _rounding(H), FORCING * FORCING * (free + held)
                target = min(max(floor, accuracy * accuracy * (free + held)), (free + held) / 4)
            # Beyond the cost of a pass, a new gradient is worth more than an exact step.
            if not free + held > (enough if rows.work > until and accuracy > 1e-4 else target):
                break
            if H.form == MATRIX:
                cost = min(cholesky.update_cost(H, count), cholesky.factor_cost(count))
                steps = free > held / 100 and cost < 3 * (H.swept + H.cost) + 2000
            else:
                steps = free > held and (H.form == PRODUCTS or (turn > 0 and not stepped))
            if penalty.smooth or (steps and not failed):
                failed = not invoke(H.active_set_step, H, rows, penalty, count, target)
                H.swept, stepped, failures = 0.0, True, failures + failed
                if penalty.smooth or failures > 3:
                    break
            else:
                held_only = stepped and not failed and free < held / 100
                H.swept += invoke(H.sweep, H, rows, penalty, target, held_only)
                stepped = failed = False
        for a in range(size):
            H.move[a] = H.w[a] - x[first + a * stride] * (a < last)
        uncentre(H, H.move)
        for a in range(size):
            end[first + a * stride] = H.w[a] if a < last else x[first + a * stride] + H.move[a]
        return 0.0

    return loop


@inline
def _prepare(H: Hessian, rows: Rows, penalty: Terms) -> None:
    """Add curvature where a coefficient's own step would move a prediction too far."""
    if H.damping:
        primal.subgradients(penalty, H.K, H.w, H.slope, H.left, H.right)
    for j in range(rows.d + 1):
        noise = 0.0 if rows.precise else rows.magnitude * rows.columns[LENGTH, j]
        for a in range(j * H.K, j * H.K + H.K):
            H.noise[a], least = EPSILON * (noise + abs(H.slope[a])), 0.0
            if not H.diagonal[a]:
                H.slope[a] *= abs(H.slope[a]) > 2 * rows.rounding * noise
                least = abs(H.slope[a]) * rows.columns[LARGEST, j] / 10 + 1e-150
            if H.damping:
                residual = primal.residual(H.slope[a], H.left[a], H.right[a])
                least += H.damping * abs(residual) * rows.columns[LARGEST, j]
            # A matrix that rounding has made indefinite would let repeated steps run away.
            H.extra[a] = least + (0.0 if penalty.smooth else FLAT * H.raw[a])
            H.steps[a] = 1 / (H.diagonal[a] + H.extra[a])


@inline
def _rounding(H: Hessian) -> float:
    """The residual that it alone would leave."""
    floor = 0.0
    for a in range(H.size):
        floor += H.noise[a] * H.noise[a] * H.steps[a] if H.diagonal[a] else 0.0
    return floor


@inline
def _measure(H: Hessian, penalty: Terms) -> tuple[float, float, int]:
    """The squared residuals of the free and of the held coefficients, and how many are free."""
    primal.subgradients(penalty, H.K, H.w, H.slope, H.left, H.right)
    primal.hessian(penalty, H.K, H.w, H.ridge, H.radial)
    free, held, count = 0.0, 0.0, 0
    for a in range(H.size):
        residual = primal.residual(H.slope[a], H.left[a], H.right[a])
        square = residual * residual / (H.diagonal[a] + H.extra[a] + H.ridge[a])
        is_free = H.left[a] == H.right[a]
        H.remaining[a], H.order[count] = -residual, a
        free, held, count = free + square * is_free, held + square * (not is_free), count + is_free
    return free, held, count


@kernel
def active_set_step() -> Any:
    def loop(H: Hessian, rows: Rows, penalty: Terms, count: int, target: float) -> float:
        """Newton's step in the free coefficients, up to their kinks. Returns whether it gained."""
        size, K, w, move, trial, change = H.size, H.K, H.w, H.move, H.solved, H.direction
        if H.form == MATRIX:
            cholesky.update(H, penalty, count)
            spend(rows, H.cost)
        for m in range(count):
            a = H.order[m]
            lower, upper = edges(penalty, column(penalty, a // K), w[a])
            H.below[a], H.above[a] = lower - w[a], upper - w[a]
        for group in range(len(penalty.ends)):  # a norm is like its quadratic only nearby
            (start, stop), radius = span(penalty, group, K), 2 * norm(penalty, group, K, w)
            for position in range(start, stop):
                a, j = member(penalty, position, K)
                reach = radius / column(penalty, j)[METRIC]
                H.below[a], H.above[a] = max(H.below[a], -reach), min(H.above[a], reach)
        _conjugate_gradients(H, rows, penalty, count, target)
        if penalty.smooth:
            axpy(size, 1.0, move, w)
            return 1.0
        nearest, length = math.inf, 1.0
        for m in range(count):
            a = H.order[m]
            if move[a]:
                nearest = min(nearest, (H.above[a] if move[a] > 0 else H.below[a]) / move[a])
        first = nearest * (1 + 1e-12)
        if first < 1e-4 and H.form == MATRIX:  # the free columns depend on each other
            length = first
        for attempt in range(20):
            for a in range(size):
                change[a] = trial[a] = w[a] + length * move[a]
            primal.confine(penalty, K, w, trial)
            clipped = H.form == COLUMNS
            for a in range(size):
                clipped |= trial[a] != change[a] and (length > first or len(penalty.ends) > 0)
                change[a], H.image[a] = trial[a] - w[a], length * H.response[a]
            if clipped:
                times(H, rows, change, H.image, False)
            rise = dot(size, change, H.slope) + dot(size, change, H.image) / 2
            gains = rise + primal.change(penalty, K, w, trial) < 0
            # Short of any kink a whole step must gain, though rounding may hide that.
            if gains or (first > 1 and not (len(penalty.ends) or penalty.own)):
                copy(size, trial, w)
                axpy(size, 1.0, H.image, H.slope)
                return 1.0 if gains else 0.0
            length = first if first < length and (attempt > 1 or length < 4 * first) else length / 4
            if attempt > 3 and H.form != MATRIX:
                break
        return 0.0

    return loop


@inline
def _conjugate_gradients(H: Hessian, rows: Rows, penalty: Terms, count: int, target: float) -> None:
    size, remaining, solved, direction, image = H.size, H.remaining, H.solved, H.direction, H.image
    for a in range(size):
        remaining[a] *= H.left[a] == H.right[a]
        H.move[a] = H.response[a] = direction[a] = solved[a] = 0.0
    before, gained = 1.0, 0.0
    for turn in range(min(MOST_PRODUCTS, 2 * count + 5)):
        if H.form == MATRIX:
            cholesky.solve(H, remaining, solved)
            H.regret += (turn > 0) * (H.cost + count * count / 3)
        else:
            for a in range(size):
                solved[a] = remaining[a] / (H.diagonal[a] + H.extra[a] + H.ridge[a])
        gain = dot(size, remaining, solved)
        ratio, noise, squares = gain / before, 0.0, 0.0
        for a in range(size):
            direction[a] = solved[a] + ratio * direction[a]
            noise += H.noise[a] * abs(direction[a])
            squares += H.diagonal[a] * direction[a] * direction[a]
        # Where columns depend on each other, rounding alone would drive long steps.
        if not gain > noise * (turn > 0 and H.form == MATRIX):
            break
        times(H, rows, direction, image, True)
        copy(size, image, solved)
        primal.add_hessian_times(penalty, H.K, H.ridge, H.radial, direction, solved)
        length = gain / max(dot(size, direction, solved), 1e-15 * squares)
        before, gained, residual, beyond = gain, gained + length * gain, 0.0, 0.0
        for a in range(size):
            H.move[a] += length * direction[a]
            H.response[a] += length * image[a]
            remaining[a] -= length * solved[a] * (H.left[a] == H.right[a])
            solved[a] = 0.0
            residual += remaining[a] * remaining[a] / (H.diagonal[a] + H.extra[a] + H.ridge[a])
        for m in range(0 if penalty.smooth else count):
            a = H.order[m]
            excess = H.move[a] - clip(H.move[a], H.below[a], H.above[a])
            beyond += H.diagonal[a] * excess * excess
        # Past the kinks this is another problem, which may have no minimum.
        if residual <= target / 2 or beyond > gained / 20:
            break


@kernel
def sweep() -> Any:
    def loop(H: Hessian, rows: Rows, penalty: Terms, target: float, held_only: bool) -> float:
        """Coordinate descent on the coefficients that have a residual. Returns its work."""
        if H.form == PRODUCTS:
            _proximal_gradient(H, rows, penalty)
            return H.cost
        count = 0
        for j in range(rows.d + 1):
            in_group = penalty.own == 0 and column(penalty, j)[METRIC] > 0
            for a in range(j * H.K, j * H.K + (0 if in_group else H.K)):
                H.order[count] = a
                count += (not held_only) if H.left[a] == H.right[a] else H.remaining[a] != 0
        if H.form == COLUMNS:
            work = _sweep_columns(H, rows, penalty, count, target)
        else:
            work = _sweep_matrix(H, penalty, count) + _sweep_groups(H, penalty, held_only)
        spend(rows, work)
        return work

    return loop


@inline
def _shuffle(H: Hessian, count: int) -> None:
    """In a fixed order, correlated columns can be slower by a factor of their number."""
    state, order = uint64(H.state), H.order
    for m in range(count - 1, 0, -1):
        state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
        other = ((state >> uint64(32)) * uint64(m + 1)) >> uint64(32)
        order[m], order[other] = order[other], order[m]
    H.state = state


@inline
def _set(H: Hessian, a: int, value: float) -> float:
    change = value - H.w[a]
    if change:
        axpy(H.size, change, at(H.matrix, a * H.size), H.slope)
        H.w[a], H.slope[a] = value, H.slope[a] + H.extra[a] * change
    return 20 + H.size / 6 * (change != 0)


@inline
def _sweep_matrix(H: Hessian, penalty: Terms, count: int) -> float:
    _shuffle(H, count)
    work = 10.0 * H.size
    for m in range(count):
        a = H.order[m]
        terms, step = column(penalty, a // H.K), H.steps[a]
        work += _set(H, a, prox(penalty, terms, H.w[a] - step * H.slope[a], step))
    return work


@inline
def _sweep_groups(H: Hessian, penalty: Terms, held_only: bool) -> float:
    """A group's steps come from Gershgorin's bound on its block."""
    K, steps, aim, out, work = H.K, H.direction, H.solved, H.image, 0.0
    for group in range(len(penalty.ends)):
        first, last = span(penalty, group, K)
        wanted = False
        for position in range(first, last):
            a, _ = member(penalty, position, K)
            wanted |= H.remaining[a] != 0 and not (held_only and H.left[a] == H.right[a])
        if not wanted:
            continue
        for position in range(first, last):
            a, _ = member(penalty, position, K)
            overlap = 0.0
            for other in range(first, last):
                b, _ = member(penalty, other, K)
                overlap += abs(H.matrix[a * H.size + b]) * math.sqrt(H.steps[b])
            steps[a] = H.steps[a] / max(overlap * math.sqrt(H.steps[a]), 1.0)
            aim[a] = H.w[a] - steps[a] * H.slope[a]
        group_prox(penalty, group, K, aim, steps, out)
        for position in range(first, last):
            a, _ = member(penalty, position, K)
            work += 50 + _set(H, a, out[a])
    return work


@inline
def _sweep_columns(H: Hessian, rows: Rows, penalty: Terms, count: int, target: float) -> float:
    """The slopes are brought up to date only at the end, so it takes several sweeps.

    Between them it returns to the columns that gained most for their entries, which are few.
    """
    w, last, moved, work = H.w, H.size - 1, 0.0, H.cost / 2
    fill(rows.n, 0.0, H.predictions)
    gains, busy, until, bar, whole = H.solved, count, H.cost * SWEEPS, 0.0, 0.0
    while True:
        _shuffle(H, busy)
        gain, spent, kept = 0.0, 0.0, 0
        for m in range(busy):
            j = H.order[m]
            step, reads = H.steps[j], j < last and H.diagonal[j] > 0
            slope = H.slope[j] + (gather(H, j, moved) if reads else 0.0)
            value = prox(penalty, column(penalty, j), w[j] - step * slope, step)
            change, w[j], cost = value - w[j], value, 20.0 + reads * (H.starts[j + 1] - H.starts[j])
            gain, spent = gain + change * change / step, spent + cost
            gains[j] = change * change / (step * cost)
            H.slope[j] += change * (H.extra[j] if reads else 1 / step)
            if reads and change:
                scatter(H, j, change)
                moved += H.mean[j] * change
        work += spent
        if busy == count:
            bar, whole = gain / spent, work + spent
            if gain <= target or work > until:
                break
        for m in range(busy):
            if gains[H.order[m]] > bar:
                H.order[m], H.order[kept], kept = H.order[kept], H.order[m], kept + 1
        busy = kept if kept and work < whole else count
    for j in range(last):
        H.slope[j] += gather(H, j, moved) if H.diagonal[j] else 0.0
    return work


@inline
def _proximal_gradient(H: Hessian, rows: Rows, penalty: Terms) -> None:
    """One step in all coefficients at once, as long as their overlap allows."""
    size, steps, aim, trial, change, length = H.size, H.response, H.move, H.solved, H.direction, 1.0
    for _ in range(20):
        for a in range(size):
            steps[a] = length * H.steps[a]
            aim[a] = H.w[a] - steps[a] * H.slope[a]
        primal.whole_prox(penalty, H.K, aim, steps, trial)
        assumed = 0.0
        for a in range(size):
            change[a] = trial[a] - H.w[a]
            assumed += change[a] * change[a] / steps[a]
        times(H, rows, change, H.image, False)
        found = dot(size, change, H.image)
        if found <= 1.5 * assumed:
            copy(size, trial, H.w)
            axpy(size, 1.0, H.image, H.slope)
            return
        length *= assumed / found
