"""Opens a table file, and reads its rows by a schema."""

import contextlib
import errno
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from sagafit.data.table import as_times
from sagafit.io.amounts import TIMES
from sagafit.io.batch import Batch, is_missing
from sagafit.io.columns import Columns
from sagafit.io.formats import sheet_of
from sagafit.io.layout import Fault, ReadOptions
from sagafit.io.levels import Matcher
from sagafit.io.ranges import first_fault
from sagafit.io.schema import SURVIVAL, Schema
from sagafit.io.sheet import Sheet
from sagafit.io.source import named
from sagafit.io.spelling import MISSING, cleaned, level
from sagafit.io.text import listed

_CELLS_AT_ONCE = 1_000_000
_FULL_DISK = "Could not write file", "Could not truncate", "failed to offload"  # DuckDB's words
# DuckDB is only ever given a copy under a name of ours, so no name is a pattern, a URL or SQL.
_SETTINGS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_SETTINGS |= {"enable_external_file_cache": False}  # the system's cache costs no memory of ours


@contextlib.contextmanager
def opened(path: str, hints: ReadOptions) -> Iterator[Columns]:
    """A fault that is found while the file is open gets the file's name."""
    with tempfile.TemporaryDirectory(prefix="sagafit-") as folder:
        copy = Path(folder, "copy")
        # Each thread needs buffers within the memory limit.
        own: Any = {"temp_directory": f"{copy}.spilled", "threads": min(hints.threads, 4)}
        try:
            with duckdb.connect(config=_SETTINGS | own) as database:
                database.execute("SET enable_progress_bar = false")
                sheet = sheet_of(path, hints, database, copy)
                sheet.add_columns(getattr(path, "cells", {}))
                yield Columns(sheet)
        except Fault as error:
            raise ValueError(f"{named(path)}: {error}") from None
        except (duckdb.Error, UnicodeError) as error:
            cause = str(error).replace(str(copy), path)
            if any(words in cause for words in _FULL_DISK):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            if "Out of Memory" in cause:
                words = f"There is too little memory to read {named(path)}"
                raise MemoryError(f"{words}. Free some, or raise --memory.") from None
            raise ValueError(f"{named(path)} cannot be read: {cause}") from None
        except RuntimeError as error:
            raise (KeyboardInterrupt if str(error) == "Query interrupted" else error) from None


def batches(
    columns: Columns, schema: Schema, *, fitting: bool, carried: str | None = None
) -> Iterator[Batch]:
    """A bounded number of rows at a time. To fit, only those that have a target."""
    sheet = columns.sheet
    places = _locate(sheet, schema, fitting)
    columns.resolve({n: k for n, k in places.items() if schema.kinds[n] == "numbers"}, schema)
    texts = {
        name: (_level_reader(sheet, schema, name, k), Matcher(sheet, schema, name, k))
        for name, k in places.items()
        if schema.kinds[name] == "categories"
    }
    copied = None if carried is None else sheet.find(carried)
    step = min(max(_CELLS_AT_ONCE // len(places), 1), 2**16)
    as_text = {k for k in [copied, *map(places.get, texts)] if k is not None}
    for start, numbers, cells in columns.read(as_text, step):
        table: dict[str, Any] = {name: numbers.get(k) for name, k in places.items()}
        for name, (reader, match) in texts.items():
            table[name] = match(cells[places[name]].categories(reader))
        roles = {role: table[name] for role, name in schema.roles.items() if name in table}
        table = {name: table[name] for name in schema.features}
        times = {name: TIMES.get(schema.units.get(name, "")) for name in table}
        table |= {name: as_times(table[name], time) for name, time in times.items() if time}
        has_target = "target" in roles and ~is_missing(roles["target"])
        for role, values in roles.items():
            needed = has_target if fitting or role not in ("offset", "exposure") else True
            if fault := first_fault(role, values, needed, sheet.hints.loss, sheet.hints.classes):
                raise sheet.fault(start + fault[0], places[schema.roles[role]], fault[1])
        offset = roles.get("offset")
        if "exposure" in roles:
            with np.errstate(divide="ignore", invalid="ignore"):  # in rows that are left out
                offset = np.log(roles["exposure"]) + roles.get("offset", 0)
        ids = None if copied is None else cells[copied].each()
        skipped = Counter[str]() if start else sheet.skipped
        survival = {role: roles[role] for role in SURVIVAL if role in roles}
        y, weights = roles.get("target"), roles.get("weight")
        batch = Batch(table, y, weights, offset, ids, skipped, survival=survival)
        yield batch.labelled() if fitting else batch


def _level_reader(sheet: Sheet, schema: Schema, name: str, k: int) -> Callable[[str], str | None]:
    """Text from a file with its own types and nulls stays as it is, and so do a model's levels."""
    known = set(sheet.hints.levels.get(name, ()))
    missing = set() if schema.has_nulls and sheet.has_nulls else MISSING - known
    is_typed = schema.has_nulls and name != schema.roles.get("target")

    def read(cell: str) -> str | None:
        if is_typed and (sheet.is_text(k) or cleaned(cell) in known):
            return cleaned(cell)
        return None if (text := level(cell)) in missing else text

    return read


def _locate(sheet: Sheet, schema: Schema, fitting: bool) -> dict[str, int]:
    """By name if both this file and the training file have names, and else by position."""
    target, word = schema.roles.get("target"), sheet.hints.target
    if sheet.has_header and schema.has_header:
        places = {name: sheet.by_name(name, schema.names) for name in schema.kinds}
    else:
        order = schema.names
        if len(order) == len(sheet.names) + 1:
            order = [name for name in order if name != target]
        if len(order) != len(sheet.names):
            raise ValueError(
                f"{named(sheet.path)} has {len(sheet.names)} columns, but the model's file had "
                f"{len(schema.names)}. Without a header in both, they are matched by position."
            )
        positions = {name: k for k, name in enumerate(order)}
        places = {name: positions.get(name) for name in schema.kinds}
    if target and word and (word != target or places[target] is None):
        places[target] = None
        if sheet.find(word) in places.values():
            raise ValueError(f"The model has another use for {word!r}, so it is no --target.")
        places[target] = sheet.find(word)
    spared = () if fitting else (target, *map(schema.roles.get, ("weight", *SURVIVAL)))
    spared = tuple(name for name in spared if name not in schema.shared)
    if absent := [name for name, k in places.items() if k is None and name not in spared]:
        raise sheet.lacks(f"lacks columns that the model needs: {listed(absent)}")
    return {name: k for name, k in places.items() if k is not None}
