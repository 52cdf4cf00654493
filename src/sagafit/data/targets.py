"""Checked rows, and how their targets and weights become those of one problem or several."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sagafit.data import inputs
from sagafit.data.objective import Objective
from sagafit.glm.design import Design
from sagafit.glm.matrix import Matrix
from sagafit.jit import Array, ThreadPool
from sagafit.losses import Hinge, Logistic, Loss, Multinomial, SquaredHinge
from sagafit.losses.cox import EVENT, Cox
from sagafit.losses.multi_task import MultiTask
from sagafit.penalties import build_penalty

UNPENALISED = build_penalty(0, 0.0, strength=0.0)  # until `Objective.imposed` gives one
_TWO_CLASSES = np.array([0.0, 1.0])


class Block(NamedTuple):
    """Checked rows. For a classifier, `y` holds indices into the block's own `classes`."""

    matrix: Matrix
    y: Array
    classes: Array | None
    weights: Array
    offset: Any
    survival: Any = None  # Cox's targets as they were checked

    @staticmethod
    def of(
        objective: Objective, X: Any, y: Any, weights: Array, offset: Any, pool: ThreadPool
    ) -> "Block":
        """X and the weights have been checked."""
        classes = None
        if isinstance(objective.loss, Cox):
            inputs.check_numbers(y.table[:, EVENT], "y", len(weights))
            return Block(inputs.as_matrix(X, pool), y.table, None, weights, offset, y)
        if objective.classifies:
            classes, y = inputs.check_labels(y, len(weights))
        else:
            y = inputs.check_numbers(y, "y", len(weights), several=objective.several_targets)
            objective.loss.check_targets(y)
        return Block(inputs.as_matrix(X, pool), y, classes, weights, offset)

    def totals(self) -> Array:
        """The weight of each class, or of all rows."""
        if self.classes is None:
            return self.weights.sum(keepdims=True)
        if len(self.classes) == 2:
            return np.array([self.weights.dot(1 - self.y), self.weights.dot(self.y)])
        return np.bincount(self.y.astype(np.intp), self.weights)


class Rows(NamedTuple):
    """All but X. `y` has a column for each target, or holds indices into all the classes."""

    y: Array
    weights: Array
    offset: Array  # a column for each target or class, or no rows

    def take(self, indices: Array | slice) -> "Rows":
        return Rows(*(column[indices] if len(column) else column for column in self))


@dataclass
class Targets:
    """What is known of y over all blocks."""

    loss: Loss
    shape: tuple[int, ...]  # of a row of y
    classes: Array | None = None
    factors: Array | None = None  # on each class's weights: a row for all problems, or for each
    signed: bool = False  # labels are −1 and 1

    @staticmethod
    def of(objective: Objective, shape: Any, classes: Array | None, totals: Any) -> "Targets":
        """Only classes need their `totals`."""
        joint = objective.multi_task and objective.penalised
        if classes is None:
            shape = () if isinstance(objective.loss, Cox) else shape
            loss = MultiTask(*shape) if joint and shape > (1,) else objective.loss
            return Targets(loss, shape, signed=objective.signed)
        if type(objective.loss) is not Logistic:
            objective.loss.check_targets(_TWO_CLASSES)
        loss, factors = objective.loss, _class_weights(objective.class_weight, classes, totals)
        present = classes[(totals if factors is None else totals * factors).nonzero()].tolist()
        if not present:
            raise ValueError("class_weight leaves a weight of zero in every row.")
        if len(present) == 1:
            raise ValueError(
                "A classifier needs two classes with positive weight, but y has only one class: "
                f"{present[0]!r}."
            )
        if joint and len(classes) > 2:
            loss = MultiTask(len(classes))
        elif isinstance(loss, Logistic) and len(classes) > 2 and not objective.one_vs_rest:
            loss = Multinomial(len(classes))
        against_rest = objective.one_vs_rest or isinstance(loss, Hinge | SquaredHinge)
        if factors is not None and against_rest and len(classes) > 2:
            # As in LIBLINEAR, a class has its weight only in its own problem.
            factors = np.where(np.eye(len(classes), dtype=bool), factors, 1.0)
        factors = None if factors is None else np.atleast_2d(factors)
        return Targets(loss, shape, classes, factors, objective.signed)

    @property
    def count(self) -> int:
        """How many problems there are."""
        if self.classes is None:
            return self.shape[0] // self.loss.width if self.shape else 1
        return len(self.classes) if len(self.classes) > 2 and self.loss.width == 1 else 1

    def weights(self, block: Block) -> list[Array]:
        """For all problems, or for each."""
        if self.factors is None:
            return [block.weights]
        return list(block.weights * self.factors[:, self._codes(block).astype(np.intp)])

    def rows(self, block: Block) -> Rows:
        n, outputs = len(block.y), self.count * self.loss.width
        offset = inputs.check_offset(block.offset, n, outputs, shared=self.classes is None)
        y = block.y.reshape(n, -1) if self.classes is None else self._codes(block)
        return Rows(y, block.weights, offset)

    def values(self, y: Array) -> list[Array]:
        """Each problem's or task's targets, from those of some `Rows`."""
        if self.classes is None:
            each = [np.ascontiguousarray(y[:, k]) for k in range(y.shape[1])]
        elif len(self.classes) == 2 or isinstance(self.loss, Multinomial):
            each = [y]
        else:
            each = [1.0 * (y == k) for k in range(len(self.classes))]
        return [2 * labels - 1 for labels in each] if self.signed else each

    def table(self, y: Array) -> Array:
        """The `values` of a squared loss, side by side."""
        if self.classes is None:
            return 2 * y - 1 if self.signed else y
        count = len(self.classes)
        return (2 * np.eye(count) - 1)[:, int(count == 2) :].take(y.astype(np.intp), axis=0)

    def problems(self, kind: Any, block: Block, designs: list[Design]) -> list[Any]:
        """Of this `kind`, as yet without a penalty."""
        (targets, _, offset), K = self.rows(block), self.loss.width
        if isinstance(self.loss, Cox):
            from sagafit.glm.survival.problem import CoxProblem  # other models need not import it

            return [CoxProblem(designs[0], targets, offset, self.loss, UNPENALISED)]
        if isinstance(self.loss, MultiTask):
            offset = (offset if len(offset) else 0) - self.table(targets)
            return [kind(designs[0], np.zeros(len(offset)), offset, self.loss, UNPENALISED)]
        return [
            kind(
                designs[k % len(designs)],
                y,
                offset if offset.shape[1] == K else offset[:, k * K : (k + 1) * K].copy(),
                self.loss,
                UNPENALISED,
            )
            for k, y in enumerate(self.values(targets))
        ]

    def _codes(self, block: Block) -> Array:
        classes: Any = self.classes
        if block.classes is None or len(block.classes) == len(classes):
            return block.y
        return 1.0 * np.searchsorted(classes, block.classes)[block.y.astype(np.intp)]


def chosen_classes(z: Array, loss: Loss) -> Array:
    """Indices, from linear predictions with the classes along the last axis."""
    return (z[..., 0] > loss.boundary).astype(np.intp) if z.shape[-1] == 1 else z.argmax(axis=-1)


def _class_weights(class_weight: Any, classes: Array, totals: Array) -> Array | None:
    if class_weight is None:
        return None
    if class_weight == "balanced":
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    from sklearn.utils.class_weight import compute_class_weight

    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}.")
    return factors
