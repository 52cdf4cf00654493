"""A linear problem whose rows are on a Dask cluster. The client holds only vectors like x."""

import uuid
from collections.abc import Callable, Iterator
from typing import Any, Self, cast

import numpy as np

from sagafit.distributed.shard import Change, Place, Request, ShardProblem
from sagafit.distributed.shard_saga import ShardBatchSAGA, ShardRowSAGA
from sagafit.distributed.shards import Shards
from sagafit.glm.design import COUNT, Design
from sagafit.glm.problem import Problem, add_up
from sagafit.glm.rows import CORRECT, EVALUATE, KEEP, REQUEST, Rows
from sagafit.glm.solvers.base import Solver
from sagafit.jit import Array

_ROUND = 8e6  # the work that a round's latency is worth, to each worker


class ShardedDesign(Design):
    """Its matrix is a `MatrixSummary`. `kept` are its columns among those of the shards."""

    def __init__(
        self, shards: Shards, matrix: Any, intercept: bool, table: Array, kept: Array | None = None
    ) -> None:
        super().__init__(matrix, np.empty(0), intercept, table)
        self.shards, self.kept = shards, kept

    def columns(self, kept: Array) -> "ShardedDesign":
        table = self.table.take(np.append(kept, -1), axis=1)
        matrix = self.matrix.columns(kept, int(table[COUNT, :-1].sum()))
        kept = kept if self.kept is None else self.kept[kept]
        return ShardedDesign(self.shards, matrix, self.fit_intercept, table, kept)


class RemoteRows(Rows):
    """Each pass is a round."""

    def __init__(self, shards: Shards, place: Place) -> None:
        self.shards, self.place, self.direct = shards, place, 0.0
        self.serials: dict[int, int] = {}  # of the pass that last wrote each slot of the duals

    def added_up(self, by: Array, out: Array) -> Array:
        self.serial, place = self.shards.workers.traffic.rounds, self.place
        fields = {name: getattr(self, name) for name in REQUEST}
        request = Request(fields, by.copy(), len(out))  # it may outlive the kernel's memory
        if self.task == EVALUATE:
            self.place, place = place._replace(evaluation=request), place._replace(evaluation=None)
        elif self.task in (CORRECT, KEEP):
            self.serials[self.slot] = self.serial
        out[:], sums = add_up(self.shards.of_rows(place, ShardProblem.serve, request))
        return sums


class ShardedProblem(Problem):
    """`y` is empty, and so is `offset` but for one row if there are offsets."""

    design: ShardedDesign
    local = False
    changes: tuple[Change, ...] = ()

    def __init__(self, target: int, *parts: Any) -> None:
        super().__init__(*parts)
        self.target = target  # which of the shards' problems it is

    @property
    def pass_cost(self) -> float:
        return super().pass_cost + _ROUND * max(len(set(self.design.shards.homes)), 1)

    @property
    def place(self) -> Place:
        return cast(RemoteRows, self.rows).place

    def with_loss(self, loss: Any, x: Array | None = None) -> Self:
        earlier, offset = ((), self.given_offset) if x is None else (self.changes, np.zeros((1, 1)))
        changes = *earlier, Change(uuid.uuid4().hex, loss, x if x is None else x.copy())
        return self._but(loss=loss, offset=offset, changes=changes, _known={})

    def each(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        return self.design.shards.of_rows(self.place, function, *arguments)

    def each_with(
        self, function: Callable[..., Any], values: Array, *arguments: Any
    ) -> Iterator[Any]:
        shards = self.design.shards
        parts = np.split(values, np.cumsum(shards.rows)[:-1])
        return shards.of_own_rows(self.place, function, [(part, *arguments) for part in parts])

    def dual_products(self, restricted: Problem) -> Array | None:
        rows = cast(RemoteRows, restricted.rows)
        products = restricted.total(
            _dual_products, [rows.serials[slot] for slot in range(rows.slot)]
        )
        if np.isnan(products).any():
            return None
        return products if self.design.kept is None else products[self.design.kept]

    def saga_solver(self, by_rows: bool) -> type[Solver]:
        return ShardRowSAGA if by_rows else ShardBatchSAGA

    def _new_rows(self) -> Rows:
        place = Place(self.target, self.design.kept, None, self.changes)
        return RemoteRows(self.design.shards, place)


def _dual_products(part: ShardProblem, serials: list[int]) -> Any:
    """NaN if this copy of the shard missed a pass that kept a dual point."""
    duals = part.rows.duals
    if not len(duals) or duals[-1, :: part.shape[1]][: len(serials)].tolist() != serials:
        return np.nan
    return part.unrestricted.design.matrix.transposed_times(duals[:-1])
