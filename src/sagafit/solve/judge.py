"""When a linear model's fit stops: on the duality gap, computed only when it is likely to pass."""

import math

import numpy as np

from sagafit.methods.base import State
from sagafit.problem import LinearProblem, Point
from sagafit.problem.curvature import Hessians
from sagafit.problem.duality import duality_gap, estimated_gap, newton_direction
from sagafit.problem.linear import EPSILON
from sagafit.problem.recession import recedes, receding_column
from sagafit.solve.loop import Verdict
from sagafit.theory.status import Status

_LOOK_FOR_A_COLUMN = 25  # the iteration by which a fit with no optimum should be found out


def allowed_gap(problem: LinearProblem, objective: float, tol: float) -> float:
    """`tol` relative to the objective, with a floor for perfect fits."""
    null = problem.null_model
    floor = EPSILON * null.objective if math.isfinite(null.objective) else 0.0
    if floor >= tol * objective or null.objective < EPSILON * abs(null.x).max() ** 2:
        # A constant target leaves the null model with nothing but the rounding of its intercept.
        curvature = problem.design.weights @ problem.terms(null.z).curvature
        floor += (4 * EPSILON) ** 2 * float(curvature @ null.x[-1] ** 2)
    return max(tol * objective, floor)


class GapJudge:
    def __init__(self, problem: LinearProblem, tol: float, start: Point) -> None:
        self.problem, self.tol = problem, tol
        self.objective = start.objective  # the last one seen
        self.lower = 0.0  # the best proven bound on the optimum
        self.iteration = self.last_look = 0
        self.look_at = math.inf  # the method's guess at which to evaluate next
        self.waited = 0.0  # work since that guess first met the tolerance
        self.column: int | None = None
        self.columns_searched = False

    def __call__(self, state: State, ending: Status | None) -> Verdict:
        problem = self.problem
        self.iteration += 1
        promising = state.excess <= min(self.look_at, self.tol * self.objective)
        overdue = self.iteration >= 1.3 * self.last_look + 20
        if not (state.point or promising or overdue or ending):
            return Verdict()
        point = state.evaluated(problem, "certificates")
        self.objective, self.last_look = point.objective, self.iteration
        goal = self._goal(point, ending)
        close = state.excess <= goal and not state.refining
        if cause := self._no_optimum(point, close or bool(ending)):
            return self._verdict(point, Status.NO_OPTIMUM, cause)
        if state.refining and not ending:
            return Verdict(objective=point.objective)

        estimate = estimated_gap(problem, point) if problem.penalty.coercive else math.inf
        if ending or estimate <= goal:
            estimate = duality_gap(problem, point)
            self.lower = max(self.lower, point.objective - estimate)
        self.waited += 3 * problem.pass_cost * close
        if point.objective - self.lower > goal and self._worth_a_hessian(close, ending):
            if cause := self._correct(point, ending):
                return self._verdict(point, Status.NO_OPTIMUM, cause)
            self.waited = -2 * self.waited
            stationary = state.excess <= goal / 100 and not Hessians(problem).whole
            if stationary and self.lower == 0 and not problem.penalty.coercive:
                return self._stationary(point)

        if point.objective - self.lower <= goal:
            return self._verdict(point, Status.CERTIFIED)
        # Without an l2 term the gap falls as the square root of the excess.
        shortfall = min(goal / estimate, 1) ** (1 if problem.penalty.l2 else 1.7)
        self.look_at = state.excess * float(np.clip(shortfall, 1e-3, 0.7))
        return self._verdict(point, ending)

    def _goal(self, point: Point, ending: Status | None) -> float:
        # Without an intercept, or with offsets, the null model can be absurdly bad, and its floor
        # with it. So the floor is accepted only when nothing better is to be had.
        doubtful = len(self.problem.offset) or not self.problem.design.fit_intercept
        allowed = allowed_gap(self.problem, point.objective, self.tol)
        if doubtful and not ending:
            return max(self.tol * point.objective, 1e-8 * allowed)
        return allowed

    def _worth_a_hessian(self, close: bool, ending: Status | None) -> bool:
        """It tightens the gap. Pay for one when waiting for the plain gap has cost as much."""
        problem, hessians = self.problem, Hessians(self.problem)
        if not problem.penalty.coercive:
            return close or ending is Status.STALLED or (bool(ending) and hessians.whole)
        if ending:
            return hessians.whole or ending is Status.STALLED
        return close and hessians.whole and self.waited > hessians.cost(problem.n) + 9 * problem.pass_cost

    def _correct(self, point: Point, ending: Status | None) -> str:
        """Raise the lower bound with the Hessian's help, or return why there is no optimum."""
        problem = self.problem
        hessian = Hessians(problem).exact(point, precise=ending is Status.STALLED)
        if not (problem.penalty.coercive or problem.loss.quadratic):
            direction = newton_direction(problem, point, hessian)
            direction[:-1] = problem.penalty.project(direction[:-1])
            change = problem.design.predict(direction)
            # Near an optimum Newton's steps vanish. Where there is none, they stay at about 1.
            if np.ptp(np.c_[change, change.mean(axis=1) * (change.shape[1] > 1)][problem.design.weights > 0], axis=1).max() > 0.5:
                if recedes(problem, change):
                    return f"There is no optimum: {problem.loss.no_optimum}."
                if not ending:
                    self.lower = max(self.lower, 1e-300)
                    return ""
        self.lower = max(self.lower, point.objective - duality_gap(problem, point, hessian))
        return ""

    def _no_optimum(self, point: Point, finishing: bool) -> str:
        problem = self.problem
        if problem.loss.quadratic:
            return ""
        cause = f"There is no optimum: {problem.loss.no_optimum}"
        if problem.penalty.coercive:  # only the intercept can run away
            running = finishing or self.iteration % 16 == 0
            if running and point.objective < 1e-3 * problem.null_model.objective:
                return f"{cause}." * recedes(problem, np.tile(point.x[-1], (problem.n, 1)))
            return ""
        change = point.z - problem.offset if len(problem.offset) else point.z
        if recedes(problem, change[:64], slice(64)) and recedes(problem, change):
            return f"{cause}."
        if not self.columns_searched and (finishing or self.iteration >= _LOOK_FOR_A_COLUMN):
            self.columns_searched = True
            if (column := receding_column(problem)) is not None:
                return f"{cause} (see column {column}, counting from 0)."
        return ""

    def _verdict(self, point: Point, status: Status | None, cause: str = "") -> Verdict:
        gap = max(point.objective - self.lower, 0.0)
        return Verdict(status, point.objective, gap if status or self.lower else None, cause)

    def _stationary(self, point: Point) -> Verdict:
        design = self.problem.design
        residual = self.problem.penalty.residual(point.x[:-1], design.centred(point.gradient))
        scaled = abs(residual) / np.sqrt(design.spread + 1e-290)[:, None]
        largest = max(scaled.max(), abs(point.gradient[-1]).max())
        return Verdict(Status.STATIONARY, point.objective, stationarity=float(largest))
