"""What lives on a worker: a block of rows, and all that was worked out from it.

That part is only a cache. A worker that lacks it builds it again, and reports the refill.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.jit import Array, Team

_POINTS_KEPT = 3


class Reply(NamedTuple):
    value: Any
    refilled: int  # rows whose slopes had to be computed again
    home: str  # the worker
    rebuilt: bool = False  # whether it had to build the shard again


@dataclass(frozen=True)
class ShardProblem(LinearProblem):
    """Some rows of a problem. Its weights and column statistics are those of the whole."""

    def columns(self, kept: Array) -> "ShardProblem":
        return replace(self, design=self.design.columns(kept))

    def penalty_value(self, x: Array) -> float:
        return 0.0  # the client adds it, once

    @functools.cached_property
    def _points(self) -> dict[bytes, Point]:
        return {}

    @functools.cached_property
    def refills(self) -> list[int]:
        return []

    def evaluate(self, x: Array) -> Point:
        point = self._points[x.tobytes()] = super().evaluate(x)
        for key in list(self._points)[:-_POINTS_KEPT]:
            del self._points[key]
        return point

    def here(self, point: Point) -> Point:
        if point.z is not None:
            return point
        key = point.x.tobytes()
        if key not in self._points:
            self.refills.append(self.n)
            return self.evaluate(np.array(point.x))
        self._points[key] = found = self._points.pop(key)
        return found


class Shard:
    """All that goes with a block of X: its targets, weights and offsets, and the `plan` that
    makes a problem of them. A copy starts with an empty cache."""

    def __init__(self, plan: Any, *columns: Any) -> None:
        self.plan, self.columns, self.lock = plan, columns, threading.Lock()
        self.block: Any = None
        self.problems: list[ShardProblem] = []
        self.restricted: tuple[Any, ShardProblem] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.plan, *self.columns)

    def checked(self, X: Any, check: Callable[..., Any]) -> Any:
        self.block = self.block or check(X, *self.columns)
        return self.block

    def problem(self, X: Any, target: int, kept: Array | None) -> ShardProblem:
        plan = self.plan
        self.problems = self.problems or plan.problems(self.checked(X, plan.check), ShardProblem)
        if kept is None:
            return self.problems[target]
        key = target, kept.tobytes()
        if self.restricted is None or self.restricted[0] != key:
            self.restricted = None  # before its successor takes memory
            self.restricted = key, self.problems[target].columns(kept)
        return self.restricted[1]


def beside(X: Any, *columns: Any) -> Shard:
    """A task that takes X only so as to run where X is."""
    return Shard(None, *columns)


def planned(X: Any, shard: Shard, plan: Any) -> Shard:
    """Each shard has its own copy of the plan, so that no worker's tasks need another worker."""
    new = Shard(plan, *shard.columns)
    new.block = shard.block
    return new


def on_block(
    X: Any, shard: Shard, check: Callable[..., Any], function: Any, *arguments: Any
) -> Reply:
    """A task: function(the checked block, *arguments)."""
    with shard.lock, Team(1):
        return Reply(function(shard.checked(X, check), *arguments), 0, _home())


def on_rows(X: Any, shard: Shard, target: int, kept: Any, function: Any, *arguments: Any) -> Reply:
    """A task: function(the shard's problem, *arguments)."""
    with shard.lock, Team(1), np.errstate(over="ignore", invalid="ignore"):
        rebuilt, rows = shard.block is None, shard.problem(X, target, kept)
        rows.refills.clear()
        return Reply(function(rows, *arguments), sum(rows.refills), _home(), rebuilt)


def _home() -> str:
    from distributed import get_worker

    return get_worker().address
