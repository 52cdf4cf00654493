"""With a penalty that selects columns, solves on those that are in the model or about to enter.

A dual point of that restricted problem is one of the whole, with the same gap, unless some other
column's gradient passes its kink. So one product with all of X both ends the proofs of several
strengths and chooses the columns for the next.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.descent import Descent, Job
from sagafit.glm.driver import DRIFT, ENDING, FACTS, ITERATIONS, ROUNDING, SCALE, STALLED
from sagafit.glm.fits import Fits
from sagafit.glm.plan import is_sparse, saga_columns, suits_dual_ascent
from sagafit.glm.problem import Problem
from sagafit.glm.rows import CENTRE, LENGTH, SPREAD
from sagafit.glm.solvers.quadratic import first_share, matrix_cost
from sagafit.jit import Array, kernel
from sagafit.jit.intrinsics import at, flat
from sagafit.jit.struct import Table
from sagafit.penalties.dual import gauge
from sagafit.penalties.terms import Terms


def suits(problem: Problem, job: Job) -> bool:
    """Whether a Hessian of all columns would cost more than the passes that screen them."""
    rows, penalty = problem.rows, problem.penalty
    if (
        not (penalty.selects and rows.d > limits.FIRST_COLUMNS)
        or 2 * len(penalty.unpenalised) > rows.d
    ):
        return False
    if job.solver == "auto" and suits_dual_ascent(problem, job.on_path):
        return False
    split = rows.K > 1 and not len(penalty.ends)
    cost = matrix_cost(rows, split, first_share(rows, split))
    passes = limits.HESSIAN_PASSES * (limits.PATH_REUSES if job.on_path and rows.quadratic else 1)
    return rows.d > rows.n or rows.d > limits.LARGEST_MATRIX or cost > passes * rows.cost


class Screening:
    """`entries` holds, for each column, about the strength below which it enters the model."""

    def __init__(self, problem: Problem, x: Array, iteration: int, job: Job) -> None:
        self.problem, self.x, self.iteration, self.job = problem, x, iteration, job
        gradient = problem.design.centred(problem.evaluate(x).gradient)
        job.ledger.bill["working sets"] += problem.n
        self.entries = problem.penalty.gauge(x, gradient)
        self.at = 0.0  # the strength that they were found at, if any
        self.trend: Any = 0.0  # how they grow as it falls
        self.kept = np.empty(0, int)  # the working set, then the intercept
        self.descent: Any = None  # on it
        self.rough = 0.0  # see `Driver`
        self.ending = 0  # of a point that the whole problem must finish

    def follow(self, strengths: Array) -> Iterator[Fits]:
        """The first points, until the whole problem is about as quick."""
        while len(strengths) and not self.ending:
            count = self._choose(strengths)
            if self.descent is None:
                return
            if len(found := self._solve(strengths[:count])):
                strengths = strengths[len(found) :]
                yield self.descent.fits(found, len(self.x), self.kept)

    def _solve(self, strengths: Array) -> Array:
        """The driver's rows for the first of these strengths that need no other column."""
        descent, K = self.descent, self.problem.shape[1]
        driver, rows = descent.driver, descent.problem.rows
        rows.slots, rows.slot, driver.rough = len(strengths), 0, self.rough
        rows.prepare()
        descent.begin(strengths, self.job.tol, self.iteration)
        while driver.index < len(strengths) and (descent.advance()[:, ENDING] <= STALLED).all():
            pass
        found = driver.found[: driver.index]
        good = self._screen(found, strengths)
        if not self.job.proves and found[0, ITERATIONS] == self.iteration > 0:
            good = int(found[0, ENDING] <= STALLED)  # the new columns were not worth a step
        last = found[min(good, len(found) - 1)]
        good *= not (self.rough and last[ENDING] == STALLED)
        self.x, self.iteration = self._lift(last[FACTS + K :].reshape(-1, K)), 0
        if good < len(found):
            descent.x[:], driver.moved = self.x[self.kept], True
            self.iteration = max(int(last[ITERATIONS]), 1)
            self.ending = int(last[ENDING]) if last[ENDING] > STALLED else 0
        return found[:good]

    def _screen(self, found: Array, strengths: Array) -> int:
        """How many of the points hold for all columns. `entries` move on to the next."""
        problem = self.problem
        products = problem.dual_products(self.descent.problem)
        self.job.ledger.bill["working sets"] += problem.n
        if products is None:
            return 0
        entries, room = np.empty((2, len(self.entries))), np.zeros((3, self.x.size))
        arguments = problem.design.table, found, products, self.kept, strengths, room, entries
        good = _verify()(problem.penalty, *arguments)
        last = min(good, len(found) - 1)
        self.entries, self.at = entries[last % 2], float(strengths[last])
        if last and strengths[last - 1] > self.at:
            self.trend = (self.entries - entries[1 - last % 2]) / (strengths[last - 1] - self.at)
        return good

    def _choose(self, strengths: Array) -> int:
        """Renew the working set if need be. Returns how many strengths it is for."""
        penalty, at = self.problem.penalty, self.at or strengths[0]
        used: Any = self.x[:-1].any(axis=1)
        used[penalty.unpenalised] = True
        size, count = int(used.sum()), min(len(strengths), limits.SCREENED_TOGETHER)
        room = self._first_room()
        room = room if 1.25 * size < room else max(room, 2 * size)
        while True:  # each gradient against its kink, at the last of so many strengths
            ratios = (self.entries + self.trend * (at - strengths[count - 1])) / strengths[
                count - 1
            ]
            ratios = np.where(used, np.inf, np.maximum(ratios, self.entries / at))
            if count == 1 or np.count_nonzero(ratios > 1) <= room:
                break
            count //= 2
        # The more columns are missing, the less it is worth to finish with those at hand.
        missing = np.count_nonzero(ratios[~used] > 1 + self.rough**0.5) / (size + 1)
        outdated = self.descent is None or np.delete(ratios, self.kept[:-1]).max() > limits.IMMINENT
        if count > 1 or strengths[0] < at:
            self.rough = 0.0
        elif missing > 0.05 and outdated:
            self.rough = limits.ROUGH
        else:
            self.rough = limits.FINE * (
                self.rough == limits.ROUGH or (missing > 0.002 and outdated)
            )
        if outdated:
            self._restrict(ratios, room)
        return count

    def _first_room(self) -> int:
        """On sparse data, SAGA's epochs hardly depend on how many columns there are."""
        if not is_sparse(self.problem):
            return limits.FIRST_COLUMNS
        return max(10 * limits.FIRST_COLUMNS, 0 if self.job.on_path else saga_columns(self.problem))

    def _restrict(self, ratios: Array, room: int) -> None:
        problem, columns = self.problem, np.flatnonzero(ratios > limits.LIKELY)
        if len(columns) > room:
            urgency = (ratios[columns] - 1) / (problem.design.table[SPREAD, columns] + 1e-290)
            columns = np.sort(columns[np.argpartition(-urgency, room)[:room]])
        columns = problem.penalty.completed(
            columns if len(columns) else np.array([ratios.argmax()])
        )
        self.descent, self.kept = None, np.append(columns, len(ratios))  # frees the last copy first
        if len(columns) < (0.8 if is_sparse(problem) else 0.5) * len(ratios):
            restricted = problem.columns(columns)
            self.descent = Descent(restricted, self.x[self.kept], self.job, self._lift)

    def _lift(self, kept: Array) -> Array:
        x = np.zeros(self.problem.shape)
        x[self.kept] = kept
        return x


@kernel
def _verify() -> Any:
    def loop(
        penalty: Terms,
        columns: Table,
        found: Table,
        products: Table,
        kept: Array,
        strengths: Array,
        room: Table,
        entries: Table,
    ) -> int:
        """How many of the points hold for all columns. `entries` alternates between its rows."""
        d = penalty.d
        K, zeros, gradient, error = room.shape[1] // (d + 1), room[0], room[1], room[2]
        for slot in range(len(found)):
            facts, out = found[slot], entries[slot % 2]
            for j in range(d):
                bound = facts[ROUNDING] * columns[LENGTH, j] + facts[DRIFT] * columns[SPREAD, j]
                for k in range(K):
                    shift = columns[CENTRE, j] * facts[FACTS + k]
                    gradient[j * K + k], error[j * K + k] = products[j, slot * K + k] - shift, bound
            gauge(penalty, K, flat(zeros), flat(gradient), flat(error), False, at(out, 0))
            place, holds = 0, facts[ENDING] <= STALLED
            for j in range(d):
                if j == kept[place]:
                    place += 1
                else:
                    holds &= facts[SCALE] * out[j] <= strengths[slot]
            if not holds:
                return slot
        return len(found)

    return loop
