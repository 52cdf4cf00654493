"""The loss's Hessian in three forms, and the vectors that a step with it needs.

Its columns are centred, so the intercept's coordinate is b + centre·w. That takes the columns'
means out of the conditioning, and keeps sparse columns sparse.
"""

import functools
from typing import Any

import numpy as np

from sagafit.glm.constants import FLAT
from sagafit.glm.gram import complete, gram_cost
from sagafit.glm.matrix.base import MEAN, SQUARE
from sagafit.glm.problem import Problem
from sagafit.glm.rows import GRAM, MULTIPLY, SHIFT, Rows, spend, sweep, total
from sagafit.jit import Array, inline, kernel, routine
from sagafit.jit.blas import axpy, copy, dot, fill
from sagafit.jit.intrinsics import at
from sagafit.jit.struct import Code, Integers, Pointer, Struct, Unsigned, call_python, struct

MATRIX = 0  # held whole
COLUMNS = 1  # as a copy of sparse X by columns, with the rows' curvatures
PRODUCTS = 2  # known by its diagonal, and by passes over the rows


@struct
class Hessian(Struct):
    # Vectors, with K entries for each column and then for the intercept.
    diagonal: Pointer  # 0 where the loss has no curvature that can be told from rounding
    raw: Pointer  # the diagonal about the shift
    centre: Pointer
    mean: Pointer  # the centre less the shift
    extra: Pointer  # added to it, where it is too small
    steps: Pointer  # the inverse of the diagonal
    noise: Pointer  # about the rounding of the gradient
    w: Pointer  # the subproblem's point
    slope: Pointer  # the quadratic's gradient there
    left: Pointer  # the penalty's slopes there
    right: Pointer
    ridge: Pointer  # the penalty's Hessian there
    radial: Pointer
    factored: Pointer  # the `ridge` that is in the factor
    remaining: Pointer  # of conjugate gradients
    solved: Pointer
    direction: Pointer
    image: Pointer
    move: Pointer
    response: Pointer  # the Hessian times `move`
    below: Pointer  # how far it can go before a kink or a bound
    above: Pointer
    spare: Pointer
    order: Integers  # the coefficients that a step or a sweep moves
    members: Integers  # those in the factor
    places: Integers  # for each coefficient, 1 + its place in the factor, or 0
    groups: Integers  # for each coefficient that is in one
    form: int
    size: int
    K: int
    only: int  # the class that it belongs to, or -1
    intercept: bool
    cost: float  # of a product
    damping: float  # 1 / how far one coefficient's step may move a prediction
    matrix: Pointer
    factor: Pointer  # upper Cholesky, of the free coefficients
    rank: int
    regret: float  # work that a new factor would have saved
    swept: float  # work of sweeps since the factor was last used
    values: Pointer
    indices: Unsigned
    starts: Integers
    curvatures: Pointer  # weighted
    predictions: Pointer  # their change, times those curvatures
    state: int  # of the random order of sweeps
    active_set_step: Code  # compiled only if they are needed
    sweep: Code
    problem: Problem

    def __call__(self) -> None:
        """The diagonal of PRODUCTS. All classes share it."""
        self.mean[:], self.raw[:] = np.repeat(curvature_moments(self.problem), self.K, axis=1)


def hessians(problem: Problem, form: int, by_class: bool, shared: bool) -> tuple[Hessian, ...]:
    """Room for one, for one in each class, or for one task's that is `shared` by all."""
    (length, classes), matrix = problem.shape, problem.design.matrix
    K = 1 if by_class or shared else classes
    size, intercept = length * K, problem.design.fit_intercept
    made = tuple(
        Hessian(*np.zeros((23, size)), *np.zeros((4, size), np.int64), form, size, K, k, intercept)
        for k in (range(classes) if by_class else [0 if shared else -1])
    )
    if form == COLUMNS:
        values, indices, starts = matrix.by_columns()
        shift = problem.design.table[SHIFT]
        for j in np.flatnonzero(shift):
            values[starts[j] : starts[j + 1]] -= shift[j]
    for one in made:
        if form == MATRIX:
            one.matrix, one.factor, one.cost = np.empty(size**2), np.empty(size**2), size**2 / 8
        elif form == COLUMNS:
            one.values, one.indices, one.starts = values, indices, starts
            (one.curvatures, one.predictions), one.cost = np.empty((2, problem.n)), matrix.stored
        else:
            one.problem, one.cost = problem, problem.pass_cost
    return made


@functools.singledispatch
def curvature_moments(problem: Problem) -> Array:
    """Σ weight·curvature·x and Σ weight·curvature·x², for each column less its shift."""
    return problem.total(_curvature_moments)


def _curvature_moments(part: Problem) -> Array:
    weights = part.design.weights * part.rows.curvatures.mean(axis=1)
    moments = part.design.matrix.moments(weights, part.design.table[SHIFT, :-1])
    return np.column_stack([moments[[MEAN, SQUARE]], [weights.sum()] * 2])


