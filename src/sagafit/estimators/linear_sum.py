"""A linear model as a finite sum. A table entry is a row's slope: one number a class."""

import functools
from typing import Any

import numpy as np

from sagafit.estimators.tied_prox import TiedProx
from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.finite_sum.prox import Prox, by_entry
from sagafit.finite_sum.space import Space, norm
from sagafit.glm.contracts import check_contracts
from sagafit.glm.problem import Problem
from sagafit.glm.solve import own_gap
from sagafit.jit import Array, Formulas, inline, kernel
from sagafit.jit.factory import piece
from sagafit.theory.guarantee import Number


class LinearSum(Oracle):
    """Component i is n·weightᵢ·lossᵢ. x holds the coefficients, then the intercept."""

    watchable, compiled, convex, first_call = False, True, True, 0
    mu = mu_each = None

    def __init__(self, problem: Problem) -> None:
        check_contracts(problem)
        if problem.loss.kinked or problem.loss.estimates:
            raise ValueError(
                "The methods for a finite sum need a smooth loss with fixed parameters, which the "
                f"{problem.loss.name} loss is not. Use the estimator's fit."
            )
        self.problem, design, (size, K) = problem, problem.design, problem.shape
        self.n, self.width = problem.n, K
        self.space = Space((size,) if K == 1 else (size, K), exact=False)
        self.entry_shape = self.space.shape[1:]
        penalty = problem.penalty
        absent = not penalty.bounded and len(penalty.unpenalised) == size - 1
        self.prox: Prox = Prox()
        if not (absent and penalty.separable):
            self.prox = (_PenaltyProx if penalty.separable else TiedProx)(problem)
        self._factors = problem.n * design.weights
        self._norms = design.matrix.row_norms(np.ones(size - 1), np.zeros(size - 1))
        self._norms += design.fit_intercept
        steepest = problem.loss.largest_curvature * float((self._factors * self._norms).max())
        self.L = self.L_mean = steepest if 0 < steepest < np.inf else None
        self.entries = _entries(design.matrix.formulas(K))
        self.rows = design.matrix.arrays, float(design.fit_intercept)

    def query(self, spare: Array | None = None) -> tuple[Any, Any]:
        problem = self.problem
        query = _query(problem.design.matrix.formulas(), problem.loss.formulas)
        terms, more = (np.empty(1), np.empty((3, 1, self.width))), problem.loss.parameters
        return query, (self.rows, problem.y, self._factors, problem.offset, more, *terms)

    def whole(self, x: Array, count: Array, table: Array | None = None) -> Whole:
        point = self.problem.evaluate(self._coefficients(x))
        count[0] += self.n
        slopes = np.multiply(self._factors[:, None], self.problem.rows.slopes, out=table)
        size = norm(np.sqrt(self._norms / self.n * (slopes**2).sum(axis=1)))
        return Whole(x.copy(), point.gradient.ravel(), size)

    def mean_of(self, table: Array) -> Array:
        design = self.problem.design
        sums = design.matrix.transposed_times(table), design.fit_intercept * table.sum(axis=0)
        return np.vstack(sums).ravel() / self.n

    def gradients(self, indices: Array, x: Array, count: Array) -> Array:
        out, slopes = np.zeros((len(indices), len(x))), self.answers(indices, x, count)
        _expand(self.entries)(self.rows, indices, slopes, np.zeros(self.width), out)
        return out

    def signature(self, x: Array, count: Array) -> str:
        """A checkpoint knows the penalty by its prox."""
        return repr({k: v for k, v in self.problem.identity().items() if k != "penalty"})

    def objective(self, x: Array) -> Number:
        return self.problem.evaluate(self._coefficients(x)).objective

    def gap(self, whole: Whole, residual: Array, rounded: float) -> Number:
        """The best that x's own dual point gives: no step is taken, and no tolerance is met."""
        return own_gap(self.problem, self._coefficients(whole.x), 0.0).gap

    def _coefficients(self, x: Array) -> Array:
        x = x.reshape(self.problem.shape).copy()
        if x[-1].any() and not self.problem.design.fit_intercept:
            raise ValueError("The model has no intercept, so the last entry of x0 must be 0.")
        return x


class _PenaltyProx(Prox):
    def __init__(self, problem: Problem) -> None:
        self.penalty, self.shape, (size, K) = problem.penalty, problem.shape, problem.shape
        self.compiled, self.apply = not len(self.penalty.ends), self._apply
        if self.compiled:
            entries = self.penalty.columns(np.repeat(np.arange(size - 1), K))
            self.apply, self.data = by_entry(entries.formulas), (entries.data, entries.d)

    def _apply(self, data: None, u: Array, step: float, out: Array) -> None:
        out[:] = self.penalty.prox(u.reshape(self.shape), step).ravel()

    def value(self, x: Array) -> Number:
        return self.penalty.value(x.reshape(self.shape))

    def residual(self, x: Array, gradient: Array, last: Array | None) -> Array | None:
        if self.value(x) == np.inf:
            return None
        return self.penalty.residual(x.reshape(self.shape), gradient.reshape(self.shape)).ravel()


@functools.cache
def _entries(rows: Formulas) -> Formulas:
    @inline
    def add(data: Any, i: int, factor: float, fresh: Array, old: Array, out: Array) -> None:
        X, intercept = data
        K = np.uint64(rows.width or len(fresh))
        first, last = rows.span(X, i)
        for k in range(K):
            change = factor * (fresh[k] - old[k])
            for position in range(first, last):
                j, value = rows.entry(X, i, position)
                out[j * K + k] += change * value
            out[np.uint64(len(out)) - K + k] += change * intercept

    @inline
    def fetch(data: Any, i: int) -> None:
        rows.fetch(data[0], i)

    return Formulas(add=add, fetch=fetch, whole=0)


@piece
def _query(rows: Formulas, loss: Formulas) -> Any:
    def query(data: Any, indices: Array, x: Array, out: Array, count: Array, lend: bool) -> Array:
        (X, intercept), y, factors, offset, more, value, terms = data
        z, slopes, K = terms[0], terms[1], np.uint64(out.shape[1])
        count[0] += len(indices)
        for row in range(len(indices)):
            i = indices[row]
            first, last = rows.span(X, i)
            for k in range(K):
                total = x[np.uint64(len(x)) - K + k] * intercept + (
                    offset[i, k] if len(offset) else 0
                )
                for position in range(first, last):
                    j, entry = rows.entry(X, i, position)
                    total += entry * x[j * K + k]
                z[0, k] = total
            loss.evaluate(z, y[i : i + 1], value, slopes, terms[2], more, 0.0)
            for k in range(K):
                out[row, k] = factors[i] * slopes[0, k] if factors[i] > 0 else 0.0
        return out

    return query


@kernel
def _expand(entries: Formulas) -> Any:
    def loop(data: Any, indices: Array, slopes: Array, zero: Array, out: Array) -> None:
        for row in range(len(indices)):
            entries.add(data, indices[row], 1.0, slopes[row], zero, out[row])

    return loop
