"""The loop over strengths and iterations. It is compiled, and returns when Python is needed."""

import math
from typing import Any

from sagafit.glm.certificate.gap import Certificate
from sagafit.glm.constants import PATIENCE, POLL
from sagafit.glm.rows import (
    CURVATURE,
    KEEP,
    LARGEST,
    PREDICTIONS,
    SHIFT,
    SIZES,
    SPREAD,
    total,
)
from sagafit.glm.solvers.hessian import MATRIX
from sagafit.glm.solvers.newton import Iterate, Newton, decrement, evaluate, is_exact, remember, reprice
from sagafit.jit import EPSILON, inline, kernel, routine
from sagafit.jit.blas import copy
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
    max_iter: int
    budget: float  # the work after which Python changes the solver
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
        point, rows = driver.point, driver.point.rows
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
            elif not driver.steps or rows.work > driver.budget:
                break
            else:
                _step(driver)
        return 0.0

    return loop


@inline
def _begin(driver: Driver) -> None:
    driver.point.penalty.strength = driver.unit * driver.strengths[driver.index]
    driver.begun, driver.checked, driver.proof.wide = True, False, False
    driver.logged = driver.idle = driver.failures = driver.retry = 0
    driver.first = driver.least = driver.least_decrement = driver.least_residual = math.inf
    if driver.steps:
        driver.newton.planned = 0.0


@inline
def _step(driver: Driver) -> None:
    point, proof = driver.point, driver.proof
    if proof.has_step:
        for a in range(point.size):
            point.end[a] = point.x[a] + proof.step[a]
        primal.confine(point.penalty, point.rows.K, point.x, point.end)
        point.decrement, driver.newton.pairs = decrement(point), 0
    if not _plans_ahead(driver) and not proof.has_step:
        invoke(driver.newton.propose, driver.newton, point)
    invoke(driver.newton.advance, driver.newton, point)
    driver.iteration, driver.taken, driver.checked = driver.iteration + 1, driver.taken + 1, False


@inline
def _plans_ahead(driver: Driver) -> bool:
    """Without kinks the gap falls as the excess does, so the next step tells more than the gap."""
    penalty = driver.point.penalty
    return driver.steps and driver.newton.model.form == MATRIX and (penalty.smooth or not driver.proof.simple)


@inline
def _check(driver: Driver) -> None:
    point, proof, rows = driver.point, driver.proof, driver.point.rows
    if driver.moved or (not rows.current and (driver.idle or rows.slots)):
        evaluate(point)
    reprice(point)
    driver.moved, driver.checked = False, True
    driver.first = point.objective if driver.first == math.inf else driver.first
    size = min(point.objective, driver.cap)
    ahead, rounding = _plans_ahead(driver), 8 * EPSILON * size
    if ahead:
        invoke(driver.newton.propose, driver.newton, point)
    rough = driver.rough > 0 and driver.least - point.objective < driver.rough * point.objective
    if driver.steps:
        _watch_progress(driver)
    hopeless = driver.tol * size < 2 * rounding
    stuck = driver.idle >= PATIENCE and (rows.precise or hopeless)
    ending = driver.ending or (MAX_ITER if driver.iteration >= driver.max_iter else STALLED * stuck)
    ending = ending or STALLED * rough
    driver.goal = goal = max(driver.tol * size - rounding, 0.0)
    hope = math.inf if ending and not rough else goal
    settled = not driver.steps or driver.idle > 0 or _is_settled(driver, ahead)
    if not (ending or proof.simple):  # a correction is costly, and an objective may fall to zero
        near = point.decrement <= driver.tol * max(size, 1e-3 * min(driver.first, driver.cap))
        ripe = (near or driver.idle > 0 or not ahead) and driver.iteration >= driver.retry
        hope = goal if ripe and (settled or size < 1e-3 * driver.first or driver.iteration > 8) else -1.0
    proof.wide = driver.idle >= PATIENCE - 1
    proof.exact = driver.steps and is_exact(driver.newton, rows)
    if hope >= 0 and not proof.exact and ahead and not proof.simple and rows.current:
        driver.newton.share, driver.newton.regret = 1.0, math.inf
        invoke(driver.newton.propose, driver.newton, point)
        proof.exact = is_exact(driver.newton, rows)
    invoke(proof.prove, proof, point, goal, hope)
    if proof.corrected and proof.gap > goal and not proof.has_step:
        driver.failures += 1
        driver.retry = driver.iteration + driver.failures
    # No fit is better than the rounding of its predictions allows.
    sums = rows.sums
    floor = 4 * EPSILON**2 * (max(sums[PREDICTIONS], sums[SIZES]) + sums[CURVATURE] * (not rows.quadratic))
    met = proof.gap <= goal or (proof.gap <= floor and (ending > 0 or point.objective <= floor))
    if proof.has_step and not driver.idle:
        settled = settled and _moves_little(driver, proof.step, point.zeros)
    if proof.no_optimum:
        ending = NO_OPTIMUM
    elif met and (settled or ending):
        ending = CERTIFIED
    elif proof.unprovable and (ending == STALLED or point.decrement <= goal / 100):
        ending = STATIONARY
    elif not (ending or rows.precise or hopeless) and (driver.idle >= PATIENCE or proof.blur**2 > goal > 0):
        rows.precise, rows.direct = True, 0.0
        driver.moved, driver.checked, driver.idle = True, False, 0 if driver.steps else driver.idle
        driver.least = driver.least_decrement = driver.least_residual = math.inf
        return
    proof.gap += rounding
    driver.ending, line = ending, at(driver.log, 5 * driver.logged)
    line[0], line[1], line[2] = driver.iteration, rows.passes, point.objective
    line[3] = proof.gap if proof.scale > 0 or ending else math.nan
    line[4] = point.decrement / 2 if ahead else min(proof.estimate, point.objective)
    driver.logged += 1


@inline
def _watch_progress(driver: Driver) -> None:
    """Rounding can hide progress from any one of these. Without it, use all rows afresh."""
    point, newton, residual = driver.point, driver.newton, 0.0
    for a in range(point.size):
        residual += abs(primal.residual(point.gradient[a], point.left[a], point.right[a]))
    rate = 0.5 if newton.model.form == MATRIX and not newton.model.by_class else 0.97
    gained = point.objective < driver.least * (1 - 1e-13) or residual < rate * driver.least_residual
    if driver.iteration or _plans_ahead(driver):
        gained |= 0 < point.decrement < rate * driver.least_decrement
    if gained:
        driver.least, driver.idle = min(point.objective, driver.least), 0
        driver.least_residual = min(residual, driver.least_residual)
        if point.decrement > 0 and driver.logged:
            driver.least_decrement = min(point.decrement, driver.least_decrement)
    else:
        whole = newton.model.share == 1 and not newton.model.by_class
        driver.idle += whole or driver.iteration % 4 == 0
        newton.share, newton.regret = 1.0, math.inf
        newton.damping *= not point.decrement < 1e-9 * point.objective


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
        own = a // K if model.by_class else a
        slope = point.gradient[a] - block.centre[own] * point.gradient[point.size - K + a % K]
        residual = primal.residual(slope, point.left[a], point.right[a])
        step[a] = residual / (block.diagonal[own] + block.bend[own]) if block.diagonal[own] else 0.0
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
        total(rows, KEEP, rows.n * K, point.x, point.size, point.end, point.size)
    driver.index, rows.slot = driver.index + 1, rows.slot + 1
    driver.begun, driver.iteration, driver.ending = False, 0, 0
