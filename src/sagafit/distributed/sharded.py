"""A linear problem whose rows are on a Dask cluster. The client holds only vectors like x."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from sagafit.distributed.dask import DaskWorkers
from sagafit.distributed.shard import Reply, beside, on_block, on_rows, planned
from sagafit.glm.linear import Design, LinearProblem, Point
from sagafit.glm.linear.objective import add_up
from sagafit.glm.matrix.outline import Outline
from sagafit.jit import Array

_ROUND = 8e6  # the work that a round's latency is worth, to each worker
_FETCHED_AT_ONCE = 8  # replies, so that the client's memory does not grow with the shards


class Shards:
    """The blocks of one fit, and where each was last seen."""

    def __init__(
        self, workers: DaskWorkers, blocks: list[Any], columns: list[Any], tau: int | None
    ) -> None:
        self.workers, self.tau, self.refilled, self.dealt = workers, tau, 0, False
        self._kept: list[Any] = [None]
        self.parts: list[tuple[Any, Any]]
        shards = workers.start_each(
            beside, [(X, *rest) for X, rest in zip(blocks, columns, strict=True)]
        )
        self.replace(list(zip(blocks, shards, strict=True)), [1] * len(blocks))

    def adopt(self, plan: Any) -> None:
        blocks, old = zip(*self.parts, strict=True)
        new = self.workers.start_each(planned, [(*part, plan) for part in self.parts])
        self.workers.release(list(old))
        self.parts = list(zip(blocks, new, strict=True))

    def replace(self, parts: list[tuple[Any, Any]], rows: list[int]) -> None:
        """Each part is a block of X and its `Shard`. Those without rows are left out."""
        self.parts, self.rows = list(itertools.compress(parts, rows)), list(filter(None, rows))
        self.homes: list[str | None] = [None] * len(self.parts)
        self.seconds = [0.0] * len(self.parts)  # that each one's last pass took

    def of_blocks(self, check: Any, function: Any, *arguments: Any) -> Iterator[Any]:
        return self._round(on_block, check, function, *arguments)

    def of_rows(
        self, target: int, kept: Array | None, function: Any, *arguments: Any
    ) -> Iterator[Any]:
        return self._round(on_rows, target, kept, function, *arguments)

    def submit(self, arguments: dict[int, tuple[Any, ...]]) -> list[Any]:
        """Like `of_rows`, on some shards and without waiting. Pass each reply to `receive`."""
        calls = [(*self.parts[shard], *own) for shard, own in arguments.items()]
        return list(
            map(self.workers.fetch, self.workers.start_each(on_rows, calls) if calls else [])
        )

    def shared(self, value: Any) -> Any:
        """A handle on a large argument. It is sent once, and kept until another takes its place."""
        if self._kept[0] is not value:
            self.workers.release(self._kept[1:])
            self._kept = [value, self.workers.share(value)]
        return self._kept[1]

    def receive(self, shard: int, reply: Reply) -> Any:
        known = self.homes[shard] is not None
        self.homes[shard], self.refilled = reply.home, self.refilled + reply.refilled
        self.workers.traffic.rebuilt += reply.rebuilt and known
        return reply.value

    def _round(self, task: Any, *arguments: Any) -> Iterator[Any]:
        workers = self.workers
        workers.traffic.rounds += 1
        started = workers.start_each(task, [(*part, *arguments) for part in self.parts])
        for first in range(0, len(started), _FETCHED_AT_ONCE):
            (fetched,) = workers.wait([workers.fetch(started[first : first + _FETCHED_AT_ONCE])])
            for shard, reply in enumerate(fetched.result(), first):
                yield self.receive(shard, reply)


class ShardedDesign(Design):
    def __init__(
        self,
        shards: Shards,
        matrix: Outline,
        fit_intercept: bool,
        moments: Array,
        kept: Array | None = None,
    ) -> None:
        super().__init__(cast(Any, matrix), np.empty(0), fit_intercept, moments)
        self.shards, self.kept = shards, kept

    def columns(self, kept: Array) -> "ShardedDesign":
        outline: Any = self.matrix
        moments = self.moments[:, kept]
        return ShardedDesign(
            self.shards, outline.of_columns(moments[0]), self.fit_intercept, moments, kept
        )

    @functools.cached_property
    def gram(self) -> Array:
        return add_up(self.shards.of_rows(0, self.kept, _gram))


@dataclass(frozen=True)
class ShardedProblem(LinearProblem):
    """`y` is empty, and so is `offset` but for one row if there are offsets."""

    design: ShardedDesign
    target: int = 0

    @property
    def pass_cost(self) -> float:
        return super().pass_cost + _ROUND * max(len(set(self.design.shards.homes)), 1)

    def columns(self, kept: Array) -> "ShardedProblem":
        return replace(self, design=self.design.columns(kept), penalty=self.penalty.columns(kept))

    def each(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        return self.design.shards.of_rows(self.target, self.design.kept, function, *arguments)

    def evaluate(self, x: Array) -> Point:
        loss, gradient, blur = self.total(_evaluate, x)
        nowhere: Any = None
        return Point(x, nowhere, nowhere, gradient, loss + self.penalty_value(x), blur)


def _gram(rows: LinearProblem) -> Array:
    return rows.design.gram


def _evaluate(rows: LinearProblem, x: Array) -> tuple[float, Array, float]:
    point = rows.evaluate(np.array(x))
    return point.objective, point.gradient, point.blur
