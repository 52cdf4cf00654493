"""The relaxed lasso (Meinshausen 2007): a fit's columns again, under gamma times its penalty.

Unlike a blend of two fits, that is the optimum of an objective, so it has a certificate.
"""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.data.dataset import Posed
from sagafit.data.encoding import Encoding
from sagafit.data.objective import Objective, Options
from sagafit.glm.problem import Problem
from sagafit.glm.solve import solve
from sagafit.jit import Array
from sagafit.selection.points import Points, joined

GAMMAS = (1.0, 0.75, 0.5, 0.25, 0.0)  # as in glmnet


def gammas_of(relax: Any, l1_ratios: list[float]) -> list[float]:
    """Falling, from the parameter `relax`."""
    if isinstance(relax, bool | np.bool_):
        relax = GAMMAS if relax else ()
    if np.size(relax) and not any(l1_ratios):
        raise ValueError("relax refits the columns that an l1 term chose, so it needs one.")
    return sorted(set(np.ravel(relax).astype(float).tolist()), reverse=True)


def relaxed(
    posed: list[Posed],
    objective: Objective,
    encoding: Encoding | None,
    strengths: Array,
    points: Points,
    gammas: list[float],
    options: Options,
) -> dict[float, Points]:
    """For each gamma, from the `points` at these falling strengths."""
    found = {1.0: points} if 1 in gammas else {}
    if not (gammas := [gamma for gamma in gammas if gamma < 1]):
        return found
    size, K = posed[0].problem.shape
    chosen: Any = points.x[:, :-1].any(axis=2)
    ends = [0, *np.flatnonzero((chosen[1:] != chosen[:-1]).any(axis=1)) + 1, len(chosen)]
    paths: list[list[list[Points]]] = [[[] for _ in posed] for _ in gammas]
    for target, (problem, total) in enumerate(posed):
        unit, alphas = objective.imposed(problem, 1.0, encoding), objective.alpha(strengths, total)
        for first, stop in itertools.pairwise(ends):  # points with the same columns share a path
            used = points.used[np.append(chosen[first], True)]
            start = points.whole(first)[:, target * K : (target + 1) * K]
            weaker, places = np.unique(-np.outer(gammas, alphas[first:stop]), return_inverse=True)
            fits = _restricted(unit, used, -weaker, start, options)
            for path, own in zip(paths, places.reshape(len(gammas), -1), strict=True):
                facts: Any = *(a[own] for a in fits[1:-1]), [fits.statuses[k] for k in own]
                path[target].append(Points(fits.used, *facts))
    return found | {gamma: joined(path, size) for gamma, path in zip(gammas, paths, strict=True)}


def _restricted(
    unit: Problem, used: Array, alphas: Array, start: Array, options: Options
) -> Points:
    """A problem needs a column, so an empty model gets one that is held at zero."""
    if len(used) > 1:
        part = unit.columns(used[:-1])
    else:
        used, part = np.append(0, used), unit.columns(np.zeros(1, int))
        part = part.under(part.penalty.without(used[:1]))
    batches = solve(part, alphas, options.tol, start=start[used], **options.of_solver)
    return joined([list(batches)], len(used), dense=True)._replace(used=used)


def relaxed_objective(objective: Objective, gamma: float, coef: Array) -> Objective:
    """Of the relaxed fit, from that which gave these coefficients."""
    return replace(objective, gamma=gamma, excluded=np.flatnonzero(~coef.any(axis=1)))
