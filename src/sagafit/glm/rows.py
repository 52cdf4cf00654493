"""A problem's rows as kernels see them. Solvers reach the data only through `total`.

What a pass returns is a sum over the rows, so it can be split among threads or Dask's workers.
"""

import ctypes
from typing import Any

import numpy as np
from numba import carray

from sagafit.glm.constants import POLL, SHARED
from sagafit.glm.matrix import Matrix
from sagafit.jit import Array, floats, fork_join, inline, routine
from sagafit.jit.fork_join import ForkJoin
from sagafit.jit.intrinsics import address_of, vector
from sagafit.jit.struct import (
    Code,
    Pointer,
    Struct,
    Table,
    Vector,
    call_python,
    invoke,
    struct,
)

# Tasks. The first four take a vector like x, and return Xᵀ·(weights·u) for some u.
EVALUATE = 0  # u is the slopes at x, which are stored with the curvatures
UPDATE = 1  # the same on a minibatch, and u is the change of the stored slopes
MULTIPLY = 2  # u is curvature·(X·direction): a product with the Hessian
CORRECT = 3  # u is the slopes plus that: a dual point, which is kept
KEEP = 4  # keep the slopes as a dual point
GRAM = 5  # the Hessian
WAIT = 6  # nothing, but Python sees Ctrl-C
# A loss that couples the rows works between the two halves of a pass.
PREDICT = 7  # stage X times the vector
COMBINE = 8  # u is staged, with its weights

# The sums of a pass. In a precise one, the error of each entry of the product follows.
LOSS, SLOPES, CURVATURE = range(3)  # Σ weight·loss, Σ weight·slope², Σ weight·curvature
STIFFEST, PEARSON = 3, 4  # Σ weight·curvature², Σ weight·slope²/curvature
PREDICTIONS, SIZES = 5, 6  # Σ weight·curvature·z², and the same of Σⱼ|xⱼwⱼ| in a precise pass
ENERGY, FAILURES, ERRORS = 7, 8, 9  # of `certificate.row_checks`, which also use LOSS

# The rows of the table of columns.
CENTRE, SPREAD, LENGTH, LARGEST, SHIFT = range(5)

REQUEST = (
    "task",
    "damping",
    "share",
    "seed",
    "only",
    "width",
    "slot",
    "slots",
    "serial",
    "precise",
    "rest",
    "reach",
)


@struct
class Coupling(Struct):
    """Stands for any struct. Only the kernel that it is passed to knows its fields."""


