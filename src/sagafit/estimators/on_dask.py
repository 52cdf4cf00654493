"""From blocks on a cluster to sharded problems, in two rounds: one for the targets, one for X."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from sagafit.backends.dask import DaskWorkers
from sagafit.backends.sharded import ShardedDesign, ShardedProblem, Shards
from sagafit.estimators import inputs
from sagafit.estimators.blocks import row_blocks
from sagafit.jit import Array, Team
from sagafit.losses import Loss
from sagafit.matrix import Matrix
from sagafit.matrix.outline import Outline
from sagafit.penalties import Penalty
from sagafit.problem.linear import Design
from sagafit.problem.linear.objective import add_up


class Block(NamedTuple):
    """Checked rows. For a classifier, `y` holds indices into the block's own `classes`."""

    matrix: Matrix
    y: Array
    classes: Array | None
    weights: Array
    offset: Any


@dataclass(frozen=True)
class Plan:
    """What a worker needs to know of the whole, to make its block a part of it."""

    check: Any
    classes: Array | None
    factors: Array  # on the weights, for each class, so that they sum to 1 over all blocks
    loss: Loss
    penalties: list[Penalty]
    fit_intercept: bool
    rows: int
    moments: Array | None = None

    def targets(self, block: Block) -> tuple[Array, Array]:
        """The block's values of y, and its weights."""
        if self.classes is None or block.classes is None:
            return block.y.reshape(len(block.y), -1), block.weights * self.factors
        codes = np.searchsorted(self.classes, block.classes)[block.y.astype(np.intp)]
        return codes[:, None].astype(np.float64), block.weights * self.factors[codes]

    def problems(self, block: Block, kind: Any) -> list[Any]:
        values, weights = self.targets(block)
        design = Design(block.matrix, weights, self.fit_intercept, self.moments, self.rows)
        return inputs.problems(kind, design, values, block.offset, self.loss, self.penalties)


def sharded_problems(
    model: Any, workers: DaskWorkers, tau: int | None, X: Any, **columns: Any
) -> Any:
    """Like the estimator's own `_problems`. Its targets only stand for the real ones."""
    blocks, others, _ = row_blocks(X, columns, max(len(workers.places()), 1))
    blocks, others = workers.compute(blocks, others)
    shards = Shards(workers, blocks, others, tau)
    check = functools.partial(_check, clone(model).set_params(backend=None))
    summaries = list(shards.of_blocks(check, _summary))
    shards.replace(shards.parts, [summary[0].shape[0] if summary else 0 for summary in summaries])
    if not shards.parts:
        raise ValueError("X has 0 samples: every block is empty.")
    outlines, pooled, totals = zip(*filter(None, summaries), strict=True)
    outline, y, weights = add_up(outlines), np.concatenate(pooled), np.concatenate(totals)

    targets = model._targets(y, inputs.check_weights(weights, len(y)))
    total, classes, factors = targets.weights.sum(), None, np.ones(1)
    if is_classifier(model):
        classes, codes = targets.description, targets.values[:, 0].astype(np.intp)
        factors = np.bincount(codes, targets.weights) / np.maximum(
            np.bincount(codes, weights), 1e-300
        )
    penalties, intercept = (
        model._penalties(float(total), targets.values.shape[1]),
        bool(model.fit_intercept),
    )
    plan = Plan(
        check, classes, factors / total, targets.loss, penalties, intercept, outline.shape[0]
    )
    moments = add_up(shards.of_blocks(check, _moments, plan))
    shards.adopt(replace(plan, moments=moments))

    design = ShardedDesign(shards, outline, intercept, moments)
    offset = np.empty((int(columns["offset"] is not None), targets.loss.width))
    return [
        ShardedProblem(design, np.empty(0), offset, targets.loss, penalty, number)
        for number, penalty in enumerate(penalties)
    ], targets


def _check(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Block | None:
    n, team, classes = np.shape(X)[0], Team(1), None
    for name, column in {"y": y, "sample_weight": sample_weight, "offset": offset}.items():
        if np.ndim(column) and len(column) != n:
            raise ValueError(
                f"Partitions are paired in order, but one has {n} rows of X and {len(column)} of "
                f"{name}. Take both from one data frame, or pass {name} as an array."
            )
    if n == 0:
        return None
    X, weights = (
        inputs.check_features(X, team),
        inputs.check_weights(sample_weight, n, in_part=True),
    )
    if is_classifier(model):
        classes, y = inputs.check_labels(y, n)
    else:
        targets = model._targets(y, weights)
        y = targets.values if targets.description == 2 else targets.values[:, 0]
    return Block(inputs.as_matrix(X, team), y, classes, weights, offset)


def _summary(block: Block | None) -> tuple[Outline, Array, Array] | None:
    """A few targets, with weights, that an estimator reads as it would read all of them."""
    if block is None:
        return None
    if block.classes is None:
        return Outline.of(block.matrix), block.y[:1], block.weights.sum(keepdims=True)
    return (
        Outline.of(block.matrix),
        block.classes,
        np.bincount(block.y.astype(np.intp), block.weights),
    )


def _moments(block: Block, plan: Plan) -> Array:
    return block.matrix.moments(plan.targets(block)[1])
