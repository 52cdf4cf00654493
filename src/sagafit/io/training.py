"""Reads the table files of a fit, and learns their schema unless a model has one."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from sagafit.data.blocks import row_count
from sagafit.data.encoding import is_identifier
from sagafit.io import spelling
from sagafit.io.batch import Batch, stacked
from sagafit.io.columns import Columns
from sagafit.io.layout import ReadOptions
from sagafit.io.levels import Renames, level_counts, merged, merges
from sagafit.io.schema import UNMENTIONED, ColumnOptions, Schema
from sagafit.io.sheet import Sheet
from sagafit.io.source import named
from sagafit.io.tabular import batches, opened
from sagafit.io.text import listed


class Profile(NamedTuple):
    """One file's say in the schema. Its `kinds` are only those that the user chose."""

    schema: Schema
    forms: dict[str, Counter[spelling.Form]]
    path: str
    rows: int


def read_parts(
    sources: list[Columns | str],
    hints: ReadOptions,
    known: Schema | ColumnOptions,
    start: Callable[..., Any] = map,
    gather: Callable[..., list[Any]] = list,
    count: Callable[[int], None] = lambda rows: None,
) -> tuple[Schema, list[Any], Renames]:
    """The rows that have a target, a batch for each file.

    `start` and `gather` may be a Dask client's `map` and `gather`. The batches are then futures.
    `count` is told of the rows as they are read.
    """

    def read(work: Callable[[Columns, Any], Any], given: Any) -> list[Any]:
        def task(one: Any) -> Any:
            with (
                opened(one, hints) if isinstance(one, str) else contextlib.nullcontext(one) as file
            ):
                return work(file, given)

        return list(start(task, sources))

    def counted(batch: Batch) -> Batch:
        count(row_count(batch.y))
        return batch

    def whole(columns: Columns, schema: Schema) -> Batch:
        return stacked(map(counted, batches(columns, schema, fitting=True)), columns.sheet.rows)

    if isinstance(known, Schema):
        return known, read(whole, known), {}
    profiles = gather(read(_profile, known))
    learnt = _learn_schema(profiles, hints)
    parts, counts = read(whole, learnt), defaultdict[str, Counter[str]](Counter)
    for part in gather(start(lambda batch: level_counts(batch, learnt.roles["target"]), parts)):
        for name, rows in part.items():
            counts[name] += rows
    chosen = {*profiles[0].schema.kinds, *known.mentioned}
    free = [name for name in learnt.features if name in counts and name not in chosen]
    identifiers = [name for name in free if is_identifier(len(counts[name]), counts[name].total())]
    schema = learnt.without(dict.fromkeys(identifiers, "an identifier, different in every row"))
    renames = merges({name: counts[name] for name in counts if name in schema.kinds}, schema)
    return schema, list(start(lambda batch: merged(batch, renames, schema), parts)), renames


def _profile(columns: Columns, chosen: ColumnOptions) -> Profile:
    sheet = columns.sheet
    roles = {role: sheet.names[sheet.find(word)] for role, word in chosen.roles.items()}
    dropped = _find_all(sheet, chosen.drop)
    for name, count in Counter([*roles.values(), *dropped]).most_common(1):
        if count > 1:
            raise ValueError(f"Column {name!r} is given two uses.")
    labels = [name for name in sheet.names if name.startswith("__index_level_")]  # by pandas
    labels += sheet.names[:1] * (sheet.has_header and not sheet.header[0])  # by pandas or R
    unused = {name: "row names" for name in labels if name not in roles.values()}
    unused = {name: why for name, why in unused.items() if name not in chosen.mentioned}
    if chosen.mentioned:
        from sagafit.data.formula.parsing import check_columns

        check_columns(chosen.mentioned, [name for name in sheet.names if name not in dropped])
    if not chosen.has_dot:
        wanted = {*chosen.mentioned, *roles.values()}
        unused |= {name: UNMENTIONED for name in sheet.names if name not in wanted}
    unused |= dict.fromkeys(dropped, "dropped")
    kinds = dict.fromkeys(_find_all(sheet, chosen.categorical), "categories")
    kinds |= dict.fromkeys(_find_all(sheet, chosen.numeric), "numbers")
    kinds |= {name: "numbers" for role, name in roles.items() if role != "target"}
    kinds |= {roles["strata"]: "categories"} if "strata" in roles else {}
    used = {name: k for name, k in sheet.places.items() if name not in unused}
    columns.survey(used.values(), {used[n] for n in used if kinds.get(n) == "numbers"})
    schema = Schema(sheet.names, kinds, roles, unused, sheet.has_header, chosen.letter_case)
    forms = {name: columns.forms[k] for name, k in used.items()}
    shared = [name for role, name in roles.items() if role != "target" and name in chosen.mentioned]
    schema = replace(schema, has_nulls=sheet.has_nulls, shared=shared)
    return Profile(schema, forms, sheet.path, sheet.rows)


def _find_all(sheet: Sheet, words: list[str]) -> set[str]:
    """A word that is not a name may list several, with commas."""
    lists = [word.split(",") if sheet.by_name(word) is None else [word] for word in words]
    return {sheet.names[sheet.find(word.strip())] for several in lists for word in several}


def _learn_schema(profiles: list[Profile], hints: ReadOptions) -> Schema:
    """Each column's kind, unit and notation follow from its cells in all the files."""
    first, schema = profiles[0], profiles[0].schema
    if not any(found.rows for found in profiles):
        raise ValueError("There are no rows below the header.")
    known = {name.casefold() for name in schema.names}
    for found in profiles[1:]:  # the values in a column that the first file lacks would be lost
        further = [
            name for name in found.forms if name.casefold() not in known and found.forms[name]
        ]
        if further and schema.has_header and found.schema.has_header:
            raise ValueError(
                f"{named(found.path)} has columns that {named(first.path)} lacks: "
                f"{listed(further)}. Give every file the same columns."
            )
    kinds, empty, units, shown = {}, {}, {}, {}
    for name in first.forms:
        parts = [found.forms.get(name, Counter()) for found in profiles]
        forms = sum(parts, Counter[spelling.Form]())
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
