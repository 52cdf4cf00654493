"""A problem in the increments, whose loss includes the quadratic terms.

wᵀDᵀDw/2 is a squared loss on further rows D, so the solver and the certificate treat it as they do
any rows. All that they ask of those rows can be had from DᵀD, which is added after each pass over
the true ones. So it works for every loss, wherever the rows are.
"""

import copy
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self, cast

import numpy as np

from sagafit.glm.design import Design
from sagafit.glm.gram import completion
from sagafit.glm.problem import Problem
from sagafit.glm.reformulated.increments import Sums
from sagafit.glm.rows import (
    CORRECT,
    ENERGY,
    ERRORS,
    EVALUATE,
    FAILURES,
    GRAM,
    KEEP,
    LENGTH,
    LOSS,
    MULTIPLY,
    PEARSON,
    REQUEST,
    SLOPES,
    SPREAD,
    Rows,
)
from sagafit.glm.solvers.hessian import curvature_moments
from sagafit.jit import EPSILON, Array
from sagafit.penalties import Regulariser
from sagafit.penalties.matrix import ROUNDING, PenaltyMatrix, is_null, quadratic

_GRAMS: weakref.WeakKeyDictionary[Design, dict[str, Array]] = weakref.WeakKeyDictionary()


class Reformulated(Problem):
    """Its x is v. The `given` problem's x is the start of w = sums(v). The matrices are on w."""

    local, coupled = False, True
    centred = False  # the matrices see only differences between classes, as the loss does
    reached: Array  # its entries of w, if it is a part of another

    def __init__(
        self,
        given: Problem,
        sums: Sums,
        matrices: list[PenaltyMatrix],
        penalty: Regulariser,
        shift: Array | None = None,
    ) -> None:
        """The matrices act on w + `shift`, which is zero but for slacks."""
        self.given, self.sums, self.matrices = given, sums, matrices
        self.shift = np.zeros((sums.length, given.shape[1])) if shift is None else shift
        self.squares = sum((m.squares(sums.length) for m in matrices), np.zeros(sums.length))
        design = copy.copy(given.design)
        design.table, design.hessian = self._table(), None
        Problem.__init__(self, design, given.y, given.offset, given.loss, penalty)
        self.shape = len(sums.starts), given.shape[1]

    def _table(self) -> Array:
        """The sizes are bounds, and count the further rows."""
        table = self.padded(self.given.design.table.T.copy())
        sizes = table[:, SPREAD : LENGTH + 1]
        np.hypot(sizes, np.sqrt(self.squares)[:, None], sizes)
        return np.ascontiguousarray(self.sums.transposed(table).T)

    def padded(self, values: Array) -> Array:
        """From x to w. The slacks have no data."""
        if len(values) == self.sums.length:
            return values
        return np.concatenate(
            [values, np.zeros((self.sums.length - len(values), *values.shape[1:]))]
        )

    def lifted(self, v: Array) -> Array:
        w = self.sums(v)
        for matrix in self.matrices if self.centred else ():
            w[matrix.used] -= w[matrix.used].mean(axis=1, keepdims=True)
        return w[: self.given.shape[0]]

    @property
    def pass_cost(self) -> float:
        entries = sum(len(matrix.values) for matrix in self.matrices)
        return self.given.pass_cost + 2 * entries * self.shape[1]

    def each(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        raise TypeError("The rows of a reformulated problem are those of the given one.")

    def columns(self, kept: Array) -> Self:
        shifted = np.flatnonzero(self.shift.any(axis=1))
        reached, sums = self.sums.restricted(np.append(kept, self.shape[0] - 1), shifted)
        given = self.given.columns(reached[reached < self.given.shape[0] - 1])
        matrices, penalty = self.moved(reached), self.penalty.columns(kept)
        part = type(self)(given, sums, matrices, penalty, self.shift[reached])
        part.reached, part.centred = reached, self.centred
        return part

    def moved(self, reached: Array) -> list[PenaltyMatrix]:
        places = np.full(self.sums.length, -1)
        places[reached] = np.arange(len(reached))
        return [matrix.moved(places) for matrix in self.matrices]

    def dual_products(self, restricted: Problem) -> Array | None:
        part = cast(Reformulated, restricted)
        rows = cast(ReformulatedRows, part.rows)
        part.given.rows.slot = rows.slot
        if (products := self.given.dual_products(part.given)) is None:
            return None
        products, points = self.padded(products), np.zeros((self.sums.length, products.shape[1]))
        for slot, w in rows.points.items():
            points[part.reached, slot * rows.K : (slot + 1) * rows.K] = w
        return self.sums.transposed(products + quadratic(self.matrices, 1.0, points)[1])[:-1]

    def saga_solver(self, by_rows: bool) -> Any:
        raise ValueError(
            "solver='saga' takes each coefficient's penalty alone, and l2_matrix and monotone tie "
            "them together. Use solver='auto'."
        )

    def rounding_scale(self, diagonal: Array, columns: Array) -> Array:
        size = self.given.shape[0]
        if not (more := self.given.rounding_scale(np.zeros(size), np.arange(size))).any():
            return diagonal
        return diagonal + self.sums.transposed(np.sqrt(self.padded(more)))[columns] ** 2

    def largest_curvature(self) -> float:
        return max(self.given.largest_curvature(), 1.0 * bool(self.matrices))

    def near_null(self, direction: Array) -> Iterator[Array]:
        plain = direction.shape == self.given.shape and not self.sums.runs
        return self.given.near_null(direction) if plain else iter(())

    def no_optimum(self, directions: list[Array]) -> str:
        return self.given.no_optimum([self.lifted(self.penalty.unresisted(v)) for v in directions])

    @functools.cached_property
    def rows(self) -> Rows:  # type: ignore[override]
        given, rows = self.given.rows, ReformulatedRows()
        for name in ("n", "K", "rounding", "quadratic", "concordant", "straightens", "damping"):
            setattr(rows, name, getattr(given, name))
        rows.d, rows.columns, rows.cost = self.shape[0] - 1, self.design.table, self.pass_cost
        rows.nonzeros, (rows.sums, rows.tally) = given.nonzeros, np.zeros((2, ERRORS))
        rows.problem, rows.completed, rows.points = weakref.proxy(self), True, {}
        if rows.K > 1 and not self.centred:
            rows.smoothed = np.flatnonzero(self.sums.transposed(self.squares))
        return rows


@curvature_moments.register
def _curvature_moments(problem: Reformulated) -> Array:
    """As if a run's columns had no row in common. They only precondition."""
    means, squares = problem.padded(curvature_moments(problem.given).T).T
    means, squares = (problem.sums.transposed(own) for own in (means, squares + problem.squares))
    least = means[:-1] ** 2 / (squares[-1] + 1e-300) + 1e-3 * squares[:-1]
    for run in problem.sums.runs:
        squares[run.places] = np.maximum(squares[run.places], least[run.places])
    return np.array([means, squares])


class ReformulatedRows(Rows):
    problem: Reformulated
    smoothed: Any
    w: Array  # at the last evaluation
    points: dict[int, Array]  # for each slot of the duals, the w whose further rows are in it

    def added_up(self, by: Array, out: Array) -> Array:
        problem, given = self.problem, self.problem.given.rows
        for name in REQUEST:
            setattr(given, name, getattr(self, name))
        sums = np.zeros(len(self.sums))
        if self.task == GRAM:
            out[:] = self._hessian(by).ravel()
            return sums
        size, K, task = problem.given.shape[0], self.K, self.task
        w = problem.sums(by.reshape(-1, K))
        x = w[:size]
        if task == MULTIPLY and K > 1 and not self.quadratic:
            x = _differences(x)
        product, found = given.run(task, x)
        product, sums[:ERRORS] = problem.padded(product), found[:ERRORS]
        if problem.centred:
            w = w - w.mean(axis=1, keepdims=True)
        if task == EVALUATE:
            by[-K:] = x[-1]  # a loss that ignores the intercept has reset it
            self.w = w = w + problem.shift
        sizes = self._further_rows(w, product, sums) if problem.matrices else 0.0
        if self.precise:
            errors = problem.padded(found[ERRORS:].reshape(-1, K)) + ROUNDING * sizes
            errors += EPSILON * abs(product)
            sums[ERRORS:] = problem.sums.transposed(errors).ravel()
            for run in problem.sums.runs:  # each running sum is rounded too
                partial = abs(product[run.columns[::-1]].cumsum(axis=0)).cumsum(axis=0)
                sums[ERRORS:].reshape(-1, K)[run.places] += EPSILON * partial[-1 - run.positions]
        out[:] = problem.sums.transposed(product).ravel()
        return sums

    def _further_rows(self, w: Array, product: Array, sums: Array) -> Array:
        """Add their part of a pass. Returns the sizes of the product's terms."""
        task, matrices = self.task, self.problem.matrices
        if task == KEEP:
            self.points[self.slot] = self.w
            return np.zeros(w.shape)
        value, gradient, sizes = quadratic(matrices, 1.0, w)
        if task == EVALUATE:
            for which, factor in ((LOSS, 1), (SLOPES, 2), (PEARSON, 2)):
                sums[which] += factor * value
        elif task == CORRECT:
            self.points[self.slot] = self.w + w
            sums[ENERGY] += 2 * value
            _, gradient, sizes = quadratic(matrices, 1.0, self.w + w)
        elif not (self.precise and is_null(matrices, w)):
            sums[[ENERGY, FAILURES]] += 2 * value, 1
        product += gradient
        return sizes

    def _hessian(self, places: Array) -> Array:
        problem, K = self.problem, self.K if self.only < 0 else 1
        sums, matrices, size = problem.sums, problem.matrices, problem.given.shape[0]
        columns = np.arange(size - 1)
        if self.width < self.d:
            kept = np.flatnonzero(places >= 0)
            reached, sums = sums.restricted(np.append(kept, self.d), kept[:0])
            columns, matrices = reached[reached < size - 1], problem.moved(reached)
        found = self._given_hessian(columns, K)
        matrix = np.zeros((sums.length * K,) * 2)
        matrix[: len(found), : len(found)] = found
        for one in matrices:
            one.add_to(matrix, K, problem.centred)
        for _ in range(2 if sums.runs or sums.length > len(columns) + 1 else 0):
            matrix = sums.transposed(matrix.reshape(sums.length, -1)).reshape(-1, len(matrix.T)).T
        return matrix

    def _given_hessian(self, columns: Array, K: int) -> Array:
        """That of the squared loss serves every strength and every target.

        With another loss, the last strength's stands in for the first sample.
        """
        given, key = self.problem.given, f"hessian of {K}"
        rows, whole = given.rows, len(columns) == given.rows.d
        known = _GRAMS.setdefault(given.design, {}) if self.quadratic else given._known
        if whole and key in known and (self.quadratic or self.share < 1):
            return known[key] if self.quadratic else known.pop(key)
        places = np.full(0 if whole else rows.d, -1.0)
        if not whole:
            places[columns] = np.arange(len(columns))
        rows.width, matrix = len(columns), np.empty(((len(columns) + 1) * K,) * 2)
        rows.gather(places, matrix.ravel())
        completion()(matrix, K, self.quadratic)
        if whole and self.share == 1 and (self.quadratic or self.only < 0):
            known[key] = matrix
        return matrix


def _differences(direction: Array) -> Array:
    """What all classes share changes no probability, and must not pass for a move."""
    centred = direction - direction.mean(axis=1, keepdims=True)
    return centred * (abs(centred) > ROUNDING * abs(direction))
