"""Cross-validation along paths. A fold is the whole data with no weight on the held-out rows."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from sagafit.data.dataset import Data, LocalData, Posed
from sagafit.data.objective import Objective, Options
from sagafit.glm.rows import EVALUATE, LOSS
from sagafit.jit import Array, ThreadPool
from sagafit.runs.plots import plot_validation
from sagafit.runs.progress import Progress, counter
from sagafit.selection.paths import follow, grid, strongest_first
from sagafit.selection.points import Points, joined
from sagafit.selection.relaxed import relaxed
from sagafit.selection.resume import PathCheckpoint
from sagafit.selection.scores import HeldOut, Score
from sagafit.theory.status import Status

Split = tuple[Array, Array]  # the rows to fit, and those to score

_IN_CACHE, _IN_MESSAGE = 2**16, 2**21  # predictions that are scored at once: here, and on a cluster
_WORTH_THREADS = 250_000  # entries read; below that, folds would only queue for the interpreter
_GRAM_PASSES = 10  # about what a whole path of least squares costs


@dataclass(frozen=True, repr=False)
class Validation:
    """What cross-validation found. Its arrays go by l1 ratio, then strength, then fold.

    Attributes:
        term: "alpha" or "C".
        l1_ratios: Those that were tried.
        strengths: The values of `term` that were tried.
        scores: On the held-out rows. Higher is better.
        certified: Whether each fit was.
        iterations: Of each fit.
        chosen: The indices of the l1 ratio and the strength that the rule chose.
        lacking: The folds whose training rows lack a class.
        gamma: The share of the penalty in these fits. It is 1 unless they are relaxed.
        relaxed: With `relax`, what was found for each gamma.
    """

    term: str
    l1_ratios: list[float]
    strengths: Array
    scores: Array
    certified: Array
    iterations: Array
    chosen: tuple[int, int] = (0, 0)
    lacking: tuple[int, ...] = ()
    gamma: float = 1.0
    relaxed: dict[float, "Validation"] = field(default_factory=dict)
    paths: dict[tuple[int, int], tuple[Points, Array]] = field(default_factory=dict)

    def point(self, ratio: int, k: int, fold: int) -> Array:
        """The x of one fit. A path is kept as it was fitted, with each strength's place in it."""
        points, places = self.paths[ratio, fold]
        return points.whole(places[k])

    @functools.cached_property
    def counted(self) -> Array:
        """The folds that count: not those that lack a class to fit, or that nothing can score."""
        folds = np.flatnonzero(~np.isnan(self.scores).all(axis=(0, 1)))
        sound = np.setdiff1d(folds, self.lacking) if self.lacking else folds
        return next(some for some in (sound, folds, np.arange(1)) if len(some))

    @property
    def means(self) -> Array:
        """The mean score over those folds."""
        return self.scores.take(self.counted, axis=2).mean(axis=2)

    @property
    def errors(self) -> Array:
        """The standard error of that mean."""
        folds = self.counted
        with np.errstate(invalid="ignore"):  # a score may be infinite
            return self.scores[:, :, folds].std(axis=2) / np.sqrt(max(len(folds) - 1, 1))

    def choose(self, rule: str) -> "Validation":
        """By "min", the best mean; by "1se", the strongest penalty within its standard error."""
        if self.relaxed:
            best = max(self.relaxed.values(), key=lambda own: np.fmax(own.means, -np.inf).max())
            light = {gamma: replace(own, paths={}) for gamma, own in self.relaxed.items()}
            return replace(best.choose(rule), relaxed=light)
        means = np.fmax(self.means, -np.inf)
        if means.max() == -np.inf:
            raise ValueError(
                "Every strength has a fold whose score is NaN or infinite. If a class is too rare "
                "to be in each fold, use fewer folds or another scoring."
            )
        k, ratio = divmod(int(means.T.argmax()), len(means))
        if rule == "1se":
            near = np.flatnonzero(means[ratio] >= means[ratio, k] - self.errors[ratio, k])
            k = int(
                near[(np.argmin if self.term == "C" else np.argmax)(self.strengths[ratio, near])]
            )
        return replace(self, chosen=(ratio, k))

    def applied(self, objective: Objective) -> Objective:
        """With the chosen strength and l1 ratio."""
        strength, ratio = float(self.strengths[self.chosen]), self.l1_ratios[self.chosen[0]]
        return replace(objective, strength=strength, l1_ratio=ratio)

    def start(self) -> Array:
        """For the last fit. The median of the folds' points keeps their zeros."""
        points = np.sort([self.point(*self.chosen, k) for k in self.counted], axis=0)
        return points[len(points) // 2]

    def plot(self, axes: Any = None) -> Any:
        """Draw the mean score against the penalty, and return the matplotlib axes."""
        curves = zip(self.strengths, self.means, self.errors, strict=True)
        names = (f"l1_ratio={ratio:g}" for ratio in self.l1_ratios)
        chosen = self.strengths[self.chosen]
        return plot_validation(dict(zip(names, curves, strict=True)), self.term, chosen, axes)

    def __repr__(self) -> str:
        return (
            f"Validation({self.term}={self.strengths[self.chosen]:.4g}, "
            f"score={self.means[self.chosen]:.4g} ± {self.errors[self.chosen]:.2g})"
        )


def random_splits(data: Data, folds: int, seed: int) -> list[Split]:
    """Each class is spread evenly over the folds."""
    y = data.rows.y
    if not 2 <= folds <= len(y):
        raise ValueError(f"There must be from 2 to {len(y)} folds (the rows), not {folds}.")
    order = np.random.default_rng(seed).permutation(len(y))
    if data.objective.classifies:
        order = order[np.argsort(y[order], kind="stable")]
    fold_of = np.empty(len(y), int)
    fold_of[order] = np.arange(len(y)) % folds
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(folds)]


