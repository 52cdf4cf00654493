"""Where the table is in a delimited text: its separator, its header and its first row.

DuckDB's sniffer is not asked. It skips rows of data above a ragged one, takes a first row with a
missing value for a header, and splits at decimal commas.
"""

import contextlib
import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sagafit.io.spelling import NOTHING, cleaned, form, usual_unit
from sagafit.io.text import listed

_SEPARATORS = "\t;|,"  # a comma comes last, because it is also found inside cells
_SAMPLE = 200  # rows
ONE_COLUMN = "It reads as one column. Pass --separator, or no --target if it is in LIBSVM format."


@dataclass(frozen=True)
class ReadOptions:
    """What the user says of a file. None leaves a choice to the reader."""

    separator: str | None = None
    notations: tuple[str | None, ...] = ()  # the decimal mark and the date order
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None  # of a workbook, or the file in a zip
    names: tuple[str, ...] = ()  # some that the header is expected to hold
    threads: int = 1
    memory: int = 0  # bytes that the cells may take, beyond a fixed amount, before they go to disk
    loss: str | None = None  # whose range the targets must be in
    empty_rows: bool = False  # whether a row of empty cells is kept
    target: str | None = None  # the column that holds a model's target in this file
    levels: dict[str, list[str]] = field(default_factory=dict)  # a model's, by column
    classes: Any = None  # among which the targets must be
    is_held_out: bool = False  # then `sheet` may have been meant for the training file alone

    def names_one_of(self, names: list[str]) -> str | None:
        """The one that `sheet` means, by its name or else by its number from 1."""
        known = {str(k): name for k, name in enumerate(names, 1)}
        known |= {cleaned(name.rpartition("/")[2]).casefold(): name for name in names}
        if self.sheet is None or self.sheet in names:
            return self.sheet
        return known.get(cleaned(self.sheet).casefold())

    def choice_among(self, names: list[str], kind: str) -> str:
        if (name := self.names_one_of(names)) is None:
            raise Fault(f"there is no {kind} {self.sheet!r}. Its {kind}s are {listed(names)}.")
        return name

    def found_in(self, row: "Record") -> int:
        """How many of those names the row holds. A number may be a position, so it is no sign."""
        return len(self._wanted & {cleaned(cell).casefold() for cell in row.cells})

    @functools.cached_property
    def _wanted(self) -> set[str]:
        return {cleaned(name).casefold() for name in self.names if not name.isdigit()}


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Layout(NamedTuple):
    separator: str
    header: list[str] | None
    width: int
    first_line: int  # of the data
    titles: int  # lines with text above the table
    is_tidy: bool  # whether DuckDB can read it as it is


class Fault(ValueError):
    """A fault at some place. The caller adds the file's name."""


def records(path: Path, separator: str, first_line: int = 1) -> Iterator[Record]:
    """The rows that are not empty. This is the slow reader, for samples and for faults."""
    return (row for row in _all_records(path, separator, first_line) if any(row.cells))


def every_row(path: Path, separator: str, first_line: int, width: int) -> Iterator[Record]:
    """Rows of empty cells too. In one column a blank line is one, unless it ends the file."""
    blanks = 0
    for row in _all_records(path, separator, first_line):
        if not row.cells:
            blanks += width == 1
        elif any(row.cells) or len(row.cells) >= width:
            yield from (Record(line, [""]) for line in range(row.line - blanks, row.line))
            yield row
            blanks = 0


def _all_records(path: Path, separator: str, first_line: int) -> Iterator[Record]:
    csv.field_size_limit(2**21)
    padding = re.compile(f'" +(?={re.escape(separator)}|$)')
    with open(path, encoding="utf-8", newline="\n") as file:
        texts = (padding.sub('"', text) for text in itertools.islice(file, first_line - 1, None))
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
        line = first_line
        try:
            for cells in reader:
                yield Record(line, [cell.strip() for cell in cells])
                line = first_line + reader.line_num
        except csv.Error as error:
            file.seek(0)
            text = next(itertools.islice(file, line - 1, None))
            mark = re.escape(separator)
            sound = f' *"(?:[^"]|"")*+" *{mark}|(?! *")[^{mark}]*{mark}'
            before = next(re.finditer(f"(?:{sound})*", text))[0]
            column = len(re.findall(sound, before)) + 1
            raise Fault(
                f"line {line}, column {column}: a quote is not closed at the end of its cell, "
                f"or the cell is too long ({error})."
            ) from None


