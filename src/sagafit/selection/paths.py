"""A model at each of many strengths of its penalty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from sagafit.data.dataset import Data, Posed, coefficient_names
from sagafit.data.encoding import Encoding
from sagafit.data.objective import Objective, Options
from sagafit.glm.problem import Problem
from sagafit.glm.solve import largest_strength, solve
from sagafit.jit import EPSILON, Array
from sagafit.penalties import Regulariser
from sagafit.penalties.terms import L2
from sagafit.runs.plots import plot_path
from sagafit.runs.progress import Progress, counter
from sagafit.selection.points import Points, joined
from sagafit.selection.relaxed import relaxed
from sagafit.selection.resume import PathCheckpoint
from sagafit.theory.arguments import is_lazy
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
        relaxed: With `relax`, the path of the relaxed fits for each gamma.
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
    relaxed: dict[float, "Path"] = field(default_factory=dict)
    _penalties: tuple[Regulariser, ...] = ()  # each target's at alpha 1, if its optimum is concave
    _apply: Any = None  # (a method of `Model`, the points, X, offset) gives its results

    @property
    def nonzeros(self) -> Array:
        """How many coefficients of each fit are not zero."""
        return np.count_nonzero(self.coefs.reshape(len(self.coefs), -1), axis=1)

    def at(self, alpha: Any = None, *, C: Any = None) -> "Path":
        """The path at one or more other strengths, each a linear blend of the two fits beside it.

        A blend is not a fit, so its status is "not certified". Its objective and its gap are upper
        bounds, which hold as the objective is convex in the coefficients and its optimum is concave
        in alpha. A strength may be beyond the first only if that has zeroed the model.

        Args:
            alpha: The strengths.
            C: The same as values of `C`, for a model that has it.
        """
        alphas, Cs = self._strengths(alpha, C)
        weaker = np.minimum(np.searchsorted(-self.alphas, -alphas), len(self.alphas) - 1)
        stronger = np.maximum(weaker - 1, 0)
        width = self.alphas[stronger] - self.alphas[weaker]
        share = (alphas - self.alphas[weaker]) / np.where(width > 0, width, np.inf)
        stronger = np.where(share > 0, stronger, weaker)

        def blend(values: Array) -> Array:
            own = share.reshape(-1, *[1] * (values.ndim - 1))
            return values[weaker] + own * (values[stronger] - values[weaker])

        sizes = self._penalty_values(np.append(stronger, weaker)).reshape(2, -1)
        excess = np.where(share > 0, share * (1 - share) * width * (sizes[1] - sizes[0]), 0.0)
        objectives = blend(self.objectives) + excess
        return replace(
            self,
            alphas=alphas,
            Cs=Cs,
            coefs=blend(self.coefs),
            intercepts=blend(self.intercepts),
            objectives=objectives,
            gaps=blend(self.gaps) + np.maximum(excess, 0) + 8 * EPSILON * objectives * (share > 0),
            statuses=[
                Status.NOT_CERTIFIED if own else self.statuses[k]
                for k, own in zip(weaker, share, strict=True)
            ],
            iterations=self.iterations[weaker] * (share == 0),
            relaxed={gamma: path.at(alphas) for gamma, path in self.relaxed.items()},
            _penalties=(),
        )

    def predict(self, X: Any, alpha: Any = None, *, C: Any = None, offset: Any = None) -> Any:
        """What the estimator would predict, with a first axis for strengths unless there is one.

        Args:
            X: As for the estimator's `predict`. On Dask, several strengths give a list.
            alpha: One strength or several, as for `at`. By default, those of the path.
            C: The same as values of `C`, for a model that has it.
            offset: As for the estimator's `predict`.
        """
        return self._applied("predictions", X, alpha, C, offset)

    def predict_proba(self, X: Any, alpha: Any = None, *, C: Any = None, offset: Any = None) -> Any:
        """A classifier's probabilities, with a column for each class.

        `X`, `alpha`, `C` and `offset` are as in `predict`.
        """
        return self._applied("probabilities", X, alpha, C, offset)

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

    def _x(self, k: int) -> Array:
        return np.vstack([np.atleast_2d(self.coefs[k]).T, self.intercepts[k]])

    def _applied(self, method: str, X: Any, alpha: Any, C: Any, offset: Any) -> Any:
        path = self if alpha is C is None else self.at(alpha, C=C)
        found = self._apply(method, map(path._x, range(len(path.alphas))), X, offset)
        if not (path is self or np.ndim(alpha) or np.ndim(C)):
            return found[0]
        return found if is_lazy(X) else np.stack(found)

    def _strengths(self, alpha: Any, C: Any) -> tuple[Array, Array | None]:
        if (alpha is None) == (C is None) or (C is not None and self.Cs is None):
            raise ValueError("Pass alpha, or else C if the model has it.")
        given = np.ravel(alpha if C is None else C).astype(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            product = math.nan if self.Cs is None else self.Cs[0] * self.alphas[0]
            other = product / given
        alphas, Cs = (given, other) if C is None else (other, given)
        nearest = self.alphas[abs(self.alphas - alphas[:, None]).argmin(axis=1)]
        alphas = np.where(abs(alphas - nearest) <= 1e-12 * nearest, nearest, alphas)
        empty = not self.coefs[0].any() or self._penalty_values(np.zeros(1, int))[0] == 0
        inside = (alphas >= self.alphas[-1]) & ((alphas <= self.alphas[0]) | empty)
        if (np.diff(self.alphas) > 0).any() or not inside.all():
            raise ValueError(
                f"The path's alphas fall from {self.alphas[0]:.6g} to {self.alphas[-1]:.6g}, so it "
                f"says nothing of {alphas[inside.argmin()]:.6g}. Fit one that reaches so far."
            )
        return alphas, None if self.Cs is None else Cs

    def _penalty_values(self, points: Array) -> Array:
        """At alpha 1. They are NaN if nothing follows from them."""
        if not self._penalties:
            return np.full(len(points), math.nan)
        parts = (np.hsplit(self._x(k), len(self._penalties)) for k in points)
        return np.array([sum(map(Regulariser.value, self._penalties, own)) for own in parts])


def penalised(objective: Objective) -> Objective:
    """With some strength, whatever it had, so that its encoding is that of a penalised model."""
    return replace(objective, strength=1.0, gamma=1.0, excluded=None)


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
        if objective.l2_matrix is not None:
            reach = min(reach, _weak_matrix(objective.imposed(posed[0].problem, 1.0, encoding)))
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


def _weak_matrix(unit: Problem) -> float:
    """A level's own rows must outweigh its neighbours, and the matrix may have any scale."""
    variances, squares = unit.design.deviations**2, unit.penalty.squares + unit.penalty.term(L2)
    both = (variances > 0) & (squares > 0)
    return 1e-2 * float(np.median(variances[both] / squares[both])) if both.any() else math.inf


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
    gammas: Sequence[float] = (),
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
    points, has_c = joined(paths, size, dense=True), objective.term == "C"
    alphas = objective.alpha(strengths, posed[0].total_weight) if has_c else strengths
    names = coefficient_names(data.encoding, size - 1)

    def as_path(own: Points) -> Path:
        x = own.x[:, :, 0] if own.x.shape[2] == 1 else own.x.swapaxes(1, 2)
        facts = own.objectives, own.gaps, own.statuses, names, own.iterations
        return Path(alphas, strengths if has_c else None, x[..., :-1], x[..., -1], *facts)

    units = (posed[0].total_weight / t if has_c else objective.alpha(1.0, t) for _, t in posed)
    penalties = tuple(
        objective.imposed(problem, unit, data.encoding).penalty
        for (problem, _), unit in zip(posed, units, strict=True)
    )
    weaker = relaxed(posed, objective, data.encoding, strengths, points, list(gammas), options)
    return replace(
        as_path(points),
        relaxed={
            gamma: as_path(joined([[own]], size, dense=True)) for gamma, own in weaker.items()
        },
        _penalties=() if objective.loss.estimates else penalties,
    )
