"""Makes the slopes a feasible dual point, by the change that a Newton step would give them."""

import math
from typing import Any

import numpy as np

from sagafit.glm.certificate.basis import Basis
from sagafit.glm.constants import LARGEST_MATRIX
from sagafit.glm.gram import hessian
from sagafit.glm.problem import Problem
from sagafit.glm.rows import (
    CENTRE,
    CORRECT,
    ENERGY,
    ERRORS,
    EVALUATE,
    FAILURES,
    LENGTH,
    SHIFT,
    SPREAD,
    Rows,
)
from sagafit.glm.separation import no_optimum
from sagafit.jit import EPSILON, Array
from sagafit.penalties.terms import L2


class Corrector:
    """`cause` is set once there is known to be no optimum."""

    matrix: Any = None  # Newton's, if it is whole
    cause = ""

    def __init__(self, problem: Problem, point: Any) -> None:
        self.problem, self.point = problem, point

    def correct(self, proof: Any) -> None:
        """Write the dual point's gradient, errors and energy into the certificate."""
        rows, proof.energy = self.point.rows, math.inf
        entries, slopes, ridge, unpenalised = self._binding(proof.wide)
        if len(entries) > LARGEST_MATRIX:
            entries, slopes, ridge, unpenalised = self._binding(False)
        proof.unprovable = len(entries) > LARGEST_MATRIX
        if proof.unprovable:
            return
        precise = rows.precise
        try:
            with np.errstate(all="ignore"):
                self._correct(proof, entries, slopes, ridge, unpenalised)
        finally:
            rows.precise = precise

    def _binding(self, wide: bool) -> tuple[Array, ...]:
        """The entries of x to correct, and the penalty's slope and curvature in them."""
        point, (size, K), rows = self.point, self.problem.shape, self.point.rows
        unpenalised = np.zeros(size, bool)
        unpenalised[point.penalty.at(point.penalty.strength).unpenalised] = unpenalised[-1] = True
        unpenalised = unpenalised.repeat(K)
        force = -self.problem.design.centred(point.gradient.reshape(size, K)).ravel()
        margin = 100 * _errors(rows, rows.sums)
        held = (point.left + margin < force) & (force < point.right - margin)
        entries = np.flatnonzero(~held if wide else unpenalised & ~held)
        if not wide:
            zeros = np.zeros(len(entries))
            return entries, zeros, zeros, unpenalised[entries]
        ridge = np.append(point.penalty.term(L2), 0.0)[entries // K]
        slopes = np.clip(force, point.left, point.right) * ~unpenalised
        return entries, slopes[entries], ridge, unpenalised[entries]

    def _basis(self, entries: Array, ridge: Array, exact: bool) -> Basis:
        rows, K = self.point.rows, self.problem.shape[1]
        if exact:
            size, places = self.point.size, entries
            matrix, raw = self.matrix.matrix.reshape(size, size), self.matrix.raw
            centre = self.matrix.centre[entries]
        else:
            columns = np.unique(np.append(entries // K, rows.d))
            matrix, centre = hessian(rows, columns[:-1]), rows.columns[SHIFT, entries // K]
            places, raw = np.searchsorted(columns, entries // K) * K + entries % K, matrix.diagonal()
        if len(places) < len(matrix):
            matrix, raw = matrix[np.ix_(places, places)], raw[places]
        return Basis(entries, K, matrix, raw, centre, ridge)

    def _correct(
        self, proof: Any, entries: Array, slopes: Array, ridge: Array, unpenalised: Array
    ) -> None:
        point, rows, step, first = self.point, self.point.rows, proof.step, None
        if not (rows.current or proof.exact):
            point.gradient[:] = rows.run(EVALUATE, point.x)[0]
        gradient, errors = point.gradient, _errors(rows, rows.sums)
        if not len(entries):
            return self._record(proof, gradient, errors, 0.0, 0.0, False)
        for attempt in range(3):  # rows that cannot answer the step are left out of the next
            basis, null = self._basis(entries, ridge, proof.exact and not attempt), []
            if len(basis.doubtful):
                rows.precise = True
                if (null := basis.refine(rows)) is None:
                    return None
                if self._separates(basis, null, first):
                    proof.no_optimum = True
                    return None
                gradient = rows.run(CORRECT, 0 * step)[0]
            vectors, step[:] = basis.vectors, 0.0
            leftover = point.gradient[entries] + slopes if not rows.precise else gradient[entries] + slopes
            step[entries] = -vectors @ (leftover @ vectors)
            passes = rows.precise or proof.wide or not rows.quadratic
            if not passes:
                step[:], energy, corrected = 0.0, 0.0, gradient
                break
            corrected, sums = rows.run(CORRECT, step)
            if not sums[FAILURES]:
                energy, errors = sums[ENERGY], _errors(rows, sums)
                break
            rows.current, first = False, step[entries] if first is None else first
        else:
            return None
        proof.has_step = basis.refined or (proof.wide and not attempt)
        aims = -slopes - ridge * step[entries]
        leftover, noise = corrected[entries] - aims, errors[entries] + EPSILON * abs(slopes)
        # A direction that moves no row, but for the rounding of its entries, must not gain.
        rounding = 16 * EPSILON / math.sqrt(rows.n) * rows.magnitude * basis.sizes + EPSILON * noise
        if any(abs(leftover @ v) > (noise + rounding) @ abs(v) for v in null):
            return None
        # One more step, of at most this length, would leave nothing over.
        rest = np.linalg.norm(leftover @ vectors) + np.linalg.norm(noise @ abs(vectors))
        rest *= 1.5 if basis.refined else 1.01
        self._record(proof, corrected, errors, max(energy, 0.0), rest, passes)
        met = np.ones(len(entries), bool)
        met[basis.implied] = met[basis.doubtful] = False
        met |= unpenalised
        proof.gradient[entries[met]], proof.error[entries[met]] = aims[met], rest * ridge[met] ** 0.5
        return None

    def _record(
        self, proof: Any, gradient: Array, errors: Array, energy: float, rest: float, kept: bool
    ) -> None:
        problem, table = self.problem, self.problem.design.table
        stiffest = problem.loss.largest_curvature
        if stiffest == math.inf:
            stiffest = max(problem.each(_largest_curvature))
        proof.energy, proof.drift = (energy**0.5 + rest) ** 2, rest * stiffest**0.5
        gradient, errors = gradient.reshape(problem.shape), errors.reshape(problem.shape)
        of_intercept = errors[-1] + EPSILON * abs(gradient[-1])
        errors = errors + abs(table[CENTRE, :, None]) * of_intercept + proof.drift * table[SPREAD, :, None]
        errors[-1], proof.kept, proof.total[:] = 0.0, kept, gradient[-1]
        proof.gradient[:], proof.error[:] = problem.design.centred(gradient).ravel(), errors.ravel()

    def _separates(self, basis: Basis, null: list[Array], step: Array | None) -> bool:
        """Along a direction that moves no curved row, the others' losses may fall for ever."""
        if not (null and self.problem.loss.no_optimum):
            return False
        directions = [self.point.x.reshape(self.problem.shape)]
        for part in (step, self.point.x[basis.entries]):
            if part is not None:
                direction = np.zeros(self.problem.shape)
                direction.flat[basis.entries] = basis.orthogonal(self.point.rows, part)[0]
                directions.append(direction)
        self.cause = no_optimum(self.problem, directions)
        return bool(self.cause)


def _errors(rows: Rows, sums: Array) -> Array:
    """Of the product that came with these sums."""
    if rows.precise:
        return sums[ERRORS:].copy()
    return (rows.rounding * rows.magnitude * rows.columns[LENGTH]).repeat(rows.K)


def _largest_curvature(part: Problem) -> float:
    return float(part.rows.curvatures.max())
