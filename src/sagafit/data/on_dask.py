"""From blocks on a cluster to sharded problems: a round for the targets, then one for X."""

import contextlib
import copy
import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.data import frames, inputs
from sagafit.data.blocks import row_blocks, row_count, take_rows
from sagafit.data.dataset import Data, Posed, check_total, checked_matrix, plain_encoding, product
from sagafit.data.encoding import Each, Encoding
from sagafit.data.learning import features_of, is_plain, learnt
from sagafit.data.objective import Objective
from sagafit.data.targets import UNPENALISED, Block, Rows, Targets
from sagafit.distributed.dask import DaskWorkers
from sagafit.distributed.sharded import ShardedDesign, ShardedProblem
from sagafit.distributed.shards import Shards
from sagafit.distributed.summary import MatrixSummary
from sagafit.glm.design import Design, describe
from sagafit.glm.matrix.base import MEAN, SQUARE, joint_moments
from sagafit.glm.problem import add_up
from sagafit.jit import Array, ThreadPool
from sagafit.losses.multi_task import MultiTask
from sagafit.theory.arguments import is_lazy


@dataclass(frozen=True)
class Whole:
    """What a worker needs to know of the whole, to make its block a part of it."""

    check: Any
    targets: Targets
    fit_intercept: bool
    rows: int
    totals: tuple[float, ...]  # of the weights of each design
    tables: tuple[Array, ...]  # of the columns of each

    def problems(self, block: Block, kind: Any) -> list[Any]:
        parts = zip(self.targets.weights(block), self.totals, self.tables, strict=True)
        designs = [
            Design(block.matrix, weights / total, self.fit_intercept, np.array(table), self.rows)
            for weights, total, table in parts
        ]
        return self.targets.problems(kind, block, designs)


class DaskData(Data):
    def __init__(
        self,
        objective: Objective,
        X: Any,
        columns: Any,
        encoding: Encoding | None,
        workers: DaskWorkers,
        tau: int | None,
        named: dict[str, Any],
    ) -> None:
        self.objective, self.workers, self.tau, self.pool = objective, workers, tau, inputs.ALONE
        X = frames.opened(X) if frames.is_tabular(X) and not is_lazy(X) else X
        if encoding is None and (features := features_of(objective, X, named)):
            X = frames.select(X, features)
        given = dict(zip(("y", "sample_weight", "offset"), columns, strict=True))
        blocks, others, _ = row_blocks(X, given, max(len(workers.places()), 1))
        self.blocks, self.others = workers.compute(blocks, others)
        self.encoding, self.named, self.has_offset = encoding, named, given["offset"] is not None
        self.tables: list[Any] = []  # the blocks before they were encoded, if folds need them
        if frames.is_tabular(X):
            self._encode(X._meta if is_lazy(X) else X)

        self.check = functools.partial(_check, objective)
        self.shards = Shards(workers, self.blocks, self.others, tau)
        summaries = list(self.shards.of_blocks(self.check, _summary))
        self.lengths = [summary[0].n if summary else 0 for summary in summaries]
        if not any(self.lengths):
            raise ValueError("X has 0 samples: every block is empty.")
        self.shards.replace(self.shards.parts, self.lengths)
        self.starts = np.cumsum([0, *self.lengths])
        matrices, shapes, labels, weights = zip(*filter(None, summaries), strict=True)
        self.matrix, classes, totals = add_up(matrices), None, np.concatenate(weights)
        check_total(totals.sum())
        if objective.classifies:
            classes, codes = inputs.check_labels(np.concatenate(labels), len(totals))
            totals = np.bincount(codes.astype(np.intp), totals)
        self.targets = Targets.of(objective, shapes[0], classes, totals)

    @functools.cached_property
    def whole(self) -> list[Posed]:
        self.workers.release(self.tables)  # the folds come first
        return self._posed(self.shards)

    @contextlib.contextmanager
    def fold(self, shares: Array, pool: ThreadPool) -> Iterator[list[Posed]]:
        # A fit may reshuffle its blocks and release them, so it gets handles of its own.
        blocks = self.workers.start_each(_same, [(block,) for block in self.blocks])
        parts = zip(self.others, np.split(shares, self.starts[1:-1]), strict=True)
        shards = Shards(self.workers, blocks, [(*rest, part) for rest, part in parts], self.tau)
        shards.replace(shards.parts, self.lengths)
        yield self._posed(shards)
        self.workers.release([future for part in shards.parts for future in part])

    @functools.cached_property
    def rows(self) -> Rows:
        parts = self.shards.of_blocks(self.check, self.targets.rows)
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def product(self, rows: Array, columns: Array, w: Array) -> Array:
        starts, out = self.starts, np.empty((len(rows), w.shape[1]))
        homes = np.searchsorted(starts, rows, "right") - 1
        tasks = [
            (self.blocks[k], rows[homes == k] - starts[k], columns, w) for k in np.unique(homes)
        ]
        out[np.argsort(homes, kind="stable")] = np.concatenate(self._gathered(_product, tasks))
        return out

    def transposed_product(self, u: Array) -> Array:
        parts = zip(self.blocks, np.split(u, self.starts[1:-1]), strict=True)
        return np.sum(self._gathered(_transposed_product, [p for p in parts if len(p[1])]), axis=0)

    def _each(self, rows: Array) -> Each:
        homes = np.searchsorted(self.starts, rows, "right") - 1
        parts = [(self.tables[k], rows[homes == k] - self.starts[k]) for k in np.unique(homes)]
        return lambda work: self._gathered(_on_rows, [(work, *part) for part in parts])

    @contextlib.contextmanager
    def _encoded(self, encoding: Encoding) -> Iterator[Data]:
        data, tasks = copy.copy(self), [(table, encoding) for table in self.tables]
        data.encoding, data.blocks = encoding, self.workers.start_each(_encoded, tasks)
        yield data
        self.workers.release(data.blocks)

    def _encode(self, sample: Any) -> None:
        if self.encoding is None and is_plain(self.objective, sample):
            self.encoding = plain_encoding(sample)
        elif self.encoding is None:
            self._convert(frames.as_table)
            tasks = [(table,) for table in self.blocks]
            self.encoding, self.by_fold = learnt(
                self.objective, lambda work: self._gathered(work, tasks), self.named
            )
        self.tables = self.blocks if self.by_fold else []
        self._convert(_encoded, self.encoding)

    def _convert(self, function: Any, *arguments: Any) -> None:
        raw = self.blocks
        self.blocks = self.workers.start_each(function, [(block, *arguments) for block in raw])
        if raw is not self.tables:
            self.workers.release(raw)

    def _gathered(self, function: Any, argument_lists: list[tuple[Any, ...]]) -> list[Any]:
        workers = self.workers
        (done,) = workers.wait([workers.fetch(workers.start_each(function, argument_lists))])
        return done.result()

    def _posed(self, shards: Shards) -> list[Posed]:
        targets, intercept, n = self.targets, bool(self.objective.fit_intercept), self.matrix.n
        count = 1 if targets.factors is None else len(targets.factors)
        totals, tables = zip(*(self._described(shards, k) for k in range(count)), strict=True)
        shards.adopt(Whole(self.check, targets, intercept, n, totals, tables))
        designs = [ShardedDesign(shards, self.matrix, intercept, table) for table in tables]
        offsets = self.has_offset or isinstance(targets.loss, MultiTask)
        shared = np.empty(0), np.empty((int(offsets), targets.loss.width)), targets.loss
        return [
            Posed(ShardedProblem(k, designs[k % count], *shared, UNPENALISED), totals[k % count])
            for k in range(targets.count)
        ]

    def _described(self, shards: Shards, k: int) -> tuple[float, Array]:
        """The total of design k's weights, and its table of columns."""
        total = 0.0

        def moments_about(centre: Array | None) -> Array:
            nonlocal total
            parts = shards.of_blocks(self.check, _sums, self.targets, k, centre)
            total, moments = functools.reduce(
                lambda a, b: (a[0] + b[0], joint_moments(a[1], b[1])), parts
            )
            moments = np.array(moments)
            moments[[MEAN, SQUARE]] /= check_total(total)
            return moments

        table = describe(moments_about, self.matrix.n, bool(self.objective.fit_intercept))
        return total, table


