"""The augmented Lagrangian method, for the chains that increments cannot express.

Each link has a slack s ≥ 0 and a multiplier ρ·m, and a stage adds ρ/2·(above − below − s − m)².
Less ρ/2·m², that is zero where the slack is the link's rise. So a stage's lower bound is one of the
whole problem, and the gap is from there to the stage's point with its ties made exact.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse

from sagafit.glm import constants as limits
from sagafit.glm.problem import Problem
from sagafit.glm.reformulated.increments import Increments
from sagafit.glm.reformulated.problem import Reformulated
from sagafit.glm.rows import LOSS
from sagafit.glm.solvers.hessian import curvature_moments
from sagafit.glm.stages.loop import Inner, Stage
from sagafit.jit import Array
from sagafit.penalties import Regulariser
from sagafit.penalties.matrix import PenaltyMatrix
from sagafit.penalties.terms import L2, LOWER, UPPER
from sagafit.theory.status import Status

_LINK = np.array([-1.0, 1.0, -1.0])  # of below, above and the slack


def stages(increments: Increments, problem: Problem, x: Array, inner: Inner) -> Iterator[Stage]:
    job, penalty, size, links = inner.job, problem.penalty, len(x), increments.links
    problem.evaluate(x)
    yield Stage(x, problem.loss, float(problem.rows.sums[LOSS]))
    curvatures = (curvature_moments(problem)[1, :-1] + penalty.term(L2) + penalty.squares)[links]
    rho = limits.FIRST_STIFFNESS * (curvatures.min(axis=0) + (np.median(curvatures) or 1.0))
    stiffest, count = limits.STIFFEST / limits.FIRST_STIFFNESS * rho, len(rho)
    Q = scipy.sparse.kron(scipy.sparse.eye_array(count), np.outer(_LINK, _LINK), "csr")
    ties = PenaltyMatrix.of(Q, np.vstack([links, size + np.arange(count)]).T.ravel())
    matrices, rest = increments.matrices_at(penalty.strength), increments.penalty
    v, shift = increments.projected(x), np.zeros((size + count, x.shape[1]))
    least, idle = math.inf, 0
    while True:
        stiff = replace(ties, scales=np.repeat(np.sqrt(rho), 3))
        own = rest.at(penalty.strength)
        stage = Reformulated(problem, increments.sums, [*matrices, stiff], own, shift)
        fits = inner.solve(stage, v, job.tol / 4, job.cap, True)
        v, status = fits.whole(), fits.statuses[0]
        w = increments.sums(v)
        x = _tied(w[:size], links, w[size:], penalty)
        point = problem.evaluate(x)
        value = float(problem.rows.sums[LOSS])
        if status is Status.NO_OPTIMUM:
            yield Stage(x, problem.loss, value, None, status, fits.cause)
        lower = fits.objectives[0] - (rho @ shift[size:] ** 2).sum() / 2
        distance = max(point.objective - lower, 0.0)
        gap = float(np.fmin(distance + fits.gaps[0] + 2 * point.rounding, point.objective))
        goal, before = job.tol * min(point.objective, job.cap), least
        least, idle = (distance, 0) if distance < 0.8 * least else (least, idle + 1)
        if status is Status.STATIONARY and (distance <= goal or idle):
            yield Stage(x, problem.loss, value, None, status, "", fits.stationarity)
        done = gap <= goal and (distance <= goal / 100 or idle)
        ending = (
            Status.CERTIFIED if done else Status.STALLED if idle >= limits.IDLE_STAGES else None
        )
        yield Stage(x, problem.loss, value, gap, ending)
        multipliers = rho[:, None] * np.maximum(shift[size:] - (w[links[1]] - w[links[0]]), 0.0)
        if distance > before / limits.GOOD_STAGE:
            rho = np.minimum(limits.SHARPENING * rho, stiffest)
        shift = np.vstack([shift[:size], multipliers / rho[:, None]])


def _tied(x: Array, links: Array, slacks: Array, penalty: Regulariser) -> Array:
    """Each stretch of tight links takes one value: that of a member at zero or a bound, if any."""
    tight, x = slacks <= 1e-12 * abs(x[links[0]]), x.copy()
    lower, upper = (penalty.term(side)[:, None] for side in (LOWER, UPPER))
    order = np.flatnonzero(tight.any(axis=1))
    for source, target in ((0, 1), (1, 0)):
        for k in order[:: target - source]:
            j = links[target, k]
            held = (x[j] == 0) | (x[j] == lower[j]) | (x[j] == upper[j])
            x[j] = np.where(tight[k] & ~(held & (source == 0)), x[links[source, k]], x[j])
    return penalty.project(x)
