"""The client's handles on the blocks of a fit, and its rounds of tasks on them."""

import itertools
from collections.abc import Iterator
from typing import Any

from sagafit.distributed.dask import DaskWorkers
from sagafit.distributed.shard import Place, Reply, beside, on_block, on_rows, planned


class Shards:
    """The blocks of one fit, and where each was last seen."""

    def __init__(
        self, workers: DaskWorkers, blocks: list[Any], columns: list[Any], tau: int | None
    ) -> None:
        self.workers, self.tau, self.refilled, self.shuffled = workers, tau, 0, False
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
        return self._round(on_block, [(check, function, *arguments)] * len(self.parts))

    def of_rows(self, place: Place, function: Any, *arguments: Any) -> Iterator[Any]:
        return self.of_own_rows(place, function, [arguments] * len(self.parts))

    def of_own_rows(self, place: Place, function: Any, arguments: list[Any]) -> Iterator[Any]:
        """With arguments for each shard."""
        return self._round(on_rows, [(place, function, *own) for own in arguments])

    def submit(self, arguments: dict[int, tuple[Any, ...]]) -> list[Any]:
        """Like `of_rows`, on some shards and without waiting. Pass each reply to `receive`."""
        # Once Dask has copied a block, it may queue two passes on one worker while another idles.
        return [
            self.workers.submit(self.homes[shard], on_rows, *self.parts[shard], *own)
            for shard, own in arguments.items()
        ]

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

    def _round(self, task: Any, arguments: list[Any]) -> Iterator[Any]:
        workers = self.workers
        workers.traffic.rounds += 1
        calls = [(*part, *own) for part, own in zip(self.parts, arguments, strict=True)]
        started = workers.start_each(task, calls)
        for shard, reply in enumerate(workers.results(started)):
            yield self.receive(shard, reply)
