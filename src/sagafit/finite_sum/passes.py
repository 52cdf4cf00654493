"""The default method's passes over the components: sums that add up over threads and workers."""

import contextlib
import copy
import functools
import weakref
from typing import Any, NamedTuple

import numba
import numpy as np

from sagafit.finite_sum.curvature import Request, sampled
from sagafit.finite_sum.oracle import Oracle, compiled_call
from sagafit.finite_sum.shared import SharedOracle
from sagafit.jit import Array, ThreadPool, inline, kernel
from sagafit.jit.factory import compiled
from sagafit.jit.intrinsics import borrow

_WORTH_SPLITTING = 700_000  # nanoseconds
_RUN = 1024  # components that are added one by one; longer runs would round more
_SCRATCH = 2**14  # entries: an array this small may be a buffer, so threads do not share it
_WRITERS: Any = weakref.WeakSet()  # compiled functions that need to write to their args


class Sample(NamedTuple):
    """About one component in `stride`. The same seed gives the same ones."""

    stride: int
    seed: int


class Passes:
    """Over the components of one process."""

    def __init__(self, oracle: Oracle, threads: int | None, components: range) -> None:
        """Without a number of `threads`, all cores run a function that is known to be safe."""
        self.oracle, self.components, self.sample = oracle, components, Sample(0, 0)
        self.indices = np.empty(0, int)
        self.scores = np.empty(0)  # each gradient's squared length, in the last pass's metric
        self.least_work = 1e6 * (threads or 0) * (threads != 1)  # threads that are asked for run
        if oracle.compiled:
            self.sweep = _sweep(oracle.declared.gradient, not oracle.space.shape)
            worth = threads or (oracle.n > 1 and oracle.n * oracle.query_cost > _WORTH_SPLITTING)
            threads = threads if self._reads_only() and worth else 1
        elif threads and threads > 1:
            self.oracle = SharedOracle(oracle).oracle
        self.pool = ThreadPool(threads if oracle.compiled else threads or 1)
        self.unit = 1 if oracle.compiled else min(oracle.batch, -(-oracle.n // self.pool.size))
        oracle.first_call = (self.unit if oracle.declared.batched else 1) * self.pool.size

    def running(self) -> Any:
        """A context that holds BLAS to one thread, unless the user's function may live on it."""
        brief = (self.oracle.compiled or self.oracle.declared.batched) and self.oracle.n >= 64
        return self.pool if brief or self.pool.size > 1 else contextlib.nullcontext()

    def choose(self, sample: Sample) -> None:
        if sample != self.sample:
            n, chunk = len(self.components), self.oracle.batch
            size = max(n // sample.stride, 1)
            # JAX compiles again for each length of a batch.
            size = size if size == n else size - size % min(chunk, 1 << size.bit_length() - 1)
            self.sample, self.indices, self.scores = sample, np.arange(size), np.ones(size)
            if size < n:  # one from each stretch, so that memory is read in order
                edges = np.arange(size + 1) * n // size
                shifts = np.random.default_rng(sample.seed).random(size) * np.diff(edges)
                self.indices = edges[:-1] + shifts.astype(int)
            self.indices += self.components.start

    def gradient(self, sample: Sample, x: Array, metric: Array, count: Array) -> Array:
        """The sums of the gradients, of their entries' squares less the ridge's part, and of 1."""
        self.choose(sample)
        oracle, size, unit, ridge = self.oracle, len(self.indices), self.unit, self.oracle.mu or 0.0

        def part(oracle: Oracle, start: int, stop: int, own: Array) -> Array:
            total, rows = np.zeros(2 * len(x) + 1), slice(start * unit, stop * unit)
            indices, scores = self.indices[rows], self.scores[rows]
            if oracle.compiled:
                self.sweep(
                    oracle.args, self._point(), indices, x, ridge, metric, total, scores, own
                )
                return total
            for first in range(0, len(indices), unit):
                block = oracle.lent(indices[first : first + unit], x, own)
                _add_rows()(block, x, ridge, metric, total, scores[first:])
            return total

        return self.split(part, -(-size // unit), size * oracle.query_cost, count)

    def curvature(self, sample: Sample, request: Request, count: Array) -> Array:
        self.choose(sample)
        return sampled(self, request, count)

    def culprit(self) -> str:
        """Which gradient of the last pass was not finite."""
        found = self.indices[~np.isfinite(self.scores)]
        return f"The gradient of component {found[0]}" if len(found) else "A gradient"

    def split(self, task: Any, parts: int, work: float, count: Array) -> Any:
        """Add up task(oracle, start, stop, count) over stretches of range(parts)."""
        if max(work, self.least_work) < _WORTH_SPLITTING:
            return task(self.oracle, 0, parts, count)
        counts = []
        errors: list[Exception] = []

        def counted(start: int, stop: int) -> Any:
            counts.append(own := np.zeros(16, np.int64))  # on a cache line of its own
            oracle = copy.copy(self.oracle)
            if oracle.compiled and self.pool.size > 1:
                oracle.args = _each_array(_private, oracle.args)
            try:
                with np.errstate(over="ignore", invalid="ignore"):
                    return 0 if errors else task(oracle, start, stop, own)
            except Exception as error:  # the other threads must end, for the bill to be exact
                errors.append(error)
                return 0

        total = self.pool.sum(counted, parts, max(work, self.least_work))
        count[0] += sum(own[0] for own in counts)
        if errors:
            raise errors[0]
        return total

    def _point(self) -> Array:
        return np.empty(self.oracle.space.shape or 1)

    def _reads_only(self) -> bool:
        """Whether numba accepts the function with args that it cannot write to."""
        gradient, none = self.oracle.declared.gradient, np.empty(0)
        if gradient in _WRITERS:
            return False
        try:
            args = _each_array(_read_only, self.oracle.args)
            self.sweep(args, self._point(), self.indices, none, 0.0, *[none] * 3, self.indices)
        except Exception:  # if the cause is another, the first pass meets it again
            _WRITERS.add(gradient)
            return False
        self.oracle.args = args
        with contextlib.suppress(ValueError):  # numba has run nothing in parallel
            return numba.threading_layer() != "workqueue"  # which two threads cannot use
        return True


def _each_array(change: Any, value: Any) -> Any:
    if isinstance(value, tuple):
        items = [_each_array(change, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if not (isinstance(value, np.ndarray) or np.isscalar(value) or value is None):
        raise TypeError("A list or an object could be written to.")
    return change(value) if isinstance(value, np.ndarray) else value


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _private(array: Array) -> Array:
    """numba does not notice every write, such as that of `np.dot(a, b, out)`."""
    return _read_only(array.copy("A")) if array.size <= _SCRATCH and array.flags.forc else array


@inline
def _add(gradient: Any, x: Array, ridge: float, metric: Array, sums: Any, squares: Any) -> float:
    score = 0.0
    for j in range(len(x)):
        entry = np.float64(gradient[j])
        own = entry - ridge * x[j]
        sums[j] += entry
        squares[j] += own * own
        score += own * own * metric[j]
    return score


@inline
def _add_run(total: Array, sums: Array, squares: Array, length: int) -> None:
    for j in range(len(sums)):
        total[j] += sums[j]
        total[len(sums) + j] += squares[j]
    total[-1] += length


@kernel
def _add_rows() -> Any:
    def loop(rows: Array, x: Array, ridge: float, metric: Array, total: Array, scores: Any) -> None:
        sums, squares = np.zeros(len(x)), np.zeros(len(x))
        for row in range(len(rows)):
            scores[row] = _add(rows[row], x, ridge, metric, sums, squares)
        _add_run(total, sums, squares, len(rows))

    return loop


@functools.lru_cache(maxsize=64)
def _sweep(gradient: Any, scalar: bool) -> Any:
    call = compiled_call(gradient, scalar)

    def loop(
        args: Any,
        point: Array,
        indices: Array,
        x: Array,
        ridge: float,
        metric: Array,
        total: Array,
        scores: Array,
        count: Array,
    ) -> None:
        # Threads would fight over the reference counts of the data.
        args, point, x, metric, count = borrow((args, point, x, metric, count))
        for first in range(0, len(indices), _RUN):
            sums, squares = np.zeros(len(x)), np.zeros(len(x))
            last = min(first + _RUN, len(indices))
            for row in range(first, last):
                answer = np.ascontiguousarray(call(args, indices[row], x, point, count))
                scores[row] = _add(answer.reshape(-1), x, ridge, metric, sums, squares)
            _add_run(total, sums, squares, last - first)

    return compiled(loop)
