"""A formula's factors, and their products."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.data.assembly import Entries
from sagafit.data.encoding import Column
from sagafit.data.formula.bases import Basis
from sagafit.data.formula.expressions import Node, compiled
from sagafit.data.formula.transforms import Bins, Levels
from sagafit.jit import Array


@dataclass(frozen=True)
class Factor:
    """A number, a basis of several, or levels.

    Attributes:
        text: Its expression.
        column: Its name and any levels. Each level has a place, the baseline too.
    """

    text: str
    column: Column

    @functools.cached_property
    def node(self) -> Node:
        return compiled(self.text)

    @property
    def basis(self) -> Basis | None:
        return self.node.function if isinstance(self.node.function, Basis) else None

    @property
    def size(self) -> int:
        return self.basis.size if self.basis else self.column.width

    @property
    def spans_intercept(self) -> bool:
        return self.basis.spans_intercept if self.basis else self.column.levels is not None

    @functools.cached_property
    def labels(self) -> list[str]:
        if not self.basis:
            return self.column.coefficient_names
        return [f"{self.text}[{j + 1 - self.basis.drops_first}]" for j in range(self.size)]


def name_of(node: Node) -> str:
    """Levels go by the name of what they are levels of: C(area) has "area=town"."""
    inner = node
    while isinstance(inner.function, Levels | Bins):
        inner = inner.arguments[0]
    return node.text if inner.column is None else inner.column


@dataclass(frozen=True, eq=False)
class Term:
    """A product of factors, with a slot for each cell and each product of their other functions.

    Attributes:
        cells: The combinations of levels that training saw, as rising flat indices.
        dropped: The slots that have no coefficient.
    """

    factors: list[Factor]
    cells: Array
    dropped: Array

    @functools.cached_property
    def name(self) -> str:
        return ":".join(f.text if f.node.column is None else f.node.column for f in self.factors)

    @functools.cached_property
    def categorical(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.column.levels is not None]

    @functools.cached_property
    def numerical(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.column.levels is None]

    @property
    def slots(self) -> int:
        return len(self.cells) * math.prod(factor.size for factor in self.numerical)

    @property
    def width(self) -> int:
        return self.slots - len(self.dropped)

    @functools.cached_property
    def places(self) -> Array:
        """Each slot's place among the term's coefficients, or −1."""
        kept = np.ones(self.slots, bool)
        kept[self.dropped] = False
        return np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)

    def indices(self, slots: Array) -> dict[str, Array]:
        """For each factor, the level or the function that each of these slots has."""
        cells, *functions = np.unravel_index(slots, (len(self.cells), *_sizes(self.numerical)))
        levels = np.unravel_index(self.cells[cells], (1, *_sizes(self.categorical)))[1:]
        factors = (factor.text for factor in self.categorical + self.numerical)
        return dict(zip(factors, [*levels, *functions], strict=True))

    def _named(self, slots: Array) -> list[str]:
        indices = self.indices(slots)
        labels = (map(f.labels.__getitem__, indices[f.text].tolist()) for f in self.factors)
        return list(map(":".join, zip(*labels, strict=True)))

    @functools.cached_property
    def coefficient_names(self) -> list[str]:
        return self._named(np.flatnonzero(self.places >= 0))

    @property
    def references(self) -> list[str]:
        return self._named(self.dropped) if self.levels else []

    @property
    def levels(self) -> list[str | None] | None:
        return self.factors[0].column.levels if len(self.factors) == 1 else None

    @property
    def order(self) -> Array:
        return self.places[: self.slots - (None in (self.levels or ()))].astype(int)

    @property
    def ordered(self) -> bool:
        basis = self.factors[0].basis
        return self.slots == 1 or (len(self.factors) == 1 and (basis is None or basis.ordered))

    def cell_of(self, found: dict[str, Any]) -> Any:
        """Each row's cell, or a negative number. Known levels in a new combination give −2."""
        if len(self.categorical) < 2:
            return found[self.categorical[0].text] if self.categorical else 0
        flat = flat_cells(self.categorical, found)
        cells = np.searchsorted(self.cells, flat)
        return np.where(self.cells.take(cells, mode="clip") == flat, cells, -1 - (flat >= 0))

    def entries(self, cells: Any, found: dict[str, Any], start: int) -> Entries:
        """`found` has each numerical factor's own entries."""
        size, entries = self.slots // len(self.cells), []
        places = np.where(self.places < 0, -1, self.places + start)
        places = np.append(places, np.full(2 * size, -1, np.int32))  # for negative cells
        for chosen in itertools.product(*(found[factor.text] for factor in self.numerical)):
            slots: Any = cells
            for factor, (index, _) in zip(self.numerical, chosen, strict=True):
                slots = slots * factor.size + index
            values = functools.reduce(np.multiply, [own for _, own in chosen] or [1.0])
            if not isinstance(slots, int):
                entries.append((places.take(slots), values))
            elif places[slots] >= 0:
                entries.append((int(places[slots]), values))
        return entries


def flat_cells(factors: list[Factor], found: dict[str, Any]) -> Array:
    """One number for each row's levels, which is negative if one of them is."""
    flat: Any = np.int64(0)
    for factor in factors:
        codes = found[factor.text]
        flat = np.where((flat < 0) | (codes < 0), -1, flat * factor.size + codes)
    return flat


def _sizes(factors: list[Factor]) -> list[int]:
    return [factor.size for factor in factors]
