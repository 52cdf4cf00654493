"""A linear model's objective: Σ weightᵢ·loss(xᵢ·w + b + offsetᵢ, yᵢ) + penalty(w)."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sagafit.glm.linear.design import Design, digest
from sagafit.jit import EPSILON, Array, Formulas, kernel
from sagafit.jit.intrinsics import flat
from sagafit.losses import Loss
from sagafit.losses.base import Terms
from sagafit.penalties import Penalty


@dataclass
class Point:
    """Coefficients, and what one pass over the data tells about them.

    If the rows are on a cluster, so are `z` and `slopes`: see `LinearProblem.here`.
    """

    x: Array
    z: Array  # the predictions
    slopes: Array
    gradient: Array  # of the loss alone
    objective: float
    blur: float  # the mean of |slope| × the size of what a prediction adds up
    terms: Terms | None = None  # kept by `LinearProblem.terms`
    damping: float = 0.0  # of the curvature in those terms

    @property
    def rounding(self) -> float:
        """About how far rounding, in the predictions and after, can move the objective."""
        return 8 * EPSILON * (self.objective + self.blur)

    def repriced(self, paid: Penalty, penalty: Penalty) -> "Point":
        w = self.x[:-1]
        return replace(self, objective=max(self.objective - paid.value(w), 0) + penalty.value(w))

    def restricted(self, kept: Array) -> "Point":
        """In a problem of some columns, when the other coefficients are zero."""
        return replace(self, x=self.x[kept], gradient=self.gradient[kept])


@dataclass(frozen=True)
class LinearProblem:
    """Code that may run on a cluster reaches the rows only through `each` and `total`."""

    design: Design
    y: Array
    offset: Array  # a number for each row and class, or no rows
    loss: Loss
    penalty: Penalty

    @property
    def n(self) -> int:
        return self.design.matrix.shape[0]

    @property
    def has_offset(self) -> bool:
        return len(self.offset) > 0

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of x."""
        return self.design.matrix.shape[1] + 1, self.loss.width

    @property
    def pass_cost(self) -> float:
        """The work of one pass over the data: roughly nanoseconds."""
        return self.design.matrix.pass_cost(self.loss.width) + 8 * self.n * self.loss.width

    def columns(self, kept: Array) -> "LinearProblem":
        return Columns(self, kept)

    def under(self, penalty: Penalty) -> Self:
        """The same data, and all that is known of them, with another penalty."""
        problem = copy.copy(self)
        vars(problem)["penalty"] = penalty
        return problem

    def each(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """function(rows, *arguments) for each part of the rows, as a problem. Here there is one."""
        yield function(self, *arguments)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return add_up(self.each(function, *arguments))

    def here(self, point: Point) -> Point:
        """The point with these rows' predictions and slopes."""
        return point

    def identity(self) -> dict[str, str]:
        """What tells this problem from another, with digests in place of the data."""
        design = self.design
        return {
            "format of X (dense or sparse, order, types)": design.matrix.layout,
            "X": design.identity,
            "y": digest(self.y),
            "weights": digest(design.weights),
            "offset": digest(self.offset),
            "loss": type(self.loss).__name__ + "".join(f" {p!r}" for p in self.loss.parameters),
            "penalty": self.penalty.identity(),
            "fit_intercept": repr(design.fit_intercept),
        }

    @functools.cached_property
    def null_model(self) -> Point:
        """No coefficients, and the intercept that is best but for the offset's variation."""
        x = np.zeros(self.shape)
        if self.design.fit_intercept:
            y, weights, offsets, shares = map(np.concatenate, zip(*self.each(_pooled), strict=True))
            x[-1] = self.loss.null_intercept(y, weights)
            x[-1] -= self.loss.typical_offset(offsets, shares) if self.has_offset else 0
        return self.under(Penalty()).evaluate(x)

    @functools.cached_property
    def deviations(self) -> Array:
        """Each column's weighted standard deviation, or 1 if it is constant."""
        design = self.design
        variances = design.mean_squares - design.means**2
        full, means = design.counts == design.rows, design.means
        if (full & (variances < 1e-4 * design.mean_squares)).any():  # digits have cancelled
            _, sums, squares = self.total(moments_about, means * full)
            variances = np.where(full, squares - sums**2, variances)
        resolution = np.where(full, 1e-28, 1e-12) * design.mean_squares
        return np.sqrt(np.where(variances > resolution, variances, 1.0))

    def moved(self, x: Array, step: Array) -> Array:
        moved = x + step
        if self.penalty.bounds:
            moved[:-1] = self.penalty.land(x[:-1], step[:-1])
        return moved

    def evaluate(self, x: Array) -> Point:
        z, slopes = np.empty((self.n, self.loss.width)), np.zeros((self.n, self.loss.width))
        length = self.design.matrix.block_rows()
        loss, gradient = self.sweep(x, np.arange(0, self.n, length), length, z, slopes)
        stride = self.n // 256 + 1
        sizes = abs(x[-1]) + abs(self.design.means) @ abs(x[:-1]) + abs(z[::stride])
        blur = float(np.vdot(sizes, abs(slopes[::stride]))) / len(sizes) * self.n / self.design.rows
        return Point(x, z, slopes, gradient, loss + self.penalty_value(x), blur)

    def predictions(self, x: Array) -> Array:
        """With the offset, and without the rest of an evaluation."""
        z = self.design.predict(x)
        return z + self.offset if self.has_offset else z

    def penalty_value(self, x: Array) -> float:
        return float(self.penalty.value(x[:-1]))

    def sweep(
        self, x: Array, starts: Array, length: int, z: Array, table: Array
    ) -> tuple[float, Array]:
        """Store the predictions and slopes at x of some runs of rows in `z` and `table`.

        Returns those rows' share of the loss, and the change in the table's mean gradient.
        """
        matrix, width = self.design.matrix, self.loss.width
        loop = _sweep(matrix.formulas(width), self.loss.formulas)

        def part(first: int, last: int) -> Array:
            sums = np.zeros((len(x) + 1, width))
            sums[-1, 0] = loop(
                matrix.arrays,
                starts[first:last],
                x,
                (self.y, self.design.weights, self.offset, self.loss.parameters),
                (z, table, sums),
                (np.empty(length), np.empty((length, width)), np.empty((length, width))),
                *matrix.workspace(length, width),
            )
            return sums

        sums = matrix.team.sum(part, len(starts), self.pass_cost * len(starts) * length / self.n)
        sums[-2] *= self.design.fit_intercept
        loss = float(sums[-1, 0])
        return math.inf if math.isnan(loss) else loss, sums[:-1]

    def terms(self, point: Point, damping: float = 0.0) -> Terms:
        point = self.here(point)
        if point.terms is None or point.damping != damping:
            point.terms, point.damping = self.terms_at(point.z, damping), damping
        return point.terms

    def terms_at(self, z: Array, damping: float = 0.0) -> Terms:
        """The loss at predictions z. Rows without weight get zeros, even if they overflow."""
        terms = self.loss.terms(z, self.y, self.design.matrix.team, damping)
        for term in terms:
            term[self._weightless] = 0
        return terms

    @functools.cached_property
    def _weightless(self) -> Array:
        return np.flatnonzero(self.design.weights == 0)


class Columns(LinearProblem):
    """A problem on some of another's columns. A checkpoint knows it by those two alone."""

    arguments: Any = None

    def __init__(self, whole: LinearProblem, kept: Array) -> None:
        design, penalty = whole.design.columns(kept), whole.penalty.columns(kept)
        super().__init__(design, whole.y, whole.offset, whole.loss, penalty)
        self.arguments = {"whole": whole, "kept": kept}

    @functools.cached_property
    def null_model(self) -> Point:
        return self.arguments["whole"].null_model.restricted(np.append(self.arguments["kept"], -1))


def add_up(parts: Iterable[Any]) -> Any:
    """The sum, in order. Tuples add item by item."""
    return functools.reduce(
        lambda a, b: tuple(map(operator.add, a, b)) if isinstance(a, tuple) else a + b, parts
    )


def moments_about(rows: LinearProblem, centre: Array) -> Array:
    return rows.design.matrix.moments(rows.design.weights, centre)


def _pooled(rows: LinearProblem) -> tuple[Array, ...]:
    """A few weighted targets and offsets that have the same null model as all of the rows."""
    weights = rows.design.weights
    share, offset = weights.sum(keepdims=True), np.zeros(rows.loss.width)
    if rows.has_offset and share[0] > 0:
        offset = rows.loss.typical_offset(rows.offset, weights / share)
    return *rows.loss.pooled(rows.y, weights), offset[None], share


@kernel
def _sweep(rows: Formulas, loss: Formulas) -> Any:
    def loop(
        X: Any,
        starts: Array,
        x: Array,
        data: Any,
        out: Any,
        terms: Any,
        buffer: Array,
        spare: Array,
    ) -> float:
        y, weights, offset, more = data
        z, table, sums = out
        values, slopes, curvatures = terms
        d, K = len(x) - 1, rows.width or x.shape[1]
        w, b, total = x[:d], flat(x[d:]), 0.0
        for start in starts:
            stop = min(start + len(values), len(y))
            count, block = stop - start, rows.load(X, start, stop, buffer)
            rows.forward(block, w, z[start:stop], spare)
            zs, weight = flat(z[start:]), flat(weights[start:])
            for i in range(count):
                for k in range(K):
                    zs[i * K + k] += b[k]
            if len(offset):
                offsets = flat(offset[start:])
                for m in range(count * K):
                    zs[m] += offsets[m]

            loss.evaluate(z[start:stop], y[start:stop], values, slopes, curvatures, more, 0.0)
            fresh, stored, run_total = flat(slopes), flat(table[start:]), 0.0
            for i in range(count):
                run_total += weight[i] * (values[i] if weight[i] > 0 else 0.0)
                for k in range(K):
                    slope = fresh[i * K + k] if weight[i] > 0 else 0.0
                    fresh[i * K + k] = weight[i] * (slope - stored[i * K + k])
                    stored[i * K + k] = slope
            total += run_total

            rows.backward(block, slopes[:count], sums[:d], spare)
            for k in range(K):
                run_total = 0.0
                for i in range(count):
                    run_total += fresh[i * K + k]
                sums[d, k] += run_total
        return total

    return loop
