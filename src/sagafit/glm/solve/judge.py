"""When a linear model's fit stops: on the duality gap, computed only when it is likely to pass."""

import math
from dataclasses import replace

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.curvature import Hessians
from sagafit.glm.linear.duality import Dual, Slopes, dual_point, duality_gap, estimated_gap
from sagafit.glm.linear.objective import EPSILON
from sagafit.glm.solve.runaway import Runaway
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.working_set import WorkingState
from sagafit.jit import Array
from sagafit.runs.loop import Verdict
from sagafit.theory.status import Status


def allowed_gap(problem: LinearProblem, objective: float, tol: float) -> float:
    """`tol` relative to the objective, with a floor for perfect fits."""
    null = problem.null_model
    floor = EPSILON * null.objective if math.isfinite(null.objective) else 0.0
    if floor >= tol * objective or null.objective < EPSILON * abs(null.x).max() ** 2:
        # A constant target leaves the null model with nothing but the rounding of its intercept.
        curvature = problem.total(_mean_curvature, null)
        floor += (4 * EPSILON) ** 2 * float(curvature @ null.x[-1] ** 2)
    return max(tol * objective, floor)


def _mean_curvature(rows: LinearProblem, point: Point) -> Array:
    return rows.design.weights @ rows.terms(point).curvature


class GapJudge:
    of_part: "GapJudge | None" = None

    def __init__(self, problem: LinearProblem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self.hessians, self.runaway = Hessians(problem), Runaway(problem)
        self.objective = problem.null_model.objective  # the last one seen
        self.gap: float | None = None  # at the last point seen
        self.dual: Dual | None = None  # the last to prove something
        self.iteration = self.last_look = 0
        self.look_at = self.correct_at = math.inf  # the method's guesses at which to try again
        self.waited = 0.0  # the work done since its guess met the tolerance

    def __call__(self, state: State, ending: Status | None) -> Verdict:
        if state.working_set and not ending:
            verdict = self._judge_part(state.working_set)
            if verdict.status in (None, Status.CERTIFIED):
                return verdict
            ending = Status.STALLED
        problem = self.problem
        self.iteration += 1
        promising = state.excess <= min(self.look_at, self.tol * self.objective)
        overdue = self.iteration >= 1.3 * self.last_look + 20
        if not (state.point or promising or overdue or ending):
            return Verdict()
        point = state.evaluated(problem, "certificates")
        self.objective, self.gap, self.last_look = point.objective, None, self.iteration
        goal = self._goal(point, ending)
        # An objective that falls to zero is never close in relative terms.
        close = state.excess <= max(goal, 1e-12 * problem.null_model.objective)
        self.runaway.look(point, self.iteration, close or bool(ending))
        if not self.runaway.cause and (ending or not state.refining):
            shortfall = self._try_plain_gap(state, point, goal, ending)
            if not self._meets(goal) and self._worth_a_hessian(state, close, shortfall, ending):
                unproved = self._try_corrected_gap(state, point, ending)
                if (
                    unproved
                    and not self._meets(goal)
                    and (state.excess <= goal / 100 or ending is Status.STALLED)
                ):
                    return self._stationary(point)
            ending = Status.CERTIFIED if self._meets(goal) else ending
        status = Status.NO_OPTIMUM if self.runaway.cause else ending
        if status and self.gap is None:
            self._prove(point, self.dual)
        return Verdict(status, point.objective, self.gap, self.runaway.cause)

    def _judge_part(self, state: WorkingState) -> Verdict:
        if state.outdated:
            self.of_part = None
            return Verdict()
        if self.of_part is None or self.of_part.problem is not state.part:
            self.of_part = GapJudge(state.part, self.tol)
        verdict, dual = self.of_part(state.inner, None), self.of_part.dual
        if verdict.status is not Status.CERTIFIED:
            return replace(verdict, gap=None)
        if state.review(
            self.problem, dual.slopes if dual else Slopes(state.inner.evaluated(state.part, ""))
        ):
            return verdict
        self.of_part = None
        return Verdict(objective=verdict.objective)

    def _meets(self, goal: float) -> bool:
        return self.gap is not None and self.gap <= goal

    def _prove(self, point: Point, dual: Dual | None) -> float:
        gap = duality_gap(self.problem, point, dual)
        if self.gap is None or gap < self.gap:
            self.gap, self.dual = gap, dual if gap < point.objective else self.dual
        return gap

    def _goal(self, point: Point, ending: Status | None) -> float:
        # Without an intercept, or with offsets, the null model can be absurdly bad, and its floor
        # with it. So that floor is accepted only when nothing better is to be had.
        doubtful = self.problem.has_offset or not self.problem.design.fit_intercept
        allowed = allowed_gap(self.problem, point.objective, self.tol)
        if doubtful and not ending:
            return max(self.tol * point.objective, 1e-8 * allowed)
        return allowed

    def _try_plain_gap(
        self, state: State, point: Point, goal: float, ending: Status | None
    ) -> float:
        """Returns how many times too large it is."""
        problem = self.problem
        gap = point.objective
        if (slopes := state.dual_slopes()) is not None:
            gap = self._prove(point, dual_point(problem, point, start=slopes))
        if gap > goal and problem.penalty.coercive:
            gap = min(gap, estimated_gap(problem, point)) if state.excess else 0.0
        if not self._meets(goal) and (ending or gap <= goal):
            gap = self._prove(point, dual_point(problem, point))
        if gap > goal:
            # Without an l2 term the gap falls as the square root of the excess.
            share = (goal / gap) ** (1 if problem.penalty.strongly_convex else 1.7)
            self.look_at = state.excess * min(max(share, 1e-3), 0.7)
        return gap / (goal + 1e-300)

    def _worth_a_hessian(
        self, state: State, close: bool, shortfall: float, ending: Status | None
    ) -> bool:
        """It tightens the gap. Pay for one when waiting for the plain gap would cost as much."""
        problem, whole = self.problem, self.hessians.whole
        if ending:
            return whole or ending is Status.STALLED
        if not close or state.excess > self.correct_at:
            return False
        self.waited += problem.pass_cost * (1.5 + math.log(max(shortfall, 1), 10))
        cost = self.hessians.cost(problem.n) + 4 * problem.pass_cost
        return not problem.penalty.coercive or (whole and self.waited > cost)

    def _try_corrected_gap(self, state: State, point: Point, ending: Status | None) -> bool:
        """Returns whether there are too many unpenalised columns to find a dual point."""
        problem = self.problem
        self.waited, self.correct_at = 0.0, state.excess / 30
        hessian = self.hessians.exact(point, precise=ending is Status.STALLED)
        if self.runaway.suspects(point, hessian):
            return False
        dual = dual_point(problem, point, hessian)
        self._prove(point, dual)
        return dual is None and not (problem.penalty.coercive or self.hessians.whole)

    def _stationary(self, point: Point) -> Verdict:
        design = self.problem.design
        residual = self.problem.penalty.residual(point.x[:-1], design.centred(point.gradient))
        scaled = abs(residual) / np.sqrt(design.spread + 1e-290)[:, None]
        largest = max(scaled.max(), abs(point.gradient[-1]).max())
        return Verdict(Status.STATIONARY, point.objective, stationarity=float(largest))
