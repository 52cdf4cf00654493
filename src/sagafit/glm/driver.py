"""The loop over strengths and iterations. It is compiled, and returns when Python is needed."""

import math
from typing import Any

from sagafit.glm.certificate.gap import Certificate
from sagafit.glm.constants import CREEPING, PATIENCE, POLL
from sagafit.glm.rows import (
    CURVATURE,
    KEEP,
    LARGEST,
    PREDICTIONS,
    SHIFT,
    SIZES,
    SPREAD,
    Rows,
    total,
)
from sagafit.glm.solvers.hessian import MATRIX
from sagafit.glm.solvers.iterate import Iterate, decrement, evaluate, reprice
from sagafit.glm.solvers.newton import Newton, is_exact, remember
from sagafit.jit import EPSILON, inline, kernel, routine
from sagafit.jit.blas import axpy, copy
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Struct, Table, Vector, invoke, struct
from sagafit.penalties import primal
from sagafit.theory.status import Status

ENDINGS = (
    None,
    Status.CERTIFIED,
    Status.STALLED,
    Status.MAX_ITER,
    Status.STOPPED,
    Status.NO_OPTIMUM,
    Status.STATIONARY,
)
CERTIFIED, STALLED, MAX_ITER, STOPPED, NO_OPTIMUM, STATIONARY = range(1, 7)

# What is kept of each point, before the sum of its dual point and then x.
OBJECTIVE, LOSS, GAP, ITERATIONS, ENDING, SCALE, ROUNDING, DRIFT, FACTS = range(9)


@struct
class Driver(Struct):
    point: Iterate
    proof: Certificate
    newton: Newton  # unless another solver moves x, from Python
    steps: bool  # whether there is one
    strengths: Vector
    unit: float  # the penalty's strength that they multiply
    tol: float
    rough: float  # if positive, a step that gains less than this share of the objective is the last
    cap: float  # on the objective that `tol` is relative to
    settled: float  # how far a coefficient's next step may move a prediction
    proves: bool  # else Newton's estimate may stand in for the gap
    max_iter: int
    budget: float  # the work on one strength after which Python changes the solver
    until: float  # when that is
    watched: bool  # Python wants to see each iteration
    found: Table  # a row for each strength
    log: Table  # the iteration, passes, objective, gap and estimate of this strength's checks
    # Progress.
    index: int
    iteration: int
    logged: int
    begun: bool  # this strength
    moved: bool  # x has not been evaluated
    checked: bool
    cold: bool  # x is a start that cannot pass
    corrects: bool  # the last step was the certificate's
    ending: int
    goal: float
    idle: int  # iterations without progress
    first: float  # the objective at the start
    least: float  # the least objective, decrement and residual so far
    least_decrement: float
    least_residual: float
    failures: int  # of corrections
    retry: int  # the iteration from which to try another
    taken: int  # Newton steps


@kernel
def run() -> Any:
    def loop(driver: Driver) -> float:
        rows = driver.point.rows
        until, first = rows.work + POLL, driver.index
        while driver.index < len(driver.strengths):
            if not driver.begun:
                if rows.work > until and driver.index > first:
                    break
                _begin(driver)
            if not driver.checked:
                _check(driver)
                if driver.ending:
                    _keep(driver)
                if driver.watched or driver.logged == len(driver.log):
                    break
            elif not driver.steps or rows.work > driver.until:
                break
            else:
                _step(driver)
        return 0.0

    return loop


@inline
def _begin(driver: Driver) -> None:
    driver.point.penalty.strength = driver.unit * driver.strengths[driver.index]
    driver.until = driver.point.rows.work + driver.budget
    driver.begun, driver.checked, driver.proof.wide = True, False, False
    driver.logged = driver.idle = driver.failures = driver.retry = driver.proof.polished = 0
    driver.first = driver.least = driver.least_decrement = driver.least_residual = math.inf
    if driver.steps:
        driver.newton.planned, driver.newton.slow = 0.0, 0


@inline
def _step(driver: Driver) -> None:
    point, newton = driver.point, driver.newton
    tried, driver.corrects = driver.corrects, driver.proof.has_step
    driver.corrects &= not (tried and driver.idle)  # if it has just failed, it would again
    if driver.corrects:
        _aim_at_correction(point, driver.proof)
        newton.pairs = 0
    elif not _plans_ahead(driver):
        invoke(newton.propose, newton, point)
    invoke(newton.advance, newton, point)
    driver.iteration, driver.taken, driver.checked = driver.iteration + 1, driver.taken + 1, False


@inline
def _aim_at_correction(point: Iterate, proof: Certificate) -> None:
    length = 1.0
    for _ in range(2):  # the second time, only as far as the first kink or bound
        for a in range(point.size):
            point.end[a] = point.x[a] + length * proof.step[a]
        primal.confine(point.penalty, point.rows.K, point.x, point.end)
        for a in range(point.size):
            moved = point.end[a] - point.x[a]
            if moved and abs(moved) < (1 - 1e-9) * abs(proof.step[a]) - EPSILON * abs(point.x[a]):
                length = min(length, (1 + 1e-12) * moved / proof.step[a])
    point.decrement = decrement(point)


