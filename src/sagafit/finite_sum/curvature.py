"""A Hessian from the gradients of a sample of components.

Most components depend on x through a few linear functions, so their Hessians have a low rank r, but
for a ridge. The changes y of a gradient along any r short probes s then give the Hessian whole: for
r = 1 it is yyᵀ/(y·s). That is Nyström's approximation, and costs r + 1 queries in place of d + 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sagafit.finite_sum.oracle import Oracle
from sagafit.jit import Array, kernel
from sagafit.jit.blas import LOWER, N, axpy, dot, dsyrk
from sagafit.jit.intrinsics import flat

_PILOT = 64  # components that show the rank
_ROOM = 2**24  # numbers, for the changes of a batch of components
_MOST_RANK = 32
_CHANGE = 3e-4  # of a gradient along a probe: well above the rounding of float32
_NEGLIGIBLE = 0.02  # what a probe finds, against the mean of the earlier ones
_ENOUGH_ROWS = 200, 4000  # for each variable, and besides
_SPARSE = 0.1  # the density below which a loop over the non-zeros beats BLAS


class Request(NamedTuple):
    x: Array
    scale: Array  # the Hessian's diagonal, as far as it is known
    reach: float  # the length of a probe, in that metric
    work: float  # the nanoseconds to spend
    matrix: bool  # else the diagonal alone
    seed: Any


def is_possible(n: int, d: int) -> bool:
    return n >= _PILOT and 2 * _PILOT * d <= _ROOM


def row_cost(oracle: Oracle, density: float) -> float:
    """Nanoseconds for each rank of each component. The diagonal alone counts as density 0."""
    d = oracle.space.size
    return 2 * oracle.query_cost + 4 * d + (d * min(density / _SPARSE, 1)) ** 2 / 50


def sampled(passes: Any, request: Request, count: Array) -> Array:
    """Sums over the components: the Hessian's upper triangle or its diagonal, flattened; then the
    logarithm of a better reach, the rank, the density of the gradients' changes, and 1.
    """
    oracle, x, d, n = passes.oracle, request.x, len(request.x), len(passes.indices)
    rng, marks = np.random.default_rng(request.seed), _marks(passes.scores)

    def draw(size: int) -> tuple[Array, Array]:
        """Systematic sampling by the gradients' lengths, so that rare kinds are not missed."""
        if size >= n:
            return passes.indices, np.ones(n)
        places = np.searchsorted(marks, (np.arange(size) + rng.random()) / size, "right") - 1
        return passes.indices[places], 1 / (size * (marks[places + 1] - marks[places]))

    probes, rest, reach, density = _pilot(oracle, request, *draw(_PILOT), rng, count)
    cost = row_cost(oracle, density * request.matrix) * len(probes)
    wanted = min(request.work / cost, (_ENOUGH_ROWS[0] * d + _ENOUGH_ROWS[1]) / len(probes))
    # Batches have a few lengths only, as JAX compiles again for each.
    chunk = 256 if d > 64 or wanted < 4096 else 2048
    chunk = chunk if chunk * d * len(probes) <= _ROOM else _PILOT
    indices, weights = draw(math.ceil(wanted / chunk) * chunk)
    entries = d * d if request.matrix else d

    def part(oracle: Oracle, start: int, stop: int, count: Array) -> Array:
        total = np.zeros(entries + 4)
        for first in range(start * chunk, stop * chunk, chunk):
            own = slice(first, first + chunk)
            drawn = indices[own], weights[own], oracle.answers(indices[own], x, count)
            rows: list[Array] = []
            for probe in probes:
                _probe(oracle, x, probe, drawn, rows, count)
                _add_squares()(rows[-1], total[:entries], density < _SPARSE)
        return total

    # Each part has a matrix of its own, so large ones get fewer parts.
    work = len(indices) * cost * min(2e6 / entries, 1)
    total = passes.split(part, -(-len(indices) // chunk), work, count)
    total[: entries : d + 1 if request.matrix else 1] += n * (rest + (oracle.mu or 0))
    total[entries:] = n * np.array([math.log(reach), len(probes), density, 1])
    return total


def _marks(scores: Array) -> Array:
    """Each component's stretch of the unit interval. Half of it is shared equally."""
    marks = np.arange(len(scores) + 1.0)
    sums = np.cumsum(scores)
    if 0 < sums[-1] < math.inf:
        marks[1:] += sums * (len(scores) / sums[-1])
    return marks / marks[-1]


def _pilot(
    oracle: Oracle, request: Request, indices: Array, weights: Array, rng: Any, count: Array
) -> tuple[list[Array], Any, float, float]:
    """Probe until little more is found. Returns the probes, what they leave on the diagonal, their
    length, and the density of the changes.
    """
    x, scale, reach = request[:3]
    base, units = oracle.answers(indices, x, count), scale**-0.5
    most = min(_MOST_RANK, _ROOM // (_PILOT * len(x)))
    directions = rng.normal(size=(min(len(x), most + 1), len(x)))
    _orthonormalise()(directions)

    def size(rows: Array) -> float:
        return float(np.linalg.norm(rows * units))

    for _ in range(4):
        probe = oracle.prox.inward(x, reach * units * directions[0])
        change = size(oracle.answers(indices, oracle.prox.project(x + probe), count) - base)
        factor = 1e-4 if change else 1e4
        if 0 < change < math.inf:  # where the gradients vanish, x must still move
            factor = max(_CHANGE * size(base) / change, 1e-8 * size(x * scale) / reach) or 1.0
        reach *= min(factor, 1e4)
        if 0.01 < factor < 100:
            break
    probes: list[Array] = []
    rows: list[Array] = []
    total = 0.0
    rest: Any = 0.0
    for k, direction in enumerate(directions):
        probe = oracle.prox.inward(x, reach * units * direction)
        found = _probe(oracle, x, probe, (indices, weights, base), rows, count) / weights.sum()
        little = k > 0 and found * k <= _NEGLIGIBLE * total
        if little or k == most:
            shape = 1.0 if little else scale  # what little is left is taken for a ridge
            rest = shape * max(found, 0.0) / (probe * shape @ probe or 1.0)
            break
        probes.append(probe)
        total += found
    return probes, rest, reach, np.count_nonzero(rows[0]) / rows[0].size


def _probe(
    oracle: Oracle, x: Array, probe: Array, drawn: Any, rows: list[Array], count: Array
) -> float:
    """Add to `rows` what they do not explain of each Hessian. Returns its curvature's sum.

    `drawn` is the components, their weights, and their gradients at x.
    """
    indices, weights, base = drawn
    new = oracle.answers(indices, oracle.prox.project(x + probe), count)
    floors = _difference()(new, base, weights, x, probe, oracle.mu or 0.0)
    for earlier in rows:
        _deflate()(new, earlier, probe)
    rows.append(new)
    return _normalise()(new, floors, probe)


@kernel
def _orthonormalise() -> Any:
    def loop(rows: Array) -> None:
        d = rows.shape[1]
        for i, row in enumerate(rows):
            for earlier in rows[:i]:
                axpy(d, -dot(d, row, earlier), earlier, row)
            axpy(d, 1 / math.sqrt(dot(d, row, row)) - 1, row, row)

    return loop


@kernel
def _difference() -> Any:
    def loop(new: Array, base: Array, weights: Array, x: Array, probe: Array, ridge: float) -> Any:
        """The weighted change, less the ridge's. Returns how uncertain each y·s is."""
        floors = np.empty(len(new))
        for i in range(len(new)):
            squares = 0.0
            for j in range(len(x)):
                change = new[i, j] - base[i, j] - ridge * probe[j]
                rounding = abs(change) <= 1e-14 * ridge * (abs(x[j]) + abs(probe[j]))
                new[i, j] = change = 0.0 if rounding else weights[i] * change
                squares += (change * probe[j]) ** 2
            floors[i] = 3 * _CHANGE * math.sqrt(squares)
        return floors

    return loop


@kernel
def _deflate() -> Any:
    def loop(new: Array, earlier: Array, probe: Array) -> None:
        for i in range(len(new)):
            axpy(len(probe), -dot(len(probe), earlier[i], probe), earlier[i], new[i])

    return loop


@kernel
def _normalise() -> Any:
    def loop(new: Array, floors: Array, probe: Array) -> float:
        """Each y becomes y/√(y·s), or zero if y·s is too small to trust."""
        total = 0.0
        for i in range(len(new)):
            pivot = dot(len(probe), new[i], probe)
            total += pivot if abs(pivot) < math.inf else 0.0
            factor = 1 / math.sqrt(pivot) if floors[i] < pivot < math.inf else 0.0
            for j in range(len(probe)):
                new[i, j] = new[i, j] * factor if factor else 0.0
        return total

    return loop


@kernel
def _add_squares() -> Any:
    def loop(rows: Array, total: Array, sparse: bool) -> None:
        m, d = rows.shape
        if len(total) > d and not sparse:
            dsyrk(LOWER, N, d, m, 1.0, flat(rows), d, 1.0, flat(total), d)
            return
        used = np.empty(d, np.int64)
        for row in rows:
            held = 0
            for j in range(d if len(total) == d else 0):
                total[j] += row[j] * row[j]
            for j in range(d if len(total) > d else 0):
                if row[j]:
                    used[held], held = j, held + 1
            for a in range(held):
                for b in range(a, held):
                    total[used[a] * d + used[b]] += row[used[a]] * row[used[b]]

    return loop
