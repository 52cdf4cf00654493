"""Proximal Newton steps with a line search.

A Hessian serves until the steps that a new one would have saved cost as much as building it. Until
then, L-BFGS corrects it for its age, for its sample of rows, and for the blocks that it lacks.
"""

import math
from typing import Any

import numpy as np

from sagafit.glm.constants import FORCING, GOOD_RATE, MEMORY, NEAR, REACH, SAMPLE_GROWTH
from sagafit.glm.problem import Problem
from sagafit.glm.rows import LENGTH, Rows
from sagafit.glm.solvers import quadratic
from sagafit.glm.solvers.hessian import COLUMNS, MATRIX, times
from sagafit.glm.solvers.iterate import Iterate, decrement, evaluate
from sagafit.glm.solvers.line_search import search
from sagafit.glm.solvers.quadratic import Quadratic
from sagafit.jit import inline, kernel
from sagafit.jit.blas import axpy, copy, dot
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Code, Pointer, Struct, address, struct
from sagafit.penalties import primal
from sagafit.penalties.terms import LOWER, UPPER, clip, column


@struct
class Newton(Struct):
    start: Pointer  # of the last step
    before: Pointer  # the gradient there
    step: Pointer
    aim: Pointer
    ridge: Pointer
    radial: Pointer
    model: Quadratic
    propose: Code
    advance: Code
    share: float  # of the rows, for the next Hessian
    regret: float
    slack: float  # the relative error that the loss may have if a Gram matrix stands in for a pass
    damping: float  # see `Hessian`
    accuracy: float  # of a step with a matrix from all rows
    shortened: bool  # the last step was
    slow: int  # how many in a row were whole, and should have gained more than they did
    built: float  # the objective at the last Hessian; one from far above it is worth less
    fresh: bool  # the Hessian belongs to the current point
    planned: float  # the decrement of the last step, or 0
    work: float  # when that step was proposed
    moves: Pointer  # L-BFGS's pairs, of x and of the loss's gradient
    turns: Pointer
    whole_turns: Pointer  # the turns with the penalty's, in the free coefficients
    weights: Pointer
    pairs: int
    past: Pointer  # x and its gradient at the last three strengths
    known: int  # how many have been there

    def __init__(self, problem: Problem, model: Quadratic, share: float, slack: float) -> None:
        size, codes = math.prod(problem.shape), (address(propose()), address(advance()))
        super().__init__(*np.zeros((6, size)), model, *codes, share, 0.0, slack)
        memory = MEMORY * (model.form == MATRIX or model.by_class)
        self.moves, self.turns, self.whole_turns = np.empty((3, memory * size))
        self.weights, self.past = np.empty(2 * MEMORY), np.empty(6 * size * (memory > 0))
        self.accuracy = 1e-3


@inline
def is_exact(newton: Newton, rows: Rows) -> bool:
    """Whether the model's matrix is the Hessian at the current point."""
    model = newton.model
    whole = model.form == MATRIX and model.share == 1 and not model.by_class
    return whole and (newton.fresh or rows.quadratic)


@kernel
def propose() -> Any:
    def loop(newton: Newton, point: Iterate) -> float:
        """Set the end of the next step, and its decrement."""
        rows, model, size = point.rows, newton.model, point.size
        cost = 0.0
        if model.form == MATRIX:
            cost = quadratic.matrix_cost(rows, model.by_class, newton.share)
        final = model.share == 1 and (rows.quadratic or newton.fresh)
        if not final and (newton.regret >= cost or model.share == 0):
            if not rows.current:
                evaluate(point)
            quadratic.rebuild(model, rows, newton.share)
            grown = newton.share * SAMPLE_GROWTH
            newton.share, newton.regret, newton.fresh = grown if grown < 0.6 else 1.0, 0.0, True
            newton.pairs, newton.built = newton.pairs * model.by_class, point.objective
        if newton.planned == 0 and newton.known >= 3:
            _foresee(newton, size)
        newton.work = rows.work
        accuracy = FORCING / (10 if rows.quadratic and model.form != COLUMNS else 1)
        if model.form == MATRIX:
            accuracy = newton.accuracy if model.share == 1 else 1e-3
            accuracy *= 1e-3 ** max(newton.slow - 1, 0)  # a weak direction has a small residual
        for k in range(len(model.blocks)):
            model.blocks[k].damping = _damping(newton, point)
        for _ in range(2):
            count = min(newton.pairs, MEMORY)
            copy(size, point.gradient, newton.aim)
            copy(size, point.x, newton.start)
            if count:
                _first_loop(newton, point, count)
            quadratic.step(
                model, rows, point.penalty, newton.start, newton.aim, accuracy, point.end
            )
            if count:
                _second_loop(newton, point, count)
            point.decrement = decrement(point)
            if point.decrement > 0 or not count:
                break
            newton.pairs = 0
        return 0.0

    return loop