@kernel
def build() -> Any:
    def loop(H: Hessian, rows: Rows) -> float:
        """At the last evaluation, from the share of the rows that they ask for."""
        size, K, d, raw, mean = H.size, H.K, rows.d, H.raw, H.mean
        if H.form == MATRIX:
            rows.only, rows.width = H.only, d
            cost = gram_cost(rows, d, H.only, rows.share)
            total(rows, GRAM, cost, H.matrix, 0, H.matrix, size * size)
            if not rows.completed:
                complete(H.matrix, size, K, rows.quadratic)
            for a in range(size):
                raw[a], mean[a] = H.matrix[a * size + a], H.matrix[a * size + d * K + a % K]
                H.places[a] = 0
            H.rank, H.swept = 0, 0.0
        elif H.form == COLUMNS:
            _column_moments(H, rows)
        else:
            call_python(H)
        for j in range(d + 1):
            shift = rows.columns[SHIFT, j]
            for k in range(K):
                a, whole = j * K + k, raw[d * K + k]
                H.centre[a] = shift + (mean[a] / whole if H.intercept and j < d and whole else 0)
                offset = H.centre[a] - shift
                centred, mean[a] = raw[a] - offset * (2 * mean[a] - offset * whole), offset
                H.diagonal[a] = centred if centred > FLAT * raw[a] + 1e-290 else 0.0
        if H.form == MATRIX:
            _centre_matrix(H)
        return 0.0

    return loop


@inline
def _column_moments(H: Hessian, rows: Rows) -> None:
    curvatures, values, indices, whole = H.curvatures, H.values, H.indices, 0.0
    own = at(rows.curvatures, max(H.only, 0))
    for i in range(rows.n):
        curvatures[i] = rows.weights[i] * own[i * rows.K]
        whole += curvatures[i]
    for j in range(rows.d):
        first = second = 0.0
        for position in range(H.starts[j], H.starts[j + 1]):
            weighted = values[position] * curvatures[indices[position]]
            first, second = first + weighted, second + weighted * values[position]
        H.mean[j], H.raw[j] = first, second
    H.raw[rows.d] = whole


@inline
def _centre_matrix(H: Hessian) -> None:
    size, K, matrix, mean = H.size, H.K, H.matrix, H.mean
    last = size - K
    for a in range(size):
        line = at(matrix, a * size)
        if a < last:
            axpy(size, -mean[a], at(matrix, (last + a % K) * size), line)
        if K == 1:
            axpy(last, -line[last], mean, line)
        for first in range(0, last if K > 1 else 0, K):
            for k in range(K):
                line[first + k] -= mean[first + k] * line[last + k]
    for a in range(size):
        for b in range(0 if H.diagonal[a] else size):
            matrix[a * size + b] = matrix[b * size + a] = 0.0


@inline
def scatter(H: Hessian, j: int, change: float) -> None:
    """For COLUMNS: move the predictions."""
    values, indices, predictions, curvatures = H.values, H.indices, H.predictions, H.curvatures
    for position in range(H.starts[j], H.starts[j + 1]):
        i = indices[position]
        predictions[i] += change * values[position] * curvatures[i]


@inline
def gather(H: Hessian, j: int, moved: float) -> float:
    """For COLUMNS: how a slope has changed. `moved` is Σ mean·change over the scatters."""
    values, indices, predictions, change = H.values, H.indices, H.predictions, 0.0
    for position in range(H.starts[j], H.starts[j + 1]):
        change += values[position] * predictions[indices[position]]
    return change - H.mean[j] * H.raw[H.size - 1] * moved


@routine
def times(H: Hessian, rows: Rows, v: Pointer, out: Pointer, free_only: bool) -> None:
    """With `free_only`, COLUMNS leaves out the entries of coefficients that are held."""
    size, K, diagonal = H.size, H.K, H.diagonal
    last = size - K
    fill(size, 0.0, out)
    if H.form == MATRIX:
        for a in range(size):
            if v[a]:
                axpy(size, v[a], at(H.matrix, a * size), out)
    elif H.form == COLUMNS:
        fill(rows.n, 0.0, H.predictions)
        moved = 0.0
        for j in range(last):
            if v[j] and diagonal[j]:
                scatter(H, j, v[j])
                moved += H.mean[j] * v[j]
        for j in range(last):
            if diagonal[j] and (H.left[j] == H.right[j] or not free_only):
                out[j] = gather(H, j, moved)
        out[last] = diagonal[last] * v[last]
    else:
        copy(size, v, H.spare)
        uncentre(H, H.spare)
        sweep(rows, MULTIPLY, H.spare, out)
        centre(H, out)
    for a in range(size):
        out[a] = (out[a] if diagonal[a] else 0.0) + H.extra[a] * v[a]
    spend(rows, H.cost * (H.form != PRODUCTS))


@routine
def centre(H: Hessian, gradient: Pointer) -> None:
    K, last = H.K, H.size - H.K
    if K == 1:
        axpy(last, -gradient[last], H.centre, gradient)
    for first in range(0, last if K > 1 else 0, K):
        for k in range(K):
            gradient[first + k] -= H.centre[first + k] * gradient[last + k]


@routine
def uncentre(H: Hessian, step: Pointer) -> None:
    K, last = H.K, H.size - H.K
    if K == 1:
        step[last] -= dot(last, H.centre, step)
    for first in range(0, last if K > 1 else 0, K):
        for k in range(K):
            step[last + k] -= H.centre[first + k] * step[first + k]
