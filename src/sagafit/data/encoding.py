"""From named columns to a matrix: a column for each number, and one for each level."""

import contextlib
import functools
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np

from sagafit.data import frames, inputs
from sagafit.data.assembly import Entries, assembled, assembled_in_parts
from sagafit.data.blocks import row_count, take_rows
from sagafit.data.table import Categories, Table, as_days, time_of
from sagafit.jit import Array, ThreadPool, store

Each = Callable[[Callable[[Table], Any]], list[Any]]
"""Gives a function's result for each part of the training rows, wherever that part is."""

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
            and all(issubclass(kind, str | None) for kind in set(map(type, levels)))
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


def baseline_of(column: Column, value: Any) -> int:
    """Where the level is that a user chose as the reference."""
    levels, spellings = column.levels or [], [frames.level_of(value)]
    if isinstance(value, bool | np.bool_):
        spellings.append(str(int(value)))
    elif isinstance(value, date):
        spellings.append(str(np.datetime_as_string(np.datetime64(value), "auto")))
    for level in spellings:
        if level in levels:
            return levels.index(level)
    shown = ", ".join(map(repr, levels[:10])) + ", ..." * (len(levels) > 10)
    raise ValueError(f"The reference {value!r} is no level of {column.name!r}, which has {shown}.")


def needless_reference(name: str) -> ValueError:
    return ValueError(
        f"{name!r} can have no reference, because no intercept or other term would stand for it."
    )


@dataclass(frozen=True)
class Encoding:
    """How a model reads named columns. With `fills`, missing values are not errors."""

    columns: list[Column]
    fills: bool = False
    penalised: bool = False

    @staticmethod
    @functools.lru_cache(maxsize=16)
    def of_numbers(*names: str) -> "Encoding":
        return Encoding(list(map(Column, names)))

    @staticmethod
    def learn(
        parts: list[dict[str, Survey]],
        *,
        fills: bool,
        penalised: bool,
        wanted: Collection[str] = (),
    ) -> "Encoding":
        """Without a penalty, a level needs a row. A column that is `wanted` is no identifier."""
        columns = []
        for name in parts[0]:
            own = [part[name] for part in parts]
            used, numbers = set().union(*(s.used for s in own)), sum(s.numbers for s in own)
            if not used - {None}:
                time = next((s.time for s in own if s.time), None)
                columns.append(Column(name, fill=_mean(own) if fills else None, time=time))
                continue
            if numbers:
                raise ValueError(f"Column {name!r} holds numbers in some parts, text in others.")
            if name not in wanted and is_identifier(len(used - {None}), sum(s.texts for s in own)):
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
            columns.append(Column(name, levels))
        return Encoding(columns, fills, penalised)

    def with_references(self, intercept: bool, chosen: dict[str, Any]) -> "Encoding":
        """Without a penalty, levels that the data cannot tell from others get no coefficient."""
        for name in chosen.keys() - {column.name for column in self.columns if column.levels}:
            raise ValueError(f"reference refers to {name!r}, which is no categorical column of X.")
        columns, spanned = [], intercept
        for column in self.columns:
            if column.name in chosen:
                if not spanned:
                    raise needless_reference(column.name)
                baseline = baseline_of(column, chosen[column.name])
                column = replace(column, reference=True, baseline=baseline)
            elif column.levels and spanned and not self.penalised:
                column = replace(column, reference=True)
            columns.append(column)
            spanned = spanned or bool(column.levels)
        return replace(self, columns=columns)

    def relearnt(self, each: Each) -> Self:
        """With the same coefficients, but with the means and knots of other rows."""
        names = [column.name for column in self.columns if column.fill is not None]
        parts = each(functools.partial(_survey_of, names)) if names else []
        means = {name: _mean([part[name] for part in parts]) for name in names}
        columns = [replace(c, fill=means[c.name]) if c.name in means else c for c in self.columns]
        return replace(self, columns=columns)

    def stored(self) -> dict[str, Any]:
        """As plain data, for a model file."""
        columns = list(map(asdict, self.columns))
        return {"columns": columns, "fills": self.fills, "penalised": self.penalised}

    @property
    def strict(self) -> bool:
        """Whether a level that training did not see is an error."""
        return not (self.fills or self.penalised) and any(c.reference for c in self.columns)

    def by_column(self, sizes: Array) -> Array:
        """For each column, the largest of its coefficients' sizes."""
        largest = np.zeros(len(self.terms))
        np.maximum.at(largest, self.owners, sizes)
        return largest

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
        X, names = frames.opened(X), [column.name for column in self.used]
        if self.numeric and not self.fills:
            X = frames.select(X, names)
            if (array := frames.numbers(X)) is not None:
                return inputs.check_features(array, pool, self.column_names)
        table = frames.as_table(X, names)
        n, width = row_count(table or X), self.starts[-1]
        if not (n and width):
            raise ValueError(f"X has {n} sample(s) and {width} feature(s), but needs one of each.")
        for name, given in table.items():
            if row_count(given) != n:
                raise ValueError(f"Column {name!r} has {row_count(given)} rows, not {n}.")

        def entries(rows: slice, counts: Counter[str] | None = unseen) -> Entries:
            return self._entries(self.typed(take_rows(table, rows), table), counts)

        if self.fills and unseen is not None and 8 * n * len(table) > store.SMALL:
            with contextlib.suppress(ValueError):  # it comes again below, with a count of all rows
                count = len(entries(slice(1), Counter()))
                return assembled_in_parts(entries, count, (n, width), pool)
        return assembled(self._entries(self.typed(table, table), unseen), n, width, pool)

    def typed(self, table: Table, names: Collection[str]) -> Table:
        """These columns, each of the kind that it had in training. Times become days."""
        return {c.name: _typed(c, table[c.name]) for c in self.columns if c.name in names}

    def _entries(self, table: Table, unseen: Counter[str] | None) -> Entries:
        entries: Entries = []
        for column, start in zip(self.columns, self.starts, strict=False):
            if column.levels is None:
                entries.append((start, self._filled(column, table[column.name])))
            elif column.levels:
                given = self._filled(column, table[column.name])
                entries.append((self._places(column, given, start, unseen), 1.0))
        return entries

    def _filled(self, column: Column, given: Any) -> Any:
        """A missing level stays as it is."""
        if not isinstance(given, Categories):
            given = given if column.fill is None else np.where(np.isnan(given), column.fill, given)
            inputs.check_column(column.name, given)
        elif not self.fills and given.codes.min() < 0:
            raise inputs.missing_values(column.name, np.count_nonzero(given.codes < 0))
        return given

    def _places(
        self, column: Column, given: Categories, start: int, unseen: Counter[str] | None
    ) -> Array:
        """Each row's column in the matrix: −1 for the reference, and −2 for a new level."""
        levels = [*given.levels, None]
        if given.levels == column.levels:
            places = np.arange(column.width, dtype=np.int32)
            places = np.insert(places, [column.baseline] * column.reference + [len(places)], -1)
            places[-1] = -2
        else:
            places = np.array([column.places.get(level, -2) for level in levels], np.int32)
        found = np.where(places < 0, places, places + start).take(given.codes)
        if found.min(initial=0) == -2:
            example = levels[given.codes[found.argmin()]]
            self._unseen(column.name, example, np.count_nonzero(found == -2), unseen)
        return found

    def _unseen(self, name: str, example: Any, count: Any, unseen: Counter[str] | None) -> None:
        words = (
            f"Column {name!r} has levels that training did not see, such as {example!r}, in "
            f"{count} row(s)."
        )
        if self.strict:
            raise ValueError(f"{words} A model without a penalty says nothing of them.")
        if unseen is None:
            warnings.warn(f"{words} They contribute zero.", stacklevel=2)
        else:
            unseen[name] += int(count)


