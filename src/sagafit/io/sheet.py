"""A CSV, TSV or Parquet file, held by DuckDB as cells that have no type yet."""

import codecs
import csv
import glob
import io
import itertools
import json
import re
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import charset_normalizer
import duckdb
import numpy as np

from sagafit.io import margins
from sagafit.io.layout import Fault, Layout, ReadOptions, Record, every_row, find_layout, records
from sagafit.io.source import blocks, named
from sagafit.io.spelling import cleaned
from sagafit.io.text import literal

MOST_FIELDS = 20_000
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]*\)")
_NESTED_TYPE = re.compile(r".*\]|(STRUCT|MAP|UNION).*", re.DOTALL)
_TICKS = {f"timedelta64[{u}]": 86_400 * 1000**k for k, u in enumerate(["s", "ms", "us", "ns"])}
# DuckDB is only ever given a copy under a name of ours, so no name is a pattern, a URL or SQL.
_SETTINGS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


class Sheet:
    """Use it as a context manager. In SQL the table is `cells`, with columns c0, c1 and so on.

    Attributes:
        names: A distinct name for each column.
        layout: Where the table is in a text file. None for Parquet.
        types: Each column's type in a Parquet file.
        numeric: The columns that the file itself declares as numbers.
        ticks: For those that are durations, how many of their units make a day.
        nested: The columns that hold lists, records or bytes that are not UTF-8.
        row_names: Whether each column holds the row labels that pandas and R add.
        aliases: DuckDB's names for Parquet columns, which a model of version 1 may hold.
        skipped: How many lines of each kind are not data.
    """

    def __init__(self, path: str, hints: ReadOptions) -> None:
        self.path, self.hints = path, hints
        self.layout: Layout | None = None
        self.types: dict[int, str] = {}
        self.ticks: dict[int, int] = {}
        self.aliases: dict[str, int] = {}
        self.skipped: Counter[str] = Counter()
        self._removed: list[int] = []  # among the rows that were loaded
        self.numeric: set[int] = set()
        self.nested: set[int] = set()
        self._folder = tempfile.TemporaryDirectory(prefix="sagafit-")
        self._copy = Path(self._folder.name, "copy")
        own: dict[str, Any] = {"temp_directory": f"{self._copy}.spilled"}
        own["threads"] = min(hints.threads, 4)  # each needs buffers within the memory limit
        self._database = duckdb.connect(config=_SETTINGS | own)
        try:
            self._database.execute("SET enable_progress_bar = false")
            header = self._load()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        self.has_header = self.layout is None or self.layout.header is not None
        self.names = _distinct(header)
        self.row_names = [
            (self.has_header and k == 0 and not name) or name.startswith("__index_level_")
            for k, name in enumerate(header)
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._database.close()
        self._folder.cleanup()
        if isinstance(error, Fault):
            raise ValueError(f"{named(self.path)}: {error}") from None
        if isinstance(error, duckdb.Error | UnicodeError):
            cause = str(error).replace(str(self._copy), self.path)
            raise ValueError(f"{named(self.path)} cannot be read: {cause}") from None
        if kind is RuntimeError and str(error) == "Query interrupted":  # by Ctrl-C
            raise KeyboardInterrupt from None

    def query(self, sql: str) -> Any:
        return self._database.execute(sql)

    @property
    def rows(self) -> int:
        return self.query("SELECT count(*) FROM cells").fetchone()[0]

    def fault(self, row: int, column: int, cause: str) -> ValueError:
        """An error that quotes a cell and gives its place."""
        sql = f"SELECT c{column}::VARCHAR FROM cells LIMIT 1 OFFSET {row}"
        cell = (self.query(sql).fetchone()[0] or "").strip()[:40]
        place = f"line {self.line(row)}" if self.layout else f"row {row + 1}"
        name = f" ({self.names[column]!r})" if self.has_header else ""
        return ValueError(
            f"{named(self.path)}: {place}, column {column + 1}{name}: {cell!r} {cause}"
        )

    def _load(self) -> list[str]:
        content = blocks(self.path, 2**20)
        head = next(content, b"")
        content = itertools.chain([head], content)
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise Fault("it is a zip file or a workbook. Unpack it, or save it as CSV.")
        if head.startswith(b"PAR1\x15"):
            with open(self._copy, "wb") as file:
                file.writelines(content)
            return self._load_parquet()
        _write_text(content, self.hints.encoding or _encoding(head), self._copy)
        self.layout = layout = find_layout(self._copy, self.hints)
        _check_width(layout.width)
        # Beyond this, DuckDB keeps the cells on disk.
        self.query(f"SET memory_limit = '{400 + 5 * layout.width} MB'")
        self.skipped += {
            "titles": layout.titles,
            "footnotes": margins.cut_footnotes(self._copy, layout),
        }
        _unquote_head(self._copy, layout.first_line - 1)
        untidy = layout.padded_quotes or (self.hints.empty_rows and layout.width == 1)
        try:
            self._load_text(self._tidied() if untidy else self._copy)
        except duckdb.InvalidInputException:
            self._load_text(self._tidied())
        self._remove("repeated headers", margins.repeated_headers(self))
        self._remove("totals", margins.totals(self))
        margins.refuse_summaries(self)
        return layout.header or [""] * layout.width

    def _load_parquet(self) -> list[str]:
        source = f"read_parquet({_path_sql(self._copy)}, hive_partitioning = false"
        names, types, *_ = zip(*self.query(f"DESCRIBE FROM {source})").fetchall(), strict=True)
        _check_width(len(names))
        self.query("SET TimeZone = 'UTC'")
        self.types, self.aliases = dict(enumerate(types)), {name: k for k, name in enumerate(names)}
        self.numeric = {k for k, kind in enumerate(types) if _NUMERIC_TYPE.fullmatch(kind)}
        self.nested = {k for k, kind in enumerate(types) if _NESTED_TYPE.fullmatch(kind)}
        cells = [f"#{k + 1}{'' if k in self.numeric else '::VARCHAR'}" for k in range(len(names))]
        for k in (k for k, kind in enumerate(types) if kind == "BLOB"):
            try:
                self.query(f"SELECT max(strlen(decode(#{k + 1}))) FROM {source})").fetchall()
                cells[k] = f"decode(#{k + 1})"
            except duckdb.ConversionException:
                self.nested.add(k)
        columns = ", ".join(f"{cell} AS c{k}" for k, cell in enumerate(cells))
        # DuckDB's own numbering lets it skip row groups, but a column of that name hides it.
        is_hidden = "file_row_number" in map(str.lower, names)
        row = "row_number() OVER () - 1" if is_hidden else "file_row_number"
        self.query(
            f"""CREATE VIEW cells AS SELECT {columns}, {row} AS rowid
                FROM {source}, file_row_number = {not is_hidden})"""
        )
        return self._parquet_names()

    def _parquet_names(self) -> list[str]:
        """As they are stored: DuckDB renames one that differs from another by letter case."""
        path, names, inner = _path_sql(self._copy), [], 0
        fields = self.query(f"SELECT name, num_children FROM parquet_schema({path})").fetchall()
        for name, children in fields[1:]:
            names += [name] * (not inner)
            inner = max(inner - 1, 0) + (children or 0)
        # Parquet has no type for a duration, but pandas notes it.
        notes = self.query(f"SELECT value FROM parquet_kv_metadata({path}) WHERE key = 'pandas'")
        for (note,) in notes.fetchall():
            kinds = {one.get("name"): one.get("numpy_type") for one in json.loads(note)["columns"]}
            self.ticks = {k: n for k in self.numeric if (n := _TICKS.get(kinds.get(names[k], "")))}
        return names

    def _load_text(self, path: Path) -> None:
        assert self.layout
        columns = [f"c{k}" for k in range(self.layout.width)]
        types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
        self.query(
            f"""CREATE TABLE cells AS FROM read_csv(
                {_path_sql(path)}, columns = {{{types}}}, auto_detect = false, header = false,
                skip = {self.layout.first_line - 1 if path == self._copy else 0},
                delim = {literal(self.layout.separator)}, quote = '"', escape = '"',
                hive_partitioning = false
            ) WHERE {"true" if self.hints.empty_rows else self.is_filled}"""
        )

    @property
    def row_text(self) -> str:
        """SQL for a row's cells, joined by line feeds."""
        assert self.layout
        return f"concat_ws(chr(10), {', '.join(f'c{k}' for k in range(self.layout.width))})"

    @property
    def is_filled(self) -> str:
        """SQL for whether a row has a value."""
        return f"regexp_matches({self.row_text}, '[^\\s\\pZ]')"

    def _records(self) -> Iterator[Record]:
        assert self.layout
        where = self._copy, self.layout.separator, self.layout.first_line
        return every_row(*where, self.layout.width) if self.hints.empty_rows else records(*where)

    def line(self, row: int) -> int:
        removed = set(self._removed)
        kept = (record for k, record in enumerate(self._records()) if k not in removed)
        return deque(itertools.islice(kept, row + 1), maxlen=1)[0].line

    def _tidied(self) -> Path:
        """A copy without the blank lines and padding that DuckDB refuses, or else the fault."""
        assert self.layout
        path, width = self._copy.with_name("tidied"), self.layout.width
        with open(path, "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=self.layout.separator, lineterminator="\n")
            for line, cells in self._records():
                if len(cells) < width or any(cells[width:]):
                    raise Fault(
                        f"line {line}, column {min(len(cells), width) + 1}: the row has "
                        f"{len(cells)} cells, but the table has {width} columns, separated by "
                        f"{self.layout.separator!r}."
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


def _check_width(width: int) -> None:
    if width > MOST_FIELDS:
        raise Fault(f"there are {width:,} columns; the limit is {MOST_FIELDS:,}.")


def _unquote_head(path: Path, lines: int) -> None:
    """DuckDB skips a quoted line break without counting it, and would then skip a row too many."""
    with open(path, "r+b") as file:
        head = b"".join(itertools.islice(file, lines))
        file.seek(0)
        file.write(head.replace(b'"', b"'"))


def _path_sql(path: Path) -> str:
    return literal(glob.escape(str(path)))


def _distinct(header: list[str]) -> list[str]:
    """A blank or repeated name is told apart by its place."""
    names = list(map(cleaned, header))
    counts = Counter(names)
    apart = [
        name if name and counts[name] == 1 else f"{name} column {k}".strip()
        for k, name in enumerate(names, 1)
    ]
    return names if apart == names else _distinct(apart)


def _encoding(head: bytes) -> str:
    # An even cut at a line's end splits no character in any of these encodings.
    sample = head[: (head.rfind(b"\n") + 1) & ~1] if len(head) >= 2**20 else head
    found = charset_normalizer.from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=100,
        preemptive_behaviour=False,
    )
    # Text that is sound UTF-8 is not so by chance, even if it scores better as Windows-1252.
    names = [match.encoding for match in found]
    return "utf_8" if not names or (names[0] == "cp1252" and "utf_8" in names) else names[0]


def _write_text(content: Iterator[bytes], encoding: str, path: Path) -> None:
    """As UTF-8 with line feeds, since DuckDB takes one encoding and one kind of line end."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    lines = 0
    with open(path, "w", encoding="utf-8", newline="") as file:
        for block in itertools.chain(filter(None, content), [b""]):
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
