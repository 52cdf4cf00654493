"""From named columns to a matrix: a column for each number, and one for each level."""

import functools
import itertools
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from sagafit.data import frames, inputs
from sagafit.data.blocks import row_count
from sagafit.data.table import Categories, Table, as_days, time_of
from sagafit.jit import Array, ThreadPool

_DENSE = 0.4  # the share of entries from which a dense matrix is as quick
_GLANCE = 8192  # rows; if they hold every level, the rest can add only a missing value
_IDENTIFIER = 20  # values; fewer may all differ by chance, or be a table with a row for each level


@dataclass(frozen=True)
class Column:
    """A column of numbers, or one with `levels`. The level None stands for a missing value.

    An identifier has an empty list of levels, and so no coefficient. Without a formula, each column
    is a term.
    """

    name: str
    levels: list[str | None] | None = None
    reference: bool = False  # whether a level is the baseline, with no coefficient
    fill: float | None = None  # what replaces a missing number
    time: str | None = None  # "date" or "duration", if the numbers are days
    baseline: int = 0  # which level that is

    ordered = True  # whether rising coefficients make the term rise

    def __post_init__(self) -> None:
        levels = [""] if self.levels is None else self.levels
        if not (
            isinstance(self.name, str)
            and isinstance(levels, list)
            and all(isinstance(level, str | None) for level in levels)
            and self.reference <= len(set(levels)) == len(levels)
            and self.time in (None, "date", "duration")
            and isinstance(self.reference, bool)
            and isinstance(self.fill, float | None)
            and self.baseline in range(len(levels) or 1)
        ):
            raise TypeError(f"Column {self.name!r} must have text as its name and distinct levels.")

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels) - self.reference

    @functools.cached_property
    def coefficient_names(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [self.named(level) for level, k in self.places.items() if k >= 0]

    @property
    def references(self) -> list[str]:
        """The names of the coefficients that were left out, and so are zero."""
        return [self.named(self.levels[self.baseline])] if self.levels and self.reference else []

    @property
    def order(self) -> Array:
        """The coefficients' places in their natural order, with −1 for one that was left out."""
        if self.levels is None:
            return np.zeros(1, int)
        return np.array([k for level, k in self.places.items() if level is not None], int)

    def named(self, level: str | None) -> str:
        return f"{self.name}={'(missing)' if level is None else level}"

    @functools.cached_property
    def places(self) -> dict[str | None, int]:
        """Each level's place among the column's coefficients. The reference's is −1."""
        places = list(range(self.width))
        places[self.baseline : self.baseline] = [-1] * self.reference
        return dict(zip(self.levels or [], places, strict=False))


class Survey(NamedTuple):
    """What some rows of a column hold."""

    levels: list[str]
    used: set[str | None]
    total: float = 0.0
    numbers: int = 0
    time: str | None = None
    texts: int = 0  # values that are text, and not declared categories


def is_identifier(distinct: int, values: int) -> bool:
    """Text that is different in every row says nothing of a new one."""
    return distinct == values >= _IDENTIFIER


def survey(table: Table) -> dict[str, Survey]:
    return {name: _survey(column) for name, column in table.items()}


@dataclass(frozen=True)
class Encoding:
    """How a model reads named columns. With `fills`, missing values are not errors."""

    columns: list[Column]
    fills: bool = False

    @staticmethod
    @functools.lru_cache(maxsize=16)
    def of_numbers(*names: str) -> "Encoding":
        return Encoding(list(map(Column, names)))

    @staticmethod
    def learn(
        parts: list[dict[str, Survey]], *, fills: bool, penalised: bool, intercept: bool
    ) -> "Encoding":
        """Without a penalty, levels that the data cannot tell from others get no coefficient."""
        columns, spanned = [], intercept
        for name in parts[0]:
            own = [part[name] for part in parts]
            used, numbers = set().union(*(s.used for s in own)), sum(s.numbers for s in own)
            if not used - {None}:
                mean = sum(s.total for s in own) / max(numbers, 1)
                time = next((s.time for s in own if s.time), None)
                columns.append(Column(name, fill=mean if fills else None, time=time))
                continue
            if numbers:
                raise ValueError(f"Column {name!r} holds numbers in some parts, text in others.")
            if is_identifier(len(used - {None}), sum(s.texts for s in own)):
                warnings.warn(
                    f"Column {name!r} is different in every row, so it is left out as an "
                    "identifier. To fit it, make it categorical.",
                    stacklevel=2,
                )
                columns.append(Column(name, []))
                continue
            declared = {tuple(s.levels) for s in own if s.levels}
            order = declared.pop() if len(declared) == 1 else sorted(set().union(*declared))
            levels: list[str | None] = [level for level in order if penalised or level in used]
            levels += [None] * (fills and None in used)
            columns.append(Column(name, levels, reference=spanned and not penalised))
            spanned = True
        return Encoding(columns, fills)

    @functools.cached_property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @functools.cached_property
    def used(self) -> list[Column]:
        """All but identifiers."""
        return [column for column in self.columns if column.levels != []]

    @functools.cached_property
    def coefficient_names(self) -> list[str]:
        return [name for term in self.terms for name in term.coefficient_names]

    def names_of(self, places: Iterable[int]) -> list[str]:
        """Of a few coefficients, without building the names of the other terms."""
        owners, starts = self.owners, self.starts
        return [self.terms[owners[j]].coefficient_names[j - starts[owners[j]]] for j in places]

    @property
    def terms(self) -> Sequence[Any]:
        """The units of settings and of tests. Each has a `Column`'s attributes as a term."""
        return self.columns

    @functools.cached_property
    def term_names(self) -> list[str]:
        return [term.name for term in self.terms]

    def term_of(self, name: Any) -> int | None:
        """The term that a user means by a name, if any."""
        return self._term_numbers.get(name)

    @functools.cached_property
    def _term_numbers(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.term_names)}

    @functools.cached_property
    def starts(self) -> list[int]:
        """Each term's first coefficient, and then the number of coefficients."""
        return [0, *itertools.accumulate(term.width for term in self.terms)]

    @functools.cached_property
    def owners(self) -> Array:
        """The term that each coefficient belongs to."""
        return np.repeat(np.arange(len(self.terms)), [term.width for term in self.terms])

    @functools.cached_property
    def numeric(self) -> bool:
        return all(column.levels is None and not column.time for column in self.columns)

    def encode(
        self, X: Any, unseen: Counter[str] | None = None, pool: ThreadPool = inputs.ALONE
    ) -> Any:
        """A checked matrix from a frame or a table, whose columns are found by name.

        A level that training did not see contributes zero. Its rows are counted in `unseen` by
        column, if that is given, and else warned of.
        """
        X = frames.select(frames.opened(X), [column.name for column in self.used])
        if self.numeric and not self.fills and (array := frames.numbers(X)) is not None:
            return inputs.check_features(array, pool, self.column_names)
        n, width = row_count(X), len(self.owners)
        if not (n and width):
            raise ValueError(f"X has {n} sample(s) and {width} feature(s), but needs one of each.")
        entries: list[tuple[Any, Any]] = []
        start = 0
        for column, given in zip(self.used, frames.as_table(X).values(), strict=True):
            if row_count(given) != n:
                raise ValueError(f"Column {column.name!r} has {row_count(given)} rows, not {n}.")
            if column.levels is None:
                entries.append((start, self._numbers(column, given)))
            else:
                entries.append((self._places(column, given, start, unseen), 1.0))
            start += column.width
        return (_dense if len(entries) >= _DENSE * width else _sparse)(entries, n, width)

    def _numbers(self, column: Column, given: Array | Categories) -> Array:
        held = f"{column.time or 'number'}s"
        if isinstance(given, Categories):
            if (given.codes >= 0).any():
                raise ValueError(
                    f"Column {column.name!r} held {held} in training, but now holds text or "
                    f"categories, such as {given.levels[given.codes.max()]!r}."
                )
            given = np.full(len(given.codes), np.nan)
        if time_of(given) != column.time and not np.isnan(given).all():
            raise ValueError(
                f"Column {column.name!r} held {held} in training, but now holds "
                f"{time_of(given) or 'number'}s. Give it its type again."
            )
        given = as_days(given)
        values = given if column.fill is None else np.where(np.isnan(given), column.fill, given)
        inputs.check_column(column.name, values)
        return values

    def _places(
        self, column: Column, given: Array | Categories, start: int, unseen: Counter[str] | None
    ) -> Array:
        """Each row's column in the matrix, or a negative number if it has none."""
        if not isinstance(given, Categories):
            if not np.isnan(given).all():
                raise ValueError(
                    f"Column {column.name!r} held text or categories in training, but now holds "
                    f"{time_of(given) or 'number'}s. Give it its type again."
                )
            given = Categories(np.full(len(given), -1), [])
        if not self.fills and given.codes.min() < 0:
            raise inputs.missing_values(column.name, np.count_nonzero(given.codes < 0))
        levels = [*given.levels, None]
        places = np.array([column.places.get(level, -2) for level in levels], np.int32)
        found = np.where(places < 0, places, places + start).take(given.codes)
        if found.min() == -2:
            example, count = levels[given.codes[found.argmin()]], int((found == -2).sum())
            words = (
                f"Column {column.name!r} has levels that training did not see, such as "
                f"{example!r}, in {count} row(s)."
            )
            if not self.fills and any(other.reference for other in self.columns):
                raise ValueError(f"{words} A model without a penalty says nothing of them.")
            if unseen is None:
                warnings.warn(f"{words} They contribute zero.", stacklevel=2)
            else:
                unseen[column.name] += count
        return found