def find_layout(path: Path, hints: ReadOptions) -> Layout:
    start = 1 + (hints.skip or 0)
    with open(path, encoding="utf-8", newline="\n") as file:
        head = "".join(itertools.islice(file, start - 1, start + _SAMPLE))
    declared = re.match(r'"?sep=(.)"?.*\n', head)  # Excel's own line
    start += bool(declared)
    separator = hints.separator or (declared[1] if declared else _separator(path, start, hints))
    sample = list(itertools.islice(records(path, separator, start), _SAMPLE))
    if not sample:
        raise Fault("there are no rows.")
    top, has_header = _Sample(sample).top(hints)
    header, body = sample[top].cells if has_header else None, sample[top + has_header :]
    width = _usual_width(body or sample[top:])
    if header is not None and len(header) == width - 1 and _have_row_names(body, header):
        header = ["", *header]
    if header is not None:  # either it or the rows may have trailing separators
        width = max(_used(header), min(width, len(header)))
        header = header[:width]
    first_line = body[0].line if body else start + head.count("\n") + 1
    if hints.empty_rows and (has_header or not top):  # below a title they are only spacing
        rows = every_row(path, separator, sample[top].line if has_header else start, width)
        first_line = next(
            (row.line for row in itertools.islice(rows, has_header, None)), first_line
        )
    with open(path, "rb") as raw:  # DuckDB would skip a quoted line break without counting it
        is_broken = any(line.count(b'"') % 2 for line in itertools.islice(raw, first_line - 1))
    return Layout(separator, header, width, first_line, top, not (is_broken or '  "' in head))


def _separator(path: Path, start: int, hints: ReadOptions) -> str:
    """Of those that cut most rows evenly, the one that lays bare the expected names, or numbers."""
    tables: dict[str, list[Record]] = {}
    for separator in _SEPARATORS:
        rows: list[Record] = []
        with contextlib.suppress(Fault):  # the wrong separator, or a fault that is reported later
            rows.extend(itertools.islice(records(path, separator, start), _SAMPLE))
        if rows := [row for row in rows if len(row.cells) > 1]:
            width = _usual_width(rows)
            tables[separator] = [row for row in rows if len(row.cells) == width]

    def merit(separator: str) -> tuple[int, float]:
        rows = tables[separator]
        cells = [cell for row in rows[-20:] for cell in row.cells[:100]]
        numbers = sum(form(cell).is_number for cell in cells)
        return max(map(hints.found_in, rows[:20])), numbers / len(cells)

    most = max(map(len, tables.values()), default=0)
    best = max((s for s in tables if len(tables[s]) >= 0.9 * most), key=merit, default=",")
    if not (tables.get(best) and merit(best)[0]) and _is_spaced(path, start, hints):
        return " "
    return "\t" if best == "," and _is_one_column(path, start, hints) else best


def _is_spaced(path: Path, start: int, hints: ReadOptions) -> bool:
    """As R's `write.table` leaves it: only spaces lay bare the expected names."""
    with contextlib.suppress(Fault, StopIteration):
        row = next(records(path, " ", start))
        return hints.found_in(row) > hints.found_in(row._replace(cells=[" ".join(row.cells)]))
    return False


def _have_row_names(rows: list[Record], header: list[str]) -> bool:
    """R gives their column no name, not even a blank one."""
    rows = list(itertools.takewhile(lambda row: row.cells != header, rows))  # of the first part
    full = [row.cells for row in rows if len(row.cells) == len(header) + 1]
    return any(cells[-1] for cells in full) and len({cells[0] for cells in full}) == len(full)


def _is_one_column(path: Path, start: int, hints: ReadOptions) -> bool:
    """An expected name alone above numbers, whose commas then separate nothing."""
    with contextlib.suppress(Fault):
        rows = list(itertools.islice(records(path, "\t", start), _SAMPLE))
        if rows and hints.found_in(rows[0]) and all(len(row.cells) == 1 for row in rows):
            return _mostly_numbers(row.cells[0] for row in rows[1:])
    return False


