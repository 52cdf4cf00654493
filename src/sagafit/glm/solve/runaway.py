"""Watches a fit for signs that its objective has no optimum."""

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.curvature import Curvature
from sagafit.glm.linear.duality import newton_direction
from sagafit.glm.linear.recession import follow, receding_column

_SEARCH_COLUMNS_BY = 10  # iterations
_FLAT = 1e-13  # of the objective


class Runaway:
    """`cause` is set once there is known to be no optimum."""

    def __init__(self, problem: LinearProblem) -> None:
        self.problem, self.cause = problem, ""
        self._columns_searched = False

    def look(self, point: Point, iteration: int, finishing: bool) -> None:
        """Try the cheap directions: the point itself, and single columns."""
        problem = self.problem
        if not problem.loss.no_optimum:
            return
        penalty, w = problem.penalty, point.x[:-1]
        if not penalty.coercive and (penalty.recession(w) == w).all():
            recedes = follow(problem, point)[1]
        else:  # it takes a pass, which is wasted unless the objective vanishes
            vanishing = point.objective < 1e-3 * problem.null_model.objective
            recedes = (
                vanishing and follow(problem, np.vstack([penalty.recession(w), point.x[-1]]))[1]
            )
        if recedes:
            self._found()
        elif penalty.coercive and not len(penalty.exempt):
            return
        elif not self._columns_searched and (finishing or iteration >= _SEARCH_COLUMNS_BY):
            self._columns_searched = True
            if (column := receding_column(problem)) is not None:
                self._found(f" (see column {column}, counting from 0)")

    def suspects(self, point: Point, hessian: Curvature) -> bool:
        """Near an optimum, Newton's steps vanish. Where there is none, they stay at about 1."""
        problem = self.problem
        if problem.penalty.coercive or not problem.loss.no_optimum:
            return False
        direction = newton_direction(problem, point, hessian)
        gain = -float(np.vdot(point.gradient, direction))
        direction[:-1] = problem.penalty.recession(direction[:-1])
        largest, recedes = follow(problem, direction)
        if largest < 0.5:
            return False
        if recedes:
            self._found()
        elif gain <= _FLAT * point.objective:
            self._found(", as far as float64 can tell")
        return True

    def _found(self, detail: str = "") -> None:
        self.cause = f"There is no optimum: {self.problem.loss.no_optimum}{detail}."