@inline
def _damping(newton: Newton, point: Iterate) -> float:
    """A sample and rare columns leave directions with too little curvature.

    One far cell makes damping all but stop its column, so near the end it follows short steps only.
    """
    if 0 < newton.planned < NEAR * point.objective and not newton.shortened:
        return 0.0
    least = 0.5 if newton.model.form == COLUMNS and not point.rows.quadratic else 0.0
    return max(newton.damping, REACH * max(least, 0.1 * (newton.model.share < 1)))


@inline
def remember(newton: Newton, point: Iterate) -> None:
    """The solution at one strength of a path."""
    if newton.model.form == MATRIX and not point.rows.quadratic:
        first = newton.known % 3 * 2 * point.size
        copy(point.size, point.x, at(newton.past, first))
        copy(point.size, point.gradient, at(newton.past, first + point.size))
        newton.known += 1


@inline
def _foresee(newton: Newton, size: int) -> None:
    """Extrapolate the path's last two moves, as one more pair for L-BFGS."""
    oldest, middle, newest = (
        at(newton.past, newton.known % 3 * 2 * size),
        at(newton.past, (newton.known + 1) % 3 * 2 * size),
        at(newton.past, (newton.known + 2) % 3 * 2 * size),
    )
    first, newton.pairs = newton.pairs % MEMORY * size, newton.pairs + 1
    for a in range(size):
        b = size + a
        newton.moves[first + a] = 2 * newest[a] - 3 * middle[a] + oldest[a]
        newton.turns[first + a] = 2 * newest[b] - 3 * middle[b] + oldest[b]


@inline
def _first_loop(newton: Newton, point: Iterate, count: int) -> None:
    """Move the start of the step along past moves, and its gradient with it."""
    size, K, residual = point.size, point.rows.K, newton.step
    primal.hessian(point.penalty, K, point.x, newton.ridge, newton.radial)
    for a in range(size):
        residual[a] = point.gradient[a] + point.left[a] if point.left[a] == point.right[a] else 0.0
    for age in range(count):
        slot = (newton.pairs - 1 - age) % MEMORY
        move, whole_turns = at(newton.moves, slot * size), at(newton.whole_turns, slot * size)
        copy(size, at(newton.turns, slot * size), whole_turns)
        primal.add_hessian_times(point.penalty, K, newton.ridge, newton.radial, move, whole_turns)
        whole = dot(size, move, whole_turns)
        for a in range(size):
            whole_turns[a] = whole_turns[a] if point.left[a] == point.right[a] else 0.0
        curvature = dot(size, move, whole_turns)
        inverse = 1 / curvature if abs(curvature - whole) < whole / 10 else 0.0
        weight = inverse * dot(size, move, residual)
        newton.weights[2 * slot], newton.weights[2 * slot + 1] = weight, inverse
        axpy(size, -weight, whole_turns, residual)
        axpy(size, -weight, at(newton.turns, slot * size), newton.aim)
        axpy(size, -weight, move, newton.start)
    for j in range(point.rows.d):
        terms = column(point.penalty, j)
        for a in range(j * K, j * K + K):
            newton.start[a] = clip(newton.start[a], terms[LOWER], terms[UPPER])