def _used(cells: list[str]) -> int:
    return max(k for k, cell in enumerate(cells, 1) if cell)


def _usual_width(rows: Iterable[Record]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


class _Sample:
    """The first records, and what they show of where the table starts."""

    def __init__(self, rows: list[Record]) -> None:
        self.rows, self.width = rows, _usual_width(rows)
        full = [row.cells for row in rows if len(row.cells) == self.width]
        columns = zip(*(full[1:] or full), strict=True)
        self.numeric = {  # with their units
            k: usual_unit(Counter(map(form, cells)))
            for k, cells in enumerate(columns)
            if _mostly_numbers(cells)
        }

    def top(self, hints: ReadOptions) -> tuple[int, bool]:
        """The table's first record, and whether it is a header."""
        candidates = range(len(self.rows) if hints.skip is None else 1)
        top = next((k for k in candidates if not self._is_short(k)), 0)
        if hints.header is not False:
            if (named := self._naming(hints, candidates, top)) is not None:
                return named, True
            if hints.header or self._is_header(top):
                return top, True
        # Without a header to mark the start, whatever could be a row is one.
        rows = (k for k in range(top) if self._could_be_data(k) or self._starts_with_gap(k))
        return next(rows, top), False

    def _naming(self, hints: ReadOptions, candidates: range, top: int) -> int | None:
        """The record with most of the expected names, down to the first of two rows of data."""

        def is_data(k: int) -> bool:
            return k == len(self.rows) or self._could_be_data(k)

        def score(k: int) -> tuple[int, int]:
            return hints.found_in(self.rows[k]), self.rows[k].filled

        data = (k for k in candidates[top:] if is_data(k) and is_data(k + 1))
        last = next(data, candidates[-1] if self.numeric else top)
        # That row counts only at the top, as a header that has numbers for some names.
        best = max(range(max(last, top + 1)), key=score)
        is_title = best < top and self.rows[best].filled == 1
        is_title &= (best + 1, len(self.rows[best].cells) + 1) != (top, self.width)  # R's header
        return best if score(best)[0] and not is_title else None

    def _is_header(self, k: int) -> bool:
        row, forms = self.rows[k], self._numbers(k)
        counts_up = self.width > 2 and row.cells == [str(j) for j in range(self.width)]
        if any(forms) and not counts_up:
            return False
        if not forms and (self._recurs(k) or all(form(c) == NOTHING for c in row.cells)):
            return False
        # A header has words above numbers, or is alone in sharing no cell with the rows below.
        stands_out = bool(forms) if self.numeric else k + 1 == len(self.rows) or self._recurs(k + 1)
        if counts_up or not stands_out or self._recurs(k):
            raise _undecided(row)
        return True

    def _is_short(self, k: int) -> bool:
        """As a title is, even if a spreadsheet has padded it with separators."""
        return self.rows[k].filled <= self.width / 2

    def _numbers(self, k: int) -> list[bool]:
        """Whether each value that it has in a column of numbers is one of them."""
        cells = self.rows[k].cells
        forms = ((form(cells[j]), unit) for j, unit in self.numeric.items() if j < len(cells))
        return [one.is_number and one.unit in ("", unit) for one, unit in forms if one != NOTHING]

    def _could_be_data(self, k: int) -> bool:
        return any(self._numbers(k)) or self._recurs(k)

    def _starts_with_gap(self, k: int) -> bool:
        """As a row of few values may, and a title does not."""
        cells = self.rows[k].cells
        return len(cells) == self.width and form(cells[0]) == NOTHING and not self._numbers(k)

    def _recurs(self, k: int) -> bool:
        """Whether one of its cells comes again in its column."""
        pairs = (zip(self.rows[k].cells, row.cells, strict=False) for row in self.rows[k + 1 :])
        return any(a and a == b for pair in pairs for a, b in pair)


def _mostly_numbers(cells: Iterable[str]) -> bool:
    found = [one.is_number for one in map(form, cells) if one != NOTHING]
    return 2 * sum(found) >= len(found) > 0


def _undecided(row: Record) -> Fault:
    advice = f" {ONE_COLUMN}" * (len(row.cells) == 1)
    return Fault(
        f"line {row.line} could be a header or data. Pass --header or --no-header.{advice}"
    )
