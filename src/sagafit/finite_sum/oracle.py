"""A finite sum as methods see it. Every call to the user's functions goes through here.

They get a copy of x, and their answers are checked and copied, so they cannot corrupt a run.
"""

import functools
import hashlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sagafit.finite_sum.problem import FiniteSum
from sagafit.finite_sum.prox import Prox
from sagafit.finite_sum.space import Space, norm
from sagafit.jit import EPSILON, Array, Formulas, inline
from sagafit.jit.factory import compiled, is_compiled, strict
from sagafit.jit.intrinsics import borrow, flat, prefetch
from sagafit.jit.threads import cut
from sagafit.theory.delay import certificate
from sagafit.theory.guarantee import Number
from sagafit.theory.update import add_change, nudged

strict(nudged)


@inline
def _fetch(rows: Array, i: int) -> None:
    """Ask the cache for row i of the user's data, which component i is likely to read."""
    for k in range(len(rows)):
        start = rows[k, 0] + i * rows[k, 1] - np.intp(rows.ctypes.data)
        for offset in range(0, min(rows[k, 1], 512) + 56, 64):
            prefetch(rows, (start + offset) // 8)


_GRADIENTS = Formulas(add=inline(add_change), fetch=_fetch, whole=1)


class Whole(NamedTuple):
    """A fresh gradient of the mean."""

    x: Array
    gradient: Array
    size: float  # the root mean square length of the components' gradients


class Oracle:
    """`count` is an array of one number, to which each component gradient adds 1."""

    entries = _GRADIENTS  # `add` turns a change of a table entry into a change of the gradient
    watchable = True  # its constants are declared, not computed
    remote: Any = None  # has `total_value` and `signature`, if the components are on a cluster

    def __init__(self, declared: FiniteSum, space: Space) -> None:
        self.declared, self.space, self.args = declared, space, declared.args
        self.n, self.width, self.convex = int(declared.n), space.size, declared.convex
        self.entry_shape = space.shape
        self.L, self.mu_each = space.number(declared.L), space.number(declared.mu_each)
        self.L_mean = space.number(declared.L_mean) or self.L
        self.mu = space.number(declared.mu) or self.mu_each or None
        self.convexity = self.mu  # that a certificate rests on
        self.prox = Prox.of(declared.penalty, space)
        self.chunk = min(max(2**17 // space.size, 1), 1024)
        self.batch = 1 << min(max(2**17 // space.size, 1), 8192).bit_length() - 1
        self.first_call = self.chunk if declared.batched else 1  # how many queries it can be
        self.compiled = is_compiled(declared.gradient) and not (space.exact or declared.batched)
        # Rough nanoseconds. Clocks would make runs differ.
        fixed, each = (40, 1) if self.compiled else (20, 4) if declared.batched else (20_000, 5)
        self.query_cost = fixed + each * space.size

    @functools.cached_property
    def rows(self) -> Any:
        """The data for `entries`: the address and the stride of each array with n rows."""
        arrays = [a for a in self.args if isinstance(a, np.ndarray) and a.shape[:1] == (self.n,)]
        return np.array([(a.ctypes.data, a.strides[0]) for a in arrays], np.int64).reshape(-1, 2)

    def query(self, spare: Array | None = None) -> tuple[Any, Any]:
        """A function(data, indices, x, out, count, lend) that returns table entries, and its data.

        They are in `out`, unless it may `lend` the user's own array until the next call. A `spare`
        vector may be overwritten.
        """
        declared, space = self.declared, self.space
        if self.compiled:
            data = (
                self.args,
                (np.empty(space.size) if spare is None else spare).reshape(space.shape or 1),
            )
            return _compiled_query(declared.gradient, not space.shape, space.size > 256), data
        parts = SimpleNamespace(function=declared.gradient, args=declared.args, space=space)
        return _query_together if declared.batched else _query_each, parts

    def chunks(self, x: Array, count: Array, table: Array | None = None) -> Iterator[Array]:
        """Every component's gradient, some rows at a time."""
        query, data = self.query()
        spare = np.empty((min(self.chunk, self.n), self.width), self.space.dtype)
        for start in range(0, self.n, self.chunk):
            indices = np.arange(start, min(start + self.chunk, self.n))
            out = spare[: len(indices)] if table is None else table[start : start + self.chunk]
            query(data, indices, x, out, count, False)
            yield out

    def whole(self, x: Array, count: Array, table: Array | None = None) -> Whole:
        """The gradient of the mean. It fills `table` too."""
        total: Any = 0
        squares = 0.0
        for gradients in self.chunks(x, count, table):
            total = total + _sum(gradients)
            squares += norm(gradients.ravel()) ** 2
        return Whole(x.copy(), total / self.n, (squares / self.n) ** 0.5)

    def mean_of(self, table: Array) -> Array:
        return _sum(table) / self.n

    def show_table(self, table: Array) -> Array:
        return table.reshape(self.n, *self.entry_shape)

    def gradients(self, indices: Array, x: Array, count: Array) -> Array:
        """A row for each index."""
        return self.answers(indices, x, count)

    def answers(self, indices: Array, x: Array, count: Array) -> Array:
        """A table entry for each index."""
        query, data = self.query()
        out = np.empty((len(indices), self.width), self.space.dtype)
        query(data, indices, x, out, count, False)
        return out

    def lent(self, indices: Array, x: Array, count: Array) -> Array:
        """Like `answers`, but it may be the user's own array, to be read before the next call."""
        if not self.declared.batched:
            return self.answers(indices, x, count)
        return np.ascontiguousarray(_batch(self.query()[1], indices, x, count), np.float64)

    def signature(self, x: Array, count: Array) -> str:
        """A digest of all gradients at x. A function can only be known by its answers."""
        digest = hashlib.sha256()
        for gradients in self.chunks(x, count):
            digest.update(
                repr(list(map(hash, gradients.flat))).encode()
                if self.space.exact
                else gradients.data
            )
        return digest.hexdigest()

    def objective(self, x: Array) -> Number:
        """None unless the values of the components and of the penalty are known."""
        penalty = self.prox.value(x)
        if self.declared.value is None or penalty is None:
            return None
        return self.space.number((self.remote or self).total_value(x)) / self.n + penalty

    def total_value(self, x: Array) -> Number:
        declared, space, total = self.declared, self.space, 0
        value: Any = declared.value
        if self.compiled and is_compiled(value) and space.shape != (1,):  # that may give arrays
            loop, point = _compiled_values(value, not space.shape), np.empty(space.shape or 1)
            parts = cut(self.n, self.n * self.query_cost)
            return sum(loop(declared.args, point, x, *part) for part in parts)
        for start in range(0, self.n, self.batch):
            indices = np.arange(start, min(start + self.batch, self.n))
            if declared.batched:
                values = value(indices, space.show(x), *declared.args)
            else:
                values = [value(i, space.show(x), *declared.args) for i in indices.tolist()]
            total += Space((), space.exact).read(values, "value", len(indices)).sum()
        return total

    def gap(self, whole: Whole, residual: Array, rounded: float) -> Number:
        """‖s‖²/(2μ) for a subgradient s at the point, whose penalty term has the size `rounded`."""
        if not self.convexity:
            return None
        if self.space.exact:
            return certificate(residual @ residual, self.convexity)
        length = norm(residual) + 4 * EPSILON * (whole.size + rounded)
        return certificate(length * length, self.convexity)


def _sum(rows: Array) -> Array:
    return np.einsum("ij->j", rows)  # several times quicker than `sum` on short rows


def _query_each(data: Any, indices: Array, x: Array, out: Array, count: Array, lend: bool) -> Array:
    space = data.space
    for row, i in enumerate(indices.tolist()):
        count[0] += 1
        answer = data.function(i, space.show(x), *data.args)
        usual = type(answer) is np.ndarray and answer.dtype == float and not space.exact
        if not (usual and answer.shape == space.shape == x.shape):
            answer = space.read(answer, f"The gradient of component {i}")
        out[row] = answer
    return out


def _query_together(
    data: Any, indices: Array, x: Array, out: Array, count: Array, lend: bool
) -> Array:
    out[:] = _batch(data, indices, x, count)
    return out


def _batch(data: Any, indices: Array, x: Array, count: Array) -> Array:
    count[0] += len(indices)
    answer = data.function(indices.copy(), data.space.show(x), *data.args)
    return data.space.read(answer, "The batch of gradients", len(indices))


@functools.lru_cache(maxsize=64)
def compiled_call(gradient: Any, scalar: bool) -> Any:
    """One query, at a copy of x in `point`."""

    def call(args: Any, i: int, x: Array, point: Array, count: Array) -> Array:
        copy = flat(point)
        for j in range(len(x) * (x.ctypes.data != point.ctypes.data)):
            copy[j] = x[j]
        count[0] += 1
        if scalar:
            answer = np.asarray(gradient(i, x[0], *args))
        else:
            answer = np.asarray(gradient(i, point, *args))
        if answer.size != len(x) or (len(x) > 1 and answer.shape != point.shape):
            raise ValueError("A gradient does not have the shape of x.")
        return answer

    return compiled(call, forceinline=True)


@functools.lru_cache(maxsize=64)
def _compiled_values(value: Any, scalar: bool) -> Any:
    def total(args: Any, point: Array, x: Array, start: int, stop: int) -> float:
        args, point = borrow((args, point))
        copy, found = flat(point), 0.0
        for i in range(start, stop):
            for j in range(len(x)):
                copy[j] = x[j]
            if scalar:
                found += value(i, x[0], *args)
            else:
                found += value(i, point, *args)
        return found

    return compiled(total)


@functools.lru_cache(maxsize=64)
def _compiled_query(gradient: Any, scalar: bool, long: bool) -> Any:
    call = compiled_call(gradient, scalar)

    def query(data: Any, indices: Array, x: Array, out: Array, count: Array, lend: bool) -> Array:
        args, point = data
        for row in range(len(indices)):
            answer = call(args, indices[row], x, point, count)
            # Lending saves a long copy. It is safe unless the answer is a view of the point.
            if (
                long
                and lend
                and abs(np.intp(answer.ctypes.data - point.ctypes.data)) >= point.nbytes
            ):
                return np.asarray(answer, np.float64).ravel().reshape((1, len(x)))
            numbers = answer.flat
            for j in range(len(x)):
                out[row, j] = numbers[j]
        return out

    return compiled(query, forceinline=True)