def grids(
    data: Data, l1_ratios: list[float], strengths: Any, eps: Any, reach: float = math.inf
) -> Array:
    """The strengths for each l1 ratio: the given ones, or so many from the whole data."""
    if not isinstance(strengths, Integral):
        return np.tile(np.asarray(strengths, float), (len(l1_ratios), 1))
    # On a cluster, a fit of the whole may reshuffle the blocks that the folds need.
    local, ones = isinstance(data, LocalData), np.ones(len(data.rows.y))
    with contextlib.nullcontext(data.whole) if local else data.fold(ones, data.pool) as posed:
        objectives = (replace(data.objective, l1_ratio=ratio) for ratio in l1_ratios)
        return np.array(
            [grid(posed, o, data.encoding, int(strengths), eps, reach) for o in objectives]
        )


def validate(
    data: Data,
    l1_ratios: list[float],
    strengths: Array,
    splits: list[Split],
    scorer: Score,
    options: Options,
    progress: Progress | None = None,
    checkpoint: Any = None,
    gammas: Sequence[float] = (),
) -> Validation:
    """Fit and score each l1 ratio's row of `strengths` on each split, and relax by each gamma."""
    splits = [_checked(split, data.rows.weights) for split in splits]
    if not splits:
        raise ValueError("cv gives no splits.")
    term, shape = "C" if data.objective.term == "C" else "alpha", (*strengths.shape, len(splits))
    found = Validation(
        term, l1_ratios, strengths, np.empty(shape), np.empty(shape, bool), np.empty(shape, int)
    )
    if data.objective.classifies:
        y, weights = data.rows.y.astype(np.intp), data.rows.weights
        counts = [np.count_nonzero(np.bincount(y[train], weights[train])) for train, _ in splits]
        lacking = np.flatnonzero(np.less(counts, np.count_nonzero(np.bincount(y, weights))))
        found = replace(found, lacking=tuple(lacking.tolist()))
    for gamma in gammas:
        arrays: Any = {n: getattr(found, n).copy() for n in ("scores", "certified", "iterations")}
        found.relaxed[gamma] = replace(found, gamma=gamma, relaxed={}, paths={}, **arrays)
    count, file = counter(progress, found.scores.size * data.targets.count), None
    if checkpoint is not None:
        settings: Any = {"grid": [l1_ratios, strengths], "tol": [options.tol]}
        rows = [train for train, _ in splits]
        file = PathCheckpoint(checkpoint, "folds", data, shape[1], splitting=rows, **settings)
    folds = _Folds(data, splits, scorer, options, count, file, found)
    passes = min(strengths.size, _GRAM_PASSES) if data.targets.loss.quadratic else strengths.size
    parallel = isinstance(data, LocalData) and passes * data.block.matrix.stored >= _WORTH_THREADS
    together = data.pool.size if parallel else 1
    for first in range(0, len(splits), together):
        folds.side_by_side(range(len(splits))[first : first + together])
    if file:
        file.save()
    return found


