"""Newton's method with the sparse Hessian, and the certificate of its fits."""

import math
import weakref
from typing import Any

import numpy as np

from sagafit.glm.certificate.correction import Corrector
from sagafit.glm.constants import LARGEST_MATRIX, TRUSTED
from sagafit.glm.design import Design
from sagafit.glm.fixed_effects.echelon import Echelon, echelon_of, hessian_of
from sagafit.glm.fixed_effects.layout import layout_of
from sagafit.glm.problem import Point, Problem
from sagafit.glm.rows import EVALUATE, LARGEST, SPREAD
from sagafit.glm.solvers.base import Solver
from sagafit.jit import Array
from sagafit.losses.base import LogLinked
from sagafit.runs.ledger import Ledger

_LOOSE = 1e6  # about how far the certificate's bound is above the excess, if the levels mix badly
_FAR = 40.0  # where the coefficient of a level with one outcome starts
ECHELONS: weakref.WeakKeyDictionary[Design, Echelon] = weakref.WeakKeyDictionary()


def suits(problem: Problem) -> bool:
    penalty = problem.penalty
    plain = len(penalty.unpenalised) == penalty.d and penalty.separable and not penalty.bounded
    return plain and problem.loss.concordant and layout_of(problem) is not None


def _evaluated(rows: Problem) -> Array:
    return rows.design.weights * (1.0 if rows.loss.quadratic else rows.rows.curvatures[:, 0])


def _echelon(problem: Problem) -> Echelon:
    """At the last evaluation. That of least squares serves every step and every target."""
    if not problem.loss.quadratic:
        return echelon_of(problem, _evaluated)
    if problem.design not in ECHELONS:
        ECHELONS[problem.design] = echelon_of(problem, _evaluated)
    return ECHELONS[problem.design]


class SparseCorrector(Corrector):
    """It needs no basis of all the columns: the change of the slopes is bounded, not made."""

    asked = False

    def correct(self, proof: Any) -> None:
        problem, point, rows = self.problem, self.point, self.point.rows
        first, self.asked, proof.unprovable = not self.asked, True, False
        gradient, proof.energy = point.gradient[:, None], math.inf
        if first:  # x is only a start
            pulls = problem.design.centred(gradient)[:, 0] / (rows.columns[SPREAD] + 1e-145)
            if pulls @ pulls > 1e-6 * rows.magnitude**2:
                return
        if rows.damping or not rows.current:
            rows.damping = 0.0
            point.gradient[:] = rows.run(EVALUATE, point.x)[0]
        proof.no_optimum = not first and abs(point.x).max() >= _FAR and self._recedes([])
        if proof.no_optimum:
            return
        echelon = _echelon(problem)
        rest, reach = echelon.bound(rows, gradient)
        if rest < math.inf and (rows.quadratic or reach <= TRUSTED):
            proof.energy = rest**2
            proof.gradient[:] = proof.error[:] = proof.total[:] = proof.drift = 0.0
        elif not first:
            hessian, proof.unprovable = echelon.hessian, point.size > LARGEST_MATRIX
            step = -hessian.unshifted(hessian.solve(hessian.shifted(gradient), 1e-10))
            proof.no_optimum = self._recedes([step])


class SparseNewton(Solver):
    corrector = SparseCorrector

    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        super().__init__(problem, point, ledger)
        self.point, self.precise, problem.rows.damping = point, problem.rows.precise, 0.0
        self.cold, self.residual = not point.x[:-1].any(), math.inf
        if self.cold and (signs := _receding(problem)).any():  # Newton's steps would be 1 each
            self.point = self.evaluate(point.x + (_FAR + 1) * np.append(signs, 0)[:, None])

    def advance(self) -> None:
        problem, rows, start = self.problem, self.problem.rows, self.point
        if rows.precise != self.precise:
            start, self.precise, self.residual = self.evaluate(start.x), rows.precise, math.inf
        gradient, accuracy = start.gradient, 1e-8
        if rows.quadratic:
            hessian = _echelon(problem).hessian
        else:
            distance = math.sqrt(self.residual / (start.objective + 1e-300))
            accuracy = min(max(distance / 10, accuracy), 1e-3)
            if self.cold and isinstance(problem.loss, LogLinked):
                hessian = hessian_of(problem, _first_curvatures, start.x)
                gradient = problem.total(_first_gradient, start.x)
            else:
                hessian = hessian_of(problem, _evaluated)
        x = start.x - hessian.unshifted(hessian.solve(hessian.shifted(gradient), accuracy))
        if self.cold and rows.quadratic and (null := _echelon(problem).null_directions()).size:
            x -= null @ np.linalg.lstsq(null[:-1], x[:-1])[0]  # users expect the shortest solution
        end = self.evaluate(x)
        if not end.objective <= start.objective + start.rounding:
            end = self.backtrack(start, end)
        own = hessian.shifted(end.gradient)[:, 0]
        before, self.residual = self.residual, float(own**2 @ (1 / (hessian.diagonal + 1e-290)))
        gained = end.objective < start.objective - start.rounding
        self.stalled = not (gained or self.cold or self.residual < 0.7 * before)
        if self.stalled and not rows.precise:  # compensated sums come before another solver
            rows.precise, rows.direct, self.stalled = True, 0.0, False
        # Steady gains mean that some direction recedes, which the certificate will find.
        self.excess = self.residual * (_LOOSE if self.residual < before / 10 else _LOOSE**0.5)
        self.point, self.x, self.cold = end, end.x, False
        self.ledger.record("sparse newton", 1)


def _receding(problem: Problem) -> Array:
    """For each column, the way that its coefficient grows for ever if it is a level with one
    outcome, and else 0."""
    design = problem.design
    if not problem.loss.no_optimum:
        return np.zeros(len(design.means))
    binary = np.isclose(design.means, design.mean_squares, 1e-14, 0)
    levels = binary & (design.table[LARGEST, :-1] == 1)
    above, below = problem.total(_outcomes).T
    return levels * ((below == 0) - 1.0 * (above == 0))


def _outcomes(rows: Problem) -> Array:
    """Each column's weight in the rows whose loss rises far below, and far above."""
    slopes = [rows.loss.terms(np.full((rows.n, 1), z), rows.y).slope for z in (-1e100, 1e100)]
    resists = np.hstack([~(slopes[0] >= 0), ~(slopes[1] <= 0)])
    return rows.design.matrix.transposed_times(rows.design.weights[:, None] * resists)


def _halfway(rows: Problem, x: Array) -> tuple[Array, Array]:
    """The weighted slopes at x and the curvatures of a parabola that is fitted between each mean
    and its target. That first step suits levels whose means are far from the usual one."""
    z, weights = rows.predictions(x), rows.design.weights[:, None]
    z[weights == 0] = 0.0
    between = np.log((np.exp(z) + rows.y[:, None]) / 2 + 1e-300)
    _, slopes, curvatures = rows.loss.terms(between, rows.y)
    return weights * (slopes + curvatures * (z - between)), weights * curvatures


def _first_curvatures(rows: Problem, x: Array) -> Array:
    return _halfway(rows, x)[1][:, 0]


def _first_gradient(rows: Problem, x: Array) -> Array:
    slopes, _ = _halfway(rows, x)
    return np.vstack([rows.design.matrix.transposed_times(slopes), slopes.sum()])