@struct
class Rows(Struct):
    n: int
    d: int
    K: int
    columns: Table  # of the whole, if these rows are a shard
    rounding: float  # the error of a sum over the rows, against the sum of its terms' sizes
    quadratic: bool
    concordant: bool
    straightens: bool
    cost: float  # of a pass
    nonzeros: float  # in a row
    direct: float  # a pass that costs less runs at once, in the calling kernel
    # The data, unless they are on a cluster.
    matrix: Matrix
    threads: ForkJoin  # for the passes that run at once
    block: int
    forward: Code
    backward: Code
    compensated: Code
    sweep: Code
    gram: Code
    loss: Code
    parameters: Vector
    y: Vector
    weights: Pointer
    offset: Table
    coupled: Code  # for a loss that couples the rows: it takes over the passes that run at once
    coupling: Coupling
    staged: Table  # a number for each row; in a precise pass, also its size or what rounding lost
    completed: bool  # GRAM gives the Hessian itself, not sums that are to be completed
    differences: int  # the outer products in such a loss's Hessian
    loose: bool  # Newton's matrix only bounds the Hessian
    # What the last evaluation left.
    z: Table  # only for a loss that is not self-concordant
    slopes: Table
    curvatures: Table
    sums: Vector
    magnitude: float  # of the slopes, for the rounding of the gradient
    current: bool  # the slopes and curvatures belong to the point of the sums
    tally: Vector  # the sums of any other task
    leverage: Vector
    duals: Table  # weighted dual points side by side, then a row of their serial numbers
    # The request.
    task: int
    damping: float
    share: float  # of the rows: a minibatch, or a Hessian's sample
    seed: float
    only: int  # the minibatch, or the Hessian's class; -1 for all classes
    width: int  # the Hessian's columns
    slot: int  # among the `slots` of `duals`
    slots: int
    serial: int
    precise: bool
    rest: float  # the length of a further correction that the rows must be able to take
    reach: float  # the most that it moves any prediction
    by: int  # for Python: the addresses and the sizes of the task's vectors
    by_size: int
    out: int
    out_size: int
    work: float  # since Python last ran
    passes: float

    smoothed = ()  # columns whose gradient does not add up to zero over the classes

    def __call__(self) -> None:
        if self.task != WAIT:
            self.gather(_view(self.by, self.by_size), _view(self.out, self.out_size))

    def run(self, task: int, by: Array) -> tuple[Array, Array]:
        """A task's product, and its sums."""
        self.task, out = task, np.empty(by.shape)
        self.gather(floats(by).ravel(), out.ravel())
        return out, self.tally if task else self.sums

    def prepare(self) -> None:
        """Make room for the request."""
        if self.precise and len(self.sums) == ERRORS:
            self.sums, self.tally = (
                np.append(self.sums, np.zeros((self.d + 1) * self.K)) for _ in "ab"
            )

    def gather(self, by: Array, out: Array) -> None:
        self.prepare()
        sums = self.tally if self.task else self.sums
        sums[:] = self.added_up(by, out)
        if self.task == EVALUATE:
            self.magnitude, self.current = sums[SLOPES] ** 0.5, True

    def added_up(self, by: Array, out: Array) -> Array:
        """Fill `out`, and return the sums."""
        raise NotImplementedError


def _view(start: int, size: int) -> Array:
    return (
        np.ctypeslib.as_array((ctypes.c_double * size).from_address(start)) if size else np.empty(0)
    )


@routine
def total(
    rows: Rows, task: int, cost: float, by: Pointer, by_size: int, out: Pointer, out_size: int
) -> None:
    rows.task = task
    rows.passes += task < KEEP
    if cost >= rows.direct or (task == GRAM and rows.share < 1):
        rows.by, rows.by_size = address_of(by), by_size
        rows.out, rows.out_size = address_of(out), out_size
        rows.work += cost
        call_python(rows)
        return
    given, result = vector(address_of(by), by_size), vector(address_of(out), out_size)
    code, sums = rows.gram if task == GRAM else rows.sweep, rows.tally if task else rows.sums
    parts = int(cost / (SHARED + out_size))
    if rows.coupled and task != KEEP and not (task == GRAM and rows.loose):
        invoke(rows.coupled, rows.coupling, rows, parts, given, result, sums)
    else:
        fork_join.run(rows.threads, rows, code, rows.n, parts, given, result, sums)
    if task == EVALUATE:
        rows.magnitude, rows.current = np.sqrt(sums[SLOPES]), True
    spend(rows, cost)


@inline
def sweep(rows: Rows, task: int, by: Pointer, out: Pointer) -> None:
    size = (rows.d + 1) * rows.K
    total(rows, task, rows.cost, by, size, out, size)


@inline
def spend(rows: Rows, work: float) -> None:
    """Count some work, and let Python see Ctrl-C in good time."""
    before = rows.work
    rows.work += work
    if int(rows.work * (1 / POLL)) > int(before * (1 / POLL)):
        rows.task = WAIT
        call_python(rows)


@inline
def error(rows: Rows, sums: Vector, j: Any, a: Any) -> Any:
    """A bound on the rounding of the gradient's entry a, which is in column j. Or of several."""
    if rows.precise:
        return sums[ERRORS + a]
    return rows.rounding * rows.magnitude * rows.columns[LENGTH, j]


@inline
def loss_terms(
    rows: Rows, y: Pointer, count: int, z: Pointer, value: Pointer, slope: Pointer, second: Pointer
) -> None:
    shape = count, rows.K
    invoke(
        rows.loss,
        carray(z, shape),
        carray(y, count),
        carray(value, count),
        carray(slope, shape),
        carray(second, shape),
        rows.parameters,
        rows.damping,
    )
