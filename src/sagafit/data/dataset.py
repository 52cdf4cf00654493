"""Checked and encoded data, from which problems are posed."""

import contextlib
import copy
import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sagafit.data import frames, inputs
from sagafit.data.blocks import computed, take_rows
from sagafit.data.encoding import Each, Encoding
from sagafit.data.learning import features_of, is_plain, learnt
from sagafit.data.objective import Objective
from sagafit.data.table import Table
from sagafit.data.targets import Block, Rows, Targets
from sagafit.glm.design import Design
from sagafit.glm.problem import Problem
from sagafit.jit import Array, ThreadPool

_COPIED = 2**18  # entries of X


class Posed(NamedTuple):
    """A problem without a penalty, and what its weights added up to."""

    problem: Problem
    total_weight: float


class Data(ABC):
    objective: Objective
    encoding: Encoding | None
    targets: Targets
    pool: ThreadPool
    named: dict[str, Any]  # see `remembered`
    by_fold = False  # whether the encoding has means or knots, which a fold must learn for itself

    @property
    @abstractmethod
    def whole(self) -> list[Posed]:
        """A problem for each target, or for each class against the rest."""

    @abstractmethod
    def fold(
        self, shares: Array, pool: ThreadPool
    ) -> contextlib.AbstractContextManager[list[Posed]]:
        """The same, with each row's weight multiplied by its share. X is not copied."""

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """In memory, and in their order. Ask for them before fitting the whole."""

    @abstractmethod
    def product(self, rows: Array, columns: Array, w: Array) -> Array:
        """X[rows][:, columns]·w."""

    @abstractmethod
    def transposed_product(self, u: Array) -> Array:
        """Xᵀ·u."""

    @abstractmethod
    def _each(self, rows: Array) -> Each:
        """Over these rows of the tables that were encoded."""

    @abstractmethod
    def _encoded(self, encoding: Encoding) -> contextlib.AbstractContextManager["Data"]:
        """With another X, from the same tables."""

    def learnt_from(self, train: Array) -> contextlib.AbstractContextManager["Data"]:
        """For a fold: with the means and knots of these rows alone."""
        if not (self.by_fold and self.encoding):
            return contextlib.nullcontext(self)
        return self._encoded(self.encoding.relearnt(self._each(train)))

    def check_resumable(self) -> None:
        if not isinstance(self, LocalData):
            raise ValueError(
                "A fit on Dask depends on timing, so no checkpoint can resume it. Use warm_start."
            )

    def problems(self, objective: Objective) -> list[Problem]:
        """The whole, under a penalty."""
        return [
            objective.imposed(problem, objective.alpha(strength, total), self.encoding)
            for (problem, total), strength in zip(
                self.whole, objective.strengths(len(self.whole)), strict=True
            )
        ]