def _survey(column: Array | Categories) -> Survey:
    if isinstance(column, Categories):
        present, levels = np.zeros(len(column.levels) + 1, bool), [*column.levels, None]
        present[column.codes[:_GLANCE]] = True
        if len(rest := column.codes[_GLANCE:]):
            present[rest.min() if present[:-1].all() else rest] = True
        texts = int(np.count_nonzero(column.codes >= 0)) if column.is_text else 0
        return Survey(column.levels, {levels[k] for k in np.flatnonzero(present)}, texts=texts)
    time, column = time_of(column), as_days(column)
    gaps = np.isnan(column)
    known = column[~gaps] if gaps.any() else column
    with np.errstate(over="ignore", invalid="ignore"):  # encoding refuses such values by name
        return Survey([], {None} if gaps.any() else set(), float(known.sum()), len(known), time)


def _dense(entries: list[tuple[Any, Any]], n: int, width: int) -> Array:
    matrix = np.zeros((n, width), order="F")
    for places, values in entries:
        if isinstance(places, int):
            matrix[:, places] = values
        else:
            rows = np.flatnonzero(places >= 0)
            matrix[rows, places[rows]] = values
    return matrix


def _sparse(entries: list[tuple[Any, Any]], n: int, width: int) -> Any:
    kind = np.int32 if n * len(entries) < 2**31 else np.int64
    indices, data = np.empty((n, len(entries)), kind), np.ones((n, len(entries)))
    for first in range(0, n, 4096):  # rows that stay in cache while each column is written
        rows = slice(first, first + 4096)
        for k, (places, values) in enumerate(entries):
            if isinstance(places, int):
                indices[rows, k], data[rows, k] = places, values[rows]
            else:
                indices[rows, k] = places[rows]
    starts = np.arange(0, indices.size + 1, len(entries), dtype=kind)
    if indices.min() < 0:
        kept = indices >= 0
        indices, data, starts[1:] = indices[kept], data[kept], kept.sum(axis=1).cumsum()
    return scipy.sparse.csr_array((data.ravel(), indices.ravel(), starts), (n, width))
