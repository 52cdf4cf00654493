"""A Parquet file as a sheet. It keeps its own names, types and nulls."""

import json
import re
from pathlib import Path
from typing import Any

import duckdb

from sagafit.io.layout import ReadOptions
from sagafit.io.sheet import Sheet
from sagafit.io.text import path_literal

_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]*\)")
_NESTED_TYPE = re.compile(r".*\]|(STRUCT|MAP|UNION).*", re.DOTALL)
TICKS = {f"timedelta64[{u}]": 86_400 * 1000**k for k, u in enumerate(["s", "ms", "us", "ns"])}


class Parquet(Sheet):
    def __init__(self, path: str, hints: ReadOptions, database: Any, file: Path) -> None:
        copy = path_literal(file)
        super().__init__(path, hints, database, _stored_names(database, copy))
        source = f"read_parquet({copy}, hive_partitioning = false"
        self.query("SET GLOBAL TimeZone = 'UTC'")
        cells = []
        for k, (alias, kind, *_) in enumerate(self.query(f"DESCRIBE FROM {source})").fetchall()):
            self.types[k], self.aliases[alias], cell = kind, k, f"#{k + 1}::VARCHAR"
            if _NUMERIC_TYPE.fullmatch(kind):
                self.numeric.add(k)
                cell = f"#{k + 1}"
            elif kind == "BLOB":
                try:
                    self.query(f"SELECT max(strlen(decode(#{k + 1}))) FROM {source})").fetchall()
                    cell = f"decode(#{k + 1})"
                except duckdb.ConversionException:
                    self.nested.add(k)
            elif _NESTED_TYPE.fullmatch(kind):
                self.nested.add(k)
            cells.append(f"{cell} AS c{k}")
        # DuckDB's own numbering lets it skip row groups, but a column of that name hides it.
        is_hidden = "file_row_number" in map(str.lower, self.header)
        row = "row_number() OVER () - 1" if is_hidden else "file_row_number"
        self.query(
            f"""CREATE VIEW cells AS SELECT {", ".join(cells)}, {row} AS rowid
                FROM {source}, file_row_number = {not is_hidden})"""
        )
        # Parquet has no type for a duration, but pandas notes it.
        notes = self.query(f"SELECT value FROM parquet_kv_metadata({copy}) WHERE key = 'pandas'")
        for (note,) in notes.fetchall():
            columns = json.loads(note)["columns"]
            ticks = {one.get("name"): TICKS.get(one.get("numpy_type")) for one in columns}
            self.ticks = {k: n for k in self.numeric if (n := ticks.get(self.header[k]))}


def _stored_names(database: Any, copy: str) -> list[str]:
    """DuckDB renames a column that differs from another by letter case."""
    fields = database.execute(f"SELECT name, num_children FROM parquet_schema({copy})").fetchall()
    names, inner = [], 0
    for name, children in fields[1:]:
        names += [name] * (not inner)
        inner = max(inner - 1, 0) + (children or 0)
    return names
