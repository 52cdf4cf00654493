"""Runs the plan on all of a problem's columns: the Python side of the compiled driver."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sagafit.glm import driver as compiled
from sagafit.glm.certificate.correction import Corrector
from sagafit.glm.certificate.gap import Certificate
from sagafit.glm.constants import (
    CHEAP,
    EAGER,
    GRAM_PASSES,
    HELPED,
    MOST_HELPED,
    PATIENCE,
    POLISHED,
    ROUGH_GAP,
    SETTLED,
    SHARED,
)
from sagafit.glm.driver import ENDINGS, FACTS, Driver
from sagafit.glm.fits import Fits
from sagafit.glm.gram import gram_cost
from sagafit.glm.plan import Curvature, plan
from sagafit.glm.problem import Problem
from sagafit.glm.rows import SPREAD
from sagafit.glm.solvers.hessian import MATRIX
from sagafit.glm.solvers.iterate import Iterate
from sagafit.glm.solvers.newton import Newton
from sagafit.glm.solvers.quadratic import Quadratic, first_share, matrix_cost
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger
from sagafit.runs.result import Record
from sagafit.theory.status import Halt

_LOG = 64  # checks between returns to Python


@dataclass
class Job:
    """What one call of `solve` asks for, and its account. The history is of the current point."""

    tol: float
    solver: str
    max_iter: int
    on_path: bool
    cap: float
    ledger: Ledger
    callback: Callable[[Array, Record], Any] | None
    history: list[Record] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)
    proves: bool = True  # else Newton's estimate may stand in for the gap
    shown: int = -1  # the last iteration that the callback saw


class Descent:
    def __init__(
        self, problem: Problem, x: Array, job: Job, lift: Callable[[Array], Array] = np.copy
    ) -> None:
        """`lift` turns x into what the callback is shown."""
        self.problem, self.job, self.lift, rows = problem, job, lift, problem.rows
        penalty, rows.slots = problem.penalty, 0
        point = Iterate(*np.zeros((6, x.size)), x.size, rows, penalty.at(penalty.strength))
        self.x, self.plan = point.x.reshape(x.shape), plan(problem, job.solver, job.on_path)
        self.x[:], self.passes = x, rows.passes
        self.solver: Any = None  # if it is not Newton's method
        self.driver = driver = Driver(point, Certificate(problem, point))
        driver.unit, driver.cap, driver.max_iter = penalty.strength, job.cap, job.max_iter
        driver.watched, driver.log = job.callback is not None, np.empty((_LOG, 5))
        driver.moved, driver.proves = True, job.proves
        self._take(0)
        driver.cold = not (driver.steps or job.on_path or x[:-1].any()) and penalty.has_l2

    def _take(self, place: int) -> None:
        """Change to a solver of the plan."""
        driver, rows = self.driver, self.problem.rows
        (chosen, budget), self.place, self.solver = self.plan[place], place, None
        budget = budget if place + 1 < len(self.plan) else math.inf
        driver.budget, driver.until = budget, rows.work + budget
        driver.steps, driver.idle = isinstance(chosen, Curvature), 0
        driver.proof.eager, driver.proof.has_step = not driver.steps or rows.cost > EAGER, False
        kind = getattr(chosen, "corrector", Corrector)  # a solver may bring its own
        if type(driver.proof.corrector) is not kind:
            driver.proof.corrector = kind(self.problem, driver.point)
        if driver.steps:
            driver.newton = self._new_newton(chosen)
            driver.proof.corrector.matrix = driver.newton.model.blocks[0]

    def _new_newton(self, curvature: Curvature) -> Newton:
        problem, design, rows, job = self.problem, self.problem.design, self.problem.rows, self.job
        if not (rows.quadratic and curvature.form == MATRIX):
            share = first_share(rows, curvature.by_class) if curvature.form == MATRIX else 1.0
            return Newton(problem, Quadratic(problem, *curvature), share, 0.0)
        # One Gram matrix of all rows ends a fit with the squared loss, and serves every target.
        if design.hessian is None or not design.hessian.serves(problem, curvature.by_class):
            design.hessian = Quadratic(problem, *curvature)
        else:
            design.hessian.prepare(problem)
        needed = job.on_path or rows.K > 1 or not self.driver.proof.simple
        whole = needed or matrix_cost(rows, False, 1.0) < GRAM_PASSES * rows.cost
        slack = min(1e-10, job.tol / 100) * (job.on_path or problem.penalty.selects)
        newton = Newton(problem, design.hessian, 1.0 if whole else first_share(rows, False), slack)
        newton.accuracy = 1e-5 if job.on_path else 1e-15
        return newton

    def _helpers(self) -> Any:
        """Threads for the passes that are too short for Python to split, if there are enough."""
        driver, rows = self.driver, self.problem.rows
        if not (driver.steps and self.problem.local and SHARED < rows.cost < rows.direct):
            return contextlib.nullcontext()
        pool, block = rows.matrix.pool, driver.newton.model.blocks[0]
        passes = 4 * len(driver.strengths) if rows.slots or not rows.quadratic else 1
        if pool.size == 1 or passes * rows.cost + gram_cost(rows, rows.d, -1, 1.0) < HELPED:
            return contextlib.nullcontext()
        largest = max(self.x.size, min(block.size**2 * (block.form == MATRIX), int(rows.direct)))
        rows.threads.reserve(min(pool.size, MOST_HELPED), largest + len(rows.sums))
        return rows.threads.helped(rows, min(pool.threads, MOST_HELPED) - 1)

    def begin(self, strengths: Array, tol: float, iteration: int = 0) -> None:
        driver, job = self.driver, self.job
        driver.strengths, driver.index, driver.iteration, driver.tol = strengths, 0, iteration, tol
        driver.found = np.empty((len(strengths), FACTS + self.x.shape[1] + self.x.size))
        polished = self.problem.rows.cost < CHEAP and not job.on_path and tol == job.tol
        driver.settled = SETTLED * math.sqrt(tol) * (POLISHED if polished else 1)

    def advance(self) -> Array:
        """Until some more strengths have ended. Returns their rows of the driver's table."""
        driver, first = self.driver, self.driver.index
        try:
            with self._helpers():
                while driver.index == first:
                    if not (driver.begun or driver.iteration):
                        self.job.history, self.solver = [], None
                    compiled.run()(driver)
                    self._account()
                    if driver.index == first and driver.checked:
                        self._go_on()
        except Halt as halt:
            halt.x = self.lift(self.x if self.solver is None else self.solver.x)
            raise
        self.solver = None  # it belongs to one strength
        return driver.found[first : driver.index]

    def _account(self) -> None:
        driver, job, rows = self.driver, self.job, self.problem.rows
        ledger, history, now = job.ledger, job.history, time.perf_counter() - job.started
        if driver.taken:
            ledger.record("newton", driver.taken)
        spent, passes = ledger.bill.total(), rows.passes - self.passes
        ledger.bill["steps" if driver.steps else "certificates"] += int(passes * rows.n)
        before, lines = (
            history[-1].seconds if history else 0.0,
            driver.log[: driver.logged * (driver.watched or not job.on_path)].tolist(),
        )
        for iteration, done, objective, gap, estimate in lines:
            done, steps = max(done - self.passes, 0), ledger.steps - int(lines[-1][0] - iteration)
            if history and history[-1].iteration == iteration:
                history.pop()
            seconds = before + (now - before) * (done / passes if passes else 1.0)
            proved = gap if gap == gap else None
            history.append(
                Record(
                    int(iteration),
                    steps,
                    spent + int(done * rows.n),
                    seconds,
                    objective,
                    proved,
                    estimate,
                )
            )
        driver.taken, driver.logged, self.passes = 0, 0, rows.passes
        if lines:
            self._show(self.x)

    def _show(self, x: Array) -> None:
        driver, job, record = self.driver, self.job, self.job.history[-1]
        new = (record.iteration or not driver.begun) and record.iteration != job.shown
        if job.callback and new and job.callback(self.lift(x), record) and driver.begun:
            driver.ending, driver.checked = compiled.STOPPED, False
        job.shown = record.iteration if driver.begun else -1

    def _go_on(self) -> None:
        driver, rows = self.driver, self.problem.rows
        stalled = self.solver is not None and self.solver.stalled
        if (rows.work > driver.until or stalled) and self.place + 1 < len(self.plan):
            self._take(self.place + 1)
            driver.checked = not driver.steps
        elif not driver.steps:
            self._epochs()

    def _epochs(self) -> None:
        """Step another solver until its own guess says that a certificate may pass."""
        driver, job, rows = self.driver, self.job, self.problem.rows
        hoped, overdue = driver.goal, min(1.3 * driver.iteration + 20, job.max_iter)
        if self.solver is None:
            self.solver = self._new_solver()
        else:
            proof = driver.proof
            gap = proof.gap if proof.corrected else proof.estimate
            hoped = self.solver.excess * min(max(0.8 * driver.goal / (gap + 1e-300), 0.02), 0.7)
        solver = self.solver
        while not driver.ending:
            with np.errstate(over="ignore", invalid="ignore"):  # such a step is seen, and undone
                solver.advance()
            driver.iteration, rows.work = driver.iteration + 1, rows.work + rows.cost
            due = solver.excess <= hoped or driver.iteration >= overdue or rows.work > driver.until
            # An l1 term's gap falls as the square root of the excess.
            if solver.excess < min(math.sqrt(driver.rough), ROUGH_GAP) * driver.point.objective:
                driver.least, due = 0.0, True  # so that the check finds no gain
            if due or solver.stalled:
                break
            spent = job.ledger.steps, job.ledger.bill.total(), time.perf_counter() - job.started
            job.history.append(Record(driver.iteration, *spent, None, None, solver.excess))
            self._show(solver.x)
        self.x[:], driver.moved, driver.checked, self.passes = solver.x, True, False, rows.passes
        driver.idle = PATIENCE * (solver.stalled and self.place + 1 == len(self.plan))

    def _new_solver(self) -> Any:
        point, x = self.driver.point, self.x.copy()
        problem = self.problem.under(point.penalty.at(point.penalty.strength))
        gradient = point.gradient.reshape(x.shape).copy()
        start = problem.point(x, gradient) if problem.rows.current else problem.evaluate(x)
        return self.plan[self.place][0](problem, start, self.job.ledger)

    def fits(self, found: Array, size: int, used: Array | None = None) -> Fits:
        K, job = self.x.shape[1], self.job
        x = found[:, FACTS + K :].reshape(len(found), -1, K)
        statuses: Any = [ENDINGS[int(code)] for code in found[:, compiled.ENDING].tolist()]
        objectives, losses, gaps, iterations = found[:, :4].T
        cause, stationarity = self.driver.proof.corrector.cause, None
        if self.driver.proof.unprovable or cause:
            gaps[found[:, compiled.ENDING] >= compiled.NO_OPTIMUM] = math.nan
        if found[-1, compiled.ENDING] == compiled.STATIONARY:
            point, design = self.driver.point, self.problem.design
            residual = point.penalty.residual(self.x, design.centred(point.gradient.reshape(-1, K)))
            stationarity = float((abs(residual) / (design.table[SPREAD, :, None] + 1e-145)).max())
        counts = iterations.astype(int)
        return Fits(
            size,
            used,
            x,
            objectives,
            losses,
            gaps,
            counts,
            statuses,
            job.ledger,
            job.history,
            cause,
            stationarity,
        )
