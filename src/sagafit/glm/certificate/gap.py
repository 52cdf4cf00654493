"""The duality gap of the loss's slopes, once they have been made a feasible dual point.

The slopes must be orthogonal to the intercept and to every unpenalised column. A Newton step in
those coefficients makes them so. For the intercept alone its effect is bounded here, without a
pass. Otherwise `correction` takes the step, in Python.
"""

import math
from typing import Any

import numpy as np

from sagafit.glm.certificate.correction import Corrector
from sagafit.glm.constants import TRUSTED
from sagafit.glm.gram import complete, gram_cost
from sagafit.glm.problem import Problem
from sagafit.glm.rows import (
    CENTRE,
    CURVATURE,
    GRAM,
    LARGEST,
    LENGTH,
    PEARSON,
    PREDICTIONS,
    SPREAD,
    STIFFEST,
    Rows,
    error,
    total,
)
from sagafit.glm.solvers.iterate import Iterate
from sagafit.jit import EPSILON, inline, kernel, routine
from sagafit.jit.blas import LOWER, N, dpotrf, dtrtri
from sagafit.jit.struct import Code, Pointer, Struct, address, call_python, struct
from sagafit.penalties.dual import fenchel_gap, shrinkage
from sagafit.penalties.terms import column, is_unpenalised


@struct
class Certificate(Struct):
    gradient: Pointer  # Xᵀ times the dual point
    error: Pointer  # a bound on each entry's
    step: Pointer  # of the last correction
    spare: Pointer
    total: Pointer  # of the corrected dual point, in each class
    prove: Code
    simple: bool  # the intercept's correction can be bounded without a pass
    eager: bool  # if that bound is too loose, a pass is cheaper than another iteration
    wide: bool  # correct every free coefficient, which leaves nothing to the penalty's gap
    exact: bool  # Newton's matrix is the Hessian at this point
    # What was found.
    gap: float
    estimate: float  # what the gap will be if the correction costs nothing
    rounding_bound: float  # the length of the predictions' rounding, in the Hessian's norm
    energy: float  # the squared length of the correction, likewise
    dropped: float  # the loss of the rows that the dual point gives no slope
    scale: float  # of the dual point
    drift: float  # times SPREAD: how far the correction may have moved any other gradient
    corrected: bool  # Python was asked
    kept: bool  # the rows hold the corrected dual point
    has_step: bool  # Newton's method should take the correction's step
    polishes: bool  # x should take it as it is, for digits that the objective cannot show
    polished: int  # how often it has
    no_optimum: bool
    unprovable: bool  # there are too many unpenalised columns
    corrector: Corrector

    def __init__(self, problem: Problem, point: Iterate) -> None:
        size, K = point.size, problem.shape[1]
        simple = problem.loss.concordant and not len(problem.penalty.unpenalised)
        spare = np.empty(max(2 * size, K * K))
        super().__init__(*np.zeros((3, size)), spare, np.empty(K), address(prove()), simple)
        self.corrector = Corrector(problem, point)

    def __call__(self) -> None:
        self.corrector.correct(self)


@kernel
def prove() -> Any:
    def loop(proof: Certificate, point: Iterate, goal: float, hope: float) -> float:
        """Set the gap, unless even its estimate is above `hope`. Zero is always a dual point."""
        rows = point.rows
        proof.corrected = proof.kept = proof.has_step = proof.polishes = False
        proof.rounding_bound, proof.energy = _rounding_bound(point), 0.0
        proof.dropped = 0.0
        proof.gap = proof.estimate = math.inf
        if hope >= 0 or proof.wide:
            _centre(proof, point)
            proof.estimate = _gap(proof, point, goal)
        proof.gap, proof.scale = (
            point.objective + proof.rounding_bound * (proof.rounding_bound + rows.magnitude),
            0.0,
        )
        if proof.estimate > hope and not proof.wide:
            return 0.0
        if proof.simple and proof.estimate < math.inf:
            reach = _intercept_step(proof, point)
            if reach <= TRUSTED or rows.quadratic:
                drift = 0.0 if rows.quadratic else reach * math.sqrt(rows.sums[STIFFEST])
                for a in range(point.size - rows.K):
                    j = a if rows.K == 1 else a // rows.K
                    proof.error[a] += drift * rows.columns[SPREAD, j]
                proof.energy, proof.drift = reach * reach * rows.sums[CURVATURE], drift
                _gap(proof, point, goal)
                if not (proof.eager or proof.wide):
                    return 0.0
        if proof.gap > goal or not proof.simple:
            gap, drift, proof.corrected = proof.gap, proof.drift, True
            call_python(proof)
            if proof.energy < math.inf:
                _gap(proof, point, goal)
            if proof.gap == gap:
                proof.kept, proof.drift = False, drift
        return 0.0

    return loop


