"""JSON Lines, or a JSON list of records, as a sheet. Its values are read like CSV cells."""

import re
from pathlib import Path
from typing import Any

from sagafit.io.layout import Fault, ReadOptions
from sagafit.io.sheet import Sheet, limit_memory
from sagafit.io.text import literal, path_literal

# With a comment or a code fence above it, it is still meant as JSON, and its error should say so.
START = re.compile(rb'((//|```).*\n)*\s*(\[\s*)?\{\s*("(\\.|[^"\\\n])*"\s*:|\}\s*,?\s*\{)')


class JsonLines(Sheet):
    has_nulls = False

    def __init__(self, path: str, hints: ReadOptions, database: Any, copy: Path) -> None:
        """`copy` is as `write_text` leaves it."""
        limit_memory(database, hints, 32)
        records = f"read_json_objects({path_literal(copy)}, format = 'auto')"
        database.execute(f"CREATE TABLE records AS SELECT json FROM {records}")
        others = "SELECT rowid FROM records WHERE json IS NULL OR json_type(json) != 'OBJECT'"
        if other := database.execute(f"{others} LIMIT 1").fetchone():
            raise Fault(f"record {other[0] + 1} is not a JSON object.")
        fields = database.execute(
            """SELECT key, list(DISTINCT type) FROM (
                SELECT rowid AS row, unnest(keys) AS key, unnest(range(len(keys))) AS place,
                    unnest(json_type(json, '$.*')) AS type
                FROM (SELECT rowid, json, json_keys(json) AS keys FROM records)
            ) GROUP BY key ORDER BY min((row << 24) + place)"""
        ).fetchall()
        super().__init__(path, hints, database, [key for key, _ in fields])
        limit_memory(database, hints, 32 + len(fields))
        self.nested = {k for k, (_, types) in enumerate(fields) if {"OBJECT", "ARRAY"} & {*types}}
        self.pointed = {k for k, (_, types) in enumerate(fields) if "DOUBLE" in types}
        pointers = (literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in self.header)
        cells = ", ".join(f"cell[{k + 1}] AS c{k}" for k in range(len(fields)))
        self.query(
            f"""CREATE TABLE cells AS SELECT {cells}
                FROM (SELECT json ->> [{", ".join(pointers)}] AS cell FROM records);
                DROP TABLE records"""
        )

    def where(self, row: int) -> str:
        return f"record {row + 1}"