@dataclass
class _Folds:
    """Fills in `found`. Each fold writes only its own entries."""

    data: Data
    splits: list[Split]
    scorer: Score
    options: Options
    count: Callable[[int], None]
    file: PathCheckpoint | None
    found: Validation

    def side_by_side(self, folds: range) -> None:
        """They share the threads equally. An error in one, or Ctrl-C, ends them all."""
        pool = self.data.pool
        if len(folds) == 1:
            return self._run(folds[0], pool)
        shares = [ThreadPool(pool.size // len(folds)) for _ in folds]

        def together(task: Callable[..., Any], *arguments: Any) -> None:
            try:
                with contextlib.suppress(CancelledError):
                    task(*arguments)
            except BaseException:
                for share in shares:
                    share.cancelled = True
                raise

        def run(fold: int, share: ThreadPool) -> None:
            with share:
                together(self._run, fold, share)

        together(pool.each, run, zip(folds, shares, strict=True))

    def _run(self, fold: int, pool: ThreadPool) -> None:
        def count(more: int) -> None:
            pool.check()
            self.count(more)

        found, (train, test) = self.found, self.splits[fold]
        shares = np.bincount(train, minlength=len(self.data.rows.y))
        with self.data.learnt_from(train) as data, data.fold(shares, pool) as posed:
            for ratio, strengths in enumerate(found.strengths):
                objective = replace(data.objective, l1_ratio=found.l1_ratios[ratio])
                order = strongest_first(objective, strengths)
                first = (fold * len(found.strengths) + ratio) * len(posed)
                how = self.options, count, self.file, first
                paths = follow(posed, objective, data.encoding, strengths[order], *how)
                points, at = joined(paths, posed[0].problem.shape[0]), (ratio, order, fold)
                path = posed, objective, data.encoding, strengths[order], points
                weaker = relaxed(*path, list(found.relaxed), self.options)
                for gamma, fits in (weaker or {1.0: points}).items():
                    own, held = found.relaxed.get(gamma, found), _held_out(data, fits, test)
                    own.paths[ratio, fold] = fits, order.argsort()
                    own.certified[at], own.iterations[at] = fits.certified, fits.iterations
                    if posed[0].problem.coupled:
                        both = data.fold(shares + np.bincount(test, minlength=len(shares)), pool)
                        added = functools.partial(_added_loss, posed[0], both, fits)
                        held = held._replace(added_loss=added)
                    with np.errstate(over="ignore", invalid="ignore"):
                        own.scores[at] = self.scorer(held)
                    if gamma == 0:  # what has no optimum is no candidate
                        lost = [status is Status.NO_OPTIMUM for status in fits.statuses]
                        own.scores[ratio, order[lost], fold] = -np.inf


def _added_loss(train: Posed, with_held_out: Any, points: Points) -> Array:
    """Verweij and van Houwelingen's score, which needs no risk set of held-out rows alone."""

    def losses(problem: Any, total_weight: float) -> Array:
        if len(points.used) < problem.shape[0]:
            problem = problem.only(points.used[:-1])
        return total_weight * np.array([problem.rows.run(EVALUATE, x)[1][LOSS] for x in points.x])

    with with_held_out as (both,):
        return losses(*both) - losses(*train)


def _held_out(data: Data, points: Points, test: Array) -> HeldOut:
    """One product serves many points."""
    rows, columns = data.rows.take(test), points.used[:-1]
    x = np.ascontiguousarray(points.x.swapaxes(0, 1))

    def predictions(some: slice, models: slice) -> Array:
        own = x[:, models]
        z = data.product(test[some], columns, own.reshape(len(own), -1)[:-1])
        z = z.reshape(-1, *own.shape[1:])
        z += own[-1]
        if len(rows.offset):
            z += rows.offset[some, None]
        return z

    # Each product also takes some work for every column of X.
    room = _IN_CACHE if isinstance(data, LocalData) else _IN_MESSAGE
    at_once = room // x[0].size + int(points.used[-1]) // 16 + 1
    return HeldOut(data.targets, test, rows, len(points.x), points.whole, predictions, at_once)


def _checked(split: Split, weights: Array) -> Split:
    train, test = (np.arange(len(weights))[np.asarray(rows)] for rows in split)
    if not (weights[train].any() and weights[test].any()):
        raise ValueError("A fold has no weight in its training rows, or in its held-out rows.")
    return train, test
