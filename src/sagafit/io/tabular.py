"""Learns a schema from table files, and reads their rows by it."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.data.encoding import is_identifier
from sagafit.data.table import as_times
from sagafit.io import spelling
from sagafit.io.amounts import TIMES
from sagafit.io.batch import Batch, is_missing
from sagafit.io.columns import Columns
from sagafit.io.layout import ONE_COLUMN, ReadOptions
from sagafit.io.levels import Matcher, Renames, level_counts, merged, merges
from sagafit.io.ranges import bad_target, bad_value
from sagafit.io.schema import ColumnOptions, Schema
from sagafit.io.sheet import Sheet
from sagafit.io.source import named
from sagafit.io.spelling import MISSING, TEXT, Form, cleaned

_CELLS_AT_ONCE = 2_000_000


class Profile(NamedTuple):
    """One file's say in the schema. Its `kinds` are only those that the user chose."""

    schema: Schema
    forms: dict[str, Counter[Form]]
    path: str
    rows: int


class TableFile(Sheet):
    def __init__(self, path: str, hints: ReadOptions) -> None:
        super().__init__(path, hints)
        self.columns = Columns(self)
        self._places = {name: k for k, name in enumerate(self.names)}

    def profile(self, chosen: ColumnOptions) -> Profile:
        roles = {role: self.names[self.find(word)] for role, word in chosen.roles.items()}
        dropped, categorical = self._find_all(chosen.drop), self._find_all(chosen.categorical)
        for name, count in Counter([*roles.values(), *dropped]).most_common(1):
            if count > 1:
                raise ValueError(f"Column {name!r} is given two uses.")
        labels = [name for name, flag in zip(self.names, self.row_names, strict=True) if flag]
        unused = {name: "row names" for name in labels if name not in roles.values()}
        unused |= dict.fromkeys(dropped, "dropped")
        kinds = dict.fromkeys(categorical, "categories")
        kinds |= dict.fromkeys(self._find_all(chosen.numeric), "numbers")
        kinds |= {name: "numbers" for role, name in roles.items() if role != "target"}
        used = {name: k for name, k in self._places.items() if name not in unused}
        texts = {
            k
            for name, k in used.items()
            if self.types.get(k) in ("VARCHAR", "BLOB") and kinds.get(name) != "numbers"
        }
        self.columns.survey(set(used.values()) - texts)
        forms = {
            name: self._text_forms(k) if k in texts else self.columns.forms[k]
            for name, k in used.items()
        }
        schema = Schema(self.names, kinds, roles, unused, self.has_header, chosen.letter_case)
        return Profile(replace(schema, has_nulls=not self.layout), forms, self.path, self.rows)

    def _text_forms(self, k: int) -> Counter[Form]:
        """What Parquet declares as text is text, however it looks."""
        return +Counter({TEXT: self.query(f"SELECT count(c{k}) FROM cells").fetchone()[0]})

    def find(self, word: str) -> int:
        """A column by its name, or else by its number from 1."""
        place = self._named(word)
        if place is None and word.isdecimal() and 1 <= int(word) <= len(self.names):
            place = int(word) - 1
        if place is not None:
            return place
        raise ValueError(f"{named(self.path)} has no column {word!r}. {self._contents()}")

    def whole(self, schema: Schema) -> Batch:
        return next(self.batches(schema, fitting=True))

    def batches(
        self, schema: Schema, *, fitting: bool, carried: str | None = None
    ) -> Iterator[Batch]:
        """To fit, all rows with a target at once. Otherwise every row, a bounded number a time."""
        optional = ("target",) if self.hints.target else ()
        places = self._locate(schema, optional if fitting else ("target", "weight"))
        target = schema.roles.get("target")
        if target and (word := self.hints.target) and (word != target or target not in places):
            places.pop(target, None)
            if (place := self.find(word)) in places.values():
                raise ValueError(f"The model has another use for {word!r}, so it is no --target.")
            places[target] = place
        known = self.hints.levels
        matchers = {
            name: Matcher(known[name], schema, name, has_zones="ZONE" in self.types.get(k, ""))
            for name, k in places.items()
            if name in known and schema.kinds[name] == "categories"
        }
        words = frozenset() if schema.has_nulls and not self.layout else MISSING
        missing = {name: words.difference(known.get(name, ())) for name in places}
        numeric = {name: k for name, k in places.items() if schema.kinds[name] == "numbers"}
        self.columns.resolve(numeric, schema)
        carried_place = None if carried is None else self.find(carried)
        step = max(self.rows if fitting else min(_CELLS_AT_ONCE // len(places), 2**16), 1)
        for start in range(0, max(self.rows, 1), step):
            span = start, start + step
            numbers = self.columns.numbers(*span)
            table: dict[str, Any] = {
                name: numbers[k]
                if k in numbers
                else self.columns.categories(k, *span, missing[name])
                for name, k in places.items()
            }
            table |= {name: match(table[name]) for name, match in matchers.items()}
            roles = {role: table.pop(name) for role, name in schema.roles.items() if name in table}
            times = {name: TIMES.get(schema.units.get(name, "")) for name in table}
            table |= {name: as_times(table[name], time) for name, time in times.items() if time}
            y = roles.pop("target", None)
            has_target = False if y is None else ~is_missing(y)
            faults = {"target": bad_target(self.hints.loss, y, self.hints.classes)}
            for role, values in roles.items():
                needed = has_target if fitting or role == "weight" else True
                faults[role] = bad_value(role, values, needed)
            for role, fault in faults.items():
                if fault:
                    raise self.fault(start + fault[0], places[schema.roles[role]], f"{fault[1]}.")
            offset = roles.get("offset")
            if "exposure" in roles:
                with np.errstate(divide="ignore", invalid="ignore"):  # in rows that are left out
                    offset = np.log(roles["exposure"]) + (0 if offset is None else offset)
            ids = None if carried_place is None else self.columns.texts(carried_place, *span)
            batch = Batch(
                table,
                y,
                roles.get("weight"),
                offset,
                ids,
                skipped=Counter() if start else self.skipped,
            )
            yield batch.labelled() if fitting else batch

    def _locate(self, schema: Schema, optional: tuple[str, ...]) -> dict[str, int]:
        """By name if both this file and the training file have names, and else by position."""
        if self.has_header and schema.has_header:
            places = {name: self._named(name, schema.names) for name in schema.kinds}
        else:
            order = schema.names
            if len(order) == len(self.names) + 1:
                order = [name for name in order if name != schema.roles.get("target")]
            if len(order) != len(self.names):
                raise ValueError(
                    f"{named(self.path)} has {len(self.names)} columns, but the model's file had "
                    f"{len(schema.names)}. Without a header in both, they are matched by position."
                )
            positions = {name: k for k, name in enumerate(order)}
            places = {name: positions.get(name) for name in schema.kinds}
        spared = {schema.roles.get(role) for role in optional}
        if absent := [name for name, k in places.items() if k is None and name not in spared]:
            raise ValueError(
                f"{named(self.path)} lacks columns that the model needs: {_listed(absent)}. "
                f"{self._contents()}"
            )
        return {name: k for name, k in places.items() if k is not None}

    def _named(self, word: str, taken: Iterable[str] = ()) -> int | None:
        """Letter case counts only where it tells columns apart."""
        word = cleaned(word)
        if word in self._places:
            return self._places[word]
        alike = [name for name in self.names if name.casefold() == word.casefold()]
        return (
            self._places[alike[0]]
            if len(alike) == 1 and alike[0] not in taken
            else self.aliases.get(word)
        )

    def _find_all(self, words: Iterable[str]) -> set[str]:
        """A word that is not a name may list several, with commas."""
        lists = [word.split(",") if self._named(word) is None else [word] for word in words]
        return {self.names[self.find(word.strip())] for listed in lists for word in listed}

    def _contents(self) -> str:
        if len(self.names) == 1:
            return ONE_COLUMN
        if self.has_header:
            return f"Its columns are {_listed(self.names)}."
        return (
            f"No header was found, so its columns are known by number, 1 to {len(self.names)}. "
            "If it has a header, pass --header, and --skip for any lines above it."
        )


def read_parts(
    sources: list[TableFile | str],
    hints: ReadOptions,
    known: Schema | ColumnOptions,
    start: Callable[..., list[Any]],
    gather: Callable[[list[Any]], list[Any]] = list,
) -> tuple[Schema, list[Any], Renames]:
    """The rows that have a target, a batch for each file, wherever `start` does its work.

    `start(function, items, *more)` begins function(item, *more) for each item, and `gather`
    fetches the results.
    """
    if isinstance(known, Schema):
        return known, start(_read, sources, hints, TableFile.whole, known), {}
    profiles = gather(start(_read, sources, hints, TableFile.profile, known))
    schema = _learn_schema(profiles, hints)
    parts = start(_read, sources, hints, TableFile.whole, schema)
    counts: dict[str, Counter[str]] = {}
    for part in gather(start(level_counts, parts, schema.roles["target"])):
        for name, rows in part.items():
            counts.setdefault(name, Counter()).update(rows)
    free = [n for n in schema.features if n in counts and n not in profiles[0].schema.kinds]
    identifiers = [name for name in free if is_identifier(len(counts[name]), counts[name].total())]
    schema = schema.without(dict.fromkeys(identifiers, "an identifier, different in every row"))
    renames = merges({name: counts[name] for name in counts if name in schema.kinds}, schema)
    return schema, start(merged, parts, renames, schema), renames


def _read(source: TableFile | str, hints: ReadOptions, method: Any, argument: Any) -> Any:
    is_path = isinstance(source, str)
    with TableFile(str(source), hints) if is_path else contextlib.nullcontext(source) as file:
        return method(file, argument)


def _learn_schema(profiles: list[Profile], hints: ReadOptions) -> Schema:
    """Each column's kind, unit and notation follow from its cells in all the files."""
    schema = profiles[0].schema
    if not any(found.rows for found in profiles):
        raise ValueError("There are no rows below the header.")
    _refuse_further_columns(profiles)
    kinds, empty, units, shown = {}, {}, {}, {}
    for name in profiles[0].forms:
        parts = [found.forms.get(name, Counter()) for found in profiles]
        forms = sum(parts, Counter[Form]())
        if not forms and name not in schema.roles.values():
            empty[name] = "empty"
        is_label = name == schema.roles["target"] and {one.kind for one in forms} == {"truth"}
        own = "numbers" if spelling.is_numeric(forms) and not is_label else "categories"
        kinds[name] = schema.kinds.get(name, own)
        if kinds[name] == "numbers":
            units[name] = unit = spelling.usual_unit(forms)
            shown[name] = {spelling.shown_notation(part, unit) for part in parts} - {None}
    anywhere = set().union(*shown.values())
    notations = {
        name: spelling.only(hints.notations, unit) or spelling.only(shown[name] or anywhere, unit)
        for name, unit in units.items()
    }
    return replace(
        schema,
        kinds=kinds,
        units={name: unit for name, unit in units.items() if unit},
        notations={name: notation for name, notation in notations.items() if notation},
        has_nulls=all(found.schema.has_nulls for found in profiles),
        version=2,
    ).without(empty)


def _refuse_further_columns(profiles: list[Profile]) -> None:
    """The first file's columns are the table's, so the values in any others would be lost."""
    first = profiles[0]
    known = {name.casefold() for name in first.schema.names}
    for found in profiles[1:]:
        further = [
            name for name, forms in found.forms.items() if name.casefold() not in known and forms
        ]
        if further and first.schema.has_header and found.schema.has_header:
            raise ValueError(
                f"{named(found.path)} has columns that {named(first.path)} lacks: "
                f"{_listed(further)}. Give every file the same columns."
            )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more
