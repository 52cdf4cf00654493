"""Directions in some coefficients that are orthonormal under the Hessian.

A Gram matrix resolves singular values down to the square root of its rounding. Directions below
that are orthogonalised against the rows themselves, or shown to move no row at all.
"""

import math

import numpy as np
from scipy.linalg import lapack

from sagafit.glm.constants import RESOLVED
from sagafit.glm.problem import Problem
from sagafit.glm.rows import ENERGY, FAILURES, MULTIPLY, SLOPES, Rows
from sagafit.jit import Array


class Basis:
    """Every vector has an entry for each of `entries`, which are indices into a flat x.

    Attributes:
        vectors: The directions, as columns.
        doubtful: The places among `entries` that the matrix could not tell from the others.
        ignored: The places that it leaves out. Among them are the `implied` ones.
        null: Directions that move no row: a random mix of all the doubtful ones, or each of them.
        refined: Whether `vectors` has gained a doubtful direction.
    """

    def __init__(
        self,
        entries: Array,
        rows: Rows,
        matrix: Array,
        raw: Array,
        centre: Array,
        ridge: Array,
        problem: Problem | None = None,
    ) -> None:
        """`matrix` is for columns less their `centre`. `raw` is the scale of its rounding.

        With the `problem`, it searches harder for null directions.
        """
        self._problem = problem
        self.entries, self.ridge, self.K, self._centre = entries, ridge, rows.K, centre
        self.sizes = np.sqrt(raw + centre**2 * raw[-1])
        implied = _implied(entries, 1 if rows.quadratic else rows.K, raw)
        if len(implied) and len(rows.smoothed):
            implied = implied[~np.isin(entries[implied] // rows.K, rows.smoothed)]
        self.ignored = self.implied = implied
        scales = 1 / np.sqrt(raw + ridge + 1e-300)
        scales[self.ignored] = 0.0
        scaled = matrix * scales
        scaled *= scales[:, None]
        scaled.flat[:: len(scales) + 1] += ridge * scales**2
        root, order, rank, _ = lapack.dpstrf(scaled.T, tol=1 / RESOLVED, overwrite_a=True)
        rank, order = rank * (root[0, 0] ** 2 > 1 / RESOLVED), order - 1
        self.vectors = np.zeros((len(entries), rank))
        if rank:
            self.vectors[order[:rank]] = lapack.dtrtri(np.triu(root[:rank, :rank]))[0]
        self.vectors *= scales[:, None]
        self._centred = self.vectors.copy()
        self._uncentre(self.vectors)
        self.doubtful = order[rank:][scales[order[rank:]] > 0]
        self.null: list[Array] = []
        self.refined, self._matrix = False, matrix
        self.condition = 1 / root[rank - 1, rank - 1] ** 2 if rank else math.inf

    def ignore(self, places: Array) -> None:
        """Leave out the doubtful places that this mask marks."""
        self.ignored = np.append(self.ignored, self.doubtful[places[self.doubtful]])
        self.doubtful = self.doubtful[~places[self.doubtful]]

    def null_space(self) -> Array:
        """A direction for each doubtful place, as accurate as the matrix allows."""
        null = -self._centred @ (self._centred.T @ self._matrix[:, self.doubtful])
        null[self.doubtful, np.arange(len(self.doubtful))] += 1
        self._uncentre(null)
        return null

    def _uncentre(self, vectors: Array) -> None:
        K = self.K
        for k in range(K if self._centre.any() else 0):
            vectors[k - K] -= (self._centre * (self.entries % K == k)) @ vectors

    def refine(self, rows: Rows) -> bool:
        """Sort out the doubtful directions, with precise passes. False if one cannot be."""
        if not len(self.doubtful):
            return True
        mix, sizes = np.zeros(len(self.entries)), self.sizes[self.doubtful]
        mix[self.doubtful] = np.random.default_rng(0).normal(size=len(sizes))
        mix[self.doubtful] /= np.where(sizes > 0, sizes, 1)
        direction, energy = self.orthogonal(rows, mix)
        if energy == 0:
            self.null.append(direction)
            return True
        for place in self.doubtful:
            direction, energy = self.orthogonal(rows, 1.0 * (np.arange(len(mix)) == place))
            if energy == math.inf:
                return False
            if energy == 0:
                self.null.append(direction)
            else:
                self.vectors = np.column_stack([self.vectors, direction / math.sqrt(energy)])
                self.doubtful, self.refined = self.doubtful[self.doubtful != place], True
        return True

    def orthogonal(self, rows: Rows, direction: Array) -> tuple[Array, float]:
        """What the basis lacks of a direction, and its squared length: 0 if it moves no row."""
        for turn in range(8):
            overlap, energy = self._overlap(rows, direction)
            parts = abs(direction) * self.sizes
            done = overlap @ overlap < energy * (1e-8 if turn < 4 else 0.05)
            if energy < (1e-12 * parts.max()) ** 2:  # entries that should be zero keep some noise
                snapped = direction * ((parts > 1e-14 * parts.max()) | (self.sizes == 0))
                if (snapped != direction).any() and self._overlap(rows, snapped)[1] == 0:
                    return snapped, 0.0
                # Least squares has fitted the large rows' rounding, at the cost of the small rows.
                problem = self._problem if energy and (done or turn == 7) else None
                for whole in problem.near_null(self._whole(rows, snapped)) if problem else ():
                    if self._overlap(rows, whole.flat[self.entries])[1] == 0:
                        return whole.flat[self.entries], 0.0
            if energy == 0 or done:
                return direction, energy
            direction = direction - self.vectors @ overlap
        return direction, math.inf

    def straight_slopes(self, rows: Rows, direction: Array) -> float:
        """Σ weight·|slope·change| along a null direction, if the loss has straight parts."""
        return self._multiply(rows, direction)[1][SLOPES] if rows.straightens else 0.0

    def _whole(self, rows: Rows, direction: Array) -> Array:
        whole = np.zeros((rows.d + 1, rows.K))
        whole.flat[self.entries] = direction
        return whole

    def _multiply(self, rows: Rows, direction: Array) -> tuple[Array, Array]:
        return rows.run(MULTIPLY, self._whole(rows, direction).ravel())

    def _overlap(self, rows: Rows, direction: Array) -> tuple[Array, float]:
        product, sums = self._multiply(rows, direction)
        energy = sums[ENERGY] * (sums[FAILURES] > 0) + self.ridge @ direction**2
        return (product[self.entries] + self.ridge * direction) @ self.vectors, float(energy)


def _implied(entries: Array, K: int, raw: Array) -> Array:
    """A column's slopes add up to zero over the classes, so one class follows from the others."""
    if K == 1:
        return entries[:0]
    _, first, counts = np.unique(entries // K, return_index=True, return_counts=True)
    first = first[counts == K]
    return first + raw[first[:, None] + np.arange(K)].argmax(axis=1)
