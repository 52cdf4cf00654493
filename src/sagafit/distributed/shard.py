"""What lives on a worker: a block of rows, and all that was worked out from it.

That part is only a cache. A worker that lacks it builds it again, and reports the refill.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm.problem import Problem
from sagafit.glm.rows import EVALUATE
from sagafit.jit import Array, ThreadPool


class Reply(NamedTuple):
    value: Any
    refilled: int  # rows whose slopes had to be computed again
    home: str  # the worker
    rebuilt: bool = False  # whether it had to build the shard again


class Request(NamedTuple):
    """A pass over the rows."""

    fields: dict[str, Any]  # of `Rows`. No two passes have the same serial number.
    by: Array
    size: int  # of its product


class Change(NamedTuple):
    """The arguments of `Problem.with_loss`."""

    key: str
    loss: Any
    x: Array | None


class Place(NamedTuple):
    """Which of a shard's problems a task is for."""

    target: int
    kept: Array | None  # the columns, unless it has them all
    evaluation: Request | None  # the last, whose slopes the task may need
    changes: tuple[Change, ...] = ()  # in order, so that a worker can make them again


class ShardProblem(Problem):
    """Some rows of a problem. Its weights and column statistics are those of the whole."""

    evaluated = -1  # the serial number of the last evaluation
    unrestricted: Problem  # with all columns

    def serve(self, request: Request) -> tuple[Array, Array]:
        """These rows' part of the product, and of the sums."""
        rows, out = self.rows, np.empty(request.size)
        for name, value in request.fields.items():
            setattr(rows, name, value)
        rows.gather(np.array(request.by), out)
        if rows.task == EVALUATE:
            self.evaluated = rows.serial
        return out, np.array(rows.tally if rows.task else rows.sums)


class Shard:
    """All that goes with a block of X: its targets, weights and offsets, and the `plan` that
    makes a problem of them. A copy starts with an empty cache."""

    def __init__(self, plan: Any, *columns: Any) -> None:
        self.plan, self.columns, self.lock = plan, columns, threading.Lock()
        self.block: Any = None
        self.problems: list[ShardProblem] = []
        self.changed: tuple[list[str], ShardProblem] | None = None
        self.restricted: tuple[Any, ShardProblem] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.plan, *self.columns)

    def checked(self, X: Any, check: Callable[..., Any]) -> Any:
        self.block = self.block or check(X, *self.columns)
        return self.block

    def problem(self, X: Any, place: Place) -> ShardProblem:
        plan, (target, kept, _, changes) = self.plan, place
        self.problems = self.problems or plan.problems(self.checked(X, plan.check), ShardProblem)
        whole = self._changed(self.problems[target], changes)
        if kept is None:
            return whole
        key = target, kept.tobytes(), [change.key for change in changes]
        if self.restricted is None or self.restricted[0] != key:
            self.restricted = None  # before its successor takes memory
            part = whole.columns(kept)
            part.evaluated, part.unrestricted = -1, whole
            self.restricted = key, part
        return self.restricted[1]

    def _changed(self, problem: ShardProblem, changes: tuple[Change, ...]) -> ShardProblem:
        keys = [change.key for change in changes]
        done: list[Any] = []
        if self.changed and self.changed[0] == keys[: len(self.changed[0])]:
            done, problem = self.changed
        for _, loss, x in changes[len(done) :]:
            problem = problem.with_loss(loss, x)
            problem.evaluated, self.changed = -1, (keys, problem)
        return problem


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
    with shard.lock, ThreadPool(1):
        return Reply(function(shard.checked(X, check), *arguments), 0, _home())


def on_rows(X: Any, shard: Shard, place: Place, function: Any, *arguments: Any) -> Reply:
    """A task: function(the shard's problem, *arguments), once its rows hold the last evaluation."""
    with shard.lock, ThreadPool(1), np.errstate(over="ignore", invalid="ignore"):
        rebuilt, rows = shard.block is None, shard.problem(X, place)
        last, refilled = place.evaluation, 0
        if last and last.fields["serial"] != rows.evaluated:
            rows.serve(last)
            refilled = rows.n
        return Reply(function(rows, *arguments), refilled, _home(), rebuilt)


def _home() -> str:
    from distributed import get_worker

    return get_worker().address
