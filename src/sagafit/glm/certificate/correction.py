"""Makes the slopes a feasible dual point, by the change that a Newton step would give them."""

import math
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm.certificate.basis import Basis
from sagafit.glm.constants import LARGEST_MATRIX, MOST_REFINED, SMALL, TRUSTED, WELL_CONDITIONED
from sagafit.glm.gram import exact_cost, hessian
from sagafit.glm.problem import Problem
from sagafit.glm.rows import (
    CENTRE,
    CORRECT,
    CURVATURE,
    ENERGY,
    ERRORS,
    EVALUATE,
    FAILURES,
    LARGEST,
    LENGTH,
    LOSS,
    PEARSON,
    SHIFT,
    SPREAD,
    Rows,
    error,
)
from sagafit.jit import EPSILON, Array
from sagafit.penalties.terms import L2


class _Binding(NamedTuple):
    """The entries of x to correct, and what the penalty is in them."""

    entries: Array
    slopes: Array
    ridge: Array
    unpenalised: Array


class Corrector:
    """`cause` is set once there is known to be no optimum."""

    matrix: Any = None  # Newton's Hessian
    cause = ""
    last_wide = 0.0  # the work before the last wide correction
    least_rest = 0.0  # to foresee, once a step has left more than was

    def __init__(self, problem: Problem, point: Any) -> None:
        self.problem, self.point = problem, point

    def correct(self, proof: Any) -> None:
        """Write the dual point's gradient, errors and energy into the certificate."""
        point, rows, proof.energy = self.point, self.point.rows, math.inf
        binding = self._binding(proof.wide)
        if len(binding.entries) > LARGEST_MATRIX or (proof.wide and self._costs_too_much(binding)):
            binding = self._binding(False)
        proof.unprovable, precise = len(binding.entries) > LARGEST_MATRIX, rows.precise
        if not (rows.current or (proof.exact and rows.quadratic)):
            point.gradient[:] = rows.run(EVALUATE, point.x)[0]
        try:
            if not len(binding.entries):
                self._record(proof, point.gradient, rows.sums, 0.0)
            elif not proof.unprovable:
                with np.errstate(all="ignore"):
                    self._step(proof, binding)
        finally:
            rows.precise, proof.no_optimum = precise, bool(self.cause)

    def _costs_too_much(self, binding: _Binding) -> bool:
        """Where Newton's method does without the exact Hessian, one waits for as much work."""
        rows = self.point.rows
        if rows.precise or not rows.loose:
            return False
        if rows.work < self.last_wide + exact_cost(rows, len(binding.entries)):
            return True
        self.last_wide = rows.work
        return False

    def _binding(self, wide: bool) -> _Binding:
        point, K, rows = self.point, self.problem.shape[1], self.point.rows
        free = np.append(self.problem.penalty.unpenalised, rows.d)
        columns = np.arange(rows.d + 1) if wide else free
        entries = (K * columns[:, None] + np.arange(K)).ravel()
        left, right, zeros = point.left[entries], point.right[entries], np.zeros(len(entries))
        if not wide and left.tobytes() == right.tobytes():  # none is at a bound
            return _Binding(entries, zeros, zeros, zeros == 0)
        gradient = point.gradient.reshape(-1, K)
        force = rows.columns[CENTRE, columns, None] * gradient[-1] - gradient[columns]
        force[-1] = 0.0
        force, margin = force.ravel(), 100 * _errors(rows, rows.sums, entries)
        moves = ~((left + margin < force) & (force < right - margin))
        entries = entries[moves]
        if not wide:
            return _Binding(entries, zeros[moves], zeros[moves], moves[moves])
        unpenalised = np.isin(entries // K, free)
        ridge = np.append(point.penalty.term(L2), 0.0)[entries // K]
        return _Binding(
            entries, np.clip(force, left, right)[moves] * ~unpenalised, ridge, unpenalised
        )

    def _basis(self, entries: Array, ridge: Array, exact: bool) -> Basis:
        rows, K = self.point.rows, self.problem.shape[1]
        if exact and self.matrix.K == K and not rows.loose:
            size, places = self.point.size, entries
            matrix, raw = self.matrix.matrix.reshape(size, size), self.matrix.raw
            centre = self.matrix.centre[entries]
        else:
            columns = np.unique(np.append(entries // K, rows.d))
            matrix, centre = hessian(rows, columns[:-1]), rows.columns[SHIFT, entries // K]
            places = np.searchsorted(columns, entries // K) * K + entries % K
            raw = matrix.diagonal()
        if len(places) < len(matrix):
            matrix, raw = matrix[np.ix_(places, places)], raw[places]
        raw = self.problem.rounding_scale(raw, entries // K)
        return Basis(entries, rows, matrix, raw, centre, ridge, self.problem)

    def _step(self, proof: Any, binding: _Binding) -> None:
        """Rows that cannot answer a step lose their curvature, and so are left out of the next."""
        (entries, slopes, ridge, _), rows, step = binding, self.point.rows, proof.step
        penalty, gradient, first = self.problem.penalty, self.point.gradient, None
        least_squares = rows.quadratic and penalty.smooth and not penalty.has_l2
        errors = _errors(rows, rows.sums, entries)
        dropped = 0.0  # the loss of the rows that have lost their slopes too
        for attempt in range(3):
            basis = self._basis(entries, ridge, proof.exact and not attempt)
            most = max(MOST_REFINED, SMALL / (rows.cost + len(entries) ** 2))
            if len(basis.doubtful) > most:  # those with a penalty can do without
                basis.ignore(~binding.unpenalised)
            hard = len(basis.doubtful) or (least_squares and basis.condition > WELL_CONDITIONED)
            if hard or attempt:
                rows.precise |= bool(hard or dropped)
                again = (CORRECT, np.zeros(len(step))) if attempt else (EVALUATE, self.point.x)
                rows.reach = 0.0  # which checks no row
                gradient, sums = rows.run(*again)
                errors = _errors(rows, sums, entries)
                if not basis.refine(rows):  # as when many curvatures are vanishing at once
                    self._recedes([self.point.end - self.point.x])
                    return
                if self._separates(basis, first):
                    return
            step[:] = 0.0
            if rows.quadratic and not (rows.precise or proof.wide):  # no row can fail
                self._finish(proof, binding, basis, gradient, rows.sums)
                return
            along = (gradient[entries] + slopes) @ basis.vectors
            step[entries] = -basis.vectors @ along
            self._foresee(basis, errors + EPSILON * abs(slopes), abs(along))
            corrected, sums = rows.run(CORRECT, step)
            proof.has_step = bool(basis.refined or dropped or (proof.wide and not attempt))
            if not sums[FAILURES]:
                # Along a null direction those rows may yet be shown to fall for ever.
                if not (dropped and basis.null and self.problem.loss.no_optimum):
                    self._finish(proof, binding, basis, corrected, sums)
                proof.kept, proof.dropped = True, proof.dropped + dropped
                if least_squares:
                    self._polish(proof, basis)
                return
            rows.current, lost, failures = False, sums[LOSS], sums[FAILURES]
            if lost and self.problem.coupled:  # the other rows' slopes have changed too
                rows.sums[PEARSON] = math.inf
            if not attempt and self._recedes([step]):
                return
            many = failures > rows.n / 10 and (rows.concordant or attempt)  # not just straight rows
            if dropped or (basis.refined and many):
                return  # the step is long, so Newton's method should take it first
            first, dropped = step[entries] if first is None else first, lost
        proof.has_step = False

    def _foresee(self, basis: Basis, noise: Array, along: Array) -> None:
        """Tell the rows, generously, what this step will leave over. `_finish` checks that."""
        rows = self.point.rows
        rests = 30 * noise @ abs(basis.vectors) + (0.3 if basis.refined else 1e-4) * along
        of_slopes = 30 * EPSILON * rows.magnitude / math.sqrt(rows.sums[CURVATURE] + 1e-300)
        rows.rest = max(math.hypot(*rests) + of_slopes, self.least_rest)
        short = rows.concordant and self._reach(basis, rests) < TRUSTED / 100
        rows.reach = TRUSTED / 10 if short else math.inf
        if not (rows.concordant or self.least_rest):  # else rows of tiny curvature would all fail
            rows.reach = 100 * self._reach(basis, rests) + 1e-300

    def _reach(self, basis: Basis, rests: Array) -> float:
        """The most that a step of these lengths along the basis moves any prediction."""
        rows = self.point.rows
        return 2 * rows.columns[LARGEST, basis.entries // rows.K] @ abs(basis.vectors) @ rests

    def _finish(
        self, proof: Any, binding: _Binding, basis: Basis, gradient: Array, sums: Array
    ) -> None:
        """Charge for one more step, after which the binding entries would be exact."""
        (entries, slopes, ridge, unpenalised), rows = binding, self.point.rows
        aims, errors = -slopes - ridge * proof.step[entries], _errors(rows, sums, entries)
        leftover, noise = gradient[entries] - aims, errors + EPSILON * abs(slopes)
        for direction in basis.null:  # it moves no row but by rounding, so it must not gain more
            rounding = 16 * EPSILON / math.sqrt(rows.n) * rows.magnitude * basis.sizes
            gain = abs(leftover @ direction)
            if gain > (noise + rounding) @ abs(direction):
                sums, tilt = sums.copy(), gain / (basis.straight_slopes(rows, direction) + 1e-300)
                if not tilt < 1e-12:
                    return
                # Weights that differ by about this share would balance the straight rows.
                proof.dropped += 10 * len(basis.doubtful) * (tilt + EPSILON) * self.point.loss
        rests = abs(leftover @ basis.vectors) + noise @ abs(basis.vectors)
        rests *= 1.5 if basis.refined else 1.01  # the basis is not exactly orthonormal
        rest = math.hypot(*rests)
        if not rows.quadratic and (rest > rows.rest or self._reach(basis, rests) > rows.reach):
            self.least_rest = min(4 * rest, 1e3 * rows.rest)
            return
        self._record(proof, gradient, sums, rest)
        met = np.ones(len(entries), bool)
        met[basis.ignored] = met[basis.doubtful] = False
        met |= unpenalised
        proof.gradient[entries[met]] = aims[met]
        proof.error[entries[met]] = rest * np.sqrt(ridge[met])
        for a in entries[basis.implied[~unpenalised[basis.implied]]]:  # the classes add up to zero
            column = slice(a - a % rows.K, a - a % rows.K + rows.K)
            proof.gradient[a] = proof.error[a] = 0.0
            proof.gradient[a], proof.error[a] = (
                -proof.gradient[column].sum(),
                proof.error[column].sum(),
            )

    def _polish(self, proof: Any, basis: Basis) -> None:
        """Users of least squares expect the digits of a QR solve, and the shortest solution."""
        x, step = self.point.x[basis.entries], proof.step[basis.entries]
        if basis.null and not (proof.polished or basis.refined):
            null, columns = basis.null_space(), basis.entries // basis.K < self.point.rows.d
            step -= null @ np.linalg.lstsq(null[columns], (x + step)[columns])[0]
        proof.polishes = proof.polished < 3 and (abs(step) > 4 * EPSILON * abs(x)).any()
        proof.step[basis.entries], proof.has_step = step, False

    def _record(self, proof: Any, gradient: Array, sums: Array, rest: float) -> None:
        problem, rows, table = self.problem, self.point.rows, self.problem.design.table
        proof.energy, proof.drift = (
            (max(sums[ENERGY], 0.0) ** 0.5 + rest) ** 2,
            rest * problem.largest_curvature() ** 0.5,
        )
        gradient, centred = gradient.reshape(problem.shape), proof.gradient.reshape(problem.shape)
        errors = rows.rounding * rows.magnitude * table[LENGTH]
        if rows.precise:
            errors = sums[ERRORS:].reshape(problem.shape).max(axis=1)
        of_intercept = errors[-1] + EPSILON * abs(gradient[-1]).max()
        errors += abs(table[CENTRE]) * of_intercept + proof.drift * table[SPREAD]
        np.multiply(table[CENTRE, :, None], -gradient[-1], centred)
        centred += gradient
        centred[-1], errors[-1], proof.total[:] = 0.0, 0.0, gradient[-1]
        proof.error.reshape(problem.shape)[:] = errors[:, None]

    def _separates(self, basis: Basis, step: Array | None) -> bool:
        """Along a direction that moves no curved row, the others' losses may fall for ever."""
        if not (basis.null and self.problem.loss.no_optimum):
            return False
        if not (self.problem.coupled or self.problem.total(_flat_rows)):
            return False  # the null directions move no row at all
        directions = np.zeros((2, self.point.size))
        for direction, part in zip(directions, (self.point.x[basis.entries], step), strict=True):
            if part is not None:
                direction[basis.entries] = basis.orthogonal(self.point.rows, part)[0]
        return self._recedes(list(directions))

    def _recedes(self, directions: list[Array]) -> bool:
        if self.problem.loss.no_optimum:
            shaped = [v.reshape(self.problem.shape) for v in (self.point.x, *directions)]
            self.cause = self.problem.no_optimum(shaped)
        return bool(self.cause)


def _errors(rows: Rows, sums: Array, entries: Array) -> Array:
    """In some entries of the product that came with these sums."""
    return error(rows, sums, entries // rows.K, entries)


def _flat_rows(part: Problem) -> int:
    """Those with weight that lack curvature, in some class."""
    return int(np.count_nonzero(part.design.weights[:, None] * (part.rows.curvatures <= 0)))
