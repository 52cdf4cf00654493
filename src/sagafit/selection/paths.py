"""A model at each of many strengths of its penalty."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from sagafit.data.dataset import Data, Posed, coefficient_names
from sagafit.data.encoding import Encoding
from sagafit.data.objective import Objective, Options
from sagafit.glm.problem import Problem
from sagafit.glm.solve import largest_strength, solve
from sagafit.jit import Array
from sagafit.runs.plots import plot_path
from sagafit.runs.progress import Progress, counter
from sagafit.selection.points import joined
from sagafit.selection.resume import PathCheckpoint
from sagafit.theory.status import Status

_WEAKEST = 1e-15  # stands in when no penalty is needed to zero the model


@dataclass(frozen=True, repr=False)
class Path:
    """Fits from the strongest penalty to the weakest. Each array has a row for each.

    Attributes:
        alphas: The model's `alpha`. For a model with `C`, it is 1/(C·total weight).
        Cs: The model's `C`, or None if it has none.
        coefs: The coefficients, with an axis for classes or targets if there are several.
        intercepts: Likewise.
        objectives: The objective of each fit.
        gaps: Each one's duality gap, or NaN if it has none.
        statuses: Each one's status.
        names: Of the coefficients.
        iterations: Of each fit.
    """

    alphas: Array
    Cs: Array | None
    coefs: Array
    intercepts: Array
    objectives: Array
    gaps: Array
    statuses: list[Status]
    names: list[str]
    iterations: Array

    @property
    def nonzeros(self) -> Array:
        """How many coefficients of each fit are not zero."""
        return np.count_nonzero(self.coefs.reshape(len(self.coefs), -1), axis=1)

    def plot(self, axes: Any = None) -> Any:
        """Draw the coefficients against the penalty, and return the matplotlib axes."""
        curves = self.coefs.reshape(len(self.coefs), -1)
        names = self.names * (curves.shape[1] // len(self.names))
        if self.Cs is None:
            return plot_path(self.alphas, "alpha", curves, names, axes)
        return plot_path(self.Cs, "C", curves, names, axes)

    def __repr__(self) -> str:
        return (
            f"Path({len(self.alphas)} points, {self.statuses.count(Status.CERTIFIED)} certified, "
            f"alpha from {self.alphas[0]:.3g} to {self.alphas[-1]:.3g})"
        )


def penalised(objective: Objective) -> Objective:
    """With some strength, whatever it had, so that its encoding is that of a penalised model."""
    return replace(objective, strength=1.0)


def grid(
    posed: list[Posed],
    objective: Objective,
    encoding: Encoding | None,
    count: int,
    eps: Any,
    reach: float = math.inf,
) -> Array:
    """Strengths in the objective's own term, from the one that zeroes the model to `eps` of it.

    Without `eps` they end where the penalty is weak for every column, and at an alpha of at most
    `reach`. "auto" is scikit-learn's 1e-3, unless the columns' scales differ too much for that.
    """
    tops = [largest_strength(objective.imposed(problem, 1.0, encoding)) for problem, _ in posed]
    totals = [total for _, total in posed]
    top = max(_WEAKEST, *(a * (total / totals[0]) for a, total in zip(tops, totals, strict=True)))
    if eps in (None, "auto"):
        small, large = _scales(posed[0].problem, objective)
        usual = eps and objective.l1_ratio and large <= 100 * small
        eps = 1e-3 if usual else min(_weak(small, large, objective.l1_ratio, top), reach) / top
    return objective.strength_for(top * eps ** (np.arange(count) / max(count - 1, 1)), totals[0])


def _scales(problem: Problem, objective: Objective) -> tuple[float, float]:
    """Of the smallest column and of the largest, as the penalty sees them."""
    sizes, deviations = np.ones(1), problem.design.deviations
    if not objective.standardize and (varies := deviations > 0).any():
        # A sparse column is as large as its entries, however few they are.
        sizes = deviations[varies] / np.sqrt(problem.design.counts[varies] / problem.n)
    return sizes.min(), sizes.max()


def _weak(small: float, large: float, ratio: float, top: float) -> float:
    """The largest columns set `top`, but the smallest are the last that a penalty lets go."""
    # An l2 penalty zeroes nothing, so its grid starts far higher.
    of_top = 1e-3 * min(1, 10 * small / large) if ratio else 1e-7
    of_l2 = 1e-3 * small**2 / (1 - ratio) if ratio < 1 else math.inf
    return float(max(min(top * of_top, of_l2), top * 1e-30))


def strongest_first(objective: Objective, strengths: Array) -> Array:
    """The order in which to fit them."""
    return np.argsort(-objective.alpha(strengths, 1.0), kind="stable")


def follow(
    posed: list[Posed],
    objective: Objective,
    encoding: Encoding | None,
    strengths: Array,
    options: Options,
    count: Callable[[int], None],
    file: PathCheckpoint | None,
    first: int = 0,
) -> list[list[Any]]:
    """Each target's batches of fits, at falling strengths. `count` is told the size of each.

    In the checkpoint, these paths are numbered from `first`.
    """
    paths = []
    for number, (problem, total) in enumerate(posed, first):
        batches = list(file.paths.get(number, [])) if file else []
        done, start = (len(batches[0].x), batches[0].whole(-1)) if batches else (0, None)
        count(done)
        if done < len(strengths):
            unit, alphas = (
                objective.imposed(problem, 1.0, encoding),
                objective.alpha(strengths, total),
            )
            for batch in solve(unit, alphas[done:], options.tol, start=start, **options.of_solver):
                batches.append(batch)
                if file:
                    file.add(number, batch)
                count(len(batch))
        paths.append(batches)
    return paths


def path_of(
    data: Data,
    strengths: Any,
    eps: float | None,
    options: Options,
    progress: Progress | None,
    checkpoint: Any = None,
) -> Path:
    """`strengths` are a count, or values in the objective's own term."""
    objective, posed, file = data.objective, data.whole, None
    if isinstance(strengths, Integral):
        strengths = grid(posed, objective, data.encoding, int(strengths), eps)
    else:
        strengths = strengths[strongest_first(objective, strengths)]
    if checkpoint is not None:
        settings = {"grid": [strengths], "tol": [options.tol]}
        file = PathCheckpoint(checkpoint, "path", data, len(strengths), **settings)
    count, size = counter(progress, len(strengths) * len(posed)), posed[0].problem.shape[0]
    paths = follow(posed, objective, data.encoding, strengths, options, count, file)
    if file:
        file.save()
    points = joined(paths, size, dense=True)
    x = points.x[:, :, 0] if points.x.shape[2] == 1 else points.x.swapaxes(1, 2)
    has_c = objective.term == "C"
    return Path(
        objective.alpha(strengths, posed[0].total_weight) if has_c else strengths,
        strengths if has_c else None,
        x[..., :-1],
        x[..., -1],
        points.objectives,
        points.gaps,
        points.statuses,
        coefficient_names(data.encoding, size - 1),
        points.iterations,
    )
