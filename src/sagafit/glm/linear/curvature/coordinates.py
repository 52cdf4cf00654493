"""Coordinate descent on a quadratic, held as a matrix, plus the penalty's corner."""

import math
from typing import Any

import numpy as np
from numba import uint64

from sagafit.jit import Array, Formulas, inline, kernel
from sagafit.penalties import Penalty
from sagafit.penalties.groups import Grouped


def descend(
    matrix: Array, slope: Array, w: Array, corner: Penalty, sweeps: int, reduction: float
) -> bool:
    """Move w and its slope in place. True if a sweep's squared moves fell by `reduction`."""
    if not isinstance(corner, Grouped):
        return _singly(corner.formulas)(matrix, slope, w, corner.data, sweeps, reduction)
    order, ends = np.argsort(corner.groups, kind="stable"), np.bincount(corner.groups).cumsum()
    loop = _by_groups(corner.formulas)
    loop(matrix, slope, w, corner.data, sweeps, order, ends, np.empty(len(w)))
    return False


def follow(matrix: Array, slope: Array, w: Array, moved: Array) -> None:
    """Take w and its slope to `moved`. Only the rows of coefficients that change are read."""
    _follow()(matrix, slope, w, moved)


@inline
def _move(matrix: Array, slope: Array, w: Array, j: int, new: float) -> None:
    change, w[j] = new - w[j], new
    if change != 0:
        for m in range(len(w)):
            slope[m] += change * matrix[uint64(j), m]


@kernel
def _follow() -> Any:
    def loop(matrix: Array, slope: Array, w: Array, moved: Array) -> None:
        for j in range(len(w)):
            _move(matrix, slope, w, j, moved[j])

    return loop


@kernel
def _singly(penalty: Formulas) -> Any:
    def loop(
        matrix: Array, slope: Array, w: Array, data: Any, sweeps: int, reduction: float
    ) -> bool:
        goal = 0.0
        for sweep in range(sweeps):
            moves = size = 0.0
            for j in range(len(w)):
                curvature, aim, step = matrix[j, j], 0.0, 1.0
                if curvature > 0:
                    aim, step = w[j] - slope[j] / curvature, 1 / curvature
                new = penalty.prox(aim, step, penalty.terms(data, j))
                size += curvature * new * new
                moves += curvature * (new - w[j]) * (new - w[j])
                _move(matrix, slope, w, j, new)
            if sweep == 0:
                goal = reduction * moves
            if moves <= goal + 1e-31 * size:
                return True
        return False

    return loop


@kernel
def _by_groups(penalty: Formulas) -> Any:
    @inline
    def start(matrix: Array, slope: Array, w: Array, data: Any, group: Array, ray: Array) -> float:
        """Put the group at zero if that is best, or on the steepest ray from there if it is at
        zero and should not be. Returns its squared length."""
        pull = squares = 0.0
        for j in group:
            terms, at_zero = penalty.terms(data, j), slope[j]
            for other in group:
                at_zero -= matrix[j, other] * w[other]
            # A tiny step shows the direction, within any bounds.
            ray[j] = penalty.prox(-1e-60 * at_zero, 1e-60, terms) * 1e60 / terms[5] ** 2
            pull += (terms[5] * ray[j]) ** 2
            squares += (terms[5] * w[j]) ** 2
        if pull > 1 and squares > 0:
            return squares
        bend = 1e-300
        for j in group:
            for other in group:
                bend += ray[j] * matrix[j, other] * ray[other]
        length, squares = (pull - math.sqrt(pull)) / bend if pull > 1 else 0.0, 0.0
        for j in group:
            terms = penalty.terms(data, j)
            _move(matrix, slope, w, j, penalty.prox(length * ray[j], 0.0, terms))
            squares += (terms[5] * w[j]) ** 2
        return squares

    def loop(
        matrix: Array,
        slope: Array,
        w: Array,
        data: Any,
        sweeps: int,
        order: Array,
        ends: Array,
        ray: Array,
    ) -> None:
        for _ in range(sweeps):
            for number in range(len(ends)):
                group = order[ends[number - 1] if number else 0 : ends[number]]
                in_norm = len(group) > 0 and penalty.terms(data, group[0])[5] > 0
                squares = start(matrix, slope, w, data, group, ray) if in_norm else 1.0
                for j in group:
                    # The norm is below the parabola that touches it at its present length.
                    terms = penalty.terms(data, j)
                    ridge = terms[5] ** 2 / math.sqrt(squares)
                    step = 1 / (matrix[j, j] + ridge)
                    if 0 < step < math.inf:
                        aim = w[j] - step * (slope[j] + ridge * w[j])
                        _move(matrix, slope, w, j, penalty.prox(aim, step, terms))

    return loop