def _same(X: Any) -> Any:
    return X


def _product(X: Any, *arguments: Any) -> Array:
    return product(inputs.check_features(X), *arguments)


def _transposed_product(X: Any, u: Array) -> Array:
    matrix = inputs.as_matrix(inputs.check_features(X), inputs.ALONE)
    return matrix.transposed_times(np.array(u, order="C"))


def _on_rows(work: Any, table: Any, rows: Array) -> Any:
    return work(take_rows(table, rows))


def _encoded(X: Any, encoding: Encoding | None) -> Any:
    return checked_matrix(X, encoding, Counter()) if row_count(X) else np.empty((0, 0))


def _check(
    objective: Objective, X: Any, y: Any, sample_weight: Any, offset: Any, shares: Any = 1.0
) -> Block | None:
    n = row_count(X)
    for name, column in {"y": y, "sample_weight": sample_weight, "offset": offset}.items():
        if np.ndim(column) and len(column) != n:
            raise ValueError(
                f"Partitions are paired in order, but one has {n} rows of X and {len(column)} of "
                f"{name}. Take both from one data frame, or pass {name} as an array."
            )
    if n == 0:
        return None
    weights = inputs.check_weights(sample_weight, n, in_part=True) * shares
    return Block.of(objective, inputs.check_features(X), y, weights, offset, inputs.ALONE)


def _summary(block: Block | None) -> tuple[Any, ...] | None:
    if block is None:
        return None
    return MatrixSummary.of(block.matrix), block.y.shape[1:], block.classes, block.totals()


def _sums(block: Block, targets: Targets, k: int, centre: Array | None) -> tuple[float, Array]:
    weights = np.ascontiguousarray(targets.weights(block)[k])
    centre = None if centre is None else np.array(centre)  # Dask's copy may be read-only
    return float(weights.sum()), block.matrix.moments(weights, centre)
