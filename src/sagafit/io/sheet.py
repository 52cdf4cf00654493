"""A table file, held by DuckDB as cells that have no type yet."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from typing import Any

from sagafit.io.layout import ONE_COLUMN, Fault, ReadOptions
from sagafit.io.source import named
from sagafit.io.spelling import cleaned
from sagafit.io.stream import stream
from sagafit.io.text import listed, literal
from sagafit.jit import store

MOST_FIELDS = 20_000


class Sheet:
    """Each format loads its cells as the table `cells`, with columns c0, c1 and so on.

    Attributes:
        header: Each column's name as the file gives it, or blank.
        names: A distinct name for each column.
        separator: Between the cells of a text file.
        has_nulls: Whether the file has nulls of its own, so that no text stands for one.
        pointed: The columns of text in which we wrote the file's numbers, with decimal points.
        types: Each column's type, if the file declares one.
        numeric: The columns that it declares as numbers, or that were loaded as such.
        ticks: For those that are durations, how many of their units make a day.
        nested: The columns that hold lists, records or bytes that are not UTF-8.
        aliases: DuckDB's names for the columns, which a model of version 1 may hold.
        skipped: How many lines of each kind are not data.
    """

    has_header, has_nulls, separator = True, True, ""

    def __init__(self, path: str, hints: ReadOptions, database: Any, header: list[str]) -> None:
        if len(header) > MOST_FIELDS:
            raise Fault(f"there are {len(header):,} columns; the limit is {MOST_FIELDS:,}.")
        self.path, self.hints, self.query = path, hints, database.execute
        self._database = database
        if len(header) > 50 and store.spare() < 2**22 * len(header):  # each thread has buffers
            self.query("SET threads = 1")
        self.header, self.names = header, _distinct(header)
        self.places = {name: k for k, name in enumerate(self.names)}
        self.types: dict[int, str] = {}
        self.numeric: set[int] = set()
        self.pointed: set[int] = set()
        self.ticks: dict[int, int] = {}
        self.nested: set[int] = set()
        self.aliases: dict[str, int] = {}
        self.skipped: Counter[str] = Counter()

    @property
    def rows(self) -> int:
        return self.query("SELECT count(*) FROM cells").fetchone()[0]

    def add_columns(self, cells: dict[str, str | None]) -> None:
        """Each has one cell in every row. A column of the file's own wins."""
        if not (cells := {key: cell for key, cell in cells.items() if key not in self.places}):
            return
        added = ", ".join(
            f"{'NULL' if cell is None else literal(cell)}::VARCHAR AS c{k}"
            for k, cell in enumerate(cells.values(), len(self.names))
        )
        self.query(
            f"""ALTER {"VIEW" if self.has_nulls else "TABLE"} cells RENAME TO own;
                CREATE VIEW cells AS SELECT COLUMNS('^c[0-9]'), {added}, rowid FROM own"""
        )
        self.header = [*self.header, *cells]
        self.names = _distinct(self.header)
        self.places = {name: k for k, name in enumerate(self.names)}

    def stream(self, values: list[str], step: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """These SQL values for so many rows at a time, with the first one's number."""
        sql, start = f"SELECT {', '.join(values)}, 0::DOUBLE AS row FROM cells", 0
        for batch in stream(self._database, sql, self.rows, step):
            count = len(batch.pop("row"))
            yield start, batch
            start += count

    def keep_text(self, columns: Set[int]) -> None:
        """Have these columns as the file spells them, if they were loaded as numbers."""

    def is_text(self, column: int) -> bool:
        """Whether the file declares it so."""
        return self.types.get(column) in ("VARCHAR", "BLOB")

    def where(self, row: int) -> str:
        return f"row {row + 1}"

    def fault(self, row: int, column: int, cause: str) -> Fault:
        """An error that quotes a cell and gives its place."""
        self.keep_text({column})
        sql = f"SELECT c{column}::VARCHAR FROM cells LIMIT 1 OFFSET {row}"
        cell = (self.query(sql).fetchone()[0] or "").strip()[:40]
        name = f" ({self.names[column]!r})" if self.has_header else ""
        return Fault(f"{self.where(row)}, column {column + 1}{name}: {cell!r} {cause}")

    def find(self, word: str) -> int:
        """A column by its name, or else by its number from 1."""
        if (place := self.by_name(word)) is not None:
            return place
        if word.isdecimal() and 1 <= int(word) <= len(self.names):
            return int(word) - 1
        raise self.lacks(f"has no column {word!r}")

    def by_name(self, word: str, taken: Iterable[str] = ()) -> int | None:
        """Letter case counts only where it tells columns apart."""
        if (word := cleaned(word)) in self.places:
            return self.places[word]
        alike = [name for name in self.names if name.casefold() == word.casefold()]
        is_clear = len(alike) == 1 and alike[0] not in taken
        return self.places[alike[0]] if is_clear else self.aliases.get(word)

    def lacks(self, words: str) -> ValueError:
        """An error that says what columns there are."""
        contents = f"Its columns are {listed(self.names)}."
        if len(self.names) == 1:
            contents = ONE_COLUMN
        elif not self.has_header:
            contents = (
                f"No header was found, so its columns are known by number, 1 to {len(self.names)}. "
                "If it has a header, pass --header, and --skip for any lines above it."
            )
        return ValueError(f"{named(self.path)} {words}. {contents}")


def limit_memory(database: Any, hints: ReadOptions, width: int) -> None:
    """Beyond the limit, DuckDB keeps loaded cells on disk. It needs buffers for each column."""
    wanted = 96 + 3 * width + hints.memory // 10**6
    allowed = max(store.spare() // (3 * 10**6), 64 + width)
    database.execute(f"SET memory_limit = '{min(wanted, allowed)} MB'")


def _distinct(header: list[str]) -> list[str]:
    """A blank or repeated name is told apart by its place."""
    names = list(map(cleaned, header))
    counts = Counter(names)
    apart = [
        name if name and counts[name] == 1 else f"{name} column {k}".strip()
        for k, name in enumerate(names, 1)
    ]
    return names if apart == names else _distinct(apart)
