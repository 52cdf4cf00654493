"""The rank and the null space of X, and a bound on a gradient's length under the inverse Hessian.

A row with one column left that is neither dense nor known becomes that column's pivot. For two
factors the pivot rows are a spanning forest. They are triangular, so they fix their columns from
the few that are free, and only the directions of those need a Gram matrix.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve_triangular

from sagafit.glm.certificate.basis import Basis
from sagafit.glm.fixed_effects import assembly
from sagafit.glm.fixed_effects.hessian import SparseHessian
from sagafit.glm.fixed_effects.layout import MOST_DENSE, Layout, layout_of
from sagafit.glm.matrix.views import as_array
from sagafit.glm.problem import Problem, add_up
from sagafit.glm.rows import ENERGY, FAILURES, LARGEST, MULTIPLY, Rows, error
from sagafit.jit import Array, floats, inline, kernel

_LIGHT = 1e-4  # against its column's mean, the curvature of a row that is no pivot
_APART = 32  # free columns; more of them are first tried in random mixes


class Pivots(NamedTuple):
    rows: Any  # each has only its own column, earlier ones and free ones
    columns: Array
    weights: Array  # times the curvatures


def _peeled(X: Any, weights: Array, layout: Layout, least: Array) -> Pivots:
    known, chosen = layout.places[:-1] >= 0, np.empty((2, X.shape[1]), np.int64)
    arrays = (np.require(part, requirements="W") for part in (X.indptr, X.indices))
    count = _peel()(*arrays, X.data, floats(weights), least, known, layout.widest, chosen)
    rows, columns = chosen[:, :count]
    return Pivots(X[rows].astype(np.float64), columns, weights[rows])


@inline
def _unknown(starts: Array, columns: Array, known: Array, i: int) -> tuple[int, int]:
    """How many of a row's entries are in unknown columns, and the position of one."""
    count = found = 0
    for position in range(starts[i], starts[i + 1]):
        if not known[columns[position]]:
            count, found = count + 1, position
    return count, found


@kernel
def _peel() -> Any:
    def loop(
        starts: Array,
        columns: Array,
        values: Array,
        weights: Array,
        least: Array,
        known: Array,
        widest: int,
        chosen: Array,
    ) -> int:
        """A row with several unknown columns waits in a list of each. At the end, one is freed."""
        n, d = len(weights), len(known)
        heads, queue = np.full(d, -1), np.empty(d, np.int64)
        waiting = np.empty((n * widest + 1, 2), np.int64)  # a row, and the next in its list
        links = count = done = queued = 0
        for turn in range(n + d):
            if turn < n:
                left = _unknown(starts, columns, known, turn)[0] * (weights[turn] > 0)
                for position in range(starts[turn], starts[turn + 1] if left > 1 else 0):
                    if not known[columns[position]]:
                        waiting[links, 0], waiting[links, 1] = turn, heads[columns[position]]
                        heads[columns[position]], links = links, links + 1
                if left != 1:
                    continue
                link, waiting[links, 0], waiting[links, 1] = links, turn, -1
            else:
                freed = n + d - 1 - turn
                link, known[freed] = -1 if known[freed] else heads[freed], True
            while link >= 0 or done < queued:
                if link < 0:
                    link, done = heads[queue[done]], done + 1
                    continue
                i, link = waiting[link, 0], waiting[link, 1]
                left, position = _unknown(starts, columns, known, i)
                own = columns[position]
                if left == 1 and weights[i] * values[position] ** 2 > least[own]:
                    known[own], queue[queued], queued = True, own, queued + 1
                    chosen[0, count], chosen[1, count], count = i, own, count + 1
        return count

    return loop


