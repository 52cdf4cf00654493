"""A linear model's penalty: built once, and scaled by a strength."""

import functools
import hashlib
from typing import Any, Self

import numpy as np

from sagafit.jit import Array, Formulas, floats, kernel
from sagafit.jit.intrinsics import flat
from sagafit.jit.struct import Table, address
from sagafit.penalties import dual, primal
from sagafit.penalties.chains import tightened
from sagafit.penalties.groups import ONE_COLUMN_EACH
from sagafit.penalties.matrix import PenaltyMatrix, is_null, quadratic
from sagafit.penalties.own import ScalarPenalty
from sagafit.penalties.plain import Penalty, leave
from sagafit.penalties.terms import (
    L1,
    L2,
    LOWER,
    METRIC,
    SLOPE,
    UPPER,
    Terms,
    bounded_threshold,
    column_terms,
)

_BY_COLUMN = Formulas(terms=column_terms, prox=bounded_threshold, shrink=leave)
_NO_INDICES, _NO_NUMBERS = np.empty(0, np.int64), np.empty(0)


class Regulariser(Terms):
    """Its methods take x: a row for each column, then the intercept, and a column for each class.

    Attributes:
        labels: Each column's group, or None.
        shape: The user's function in place of the absolute value, or None.
        matrices: Quadratic terms, which the strength multiplies.
        chains: Each lists columns whose coefficients must not fall. Their bounds do not either.
        separable: Whether it has neither. Kernels, the prox and the slopes know only the rest.
    """

    def __init__(
        self,
        table: Array,
        d: int,
        labels: Array | None = None,
        shape: ScalarPenalty | None = None,
        strength: float = 1.0,
        matrices: tuple[PenaltyMatrix, ...] = (),
        chains: tuple[Array, ...] = (),
    ) -> None:
        self.matrices, self.chains = matrices, chains
        self.separable = not (chains or (matrices and strength))
        self.labels, self.shape, self.uniform = labels, shape, len(table) == 2
        if self.uniform:  # as is usual, and much quicker than NumPy
            l2, _, l1, lower, upper, metric = table[0].tolist()
        else:
            l2, _, l1, _, upper, metric = table[:-1].max(axis=0, initial=0.0).tolist()
            lower, upper = (
                table[:-1, LOWER].max(initial=-np.inf),
                table[:-1, UPPER].min(initial=np.inf),
            )
        grouped = labels is not None and metric > 0 and strength > 0
        self.selects = strength > 0 and (l1 > 0 or grouped)  # it leaves columns out of the model
        self.has_l2, self.bounded = strength * l2 > 0, bool(lower > -np.inf or upper < np.inf)
        order = ends = _NO_INDICES
        if grouped and labels is not None:
            order = np.arange(d) if self.uniform else table[:-1, METRIC].nonzero()[0]
            order = order[labels[order].argsort(kind="stable")]
            counts = np.bincount(labels[order])
            ends = counts[counts > 0].cumsum()
        smooth = not (self.selects or self.bounded)
        super().__init__(table, d, strength, smooth, order, ends, 0, _NO_NUMBERS, _NO_NUMBERS)
        if shape is not None:
            self.own, self.parameters = address(shape.kernel), np.array(shape.parameters, float)
            self.limits = shape.at(SLOPE, [-1e100, -1e-300, 1e-300, 1e100])
            self.selects = self.selects and min(-self.limits[1], self.limits[2]) > 1e-30

    def __reduce__(self) -> tuple[Any, ...]:
        rest = self.strength, self.matrices, self.chains
        return Regulariser, (self.table, self.d, self.labels, self.shape, *rest)

    def at(self, strength: float) -> Self:
        rest = float(strength), self.matrices, self.chains
        return type(self)(self.table, self.d, self.labels, self.shape, *rest)

    def columns(self, kept: Array) -> Self:
        """The penalty on some columns, with the others at zero. Separable ones may repeat."""
        table = self.table if self.uniform else self.table[np.append(kept, -1)]
        labels = None if self.labels is None else self.labels[kept]
        if not (self.matrices or self.chains):
            return type(self)(table, len(kept), labels, self.shape, self.strength)
        places = np.full(self.d, -1)
        held = self.without(np.delete(np.arange(self.d), kept)) if self.chains else self
        table = held.table[np.append(kept, -1)] if self.chains else table
        places[kept] = np.arange(len(kept))
        matrices = tuple(matrix.moved(places) for matrix in self.matrices)
        chains = tuple(places[chain] for chain in held.chains)
        return type(self)(table, len(kept), labels, self.shape, self.strength, matrices, chains)

    def without(self, columns: Any) -> Self:
        """With these coefficients held at zero."""
        table = self.table[np.append(np.arange(self.d) * (not self.uniform), -1)]
        table[columns, LOWER : UPPER + 1] = 0.0
        chains = tightened(self.chains, table[:-1, LOWER], table[:-1, UPPER])
        rest = self.strength, self.matrices, chains
        return type(self)(table, self.d, self.labels, self.shape, *rest)

    def completed(self, columns: Array) -> Array:
        """Some columns, with all that can only leave zero together with them."""
        if self.labels is None:
            return columns
        return np.flatnonzero(np.isin(self.labels, self.labels[columns]))

    def term(self, which: int) -> Array:
        """One of the table's columns, at this strength, with an entry for each column of X."""
        scaled = which not in (LOWER, UPPER) and (which != METRIC or self.shape is None)
        return np.broadcast_to(self.table[:-1, which] * (self.strength if scaled else 1), self.d)

    def identity(self) -> str:
        if self.uniform and self.shape is None and self.labels is None and self._plain:
            return repr(self._plain)
        parts = [self._scaled, self.order, self.ends, self.parameters]
        parts += [np.append(chain, -1) for chain in self.chains]
        for matrix in self.matrices:
            parts += [np.array(self.strength), *vars(matrix).values()]
        content = hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()
        return f"<{type(self.shape).__name__ if self.shape else 'penalty'} {content}>"

    @functools.cached_property
    def unpenalised(self) -> Array:
        """Those columns, in order."""
        if self.uniform:
            return (
                _NO_INDICES
                if self.selects or self.has_l2 or (self.own and self.strength)
                else np.arange(self.d)
            )
        return np.flatnonzero(self.costs + self.squares == 0)

    @property
    def costs(self) -> Array:
        """Zero for the columns that nothing but the matrices penalises."""
        return self.term(L1) + self.term(L2) + (self.shape is None) * self.term(METRIC)

    @property
    def squares(self) -> Any:
        """The diagonal of the matrices, at this strength."""
        return self.strength * sum(matrix.squares(self.d) for matrix in self.matrices)

    @property
    def straight(self) -> bool:
        """Whether it is quadratic between its kinks."""
        return self.shape is None and not len(self.ends)

    # For kernels that inline the prox: see `Penalty.formulas`.

    @property
    def by_column(self) -> bool:
        """Whether `formulas` give its prox."""
        if not len(self.ends):
            return True
        cones = np.isin(self.table[:-1, LOWER : UPPER + 1], [-np.inf, 0, np.inf]).all()
        return bool(cones and len(self.ends) == len(self.order))

    @property
    def formulas(self) -> Formulas:
        if self.shape is not None or len(self.ends):
            return self.shape.formulas if self.shape else ONE_COLUMN_EACH
        return self._plain.formulas if self._plain else _BY_COLUMN

    @property
    def data(self) -> Any:
        if self.straight and self._plain:
            return self._plain.data
        return self._scaled, self.shape.parameters if self.shape else ()

    @property
    def _plain(self) -> Penalty | None:
        l2, _, l1, lower, upper, _ = self.table[0].tolist()
        if self.uniform and lower in (0, -np.inf) and upper == np.inf:
            return Penalty(self.strength * l1, self.strength * l2, lower == 0)
        return None

    @property
    def _scaled(self) -> Array:
        return np.column_stack([self.term(which) for which in range(6)])

    # Values.

    def project(self, x: Array) -> Array:
        """The nearest point within the bounds, raised where a chain would fall."""
        x = np.array(x, np.float64, order="C")
        if self.bounded:
            x[:-1] = np.clip(x[:-1], self.term(LOWER)[:, None], self.term(UPPER)[:, None])
        for chain in self.chains:
            x[chain] = np.maximum.accumulate(x[chain])
        x[-1] *= self.table[-1, UPPER] > 0
        return x

    def unresisted(self, direction: Array) -> Array:
        """A part of a direction that neither the penalty nor a constraint ever resists."""
        free, columns = np.zeros(direction.shape), np.flatnonzero(self.costs == 0)
        w, lower, upper = direction[columns], self.term(LOWER), self.term(UPPER)
        bounds = np.where(w > 0, upper[columns, None], lower[columns, None])
        free[columns], free[-1] = w * np.isinf(bounds), direction[-1]
        while True:
            resisted = [c for c in self.chains if (np.diff(free[c], axis=0) < 0).any()]
            resisted += [m.used for m in self.matrices if self.strength and not is_null([m], free)]
            if not resisted:
                return free
            free[np.concatenate(resisted)] = 0.0

    def value(self, x: Array) -> float:
        if (self.bounded or self.chains) and (self.project(x)[:-1] != x[:-1]).any():
            return np.inf
        value = 0.0
        if self.selects or self.has_l2 or self.own:
            value = self._apply(_VALUE, x, np.zeros(x.shape))[0]
        return value + quadratic(self.matrices, self.strength, x)[0] if self.matrices else value

    def subgradients(self, x: Array, gradient: Array) -> tuple[Array, Array]:
        return self._apply(_SUBGRADIENTS, x, gradient)[1:]

    def residual(self, x: Array, gradient: Array) -> Array:
        """The shortest vector in gradient + ∂penalty(x): zero exactly at an optimum."""
        return gradient + np.clip(-gradient, *self.subgradients(x, gradient))

    def prox(self, x: Array, steps: Any) -> Array:
        return self._apply(_PROX, x, np.broadcast_to(steps, x.shape))[1]

    def confined(self, x: Array, moved: Array) -> Array:
        """`moved`, but stopped at the bounds and kinks that it has passed from x."""
        return self._apply(_CONFINE, x, moved)[1]

    def gauge(self, x: Array, gradient: Array) -> Array:
        """For each column, how many times as steep as the kink at zero its gradient is."""
        return self._apply(_GAUGE, x, gradient)[1].ravel()[: self.d]

    def fenchel_gap(self, x: Array, gradient: Array) -> float:
        return self._apply(_GAP, x, gradient)[0]

    def _apply(self, which: int, x: Array, other: Array) -> tuple[float, Array, Array]:
        x, other = (floats(array) for array in (x, other))
        out = np.zeros((3, x.size))
        return _functions()(self, which, x, other, out), *out[:2].reshape(2, *x.shape)


_VALUE, _SUBGRADIENTS, _PROX, _CONFINE, _GAUGE, _GAP = range(6)


@kernel
def _functions() -> Any:
    def loop(penalty: Terms, which: int, point: Table, other: Table, out: Table) -> float:
        K, x, given = point.shape[1], flat(point), flat(other)
        first, second, zeros = flat(out), flat(out[1]), flat(out[2])
        if which == _VALUE:
            return primal.change(penalty, K, given, x)
        if which == _GAP:
            return dual.fenchel_gap(penalty, K, x, given, zeros, 1.0, first)
        if which == _GAUGE:
            return dual.gauge(penalty, K, x, given, zeros, False, first)
        if which == _SUBGRADIENTS:
            primal.subgradients(penalty, K, x, given, first, second)
        elif which == _PROX:
            primal.whole_prox(penalty, K, x, given, first)
        else:
            for a in range(point.size):
                first[a] = given[a]
            primal.confine(penalty, K, x, first)
        return 0.0

    return loop
