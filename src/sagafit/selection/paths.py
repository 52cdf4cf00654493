"""A model at each of many strengths of its penalty."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from sagafit.data.dataset import Data, Posed, coefficient_names
from sagafit.data.encoding import Encoding
from sagafit.data.objective import Objective, Options
from sagafit.glm.linear import LinearProblem
from sagafit.glm.solve.path import largest_strength, trace
from sagafit.jit import Array
from sagafit.runs.plots import plot_path
from sagafit.runs.progress import Progress
from sagafit.runs.result import Result, combine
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
    """

    alphas: Array
    Cs: Array | None
    coefs: Array
    intercepts: Array
    objectives: Array
    gaps: Array
    statuses: list[Status]
    names: list[str]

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
    return objective.strength_for(top * np.geomspace(1, eps, count), totals[0])


def _scales(problem: LinearProblem, objective: Objective) -> tuple[float, float]:
    """Of the smallest column and of the largest, as the penalty sees them."""
    sizes, shares = np.ones(1), problem.design.counts / problem.n
    if not objective.standardize and shares.any():
        # A sparse column is as large as its entries, however few they are.
        sizes = problem.deviations[shares > 0] / np.sqrt(shares[shares > 0])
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
) -> Iterator[Result]:
    """The fit at each strength, from the strongest."""
    traces = [
        trace(
            objective.imposed(problem, 1.0, encoding),
            objective.alpha(strengths, total),
            tol=options.tol,
            solver=options.solver,
            max_iter=options.max_iter,
            seed=options.seed,
        )
        for problem, total in posed
    ]
    return (combine(list(results)) for results in zip(*traces, strict=True))


def path_of(
    data: Data, strengths: Any, eps: float | None, options: Options, progress: Progress | None
) -> Path:
    """`strengths` are a count, or values in the objective's own term."""
    objective, (problem, total) = data.objective, data.whole[0]
    if isinstance(strengths, Integral):
        strengths = grid(data.whole, objective, data.encoding, int(strengths), eps)
    strengths = strengths[strongest_first(objective, strengths)]
    count, width, outputs = len(strengths), problem.shape[0] - 1, problem.shape[1] * len(data.whole)
    shape = (count, outputs) if outputs > 1 else (count,)
    coefs, intercepts, facts = np.empty((*shape, width)), np.empty(shape), []
    for k, result in enumerate(follow(data.whole, objective, data.encoding, strengths, options)):
        coefs[k], intercepts[k] = result.x[:-1].T, result.x[-1]
        facts.append((result.objective, result.gap, result.status))
        if progress:
            progress(k + 1, count)
    objectives, gaps, statuses = zip(*facts, strict=True)
    has_c = objective.term == "C"
    return Path(
        objective.alpha(strengths, total) if has_c else strengths,
        strengths if has_c else None,
        coefs,
        intercepts,
        np.array(objectives),
        np.array(gaps, float),
        list(statuses),
        coefficient_names(data.encoding, width),
    )