def _typed(column: Column, given: Array | Categories) -> Array | Categories:
    """A column that holds only missing values has any kind."""
    if column.levels is not None:
        if isinstance(given, Categories):
            return given
        if not np.isnan(given).all():
            raise ValueError(
                f"Column {column.name!r} held text or categories in training, but now holds "
                f"{time_of(given) or 'number'}s. Give it its type again."
            )
        return Categories(np.full(len(given), -1), [])
    held = f"{column.time or 'number'}s"
    if isinstance(given, Categories):
        if (given.codes >= 0).any():
            raise ValueError(
                f"Column {column.name!r} held {held} in training, but now holds text or "
                f"categories, such as {given.levels[given.codes.max()]!r}."
            )
        return np.full(len(given.codes), np.nan)
    if time_of(given) != column.time and not np.isnan(given).all():
        raise ValueError(
            f"Column {column.name!r} held {held} in training, but now holds "
            f"{time_of(given) or 'number'}s. Give it its type again."
        )
    return as_days(given)


def _mean(parts: list[Survey]) -> float:
    return sum(part.total for part in parts) / max(sum(part.numbers for part in parts), 1)


def _survey_of(names: list[str], table: Table) -> dict[str, Survey]:
    return {name: _survey(table[name]) for name in names}


def _survey(column: Array | Categories) -> Survey:
    if isinstance(column, Categories):
        present, levels = np.zeros(len(column.levels) + 1, bool), [*column.levels, None]
        present[column.codes[:_GLANCE]] = True
        if len(rest := column.codes[_GLANCE:]):
            present[rest.min() if present[:-1].all() else rest] = True
        texts = int(np.count_nonzero(column.codes >= 0)) if column.is_text else 0
        return Survey(column.levels, set(itertools.compress(levels, present.tolist())), texts=texts)
    time, column = time_of(column), as_days(column)
    gaps = np.isnan(column)
    known = column[~gaps] if gaps.any() else column
    with np.errstate(over="ignore", invalid="ignore"):  # encoding refuses such values by name
        return Survey([], {None} if gaps.any() else set(), float(known.sum()), len(known), time)
