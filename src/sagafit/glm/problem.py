"""A linear model's objective: Σ weightᵢ·loss(xᵢ·w + b + offsetᵢ, yᵢ) + penalty(w).

x has a row for each column, then one for the intercept, and a column for each class.
"""

import functools
import hashlib
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from sagafit.glm.constants import DIRECT
from sagafit.glm.design import Design
from sagafit.glm.passes import LocalRows, pass_codes
from sagafit.glm.rows import ERRORS, EVALUATE, LENGTH, LOSS, Rows
from sagafit.jit import EPSILON, Array
from sagafit.jit.fork_join import ForkJoin
from sagafit.losses import Loss
from sagafit.penalties import Regulariser

_NO_NUMBERS, _NO_ROWS = np.empty(0), np.empty((0, 0))


class Point(NamedTuple):
    x: Array
    gradient: Array  # of the loss alone
    objective: float
    rounding: float  # about how far rounding can move the objective


class Problem:
    """Code that may run on a cluster reaches the rows only through `each`, `total` and `rows`."""

    local = True
    coupled = False  # its loss is no sum over the rows

    def __init__(
        self, design: Design, y: Array, offset: Array, loss: Loss, penalty: Regulariser
    ) -> None:
        self.design, self.y, self.loss, self.penalty = design, y, loss, penalty
        self.offset = offset  # a number for each row and class, or no rows
        self.given_offset = offset  # see `with_loss`
        self.n, self.shape = design.matrix.n, (design.matrix.d + 1, loss.width)
        self._known: dict[str, Any] = {}  # what does not depend on the penalty

    @property
    def has_offset(self) -> bool:
        return len(self.offset) > 0

    @property
    def pass_cost(self) -> float:
        """The work of one pass over the data: roughly nanoseconds."""
        return self.design.matrix.pass_cost(self.shape[1]) + 4 * self.n * self.shape[1]

    def under(self, penalty: Regulariser) -> Self:
        """The same data, and all that is known of them, with another penalty."""
        return self._but(penalty=penalty)

    def with_loss(self, loss: Any, x: Array | None = None) -> Self:
        """The same data under another loss.

        If that is an envelope, its step times the present slopes at x can join the offsets.
        """
        if x is None:
            return self._but(loss=loss, offset=self.given_offset, _known={})
        return self.shifted(loss, self.loss.terms(self.predictions(x), self.y).slope)

    def shifted(self, envelope: Any, slopes: Array) -> Self:
        """`with_loss`, for slopes that are at hand."""
        shifts = np.where(self.design.weights[:, None] > 0, envelope.step * slopes, 0.0)
        offset = self.given_offset + shifts if len(self.given_offset) else shifts
        return self._but(loss=envelope, offset=offset, _known={})

    def on_rows(self, kept: Array) -> Self:
        """A copy of some rows, which keep their weights."""
        whole = self.design
        matrix, weights = whole.matrix.on_rows(kept), whole.weights[kept]
        design = Design(matrix, weights, whole.fit_intercept, whole.table, whole.n)
        offset = self.offset[kept] if self.has_offset else self.offset
        return self._but(design=design, y=self.y[kept], offset=offset, n=len(kept), _known={})

    def columns(self, kept: Array) -> Self:
        """The problem in which all other coefficients are zero."""
        design, shape = self.design.columns(kept), (len(kept) + 1, self.shape[1])
        return self._but(design=design, penalty=self.penalty.columns(kept), shape=shape, _known={})

    def _but(self, **changes: Any) -> Self:
        problem = object.__new__(type(self))
        vars(problem).update(vars(self), **changes)
        return problem

    def each(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """function(rows, *arguments) for each part of the rows, as a problem. Here there is one."""
        yield function(self, *arguments)

    def each_with(
        self, function: Callable[..., Any], values: Array, *arguments: Any
    ) -> Iterator[Any]:
        """Like `each`. Each part also gets its own rows of `values`, so none may be reshuffled."""
        yield function(self, values, *arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return add_up(self.each(function, *arguments))

    def identity(self) -> dict[str, str]:
        """What tells this problem from another, with digests in place of the data."""
        matrix = self.design.matrix
        parts = matrix.arrays if isinstance(matrix.arrays, tuple) else [matrix.arrays]
        return {
            "format of X (dense or sparse, order, types)": matrix.layout,
            "X": f"{matrix.shape} {_digest(*parts)}",
            "y": _digest(self.y),
            "weights": _digest(self.design.weights),
            "offset": _digest(self.offset),
            "loss": type(self.loss).__name__ + "".join(f" {p!r}" for p in self.loss.parameters),
            "penalty": self.penalty.identity(),
            "fit_intercept": repr(self.design.fit_intercept),
        }

    @property
    def null_model(self) -> Array:
        """No coefficients, and the intercept that is best but for the offset's variation."""
        if "intercept" not in self._known:
            intercept: Any = 0.0
            if self.design.fit_intercept:
                pools = list(self.each(_pooled))
                y, weights, offsets, shares = (
                    map(np.concatenate, zip(*pools, strict=True)) if len(pools) > 1 else pools[0]
                )
                intercept = self.loss.null_intercept(y, weights)
                if self.has_offset:
                    intercept = intercept - self.loss.typical_offset(offsets, shares)
            self._known["intercept"] = intercept
        x = np.zeros(self.shape)
        x[-1] = self._known["intercept"]
        return x

    @property
    def rows(self) -> Rows:
        """For kernels. It holds the slopes and the curvatures of the last evaluation."""
        if "rows" not in self._known:
            self._describe(rows := self._new_rows())
            self._known["rows"] = rows
        return self._known["rows"]

    def _describe(self, rows: Rows) -> None:
        design, loss = self.design, self.loss
        rows.n, rows.d, rows.K, rows.columns = self.n, design.matrix.d, self.shape[1], design.table
        rows.rounding, rows.cost = (8 + math.sqrt(design.n) / 2) * EPSILON, self.pass_cost
        rows.quadratic, rows.concordant = loss.quadratic, loss.concordant
        rows.straightens, rows.damping = loss.straightens, float(loss.straightens)
        rows.nonzeros = design.matrix.row_nonzeros
        rows.sums, rows.tally = np.zeros(ERRORS), np.zeros(ERRORS)

    def _new_rows(self) -> Rows:
        rows = self._local_rows(LocalRows)
        rows.loss, rows.parameters = self.loss.compiled()
        return rows

    def _local_rows(self, kind: type[LocalRows]) -> Rows:
        matrix, shape = self.design.matrix, (self.n, self.shape[1])
        rows = kind(matrix=matrix, block=matrix.block, y=self.y, **pass_codes())
        rows.weights, rows.offset = self.design.weights, self.offset
        rows.forward, rows.backward = matrix.products(shape[1])
        rows.slopes, rows.curvatures = np.empty(shape), np.empty(shape)
        rows.z = _NO_ROWS if self.loss.concordant else np.empty(shape)
        rows.leverage, rows.duals = _NO_NUMBERS, _NO_ROWS
        rows.direct, rows.threads = DIRECT, ForkJoin()
        return rows

    def dual_products(self, restricted: "Problem") -> Array | None:
        """Xᵀ times the dual points that some of the columns have kept. None if they are lost."""
        return self.design.matrix.transposed_times(restricted.rows.duals[:-1])

    def saga_solver(self, by_rows: bool) -> Any:
        """The class that takes SAGA's steps on single rows, or on minibatches."""
        from sagafit.glm.solvers import batch_saga, row_saga

        return row_saga.RowSAGA if by_rows else batch_saga.BatchSAGA

    def rounding_scale(self, diagonal: Array, columns: Array) -> Array:
        """What the rounding of a Hessian is relative to, in the entries of these columns."""
        return diagonal

    def largest_curvature(self) -> float:
        """Of any row, at the last evaluation."""
        known = self.loss.largest_curvature
        return known if known < math.inf else max(self.each(_largest_curvature))

    def no_optimum(self, directions: list[Array]) -> str:
        """The cause, if one of these directions or a single column shows that there is none."""
        from sagafit.glm.separation import no_optimum

        return no_optimum(self, directions)

    def near_null(self, direction: Array) -> Iterator[Array]:
        """Directions near this one that may move no row by more than its rounding."""
        from sagafit.glm.separation import adjusted

        return adjusted(self, direction)

    def evaluate(self, x: Array) -> Point:
        return self.point(x, self.rows.run(EVALUATE, x)[0])

    def point(self, x: Array, gradient: Array) -> Point:
        """Of the last evaluation."""
        rows = self.rows
        gradient[-1] *= self.design.fit_intercept
        objective = float(rows.sums[LOSS]) + self.penalty.value(x)
        size = rows.magnitude * float((rows.columns[LENGTH] @ abs(x)).max())
        return Point(x, gradient, objective, 8 * EPSILON * (objective + size * (not rows.precise)))

    def loss_at(self, x: Array) -> float:
        """Without a gradient."""
        return self.total(_loss_at, x)

    def predictions(self, x: Array) -> Array:
        z = self.design.predict(x)
        return z + self.offset if self.has_offset else z


def add_up(parts: Iterable[Any]) -> Any:
    """The sum, in order. Tuples add item by item."""
    return functools.reduce(
        lambda a, b: tuple(map(operator.add, a, b)) if isinstance(a, tuple) else a + b, parts
    )


def _digest(*arrays: Array) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.ravel(order="K").data)
    return total.hexdigest()


def _largest_curvature(part: Problem) -> float:
    return float(part.rows.curvatures.max())


def _loss_at(rows: Problem, x: Array) -> float:
    return rows.design.mean(rows.loss.terms(rows.predictions(x), rows.y).value)


def _pooled(rows: Problem) -> tuple[Any, ...]:
    """A few weighted targets and offsets that have the same null model as all of the rows."""
    weights, share, offset = rows.design.weights, _NO_NUMBERS, _NO_ROWS
    if rows.has_offset:
        share, offset = weights.sum(keepdims=True), np.zeros((1, rows.loss.width))
        if share[0] > 0:
            offset[0] = rows.loss.typical_offset(rows.offset, weights / share)
    return *rows.loss.pooled(rows.y, weights), offset, share