@inline
def _plans_ahead(driver: Driver) -> bool:
    """Without kinks the gap falls as the excess does, so the next step tells more than the gap."""
    penalty = driver.point.penalty
    return (
        driver.steps
        and driver.newton.model.form == MATRIX
        and (penalty.smooth or not driver.proof.simple)
    )


@inline
def _check(driver: Driver) -> None:
    """Check the point, and log it. Without progress, first prove harder, then add precisely."""
    point, proof, rows = driver.point, driver.proof, driver.point.rows
    if driver.moved or (not rows.current and (driver.idle or rows.slots)):
        evaluate(point)
    reprice(point)
    driver.moved, driver.checked = False, True
    driver.first = point.objective if driver.first == math.inf else driver.first
    size, ahead = min(point.objective, driver.cap), _plans_ahead(driver)
    driver.goal = max(driver.tol - 8 * EPSILON, 0.0) * size
    if ahead:
        invoke(driver.newton.propose, driver.newton, point)
    rough = driver.least - point.objective < driver.rough * point.objective and driver.rough > 0
    if driver.steps:
        _watch_progress(driver)
    exhausted = rows.precise or driver.tol < 16 * EPSILON
    ending = driver.ending or MAX_ITER * (driver.iteration >= driver.max_iter)
    ending = ending or STALLED * (driver.idle >= PATIENCE and exhausted)
    proved = _prove(driver, size, ending > 0)
    if proof.polishes and not ending:
        axpy(point.size, 1.0, proof.step, point.x)
        driver.moved, driver.checked, proof.polished = True, False, proof.polished + 1
        return
    imprecise = proof.rounding_bound**2 > driver.goal
    if proved and not exhausted:  # the objective must be as good as the gap
        noise = proof.rounding_bound * rows.magnitude / math.sqrt(rows.n)
        imprecise = noise > max(driver.goal, 1e-9 * size) and not ending
        proved = not imprecise
    if proof.no_optimum or proved:
        ending = NO_OPTIMUM if proof.no_optimum else CERTIFIED
    elif proof.unprovable and (ending == STALLED or 0 < point.decrement <= driver.goal / 100):
        ending = STATIONARY
    elif rough:
        ending = ending or STALLED
    elif not (ending or exhausted) and (driver.idle >= PATIENCE or imprecise):
        rows.precise, rows.direct = True, 0.0
        driver.moved, driver.checked, driver.idle = True, False, 0 if driver.steps else driver.idle
        driver.least = driver.least_decrement = driver.least_residual = math.inf
        return
    proof.gap += 8 * EPSILON * size
    driver.ending, line = ending, at(driver.log, 5 * driver.logged)
    line[0], line[1], line[2] = driver.iteration, rows.passes, point.objective
    line[3] = proof.gap if proof.scale > 0 or ending else math.nan
    line[4] = point.decrement / 2 if ahead else min(proof.estimate, point.objective)
    driver.logged += 1


@inline
def _prove(driver: Driver, size: float, last: bool) -> bool:
    """Whether the gap meets the goal, and the coefficients have settled."""
    point, proof, rows, ahead = driver.point, driver.proof, driver.point.rows, _plans_ahead(driver)
    if ahead and not driver.proves and (last or point.decrement <= driver.tol * size):
        proof.gap, proof.scale, proof.rounding_bound = point.decrement, 1.0, 0.0
        proof.kept = proof.polishes = False
        return not last
    floor = _floor(rows)
    last |= point.objective <= floor
    settled = last or not driver.steps or driver.idle > 0 or proof.polished > 0
    settled = settled or _is_settled(driver, ahead)
    hope = math.inf if last else -1.0 if driver.cold else driver.goal
    driver.cold = False
    # A correction resolves directions that are too weak for Newton's matrix.
    creeping = driver.steps and driver.newton.slow >= CREEPING and driver.iteration >= driver.retry
    if not (last or proof.simple):  # it is costly
        vanishing = 1e-3 * min(driver.first, driver.cap)  # as it does if there is no optimum
        near = not ahead or driver.idle > 0 or point.decrement <= driver.tol * max(size, vanishing)
        ripe = settled or size < vanishing or driver.iteration > 8
        hope = hope if near and ripe and driver.iteration >= driver.retry else -1.0
    needs_hessian = hope >= 0 and ahead and not proof.simple
    if needs_hessian and rows.current and not is_exact(driver.newton, rows):
        driver.newton.share, driver.newton.regret = 1.0, math.inf  # so Newton may have it too
        invoke(driver.newton.propose, driver.newton, point)
    proof.wide = creeping or driver.idle >= PATIENCE - 1
    proof.exact = driver.steps and is_exact(driver.newton, rows)
    invoke(proof.prove, proof, point, driver.goal, hope)
    if proof.corrected and proof.gap > driver.goal:
        driver.failures += 1
        driver.retry = driver.iteration + driver.failures // (3 if proof.has_step else 1)
    if proof.has_step and not (last or driver.idle):
        settled = settled and _moves_little(driver, proof.step, point.zeros)
    return settled and proof.gap <= max(driver.goal, floor * last)