@inline
def _rounding_bound(point: Iterate) -> float:
    rows, sums, typical, largest = point.rows, point.rows.sums, 0.0, 0.0
    for j in range(0 if rows.precise else rows.d + 1):
        for a in range(j * rows.K, j * rows.K + rows.K):
            typical += rows.columns[LENGTH, j] * abs(point.x[a])
            largest += rows.columns[LARGEST, j] * abs(point.x[a])
    squares = 4 * typical * (typical if rows.quadratic else largest * math.sqrt(sums[STIFFEST]))
    return EPSILON * math.sqrt(squares + sums[PREDICTIONS] + sums[CURVATURE] * (not rows.quadratic))


@inline
def _centre(proof: Certificate, point: Iterate) -> None:
    """The gradient, as if the intercept and the unpenalised columns had been corrected for free."""
    rows, K, sums, gradient = point.rows, point.rows.K, point.rows.sums, point.gradient
    for k in range(K):
        last = rows.d * K + k
        of_intercept = error(rows, sums, rows.d, last) + (EPSILON + rows.rounding) * abs(
            gradient[last]
        )
        for j in range(rows.d):
            a, centre = j * K + k, rows.columns[CENTRE, j]
            proof.gradient[a] = gradient[a] - centre * gradient[last]
            proof.error[a] = error(rows, sums, j, a) + abs(centre) * of_intercept
        proof.gradient[last] = proof.error[last] = 0.0
    for j in range(0 if proof.simple else rows.d):
        for a in range(
            j * K, j * K + K if is_unpenalised(point.penalty, column(point.penalty, j)) else 0
        ):
            proof.gradient[a] = proof.error[a] = 0.0


@inline
def _intercept_step(proof: Certificate, point: Iterate) -> float:
    """A bound on how far the intercept's Newton step moves any prediction, or any difference."""
    rows, K, first, matrix = point.rows, point.rows.K, point.size - point.rows.K, proof.spare
    if point.left[first] != point.right[first]:
        return 0.0
    if K == 1 or rows.quadratic:
        slope = 0.0
        for a in range(first, first + K):
            slope = max(abs(point.gradient[a]) + error(rows, rows.sums, rows.d, a), slope)
        return K * slope / rows.sums[CURVATURE]
    rows.width, rows.only, rows.share = 0, -1, 1.0
    total(rows, GRAM, gram_cost(rows, 0, -1, 1.0), matrix, 0, matrix, K * K)
    if not rows.completed:
        complete(matrix, K, K)
    for k in range(K):
        matrix[k * K + k] *= 1 - 1e-12
    if dpotrf(LOWER, K - 1, matrix, K) or dtrtri(LOWER, N, K - 1, matrix, K):
        return math.inf
    reach = 0.0
    for m in range(K - 1):  # the last class stands still
        along = largest = 0.0
        for k in range(m + 1):
            slope = abs(point.gradient[first + k]) + error(rows, rows.sums, rows.d, first + k)
            along += abs(matrix[k * K + m]) * slope
            largest = max(largest, abs(matrix[k * K + m]))
        reach += 2 * along * largest
    return reach


@routine
def _gap(proof: Certificate, point: Iterate, goal: float) -> float:
    """Of the dual point as it is, or scaled into the penalty's slopes. The better is kept."""
    rows: Rows = point.rows
    penalty, K, x, length = (
        point.penalty,
        rows.K,
        point.x,
        math.sqrt(proof.energy) + proof.rounding_bound,
    )
    of_rows = (0.5 if rows.quadratic else 1.5) * length * length + proof.dropped
    scale = 1.0
    gap = of_rows + fenchel_gap(penalty, K, x, proof.gradient, proof.error, scale, proof.spare)
    less = (
        1.0 if gap <= goal else shrinkage(penalty, K, x, proof.gradient, proof.error, proof.spare)
    )
    if less < 1:
        other = of_rows + (1 - less) * point.loss
        if rows.quadratic:
            other = ((1 - less) * math.sqrt(point.loss) + math.sqrt(of_rows)) ** 2
        elif rows.concordant and not rows.straightens:  # χ² bounds a Kullback–Leibler divergence
            moved = length + (1 - less) * math.sqrt(rows.sums[PEARSON])
            other = min(other, 1.5 * moved * moved + proof.dropped)
        if other < gap:
            other += fenchel_gap(penalty, K, x, proof.gradient, proof.error, less, proof.spare)
        if other < gap:
            gap, scale = other, less
    if gap < proof.gap:
        proof.gap, proof.scale = gap, scale
    return gap if gap == gap else math.inf
