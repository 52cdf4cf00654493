"""A CSV or TSV file as a sheet, without the lines that are not data."""

import codecs
import csv
import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from sagafit.io import margins
from sagafit.io.layout import Fault, ReadOptions, Record, every_row, find_layout, records
from sagafit.io.sheet import Sheet, limit_memory
from sagafit.io.source import Part
from sagafit.io.spelling import NOTHING, Form, form
from sagafit.io.text import literal, path_literal

SAMPLE = 2**20  # bytes, by which the encoding is judged
_GLANCE = 50  # rows, by which a column is expected to hold numbers
_WIDE = 300  # columns, beyond which a formula for each takes more memory than it saves
_DECIMAL = Form("number", ".")
_PLAIN = {_DECIMAL, Form("number"), Form("number", ".?"), NOTHING}
# DuckDB would read 1_2 as twelve.
_AS_NUMBER = """coalesce(if(contains(c{0}, '_'), NULL, try_cast(c{0} AS DOUBLE)),
    if(c{0} NOT IN ('NA', 'N/A', '?', 'NULL', 'null'), error('odd'), NULL)) AS c{0}"""


class Delimited(Sheet):
    has_nulls = False

    def __init__(self, path: str, hints: ReadOptions, database: Any, copy: Path) -> None:
        """`copy` is as `write_text` leaves it."""
        self._copy, self._layout = copy, (layout := find_layout(copy, hints))
        super().__init__(path, hints, database, layout.header or [""] * layout.width)
        self.has_header, self.separator = layout.header is not None, layout.separator
        limit_memory(database, hints, layout.width)
        self.skipped += {"titles": layout.titles, "footnotes": margins.cut_footnotes(copy, layout)}
        self._is_tidy = layout.is_tidy and not (hints.empty_rows and layout.width == 1)
        self._removed: list[int] = []  # among the rows that were loaded
        if not self._load_numbers():
            self._load_text()
        self._remove("repeated headers", margins.repeated_headers(self))
        self._remove("totals", margins.totals(self))
        margins.refuse_summaries(self)

    def keep_text(self, columns: Set[int]) -> None:
        if columns & self.numeric:
            self._load_text()
            self._drop(self._removed)

    def where(self, row: int) -> str:
        removed = set(self._removed)
        kept = (record for k, record in enumerate(self._records()) if k not in removed)
        return self._place(deque(itertools.islice(kept, row + 1), maxlen=1)[0].line)

    def _place(self, line: int) -> str:
        return f"line {line}"

    def _load_numbers(self) -> bool:
        """The quick way, for columns that start with decimal points. Any odd cell rules it out."""
        is_plain = self._is_tidy and "," not in self.hints.notations
        if not is_plain or self._layout.width > _WIDE or isinstance(self.path, Part):
            return False
        rows = (row.cells for row in itertools.islice(self._records(), _GLANCE))
        columns = zip(*(cells for cells in rows if len(cells) == self._layout.width), strict=True)
        forms = ({form(cell) for cell in cells} for cells in columns)
        self.numeric = {k for k, own in enumerate(forms) if {_DECIMAL} <= own <= _PLAIN}
        if not self.numeric:
            return False
        try:
            self._load(self._copy, "true")
        except (duckdb.ConversionException, duckdb.InvalidInputException):
            return False
        empty = f"FROM cells WHERE NOT ({margins.has_values(self)}) LIMIT 1"
        return self.hints.empty_rows or not self.query(empty).fetchone()

    def _load_text(self) -> None:
        self.numeric = set()
        kept = "true" if self.hints.empty_rows else margins.has_values(self)
        try:
            self._load(self._copy if self._is_tidy else self._tidied(), kept)
        except duckdb.InvalidInputException:
            self._load(self._tidied(), kept)

    def _load(self, path: Path, kept: str) -> None:
        columns = range(self._layout.width)
        cells = (_AS_NUMBER.format(k) if k in self.numeric else f"c{k}" for k in columns)
        types = {f"c{k}": "VARCHAR" for k in columns}
        self.query(
            f"""DROP TABLE IF EXISTS cells;
            CREATE TABLE cells AS SELECT {", ".join(cells)} FROM read_csv(
                {path_literal(path)}, columns = {types}, auto_detect = false, header = false,
                skip = {self._layout.first_line - 1 if path == self._copy else 0},
                delim = {literal(self.separator)}, quote = '"', escape = '"',
                hive_partitioning = false, buffer_size = {2**22}, max_line_size = 2000000
            ) WHERE {kept}"""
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
            before = np.sort(self._removed) - np.arange(len(self._removed))
            self._removed += (rows + np.searchsorted(before, rows, "right")).tolist()
            self.skipped[kind] += len(rows)
            self._drop(rows)

    def _drop(self, rows: list[int]) -> None:
        if rows:
            kept = f"FROM cells WHERE rowid NOT IN (SELECT unnest({rows})) ORDER BY rowid"
            self.query(f"CREATE OR REPLACE TABLE cells AS {kept}")


def write_text(head: bytes, rest: Iterable[bytes], encoding: str | None, path: Path) -> None:
    """As UTF-8 with line feeds, since DuckDB takes one encoding and one kind of line end."""
    encoding = codecs.lookup(encoding or _encoding(head)).name
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    with open(path, "w+b") as file:
        for block in itertools.chain([head], rest, [b""]):
            if encoding == "utf-8" and block and block.isascii() and b"\r" not in block:
                file.write(block)
                continue
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                *above, before = error.object[: error.start].split(b"\n")
                file.seek(0)
                line = sum(text.endswith(b"\n") for text in file) + len(above) + 1
                raise Fault(
                    f"line {line}, byte {len(before) + 1}: the text is not in "
                    f"{encoding}. Name its encoding, as in --encoding cp1252."
                ) from None
            file.write(text.replace("\ufeff", "").encode())  # joined files each bring a mark


def _encoding(head: bytes) -> str:
    if head.isascii() and b"\0" not in head:
        return "utf_8"
    import charset_normalizer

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