@inline
def _second_loop(newton: Newton, point: Iterate, count: int) -> None:
    """The step keeps to the active set on which the plain one ended."""
    size, K, step, end = point.size, point.rows.K, newton.step, point.end
    for a in range(size):
        step[a] = end[a] - newton.start[a]
    for age in range(count - 1, -1, -1):
        slot = (newton.pairs - 1 - age) % MEMORY
        along = newton.weights[2 * slot + 1] * dot(size, at(newton.whole_turns, slot * size), step)
        axpy(size, -newton.weights[2 * slot] - along, at(newton.moves, slot * size), step)
    primal.subgradients(point.penalty, K, end, point.gradient, newton.ridge, newton.radial)
    for a in range(size):
        newton.aim[a] = point.x[a] + step[a] if newton.ridge[a] == newton.radial[a] else end[a]
    primal.confine(point.penalty, K, end, newton.aim)
    copy(size, newton.aim, end)
    for k in range(K):  # the intercept makes up for what was held back
        block = newton.model.blocks[k * newton.model.by_class]
        for j in range(point.rows.d):
            a = j * K + k
            held = primal.difference(point.x[a] + step[a], end[a])
            end[size - K + k] += block.centre[j if newton.model.by_class else a] * held


@kernel
def advance() -> Any:
    def loop(newton: Newton, point: Iterate) -> float:
        """Move towards the end of the step, and evaluate. Returns the share that was taken."""
        rows, size, model = point.rows, point.size, newton.model
        for a in range(size):
            newton.start[a], newton.before[a] = point.x[a], point.gradient[a]
            newton.step[a] = point.end[a] - point.x[a]
        exact = rows.quadratic and is_exact(newton, rows)
        near, length = min(point.decrement, newton.planned) < NEAR * point.objective, 1.0
        if not (exact and _follow_matrix(newton, point)):
            patient = near or newton.damping > 1 or rows.straightens or not rows.concordant
            length = search(point, newton.start, newton.step, patient)
        if (model.form == MATRIX or model.by_class) and not exact and length:
            first = newton.pairs % MEMORY * size
            for a in range(size):
                newton.moves[first + a] = point.x[a] - newton.start[a]
                newton.turns[first + a] = point.gradient[a] - newton.before[a]
            newton.pairs += 1
        _learn(newton, point, length)
        return length

    return loop


@inline
def _learn(newton: Newton, point: Iterate, length: float) -> None:
    """What the step says of the Hessian, and of the damping."""
    rows = point.rows
    rate = point.decrement / newton.planned if newton.planned > 0 else GOOD_RATE**0.5
    wasted = 1 - min(max(math.log(rate) / math.log(GOOD_RATE), 0.0), 1.0) if rate > 0 else 1.0
    if newton.model.by_class and newton.built > point.objective:
        wasted *= min(10 * newton.built / point.objective - 9, 4.0)
    newton.regret += (rows.work - newton.work + 100 * point.size) * (wasted if length == 1 else 2)
    near = point.decrement < NEAR * point.objective
    slow = rate > 0.7 and length == 1 and (near or is_exact(newton, rows))
    newton.slow = min(newton.slow + 1, 5) * slow
    # A loss with straight parts has short steps by its nature.
    newton.shortened = length < (0.3 if rows.concordant else 1e-3) and not rows.quadratic
    if newton.shortened:
        newton.damping = min(max(3 * newton.damping, REACH), 10.0)
    else:
        newton.damping *= (newton.damping > REACH / 30) / 2
    newton.planned, newton.fresh = point.decrement, newton.fresh and not length


@inline
def _follow_matrix(newton: Newton, point: Iterate) -> bool:
    """Update a squared loss without a pass, unless that would lose too many digits."""
    rows, H, last, K = point.rows, newton.model.blocks[0], point.rows.d, point.rows.K
    step, image, turn, magnitude = newton.aim, newton.ridge, newton.radial, rows.magnitude
    for j in range(last + 1):
        for a in range(j * K, j * K + K):
            magnitude += rows.columns[LENGTH, j] * abs(newton.step[a])
    if not rows.rounding * magnitude**2 < newton.slack * point.loss or rows.precise or H.K > 1:
        return False
    loss = point.loss + dot(point.size, point.gradient, newton.step)
    for k in range(K):
        for j in range(last + 1):
            step[j] = newton.step[j * K + k]
        step[last] += dot(last, H.centre, step)
        times(H, rows, step, image, False)
        loss += dot(last + 1, step, image) / 2
        axpy(last, image[last], H.centre, image)
        for j in range(last + 1):
            turn[j * K + k] = image[j]
    if not rows.rounding * magnitude * magnitude < newton.slack * loss:
        return False
    axpy(point.size, 1.0, turn, point.gradient)
    copy(point.size, point.end, point.x)
    point.loss, rows.magnitude, rows.current = loss, magnitude, False
    return True
