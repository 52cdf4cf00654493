"""Monotone coefficients as running sums of increments, whose signs are then mere bounds.

Along a chain of one sign, the l1 term is linear in the increments. A chain that may cross zero
under an l1 term is the sum of two: one that rises from zero, and one that rises to it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sagafit.glm.constants import LARGEST_MATRIX
from sagafit.jit import Array
from sagafit.penalties import Regulariser
from sagafit.penalties.matrix import PenaltyMatrix
from sagafit.penalties.terms import L1, L2, LOWER, METRIC, MINUS_L1, UPPER

_SLACK = [0.0, 0.0, 0.0, 0.0, np.inf, 0.0]
_NEIGHBOURS = 100  # entries a row, beyond which a sparse factor is out of reach
_FAR = 1e300  # a bound that never binds


class Run(NamedTuple):
    """The entries of v at `places` each add to the `columns` of w from their position on."""

    columns: Array
    places: Array
    positions: Array


@dataclass
class Sums:
    """The linear map w = T·v. An entry of v that is in no run is an entry of w."""

    length: int  # of w
    starts: Array  # for each entry of v, the first of w that it adds to
    runs: list[Run]

    def __call__(self, v: Array) -> Array:
        if self.length == len(v) == self.starts[-1] + 1 and not self.runs:
            return v.copy()
        w = np.zeros((self.length, *v.shape[1:]))
        w[self.starts] = v
        for run in self.runs:
            w[run.columns] = 0.0
        for columns, places, positions in self.runs:
            steps = np.zeros((len(columns), *v.shape[1:]))
            steps[positions] = v[places]
            w[columns] += steps.cumsum(axis=0)
        return w

    def transposed(self, g: Array) -> Array:
        out = g[self.starts]
        for columns, places, positions in self.runs:
            out[places] = g[columns[::-1]].cumsum(axis=0)[-1 - positions]
        return out

    def restricted(self, kept: Array, more: Array) -> tuple[Array, Self]:
        """The entries of w that these of v reach, with some `more`, and the map between them."""
        places, runs = np.full(len(self.starts), -1), []
        places[kept] = np.arange(len(kept))
        for run in self.runs:
            if (inside := places[run.places] >= 0).any():
                runs.append(Run(run.columns, places[run.places[inside]], run.positions[inside]))
        reached = np.unique(np.concatenate([self.starts[kept], more, *(r.columns for r in runs)]))
        runs = [run._replace(columns=np.searchsorted(reached, run.columns)) for run in runs]
        return reached, type(self)(len(reached), np.searchsorted(reached, self.starts[kept]), runs)


class Increments:
    """A penalty on x, as a separable one on v plus matrices on w = `sums`(v).

    w is x, followed by the slacks. v has an entry for each column, then for the second runs and the
    slacks, and last for the intercept.

    Attributes:
        penalty: The separable one.
        matrices: With the l2 terms of the runs. The penalty's strength multiplies them.
        centred: Whether the optimum's classes add up to zero in the matrices' columns.
        links: The columns (below, above) whose order is left to a slack. Increments cannot express
            a group, a user's shape or most bounds.
    """

    def __init__(self, penalty: Regulariser, multinomial: bool = False) -> None:
        d, given = penalty.d, np.array(np.broadcast_to(penalty.table[:-1], (penalty.d, 6)))
        if not penalty.strength:
            given[:, [L2, MINUS_L1, L1, METRIC]] = 0.0
        self.matrices = list(penalty.matrices) if penalty.strength else []
        if np.count_nonzero((penalty.costs == 0) & (penalty.squares > 0)) > LARGEST_MATRIX:
            self.matrices = [own for one in self.matrices for own in _less_diagonal(one, given)]
        self._sides: list[tuple[Run, float, float]] = []  # with the values that each may take
        tables, starts, links = [given.copy()], [np.arange(d)], [np.empty((2, 0), int)]
        if (ordered := sum(map(len, penalty.chains))) > LARGEST_MATRIX:
            raise ValueError(
                f"monotone can order {LARGEST_MATRIX:,} coefficients, but there are {ordered:,}. "
                "Merge neighbouring levels, or use a spline."
            )
        for chain in penalty.chains:
            sides = _sides(given[chain], penalty.shape is not None)
            if not sides:
                links.append(np.array([chain[:-1], chain[1:]]))
            elif given[chain, L2].any():
                self.matrices.append(PenaltyMatrix.diagonal(given[chain, L2], chain))
            for number, (low, high) in enumerate(sides):
                columns = places = chain if high == np.inf else chain[::-1]
                table = _increments(given[columns, L1], low, high)
                if number:
                    places = sum(map(len, tables)) + np.arange(len(chain))
                    tables, starts = [*tables, table], [*starts, columns]
                else:
                    tables[0][places] = table
                self._sides.append((Run(columns, places, np.arange(len(chain))), low, high))
        self.links = np.hstack(links)
        count = self.links.shape[1]
        table = np.vstack([*tables, np.tile(_SLACK, (count, 1)), penalty.table[-1]])
        self.slacks = np.arange(len(table) - 1 - count, len(table) - 1)  # in v
        firsts = np.concatenate([*starts, d + 1 + np.arange(count), [d]])
        self.sums = Sums(d + 1 + count, firsts, [run for run, _, _ in self._sides])
        self.centred = False
        if multinomial:
            tied = np.concatenate([*penalty.chains, *(matrix.used for matrix in self.matrices)])
            low, high = table[tied, LOWER], table[tied, UPPER]
            free = (np.isinf(low) & np.isinf(high)) | ((low == 0) & (high == 0))
            self.centred = not (penalty.chains or penalty.costs[tied].any()) and free.all()
            if not self.centred:  # Newton would centre the columns that have no l1 term or bound
                table[tied, LOWER] = np.maximum(low, -_FAR)
        labels = penalty.labels
        if labels is not None:
            labels = np.append(labels, labels.max() + 1 + np.arange(len(table) - 1 - d))
        self.penalty = Regulariser(table, len(table) - 1, labels, penalty.shape, penalty.strength)

    def matrices_at(self, strength: float) -> list[PenaltyMatrix]:
        return [replace(one, scales=strength**0.5 * one.scales) for one in self.matrices]

    def projected(self, x: Array) -> Array:
        """The v of an x whose chains do not fall."""
        v = np.vstack([x, x[self.links[1]] - x[self.links[0]]])[self.sums.starts]
        for run, low, high in self._sides:
            v[run.places] = np.diff(np.clip(x[run.columns], low, high), axis=0, prepend=0.0)
        return v


def _less_diagonal(matrix: PenaltyMatrix, table: Array) -> list[PenaltyMatrix]:
    """Move what it can spare into the table's l2 term, which the gap needs no Hessian for."""
    held = (table[:, LOWER] == 0) & (table[:, UPPER] == 0)
    matrix = matrix.moved(np.where(held, -1, np.arange(len(table))))
    sparse = len(matrix.values) < _NEIGHBOURS * len(matrix.used)
    if not (sparse and (share := matrix.least_share())):
        return [matrix]
    spared = share * matrix.squares(len(table))
    table[:, L2] += spared
    diagonal = PenaltyMatrix.diagonal(spared[matrix.used], matrix.used)
    return [matrix, replace(diagonal, values=-diagonal.values)]


def _sides(terms: Array, shaped: bool) -> list[tuple[float, float]]:
    """The ranges, each open at one end at least, of the runs that add up to a chain."""
    (low, highest_low), (lowest_high, high) = terms[[0, -1], LOWER : UPPER + 1].T.tolist()
    kinked = terms[:, L1].any()
    if (kinked if shaped else terms[:, METRIC].any()) or low < highest_low or lowest_high < high:
        return []
    if low == -np.inf and high == np.inf:
        return [(0.0, high), (low, 0.0)] if kinked else [(low, high)]
    one_sided = low == -np.inf or high == np.inf
    return [(low, high)] if one_sided and not (kinked and low < 0 < high) else []


def _increments(l1: Array, low: float, high: float) -> Array:
    """The penalty's table for a run. It climbs the chain if there is no upper bound."""
    table = np.zeros((len(l1), 6))
    table[:, L1] = l1[::-1].cumsum()[::-1]
    table[:, MINUS_L1] = -table[:, L1]
    table[:, LOWER : UPPER + 1] = (0.0, np.inf) if high == np.inf else (-np.inf, 0.0)
    table[0, LOWER : UPPER + 1] = low, high
    return table
