"""Learns a schema from table files, and reads their rows by it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.io.batch import Batch, is_missing
from sagafit.io.columns import Columns
from sagafit.io.layout import ONE_COLUMN, Hints
from sagafit.io.levels import Matcher
from sagafit.io.ranges import bad_target, bad_value
from sagafit.io.schema import Schema, Wishes
from sagafit.io.sheet import Sheet
from sagafit.io.source import named
from sagafit.io.spelling import Form, cleaned, is_numeric, shown_mark

_CELLS_AT_ONCE = 2_000_000


class Findings(NamedTuple):
    """One file's say in the schema. Its `kinds` are only those that the user chose."""

    schema: Schema
    forms: dict[str, Counter[Form]]
    path: str


class TableFile(Sheet):
    def __init__(self, path: str, hints: Hints, threads: int) -> None:
        super().__init__(path, hints, threads)
        self.columns = Columns(self)
        self._places = {name: k for k, name in enumerate(self.names)}

    def findings(self, wishes: Wishes) -> Findings:
        roles = {role: self.names[self.find(word)] for role, word in wishes.roles.items()}
        dropped, categorical = self._find_all(wishes.drop), self._find_all(wishes.categorical)
        for name, count in Counter([*roles.values(), *dropped]).most_common(1):
            if count > 1:
                raise ValueError(f"Column {name!r} is given two uses.")
        labels = [name for name, flag in zip(self.names, self.row_names, strict=True) if flag]
        unused = {name: "row names" for name in labels if name not in roles.values()}
        unused |= dict.fromkeys(dropped, "dropped")
        kinds = dict.fromkeys(categorical, "categories")
        for role, name in roles.items():
            if role != "target" or wishes.numeric_target:
                kinds[name] = "numbers"
        used = [name for name in self.names if name not in unused]
        self.columns.survey(self._places[name] for name in used)
        forms = {name: self.columns.forms[self._places[name]] for name in used}
        schema = Schema(
            self.names, kinds, roles, unused, self.has_header, letter_case=wishes.letter_case
        )
        return Findings(schema, forms, self.path)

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
        keep_case = schema.letter_case == "keep"
        matchers = {
            name: Matcher(known, keep_case=keep_case, is_target=name == target)
            for name, known in self.hints.levels.items()
            if name in places and schema.kinds[name] == "categories"
        }
        numeric = [k for name, k in places.items() if schema.kinds[name] == "numbers"]
        self.columns.survey(numeric)
        self.columns.settle(numeric, schema.decimal)
        carried_place = None if carried is None else self.find(carried)
        step = max(self.rows if fitting else min(_CELLS_AT_ONCE // len(places), 2**16), 1)
        for start in range(0, max(self.rows, 1), step):
            span = start, start + step
            numbers = self.columns.numbers(*span)
            table: dict[str, Any] = {
                name: numbers[k] if k in numbers else self.columns.categories(k, *span)
                for name, k in places.items()
            }
            table |= {name: match(table[name]) for name, match in matchers.items()}
            roles = {role: table.pop(name) for role, name in schema.roles.items() if name in table}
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
            titles = self.layout.titles if self.layout and not start else 0
            batch = Batch(table, y, roles.get("weight"), offset, ids, titles=titles)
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
        return self._places[alike[0]] if len(alike) == 1 and alike[0] not in taken else None

    def _find_all(self, words: tuple[str, ...]) -> set[str]:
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


def learn_schema(findings: list[Findings]) -> Schema:
    """Each column's kind follows from its cells in all the files."""
    schema = findings[0].schema
    if not any(found.forms[found.schema.roles["target"]].total() for found in findings):
        raise ValueError("There are no rows below the header.")
    _refuse_further_columns(findings)
    kinds, unused, shown = {}, dict(schema.unused), set()
    for name in findings[0].forms:
        forms = sum((found.forms.get(name, Counter()) for found in findings), Counter[Form]())
        present = forms.total() - forms[Form.MISSING]
        if not present and name not in schema.roles.values():
            unused[name] = "empty"
            continue
        is_label = name == schema.roles["target"] and 0 < present == forms[Form.TRUTH]
        own = "numbers" if is_numeric(forms) and not is_label else "categories"
        kinds[name] = schema.kinds.get(name, own)
        shown |= {shown_mark(forms)} if kinds[name] == "numbers" else set()
    shown -= {None}
    schema = replace(
        schema, kinds=kinds, unused=unused, decimal=shown.pop() if len(shown) == 1 else None
    )
    if not schema.features:
        raise ValueError("No column is left to predict from.")
    return schema


def _refuse_further_columns(findings: list[Findings]) -> None:
    """The first file's columns are the table's, so the values in any others would be lost."""
    first = findings[0]
    known = {name.casefold() for name in first.schema.names}
    for found in findings[1:]:
        further = [
            name
            for name, forms in found.forms.items()
            if name.casefold() not in known and forms.total() > forms[Form.MISSING]
        ]
        if further and first.schema.has_header and found.schema.has_header:
            raise ValueError(
                f"{named(found.path)} has columns that {named(first.path)} lacks: "
                f"{_listed(further)}. Give every file the same columns."
            )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more
