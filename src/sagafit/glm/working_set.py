"""With a penalty that selects columns, solves on those that are in the model or about to enter.

A dual point of that part is one of the whole, with the same gap, unless it pulls some other column
away from zero. So one product with all of X both ends the proofs of several strengths and chooses
the columns for the next.
"""

from typing import Any

import numpy as np

from sagafit.glm import constants as limits
from sagafit.glm.descent import Descent, Job
from sagafit.glm.driver import DRIFT, ENDING, FACTS, ITERATIONS, ROUNDING, SCALE, STALLED
from sagafit.glm.fits import Fits
from sagafit.glm.plan import is_sparse, suits_dual_ascent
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
    if not (penalty.selects and rows.d > limits.FIRST_COLUMNS) or 2 * len(penalty.unpenalised) > rows.d:
        return False
    if job.solver == "auto" and suits_dual_ascent(problem, job.on_path):
        return False
    split = rows.K > 1 and not len(penalty.ends)
    cost = matrix_cost(rows, split, first_share(rows, split))
    passes = limits.HESSIAN_PASSES * (limits.PATH_REUSES if job.on_path and rows.quadratic else 1)
    return rows.d > rows.n or rows.d > limits.LARGEST_MATRIX or cost > passes * rows.cost


class Screening:
    """`entries` holds, for each column, about the strength below which it enters the model."""

    def __init__(self, problem: Problem, x: Array, job: Job) -> None:
        self.problem, self.x, self.job, self.iteration = problem, x, job, 0
        gradient = problem.design.centred(problem.evaluate(x).gradient)
        job.ledger.bill["working sets"] += problem.n
        self.entries, self.trend = problem.penalty.gauge(x, gradient), np.zeros(len(x) - 1)
        self.at: float | None = None  # the strength that `entries` were found at
        self.descent: Any = None
        self.kept = np.empty(0, int)
        self.loose = 0.0
        self.ending = 0  # of a point that no working set can finish

    def advance(self, strengths: Array) -> Fits | None:
        """Some of the first strengths, if their columns were enough."""
        problem, job = self.problem, self.job
        count, loose = self._choose(strengths)
        descent = self.descent
        if descent is None:
            return None
        rows = descent.problem.rows
        rows.slots, rows.slot = count, 0
        rows.prepare()
        descent.begin(strengths[:count], job.tol, self.iteration)
        descent.driver.rough = loose
        while descent.driver.index < count and (descent.advance()[:, ENDING] <= STALLED).all():
            pass
        found = descent.driver.found[: descent.driver.index]
        products = problem.dual_products(descent.problem)
        job.ledger.bill["working sets"] += problem.n
        K, good = problem.shape[1], 0
        if products is not None:
            entries = np.empty((2, len(self.entries)))
            room = np.zeros((3, self.x.size))
            arguments = problem.design.table, found, products, self.kept, strengths, room, entries
            good = _verify()(problem.penalty, *arguments)
            last = min(good, len(found) - 1)
            self.entries, self.at = entries[last % 2], float(strengths[last])
            if last and strengths[last - 1] > self.at:
                self.trend = (self.entries - entries[1 - last % 2]) / (strengths[last - 1] - self.at)
        last = min(good, len(found) - 1)
        self.x = self._lift(found[last, FACTS + K :].reshape(-1, K))
        good = 0 if loose and found[0, ENDING] == STALLED else good
        self.iteration = 0 if good == len(found) else int(found[last, ITERATIONS]) or 1
        if good < len(found):
            descent.x[:], descent.driver.moved = self.x[self.kept], True
            self.ending = int(found[last, ENDING]) * (found[last, ENDING] > STALLED)
        return descent.fits(found[:good], len(self.x), self.kept) if good else None

    def _choose(self, strengths: Array) -> tuple[int, bool]:
        """The working set. Returns how many strengths it is for, and whether it is a wild guess."""
        problem, penalty = self.problem, self.problem.penalty
        used = self.x[:-1].any(axis=1)
        used[penalty.unpenalised] = True
        size, at = np.count_nonzero(used), self.at or strengths[0]
        first = limits.FIRST_COLUMNS * (10 if is_sparse(problem) else 1)
        room, count = max(first, 2 * size), min(len(strengths), limits.SCREENED_TOGETHER)
        while True:
            strength = strengths[count - 1]
            ratios = self.entries + np.maximum(self.trend, -self.entries / at) * (at - strength)
            ratios = np.where(used, np.inf, np.maximum(ratios / strength, self.entries / at))
            needed = np.count_nonzero(ratios > 1)
            if needed <= room or count == 1:
                break
            count //= 2
        # The more columns are missing, the less it is worth to finish with those at hand.
        missing = np.count_nonzero(ratios[~used] > 1 + self.loose**0.5) / (size + 1)
        guessing = count == 1 and strength >= at and (missing > 0.002 or self.loose > 0.01)
        loose = self.loose = (limits.LOOSE if missing > 0.05 else 1e-5) * guessing
        outside = np.ones(len(used), bool)
        outside[self.kept[:-1]] = False
        if self.descent is not None and not (ratios[outside] > limits.IMMINENT).any():
            return count, loose * (loose < 0.01 and self.descent.driver.rough > 0.01)
        columns = np.flatnonzero(ratios > limits.LIKELY)
        if len(columns) > room:
            spread = problem.design.table[SPREAD, columns] + 1e-290
            urgency = (ratios[columns] - 1) / spread
            columns = np.sort(columns[np.argpartition(-urgency, room)[:room]])
        columns = penalty.completed(columns if len(columns) else np.array([ratios.argmax()]))
        self.descent, self.kept = None, np.append(columns, len(used))  # frees the last part first
        if 2 * len(columns) < len(used):
            self.descent = Descent(problem.columns(columns), self.x[self.kept], self.job, self._lift)
        return count, loose

    def _lift(self, part: Array) -> Array:
        x = np.zeros(self.problem.shape)
        x[self.kept] = part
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
