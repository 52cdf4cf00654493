"""Dual coordinate ascent: SAGA's table, with w a function of the table's mean.

A column then needs one number where SAGA needs four, and an epoch is about twice as quick. But the
l2 term alone sets the step, so it must be strong. Each thread takes a random share of the rows as
if they were all, and the threads' results are averaged. The intercept is a column with a weak
penalty about its last value.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm.matrix.shuffle import permutation
from sagafit.glm.problem import Point, Problem
from sagafit.glm.solvers import row_table
from sagafit.glm.solvers.base import Solver
from sagafit.glm.solvers.row_table import GROUP, SLOPES, TARGET
from sagafit.jit import Array, Formulas, kernel
from sagafit.jit.intrinsics import flat, prefetch, scratch
from sagafit.jit.memory import aligned_zeros
from sagafit.jit.threads import cut
from sagafit.penalties.terms import L2
from sagafit.runs.ledger import Ledger

_AHEAD = np.uint64(8)  # entries
_INTERCEPT = 0.02  # its squared entry, as a share of a row's squared length
_RELAXATION = 0.5  # of the stiffness: longer steps than exact ones converge sooner
_GAP = 8  # about how many times the next epoch's energy the duality gap is


class SDCA(Solver):
    @staticmethod
    def suits(problem: Problem) -> bool:
        penalty = problem.penalty
        if len(penalty.ends) or not (penalty.has_l2 and penalty.term(L2).all()):
            return False
        # With fewer rows than columns, the rows themselves make the dual strongly convex.
        limit = 6 if problem.n < 2 * problem.shape[0] else 1
        return _stiffness(problem)[0] * _curvature(problem) <= limit

    def __init__(self, problem: Problem, point: Point, ledger: Ledger) -> None:
        super().__init__(problem, point, ledger)
        self.stiffness, self.overlap = _stiffness(problem)
        curvature, n, (size, K) = _curvature(problem), problem.n, problem.shape
        # More threads take shorter steps, which matters unless the rows are far from stiff.
        most = max(2, int(4 / (self.stiffness * curvature + 1e-9)))
        if n > 20 * size:  # their shares would work against each other
            most = 1
        threads = min(problem.design.matrix.pool.threads, most, 1 + int(problem.pass_cost / 1e6))
        self.table = row_table.new_table(problem)
        self.aims = aligned_zeros(threads, size, K)  # each thread's w before the prox
        self.aims[:, -1] = point.x[-1]
        if point.x[:-1].any():
            row_table.fill_table(problem, self.table)
            self.aims[:, :-1] = -point.gradient[:-1] / problem.penalty.term(L2)[:, None]
        self.imbalance = self.table[:, SLOPES : SLOPES + K].sum(axis=0)
        self.of_intercept = max(_INTERCEPT * self.stiffness, 30 / (n * curvature))  # its stiffness
        self.of_intercept *= problem.design.fit_intercept
        self.origin, self.relaxation = point.x, _RELAXATION
        self.energy = self.least = math.inf  # of the last epoch's changes, and of any epoch's

    def advance(self) -> None:
        problem, aims, n, threads = self.problem, self.aims, self.problem.n, len(self.aims)
        matrix, formulas, data = (
            problem.design.matrix,
            problem.penalty.formulas,
            problem.penalty.data,
        )
        relaxation = self.relaxation * (1 + (GROUP - 1) * (self.overlap + _INTERCEPT))
        numbers = threads / n, threads * self.of_intercept, relaxation, data
        steps = _steps(matrix.formulas(), row_table.group_formulas(problem), formulas)

        def visit(thread: int, rows: Array) -> Array:
            sums, work = np.zeros(problem.loss.width + 1), row_table.workspace(problem)
            steps(matrix.arrays, rows, aims[thread], self.table, numbers, work, sums)
            return sums

        order, sums = permutation(n, self.ledger.rng), np.zeros(problem.loss.width + 1)
        for first, last in cut(n, 2 * problem.pass_cost / threads):
            shares = np.array_split(order[first:last], threads)
            sums += sum(matrix.pool.each(visit, enumerate(shares)))
        self.ledger.record("sdca", steps=n, queries=n)
        self.x = x = np.empty(problem.shape)
        merge = _merge(formulas)
        matrix.pool.run(
            lambda start, stop: merge(aims, start, stop, data, x), len(x), 2 * aims.size
        )
        self.imbalance += sums[:-1]
        aims[:, -1] -= self.of_intercept * self.imbalance
        self._review(float(sums[-1]) / (2 * n * threads * relaxation))

    def _review(self, energy: float) -> None:
        rate = min(energy / (self.energy + 1e-300), 1) if self.energy < math.inf else 1
        unbalanced = float(self.imbalance @ self.imbalance) * self.problem.design.fit_intercept
        self.excess = _GAP * rate * energy
        self.excess += unbalanced * self.overlap * self.stiffness / (2 * self.problem.n)
        if energy > 0.8 * self.energy:  # rows that are nearly equal overshoot together
            self.relaxation = min(1.25 * self.relaxation, 1.0)
        self.energy, self.least = energy, min(energy, self.least)
        if not energy <= 100 * self.least < math.inf:  # the steps diverge
            self.x, self.excess = self.origin, math.inf
        self.stalled = self.x is self.origin or energy == 0


def _stiffness(problem: Problem) -> tuple[float, float]:
    """How far a unit change of a row's slope moves its prediction, and what share moves others'."""
    design, l2 = problem.design, problem.penalty.term(L2)
    own, shared = float((design.mean_squares / l2).sum()), float(design.means / l2 @ design.means)
    return own / problem.n, shared / (own + 1e-300)


def _curvature(problem: Problem) -> float:
    """Of a typical row. Times the stiffness, it is how much a step acts back on its own slope."""
    if problem.loss.largest_curvature < math.inf:
        return problem.loss.largest_curvature
    z = problem.null_model[-1] + (
        problem.offset if problem.has_offset else np.zeros((problem.n, 1))
    )
    return float(problem.design.weights @ problem.loss.terms(z, problem.y).curvature[:, 0]) or 1.0


@kernel
def _steps(rows: Formulas, group: Formulas, penalty: Formulas) -> Any:
    width = group.width

    def loop(
        X: Any, order: Array, aims: Array, table: Array, numbers: Any, work: Any, sums: Array
    ) -> None:
        share, of_intercept, relaxation, of_penalty = numbers
        z, changes, slopes, _, y, _, stiffness, _ = work
        K, last = uint64(width or z.shape[1]), len(order) - 1
        aim, row = flat(aims), scratch(width, flat(slopes))
        intercept = uint64(len(aims) - 1) * K
        for first in range(0, len(order), GROUP):
            some = order[first : first + GROUP]
            for m in range(len(some)):
                rows.locate(X, order[min(first + m + 2 * GROUP, last)])
                coming = order[min(first + m + GROUP, last)]
                rows.fetch(X, coming)
                prefetch(table, coming * table.shape[1])
                i, total = uint64(some[m]), 0.0
                for k in range(K):
                    row[k] = aim[intercept + k]
                if table.shape[1] > SLOPES + z.shape[1]:
                    for k in range(K):
                        row[k] += table[i, uint64(SLOPES) + K + k]
                start, stop = rows.span(X, some[m])
                for position in range(start, stop):
                    j, value = rows.entry(X, some[m], position)
                    if width != 1:
                        later = rows.entry(X, some[m], min(position + _AHEAD, stop - uint64(1)))[0]
                        for k in range(0, K + uint64(7), 8):
                            prefetch(aims, np.intp(later * K) + k)
                    terms = penalty.terms(of_penalty, j)
                    step = 1 / terms[0]
                    total += value * value * step
                    for k in range(K):
                        row[k] += value * penalty.prox(aim[j * K + k], step, terms)
                for k in range(K):
                    z[m, k], changes[m, k] = row[k], 0.0
                y[m], stiffness[m] = table[i, TARGET], relaxation * (share * total + of_intercept)

            group.solve(some, table, work)

            for m in range(len(some)):
                for k in range(K):
                    change = changes[m, k]
                    table[uint64(some[m]), uint64(SLOPES) + k] += change
                    aim[intercept + k] -= of_intercept * change
                    sums[k] += change
                    sums[K] += stiffness[m] * change * change
                    row[k] = share * change
                start, stop = rows.span(X, some[m])
                for position in range(start, stop):
                    j, value = rows.entry(X, some[m], position)
                    push = value * (1 / penalty.terms(of_penalty, j)[0])
                    for k in range(K):
                        aim[j * K + k] -= push * row[k]

    return loop


@kernel
def _merge(penalty: Formulas) -> Any:
    def loop(aims: Array, start: int, stop: int, of_penalty: Any, x: Array) -> None:
        """Give every thread the mean of their aims, and write the point that goes with it."""
        threads, size, K = aims.shape
        for j in range(start, stop):
            terms = penalty.terms(of_penalty, min(j, size - 2))
            for k in range(K):
                mean = 0.0
                for thread in range(threads):
                    mean += aims[thread, j, k] * (1 / threads)
                for thread in range(threads):
                    aims[thread, j, k] = mean
                x[j, k] = penalty.prox(mean, 1 / terms[0], terms) if j < size - 1 else mean

    return loop
