"""Shuffles the rows among the workers, when the shards are not alike.

A shard's own epoch helps only if its rows look like all rows. In data ordered by time or by label,
it runs far along directions that only other shards resist.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.distributed.shard import Shard
from sagafit.distributed.shards import Shards
from sagafit.glm.problem import Point, Problem

_UNLIKE = 60  # squared standard deviations from what a shuffle would give
_GROUP = 32  # shards whose rows are mixed together; the tasks grow as its square
_ENTRIES_A_SHARD = 20_000_000


def shuffle_if_unlike(problem: Any, point: Point, rng: np.random.Generator) -> None:
    shards = problem.design.shards
    if shards.shuffled or len(shards.parts) == 1 or max(problem.each(_unlikeness, point)) < _UNLIKE:
        return
    # A shuffle mixes groups of shards, so it takes another to mix the groups.
    for _ in range(math.ceil(math.log(len(shards.parts), _GROUP))):
        _shuffle(shards, problem.design.matrix.row_nonzeros, rng)
    shards.shuffled = True


def _shuffle(shards: Shards, row_nonzeros: float, rng: np.random.Generator) -> None:
    workers, old, places = shards.workers, shards.parts, shards.workers.places() or [None]
    groups = np.array_split(rng.permutation(len(old)), math.ceil(len(old) / _GROUP))
    parts, sizes, pieces = [], [], []  # type: ignore[var-annotated]
    for group in groups:
        rows = [shards.rows[shard] for shard in group]
        count = max(len(places) / len(groups), sum(rows) * row_nonzeros / _ENTRIES_A_SHARD)
        count = min(math.ceil(count), max(rows))
        cut = workers.start_each(
            _piece, [(*old[s], s, new, count) for new in range(count) for s in group]
        )
        for new in range(count):
            place, own = places[len(parts) % len(places)], cut[new * len(group) :][: len(group)]
            parts.append(
                (workers.start(place, _joined_rows, *own), workers.start(place, _joined_rest, *own))
            )
            sizes.append(sum(len(range(new, n, count)) for n in rows))
        pieces += cut
    # Dask frees these once they have been used, and can still rebuild the new shards from them.
    workers.release([*pieces, *(future for part in old for future in part)])
    shards.replace(parts, sizes)


def _unlikeness(rows: Problem, point: Point) -> float:
    """Of the shard's counts of each column, and of its targets."""
    design, share = rows.design, rows.n / rows.design.n
    excess = (design.shares[:-1] - share) * design.counts
    slopes = design.weights[:, None] * rows.rows.slopes
    excess_slope = (slopes.sum(axis=0) - share * point.gradient[-1]) * design.fit_intercept
    of_columns = excess**2 / (share * (1 - share) * design.counts + 2)
    return max(of_columns.max(), (excess_slope**2 / ((slopes**2).sum(axis=0) + 1e-300)).max())


def _piece(X: Any, shard: Shard, seed: int, new: int, count: int) -> tuple[Any, ...]:
    rows = np.sort(np.random.default_rng(seed).permutation(X.shape[0])[new::count])
    X = X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)
    columns = (np.asarray(column)[rows] if np.ndim(column) else column for column in shard.columns)
    return X[rows], shard.plan, *columns


def _joined_rows(*pieces: tuple[Any, ...]) -> Any:
    blocks = [piece[0] for piece in pieces]
    sparse = any(map(scipy.sparse.issparse, blocks))
    return scipy.sparse.vstack(blocks, "csr") if sparse else np.vstack(blocks)


def _joined_rest(*pieces: tuple[Any, ...]) -> Shard:
    _, plans, *columns = zip(*pieces, strict=True)
    return Shard(
        plans[0], *(np.concatenate(parts) if np.ndim(parts[0]) else parts[0] for parts in columns)
    )