@inline
def _floor(rows: Rows) -> float:
    """No fit is better than the rounding of its predictions allows.

    A loss is quadratic only nearby, so a prediction that has lost most of its digits is no excuse.
    """
    sums = rows.sums
    floor = 4 * EPSILON**2 * max(sums[PREDICTIONS], sums[SIZES])
    if rows.quadratic:
        return floor
    unit = sums[CURVATURE] + (0.0 if rows.concordant else sums[PREDICTIONS])
    return min(floor + 4 * EPSILON**2 * sums[CURVATURE], 1e-12 * unit)


@inline
def _watch_progress(driver: Driver) -> None:
    """Rounding can hide progress from any one of these. Without it, use all rows afresh."""
    point, newton, residual = driver.point, driver.newton, 0.0
    for a in range(point.size):
        residual += abs(primal.residual(point.gradient[a], point.left[a], point.right[a]))
    rate = 0.7 if newton.model.form == MATRIX and not newton.model.by_class else 0.97
    gained = point.objective < driver.least * (1 - 1e-13) or residual < rate * driver.least_residual
    if driver.iteration or _plans_ahead(driver):
        gained |= 0 < point.decrement < rate * driver.least_decrement
    if gained:
        if point.decrement > 0 and driver.least < math.inf:  # else it is the last strength's
            driver.least_decrement = min(point.decrement, driver.least_decrement)
        driver.least, driver.idle = min(point.objective, driver.least), 0
        driver.least_residual = min(residual, driver.least_residual)
    else:
        whole = newton.model.share == 1 and not newton.model.by_class
        driver.idle += whole or driver.iteration % 4 == 0
        newton.share, newton.regret = 1.0, math.inf
        if newton.planned < driver.goal < point.decrement:  # a far row has just let go
            driver.idle = min(driver.idle, PATIENCE - 1)
        if driver.idle > 1 and driver.budget < math.inf:  # the plan has another solver
            driver.until, driver.idle = -1.0, 1


@inline
def _is_settled(driver: Driver, ahead: bool) -> bool:
    """A small gap says little of a coefficient that few rows determine."""
    point, model = driver.point, driver.newton.model
    if ahead:
        return _moves_little(driver, point.end, point.x)
    if model.form != MATRIX or model.share == 0:
        return True
    K, step = point.rows.K, driver.proof.step
    for a in range(point.size):
        block = model.blocks[a % K if model.by_class else 0]
        own = a // K if block.K < K else a
        slope = point.gradient[a] - block.centre[own] * point.gradient[point.size - K + a % K]
        residual = primal.residual(slope, point.left[a], point.right[a])
        step[a] = (
            residual / (block.diagonal[own] + block.ridge[own]) if block.diagonal[own] else 0.0
        )
    return _moves_little(driver, step, point.zeros)


@routine
def _moves_little(driver: Driver, end: Any, start: Any) -> bool:
    rows, largest = driver.point.rows, 0.0
    for j in range(rows.d):
        reach = max(rows.columns[LARGEST, j] - abs(rows.columns[SHIFT, j]), rows.columns[SPREAD, j])
        for a in range(j * rows.K, j * rows.K + rows.K):
            largest = max(largest, reach * abs(end[a] - start[a]))
    unit = rows.magnitude / rows.sums[CURVATURE]
    if rows.quadratic:
        unit = math.sqrt(2 * driver.point.loss)
    elif rows.concordant:
        unit = min(unit, 1.0)
    return not largest > driver.settled * unit


@inline
def _keep(driver: Driver) -> None:
    point, proof, rows = driver.point, driver.proof, driver.point.rows
    line, K = at(driver.found, driver.index * driver.found.shape[1]), rows.K
    line[OBJECTIVE], line[LOSS], line[GAP] = point.objective, point.loss, proof.gap
    line[ITERATIONS], line[ENDING], line[SCALE] = driver.iteration, driver.ending, proof.scale
    line[ROUNDING], line[DRIFT] = 3 * rows.rounding * rows.magnitude, proof.drift
    copy(K, proof.total if proof.kept else at(point.gradient, point.size - K), at(line, FACTS))
    copy(point.size, point.x, at(line, FACTS + K))
    if driver.steps:
        remember(driver.newton, point)
    if rows.slots and not proof.kept:
        if not rows.current:
            evaluate(point)
        total(rows, KEEP, rows.n * K, point.x, point.size, point.end, point.size)
    driver.index, rows.slot = driver.index + 1, rows.slot + 1
    driver.begun, driver.iteration, driver.ending = False, 0, 0
