"""An elastic net whose terms and bounds differ from column to column."""

import functools
import hashlib
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from sagafit.jit import Array, Formulas, inline
from sagafit.penalties.elastic_net import Penalty, leave, threshold

_MOST_EXEMPT = 500  # columns; every certificate builds their Hessian


@inline
def column_terms(data: Any, j: int) -> Any:
    table, more = data
    return table[j, 0], table[j, 1], table[j, 2], table[j, 3], table[j, 4], table[j, 5], more


@inline
def bounded_threshold(w: float, step: float, terms: Any) -> float:
    return min(max(threshold(w, step, terms), terms[3]), terms[4])


_FORMULAS = Formulas(terms=column_terms, prox=bounded_threshold, shrink=leave)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PerColumn(Penalty):
    """Every array has a row for each column of X."""

    lower: Array
    upper: Array

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        if not (np.isfinite(self.l1).all() and np.isfinite(self.l2).all()):
            raise ValueError("The penalty overflows float64: lower its strength or its factors.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} penalty on {len(self.l1)} columns>"

    def columns(self, kept: Array) -> Self:
        return replace(self, **{name: array[kept] for name, array in self._arrays().items()})

    def identity(self) -> str:
        content = b"".join(array.tobytes() for array in self._arrays().values())
        return f"{self!r} {hashlib.sha256(content).hexdigest()}"

    @functools.cached_property
    def bounds(self) -> tuple[Any, Any] | None:
        bounded = np.isfinite(self.lower).any() or np.isfinite(self.upper).any()
        return (self.lower, self.upper) if bounded else None

    @functools.cached_property
    def selects(self) -> bool:
        return bool(self._kinked.any())

    @functools.cached_property
    def strongly_convex(self) -> bool:
        return bool(self.l2.any())

    @functools.cached_property
    def coercive(self) -> bool:
        return int(self.unpenalised.sum()) < min(len(self.l1), _MOST_EXEMPT)

    @functools.cached_property
    def exempt(self) -> Array:
        return np.flatnonzero(self.unpenalised & self.coercive)

    @property
    def formulas(self) -> Formulas:
        return _FORMULAS

    @functools.cached_property
    def data(self) -> Any:
        return self._table(0 * self.l1), ()

    def recession(self, direction: Array) -> Array:
        unbounded = np.isinf(np.where(direction > 0, self.upper, self.lower))
        return direction * (unbounded & self.unpenalised)

    def _table(self, last: Array) -> Array:
        return np.hstack([self.l2, -self.l1, self.l1, self.lower, self.upper, last])

    def _arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