class LocalData(Data):
    def __init__(
        self,
        objective: Objective,
        X: Any,
        columns: Any,
        encoding: Encoding | None,
        pool: ThreadPool,
        named: dict[str, Any],
    ) -> None:
        y, sample_weight, offset = computed(*columns)
        self.named = named
        X = frames.opened(X) if frames.is_tabular(X) else X
        features = None if encoding else features_of(objective, X, named)
        if encoding is None and frames.is_tabular(X):
            if is_plain(objective, X):
                X, encoding = frames.numbers(X), plain_encoding(X)
            else:
                X = frames.as_table(X, features)
                encoding, self.by_fold = learnt(objective, lambda work: [work(X)], named)
                self.table: Table = X if self.by_fold else {}
        self.X = checked_matrix(X, encoding, Counter(), pool, scan=False)
        self.objective, self.encoding, self.pool = objective, encoding, pool
        weights = inputs.check_weights(sample_weight, self.X.shape[0])
        self.block = block = Block.of(objective, self.X, y, weights, offset, pool)
        totals = block.totals() if objective.classifies else None
        self.targets = Targets.of(objective, block.y.shape[1:], block.classes, totals)

    @functools.cached_property
    def whole(self) -> list[Posed]:
        return self._posed(self.block)

    @contextlib.contextmanager
    def fold(self, shares: Array, pool: ThreadPool) -> Iterator[list[Posed]]:
        matrix = self.block.matrix
        matrix = matrix if pool is matrix.pool else inputs.as_matrix(self.X, pool)
        yield self._posed(self.block._replace(matrix=matrix, weights=self.block.weights * shares))

    @functools.cached_property
    def rows(self) -> Rows:
        return self.targets.rows(self.block)

    def product(self, rows: Array, columns: Array, w: Array) -> Array:
        return product(self.X, rows, columns, w)

    def transposed_product(self, u: Array) -> Array:
        return self.block.matrix.transposed_times(np.ascontiguousarray(u))

    def _each(self, rows: Array) -> Each:
        table = take_rows(self.table, rows)
        return lambda work: [work(table)]

    def _encoded(self, encoding: Encoding) -> contextlib.AbstractContextManager[Data]:
        data = copy.copy(self)
        data.encoding, data.X = encoding, encoding.encode(self.table, Counter())
        data.block = self.block._replace(matrix=inputs.as_matrix(data.X, self.pool))
        vars(data).pop("whole", None)
        return contextlib.nullcontext(data)

    def _posed(self, block: Block) -> list[Posed]:
        weights = self.targets.weights(block)
        totals = [check_total(own.sum()) for own in weights]
        designs = [
            Design(block.matrix, own / total, bool(self.objective.fit_intercept))
            for own, total in zip(weights, totals, strict=True)
        ]
        try:
            inputs.check_moments(self.X, designs[0].mean_squares, ())
        except ValueError:  # naming every level is slow, so it waits for a fault
            if self.encoding:
                inputs.check_features(self.X, names=self.encoding.coefficient_names)
            raise
        problems = self.targets.problems(Problem, block, designs)
        return [Posed(problem, totals[k % len(totals)]) for k, problem in enumerate(problems)]


def product(X: Any, rows: Array, columns: Array, w: Array) -> Array:
    """X[rows][:, columns]·w, copying only a few rows at a time."""
    length = _COPIED * X.shape[0] // (X.size + 1) + 1
    if len(rows) > length:
        parts = np.split(rows, range(length, len(rows), length))
        return np.concatenate([product(X, some, columns, w) for some in parts])
    return (X[rows] if len(columns) == X.shape[1] else X[rows][:, columns]) @ w


def coefficient_names(encoding: Encoding | None, width: int) -> list[str]:
    return encoding.coefficient_names if encoding else [f"x{j}" for j in range(width)]


def plain_encoding(frame: Any) -> Encoding | None:
    """As in scikit-learn, columns whose labels are not text are known by their position."""
    labels = frames.labels(frame)
    if not any(isinstance(label, str) for label in labels):
        return None
    return Encoding.of_numbers(*frames.as_names(labels))


def checked_matrix(
    X: Any,
    encoding: Encoding | None,
    unseen: Counter[str] | None,
    pool: ThreadPool = inputs.ALONE,
    scan: bool = True,
) -> Any:
    """X as a model with this encoding reads it."""
    if not frames.is_tabular(X):
        if encoding and not encoding.numeric:
            raise ValueError(
                "The model has categorical columns or a formula, so X must be a data frame."
            )
        return inputs.check_features(X, pool, scan=scan)
    X = frames.opened(X)
    if encoding is None or (encoding.numeric and not encoding.fills and not plain_encoding(X)):
        encoding = Encoding.of_numbers(*frames.names(X))
    return encoding.encode(X, unseen, pool)


def check_total(total: Any) -> float:
    if not total > 0:
        raise ValueError("sample_weight is zero in every row: at least one must be positive.")
    return float(total)