class Echelon(Basis):
    """A basis of the directions that move no pivot row. Its entries are mixes of free columns.

    Attributes:
        lifts: Each entry as a change of all the shifted columns.
        spans: Whether the entries reach all that the free columns can move.
        whole: Whether each free column is an entry, so that no null direction is missing.
    """

    def __init__(self, rows: Rows, hessian: SparseHessian, parts: Iterable[Pivots]) -> None:
        pivots, *more = parts
        layout, diagonal = hessian.layout, hessian.diagonal
        if more:
            stacked = scipy.sparse.vstack([part.rows for part in (pivots, *more)], "csr")
            weights = np.concatenate([part.weights for part in (pivots, *more)])
            pivots = _peeled(stacked, weights, layout, np.zeros(rows.d))
        self.pivots, self.hessian = pivots, hessian
        self.triangle = pivots.rows[:, pivots.columns]
        free = (layout.places < 0) & (diagonal > 0)
        free[pivots.columns] = free[-1] = False
        total, dense, rng = int(free.sum()), len(layout.dense), np.random.default_rng(0)
        for count in (total if total <= _APART else 4, _APART, MOST_DENSE):
            count, self.whole = min(count, total), count >= total
            lifts = np.zeros((len(free), dense + count + (dense + count == 0)))
            lifts[layout.dense, np.arange(dense)] = 1.0
            mixes = np.eye(total) if self.whole else rng.integers(-(2**20), 2**20, (total, count))
            lifts[free, dense : dense + count] = mixes  # whole numbers keep null directions exact
            raw = hessian.unshifted(lifts)
            lifts[pivots.columns] = -self._solved(self.triangle, pivots.rows @ raw[:-1] + raw[-1])
            self.lifts, self.images = lifts, hessian.times(lifts)
            gram, sizes, zeros = lifts.T @ self.images, diagonal @ lifts**2, np.zeros(len(lifts.T))
            lengths = np.sqrt(sizes[dense:])
            mixed = gram[dense:, dense:] / lengths / lengths[:, None]
            self.spans = self.whole or np.linalg.eigvalsh(mixed)[0] < 1e-14
            if self.spans:
                break
        super().__init__(np.arange(len(gram)), rows, gram, sizes, zeros, zeros)

    @property
    def rank(self) -> int:
        return len(self.pivots.columns) + self.vectors.shape[1]

    def null_directions(self) -> Array:
        """In the columns as they are stored. Those without curvature are null too, each alone."""
        return self.hessian.unshifted(self.lifts @ self.null_space())

    def bound(self, rows: Rows, gradient: Array) -> tuple[float, float]:
        """The length of a change of the rows' slopes that cancels the last evaluation's gradient,
        whatever its rounding, and the most that this moves a prediction."""
        hessian, (_, pivots, weights), entries = self.hessian, self.pivots, np.arange(rows.d + 1)
        if not self.spans or gradient[:-1][hessian.diagonal[:-1] == 0].any():
            return math.inf, math.inf
        noise, gradient = error(rows, rows.sums, entries, entries), hessian.shifted(gradient)[:, 0]
        noise = noise + abs(hessian.shift) * noise[-1]
        precise, rows.precise, self.null = rows.precise, True, []
        try:
            if not self.refine(rows):
                return math.inf, math.inf
        finally:
            rows.precise = precise
        for direction in (self.lifts @ null for null in self.null):  # it must gain nothing
            if abs(gradient @ direction) > 2 * noise @ abs(direction):
                return math.inf, math.inf
        vectors = self.lifts @ self.vectors
        lengths = 1.5 * (abs(gradient @ vectors) + noise @ abs(vectors))
        left = (abs(gradient) + noise + abs(self.images @ self.vectors) @ lengths)[pivots]
        worst = -abs(self.triangle)  # its inverse bounds the triangle's, entry by entry
        worst.setdiag(-worst.diagonal())
        moves = 1.01 * self._solved(worst.T, left, lower=False) / weights
        reach = 2 * rows.columns[LARGEST] @ abs(vectors) @ lengths + moves.max(initial=0)
        return math.hypot(*lengths) + math.sqrt(weights @ moves**2), float(reach)

    def _solved(self, triangle: Any, right: Array, lower: bool = True) -> Array:
        return spsolve_triangular(triangle, right, lower) if len(right) else right

    def _overlap(self, rows: Rows, direction: Array) -> tuple[Array, float]:
        whole = self.lifts @ direction
        whole *= abs(whole) > 1e-14 * (abs(self.lifts) @ abs(direction))
        product, sums = rows.run(MULTIPLY, self.hessian.unshifted(whole[:, None]))
        overlap = self.hessian.shifted(product)[:, 0] @ self.lifts @ self.vectors
        return overlap, float(sums[ENERGY] * (sums[FAILURES] > 0))


def hessian_of(problem: Problem, curvatures: Any, *arguments: Any) -> SparseHessian:
    """Under the rows' weighted `curvatures(rows, *arguments)`."""
    return _gathered(problem, False, curvatures, arguments)[0]


def echelon_of(problem: Problem, curvatures: Any, *arguments: Any) -> Echelon:
    """Likewise, and in the same pass."""
    return Echelon(problem.rows, *_gathered(problem, True, curvatures, arguments))


def _gathered(problem: Problem, *request: Any) -> tuple[SparseHessian, Any]:
    layout: Any = layout_of(problem)
    sums, pivots = zip(*problem.each(_parts, layout, *request), strict=True)
    return SparseHessian(problem, layout, *add_up(sums)), pivots


def _parts(rows: Problem, layout: Layout, pivoted: bool, curvatures: Any, arguments: Any) -> Any:
    weights, pivots = curvatures(rows, *arguments), None
    block, pairs = assembly.parts(rows, weights, layout)
    if pivoted:
        least = _LIGHT * block[:-1, -1] / np.maximum(rows.design.counts, 1)
        pivots = _peeled(as_array(rows.design.matrix), weights, layout, least)
    return (block, pairs), pivots
