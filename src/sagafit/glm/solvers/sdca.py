"""Dual coordinate ascent: SAGA's table, with w a function of the table's mean.

A column then needs one number where SAGA needs four, and an epoch is about twice as quick. But the
l2 term alone sets the step, so it must be strong. Each thread takes a random share of the rows as
if they were all, and the threads' results are averaged. The intercept is a column with a weak
penalty about its last value.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.matrix.shuffle import permutation
from sagafit.glm.solvers import row_table
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.row_table import GROUP, SLOPES, TARGET, WEIGHT
from sagafit.jit import Array, Formulas, kernel
from sagafit.jit.intrinsics import flat, prefetch, scratch
from sagafit.jit.memory import aligned_zeros
from sagafit.jit.threads import cut
from sagafit.runs.ledger import Ledger

_AHEAD = np.uint64(8)  # entries
_INTERCEPT = 0.02  # its squared entry, as a share of a row's squared length
_RELAXATION = 0.5  # of the stiffness: longer steps than exact ones converge sooner
_GAP = 8  # about how many times the next epoch's energy the duality gap is


@dataclass(kw_only=True)
class DualState(State):
    table: Array
    aims: Array  # for each thread: w before the prox of the corner, then the intercept
    origin: Array  # the start, to return to if the steps diverge
    imbalance: Array  # the sum of the table's slopes
    pull: tuple[float, float]
    of_intercept: float  # the intercept's own pull
    relaxation: float = _RELAXATION
    energy: float = math.inf  # of the last epoch's changes
    least: float = math.inf  # of those energies

    def dual_slopes(self) -> Array:
        weights = self.table[:, [WEIGHT]]
        return self.table[:, SLOPES : SLOPES + self.x.shape[1]] / np.where(weights > 0, weights, 1)


class SDCA:
    @staticmethod
    def suits(problem: LinearProblem) -> bool:
        penalty = problem.penalty
        if not (penalty.separable and np.all(penalty.l2)):
            return False
        # With fewer rows than columns, the rows themselves make the dual strongly convex.
        return _pull(problem)[0] * _curvature(problem) <= (
            6 if problem.n < 2 * problem.shape[0] else 1
        )

    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> DualState:
        table, K = row_table.new_table(problem), problem.loss.width
        (pull, overlap), curvature, n = _pull(problem), _curvature(problem), problem.n
        # More threads take shorter steps, which matters unless the rows are far from stiff.
        most = max(2, int(4 / (pull * curvature + 1e-9)))
        if n > 20 * problem.shape[0]:  # their shares would pull against each other
            most = 1
        threads = min(problem.design.matrix.team.threads, most, 1 + int(problem.pass_cost / 1e6))
        aims = aligned_zeros(threads, *problem.shape)
        aims[:, -1] = point.x[-1]
        if point.x[:-1].any():
            table[:, SLOPES : SLOPES + K] = table[:, [WEIGHT]] * point.slopes
            aims[:, :-1] = -point.gradient[:-1] / problem.penalty.l2
        return DualState(
            ledger=ledger,
            x=point.x,
            table=table,
            aims=aims,
            origin=point.x,
            pull=(pull, overlap),
            of_intercept=max(_INTERCEPT * pull, 30 / (n * curvature))
            * problem.design.fit_intercept,
            imbalance=table[:, SLOPES : SLOPES + K].sum(axis=0),
        )

    def carry(
        self, problem: LinearProblem, before: LinearProblem, old: DualState, ledger: Ledger
    ) -> DualState:
        state = self.start(problem, old.repriced(before, problem), ledger)
        state.stalled = not self.suits(problem)
        return state

    def advance(self, problem: LinearProblem, state: DualState) -> None:
        if state.stalled:
            return
        n, matrix, penalty, threads = (
            problem.n,
            problem.design.matrix,
            problem.penalty,
            len(state.aims),
        )
        (pull, overlap), order = state.pull, permutation(n, state.ledger.rng)
        of_intercept = state.of_intercept
        relaxation = state.relaxation * (1 + (GROUP - 1) * (overlap + _INTERCEPT))
        numbers = threads / n, threads * of_intercept, relaxation, penalty.data
        steps = _steps(matrix.formulas(), row_table.group_formulas(problem), penalty.formulas)

        def visit(thread: int, rows: Array) -> Array:
            sums, work = np.zeros(problem.loss.width + 1), row_table.workspace(problem)
            steps(matrix.arrays, rows, state.aims[thread], state.table, numbers, work, sums)
            return sums

        sums = np.zeros(problem.loss.width + 1)
        for first, last in cut(n, 2 * problem.pass_cost / threads):
            shares = np.array_split(order[first:last], threads)
            sums += sum(matrix.team.each(visit, enumerate(shares)))
        state.ledger.record("sdca", steps=n, queries=n)
        state.imbalance = state.imbalance + sums[:-1]
        state.x, state.point, merge = np.empty(problem.shape), None, _merge(penalty.formulas)
        matrix.team.run(
            lambda start, stop: merge(state.aims, start, stop, penalty.data, state.x),
            len(state.x),
            2 * state.aims.size,
        )
        state.aims[:, -1] -= of_intercept * state.imbalance
        energy = float(sums[-1]) / (2 * n * threads * relaxation)
        rate = min(energy / (state.energy + 1e-300), 1) if state.energy < math.inf else 1
        unbalanced = float(state.imbalance @ state.imbalance) * overlap * pull / (2 * n)
        state.excess = _GAP * rate * energy + unbalanced * problem.design.fit_intercept
        if energy > 0.8 * state.energy:  # rows that are nearly equal overshoot together
            state.relaxation = min(1.25 * state.relaxation, 1.0)
        state.energy, state.least = energy, min(energy, state.least)
        if not energy <= 100 * state.least < math.inf:
            state.x, state.excess = state.origin, math.inf
        state.stalled = state.x is state.origin or energy == 0


def _pull(problem: LinearProblem) -> tuple[float, float]:
    """How far a unit change of a row's slope moves its prediction, and what share moves others'."""
    design, l2 = problem.design, np.ravel(problem.penalty.l2)
    own, shared = float((design.mean_squares / l2).sum()), float(design.means / l2 @ design.means)
    return own / problem.n, shared / (own + 1e-300)


def _curvature(problem: LinearProblem) -> float:
    """Of a typical row. Times the pull, it is how much a step acts back on its own slope."""
    if problem.loss.largest_curvature < math.inf:
        return problem.loss.largest_curvature
    return float(problem.design.weights @ problem.terms(problem.null_model).curvature[:, 0]) or 1.0


@kernel
def _steps(rows: Formulas, group: Formulas, penalty: Formulas) -> Any:
    width = group.width

    def loop(
        X: Any, order: Array, aims: Array, table: Array, numbers: Any, work: Any, sums: Array
    ) -> None:
        share, of_intercept, relaxation, of_penalty = numbers
        z, changes, slopes, _, y, _, stiffness, _ = work
        K, last = uint64(width or z.shape[1]), len(order) - 1
        aim, row = flat(aims), scratch(width, slopes)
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
