"""A user's own sum on a cluster. Each pass is a round of tasks, one for each block."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sagafit.finite_sum.curvature import Request
from sagafit.finite_sum.oracle import Oracle
from sagafit.finite_sum.passes import Passes, Sample
from sagafit.jit import Array
from sagafit.theory.arguments import is_lazy

_UNEQUAL = "The collections in args must have the same rows in each block, but"


@dataclass
class _Block:
    """It lives on a worker. Its passes are only a cache, so it can be moved or rebuilt."""

    components: range
    n: int
    passes: Passes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Block, (self.components, self.n)


class SpreadPasses:
    """Dask collections in `args` are cut into blocks. Without any, every worker gets all `args`."""

    def __init__(self, oracle: Oracle, workers: Any) -> None:
        self.oracle, self.workers = oracle, workers
        self.parts: list[tuple[Any, ...]] = []  # handles on the problem, a `_Block` and its rows

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            self._spread()
            yield
        finally:
            self.workers.close()

    def gradient(self, sample: Sample, x: Array, metric: Array, count: Array) -> Any:
        return sum(self._round(count, Passes.gradient, sample, x, metric))

    def curvature(self, sample: Sample, request: Request, count: Array) -> Any:
        share = request._replace(work=request.work / len(self.parts))
        return sum(self._round(count, Passes.curvature, sample, share))

    def total_value(self, x: Array) -> float:
        return sum(self._round(np.zeros(1, int), _total_value, x))

    def signature(self, x: Array, count: Array) -> str:
        return hashlib.sha256("".join(self._round(count, _signature, x)).encode()).hexdigest()

    def culprit(self) -> str:
        return "A gradient"

    def _spread(self) -> None:
        oracle, workers, args, n = self.oracle, self.workers, self.oracle.args, self.oracle.n
        lazy = {k: arg for k, arg in enumerate(args) if is_lazy(arg)}
        cut = {}
        if lazy:
            oracle.remote = self
            (blocks,) = workers.compute(_blocks(lazy))
            lengths = list(workers.results(workers.start_each(_length, blocks)))
            if sum(lengths) != n:
                raise ValueError(f"The collections in args have {sum(lengths)} rows, but n is {n}.")
            # The indices are those of a block, so whatever has a row for each must be cut too.
            cut = {k: a for k, a in enumerate(args) if k not in lazy and _rows(a) == n}
            parts, edges = [], np.cumsum([0, *lengths])
            for own, start, stop in zip(blocks, edges, edges[1:], strict=False):
                more = [workers.share(getattr(a, "iloc", a)[start:stop]) for a in cut.values()]
                parts.append((range(stop - start), int(stop - start), *own, *more))
        else:
            edges = np.linspace(0, n, max(len(workers.places()), 1) + 1).astype(int)
            parts = [(range(*edges[k : k + 2]), n) for k in range(len(edges) - 1)]
        rest = tuple(None if k in lazy or k in cut else arg for k, arg in enumerate(args))
        shared = workers.share((replace(oracle.declared, args=rest), oracle.space, [*lazy, *cut]))
        parts, places = [part for part in parts if part[0]], workers.places() or [None]
        for k, part in enumerate(parts):
            block = workers.start(None if lazy else places[k % len(places)], _beside, *part)
            self.parts.append((shared, block, *part[2:]))
        oracle.first_call = n  # nothing is lost before the first round ends

    def _round(self, count: Array, *call: Any) -> Iterator[Any]:
        self.workers.traffic.rounds += 1
        started, errors = self.workers.start_each(_on_block, [(call, *p) for p in self.parts]), []
        for value, error, queries in self.workers.results(started):
            count[0] += queries
            errors += [error] if error else []
            yield from [] if errors else [value]
        if errors:
            raise errors[0]


def _blocks(lazy: dict[int, Any]) -> list[tuple[Any, ...]]:
    """The same rows of each collection."""
    arrays = [arg for arg in lazy.values() if getattr(arg, "chunks", None)]
    rows, columns = arrays[0].chunks[0] if arrays else (), []
    for k, arg in lazy.items():
        if getattr(arg, "chunks", None):
            movable = sum(arg.chunks[0]) == sum(rows)  # never if their lengths are unknown
            arg = arg.rechunk(
                dict.fromkeys(range(1, arg.ndim), -1) | ({0: rows} if movable else {})
            )
        elif not hasattr(arg, "npartitions"):
            raise TypeError(f"args[{k}] is lazy, but is not a Dask array or data frame with rows.")
        # Optimised apart, two collections could get other partitions.
        blocks = arg.to_delayed(optimize_graph=False)
        columns.append(blocks if isinstance(blocks, list) else list(blocks.ravel()))
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"{_UNEQUAL} they have {[len(blocks) for blocks in columns]} blocks.")
    return list(zip(*columns, strict=True))


def _rows(data: Any) -> int | None:
    return next(iter(getattr(data, "shape", ())), None)


def _length(*blocks: Any) -> int | None:
    if len(set(lengths := list(map(_rows, blocks)))) > 1:
        raise ValueError(f"{_UNEQUAL} one has {lengths}.")
    return lengths[0]


def _beside(components: range, n: int, *rows: Any) -> _Block:
    """It takes the rows, so that Dask puts it where they are."""
    return _Block(components, n)


def _on_block(call: tuple[Any, ...], shared: Any, block: _Block, *rows: Any) -> tuple[Any, ...]:
    (declared, space, places), count = shared, np.zeros(1, np.int64)
    try:
        if block.passes is None:
            args = dict(enumerate(declared.args)) | dict(zip(places, rows, strict=True))
            oracle = Oracle(replace(declared, n=block.n, args=tuple(args.values())), space)
            block.passes = Passes(oracle, 1, block.components)
        with np.errstate(over="ignore", invalid="ignore"):
            return call[0](block.passes, *call[1:], count), None, int(count[0])
    except Exception as error:
        return None, error, int(count[0])


def _total_value(passes: Passes, x: Array, count: Array) -> float:
    return passes.oracle.total_value(x)


def _signature(passes: Passes, x: Array, count: Array) -> str:
    return passes.oracle.signature(x, count)
