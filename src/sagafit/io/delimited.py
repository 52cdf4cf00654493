"""A CSV or TSV file as a sheet, without the lines that are not data."""

import codecs
import csv
import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import duckdb
import numpy as np

from sagafit.io import margins
from sagafit.io.layout import Fault, ReadOptions, Record, every_row, find_layout, records
from sagafit.io.sheet import Sheet
from sagafit.io.text import literal, path_literal

SAMPLE = 2**20  # bytes, by which the encoding is judged


class Delimited(Sheet):
    has_nulls = False

    def __init__(self, path: str, hints: ReadOptions, database: Any, copy: Path) -> None:
        """`copy` is as `write_text` leaves it."""
        self._copy, self._layout = copy, (layout := find_layout(copy, hints))
        super().__init__(path, hints, database, layout.header or [""] * layout.width)
        self.has_header, self.separator = layout.header is not None, layout.separator
        self._removed: list[int] = []  # among the rows that were loaded
        # Beyond this, DuckDB keeps the cells on disk.
        self.query(f"SET memory_limit = '{400 + 5 * layout.width} MB'")
        self.skipped += {"titles": layout.titles, "footnotes": margins.cut_footnotes(copy, layout)}
        is_tidy = layout.is_tidy and not (hints.empty_rows and layout.width == 1)
        try:
            self._load(copy if is_tidy else self._tidied())
        except duckdb.InvalidInputException:
            self._load(self._tidied())
        self._remove("repeated headers", margins.repeated_headers(self))
        self._remove("totals", margins.totals(self))
        margins.refuse_summaries(self)

    def where(self, row: int) -> str:
        removed = set(self._removed)
        kept = (record for k, record in enumerate(self._records()) if k not in removed)
        return self._place(deque(itertools.islice(kept, row + 1), maxlen=1)[0].line)

    def _place(self, line: int) -> str:
        return f"line {line}"

    def _load(self, path: Path) -> None:
        types = ", ".join(f"c{k}: 'VARCHAR'" for k in range(self._layout.width))
        self.query(
            f"""CREATE TABLE cells AS FROM read_csv(
                {path_literal(path)}, columns = {{{types}}}, auto_detect = false, header = false,
                skip = {self._layout.first_line - 1 if path == self._copy else 0},
                delim = {literal(self.separator)}, quote = '"', escape = '"',
                hive_partitioning = false
            ) WHERE {"true" if self.hints.empty_rows else margins.holds(self, margins.VALUE)}"""
        )

    def _records(self) -> Iterator[Record]:
        where = self._copy, self.separator, self._layout.first_line
        return every_row(*where, self._layout.width) if self.hints.empty_rows else records(*where)

    def _tidied(self) -> Path:
        """A copy without the blank lines and padding that DuckDB refuses, or else the fault."""
        path, width = self._copy.with_name("tidied"), self._layout.width
        with open(path, "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=self.separator, lineterminator="\n")
            for line, cells in self._records():
                if cells == self.header[1:]:  # R's header again, with one name fewer
                    cells = self.header
                if len(cells) < width or any(cells[width:]):
                    raise Fault(
                        f"{self._place(line)}, column {min(len(cells), width) + 1}: the row has "
                        f"{len(cells)} cells, but the table has {width} columns, separated by "
                        f"{self.separator!r}."
                    )
                writer.writerow(cells[:width])
        return path

    def _remove(self, kind: str, rows: list[int]) -> None:
        if rows:
            loaded = np.delete(np.arange(self.rows + len(self._removed)), self._removed)
            self._removed += loaded[rows].tolist()
            self.skipped[kind] += len(rows)
            kept = f"FROM cells WHERE rowid NOT IN (SELECT unnest({rows})) ORDER BY rowid"
            self.query(f"CREATE OR REPLACE TABLE cells AS {kept}")


def write_text(head: bytes, rest: Iterable[bytes], encoding: str | None, path: Path) -> None:
    """As UTF-8 with line feeds, since DuckDB takes one encoding and one kind of line end."""
    encoding, lines = encoding or _encoding(head), 0
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    with open(path, "w", encoding="utf-8", newline="") as file:
        for block in itertools.chain([head], rest, [b""]):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                *above, before = error.object[: error.start].split(b"\n")
                raise Fault(
                    f"line {lines + len(above) + 1}, byte {len(before) + 1}: the text is not in "
                    f"{encoding}. Name its encoding, as in --encoding cp1252."
                ) from None
            file.write(text.replace("\ufeff", ""))  # files that were joined each bring one
            lines += text.count("\n")


def _encoding(head: bytes) -> str:
    # An even cut at a line's end splits no character in any of these encodings.
    sample = head[: (head.rfind(b"\n") + 1) & ~1] if len(head) >= SAMPLE else head
    found = charset_normalizer.from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=100,
        preemptive_behaviour=False,
    )
    # Text that is sound UTF-8 is not so by chance, even if it scores better as Windows-1252.
    names = [match.encoding for match in found]
    return "utf_8" if not names or (names[0] == "cp1252" and "utf_8" in names) else names[0]
