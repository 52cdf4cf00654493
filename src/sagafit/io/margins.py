"""Lines among or below the rows that are not data: footnotes, repeated headers and totals."""

import csv
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sagafit.io.layout import Fault, Layout, records
from sagafit.io.sheet import Sheet
from sagafit.io.spelling import TEXT, form
from sagafit.io.text import literal
from sagafit.jit import Array

_WORDS = (
    "(grand ?|sub-?)?total(s|e|es|t)?|sums?|summ[ae]|suma|somme|gesamt(summe)?|insgesamt|totaal"
)
_VALUE = r"[^\s\pZ]"
_TOTAL = rf"(?im)\b({_WORDS})\b|^ *(all|overall|razem|итого|всего|合計|合计|总计) *$"
_SUMMARY = re.compile(rf"({_WORDS}|average|mean|median):?", re.IGNORECASE)
_NOTE = re.compile(
    r"[*#†©\x1a]|```|\(\d+(\) | rows?\b)|(?i:sources?|notes?)\b|[^\W\d][\w ]*:(\s|$)"
)
_CREDIT = re.compile(r"(?i)(sources?|notes?):")  # its text may be in the next cell
_STATISTICS = "average|mean|median|count|min(imum)?|max(imum)?|std?[. ]*(dev)?"
_SENTENCE = re.compile(r"\S+ \S+ \S")
_TAIL = 2**16  # bytes
_ROUNDING = 1e-3  # cells may be shown with fewer digits than they were added up with


def cut_footnotes(path: Path, layout: Layout) -> int:
    """Shorten the file by its last lines of words alone, from the first that reads as a note."""
    rows = itertools.islice(records(path, layout.separator, layout.first_line), 200)
    starts = [row.cells[0] for row in rows if row.filled > 1 and len(row.cells) >= layout.width]
    # A first column of such text makes it a row with missing values.
    signs = [sign for sign in (_NOTE, _SENTENCE) if starts and not any(map(sign.match, starts))]
    with open(path, "r+b") as file:
        file.seek(max(os.path.getsize(path) - _TAIL, 0))
        lines, size, count = file.readlines()[1:], 0, 0
        cut = 0, 0
        for line in reversed(lines):
            text = line.decode().replace("\0", "")
            first, *rest = next(csv.reader([text], delimiter=layout.separator)) or [""]
            is_ragged = len(rest) + 1 < layout.width and bool(_NOTE.match(first))
            is_words = (
                is_ragged
                or bool(_CREDIT.fullmatch(first))
                or (form(first) == TEXT and not "".join(rest).strip())
            )
            if text.count('"') % 2 or (not is_words and "".join([first, *rest]).strip()):
                cut = (size, count) if count and _SUMMARY.fullmatch(first.strip()) else cut
                break
            size, count = size + len(line), count + is_words
            cut = (size, count) if is_words and any(sign.match(first) for sign in signs) else cut
        file.truncate(file.tell() - cut[0])
    return cut[1]


def repeated_headers(sheet: Sheet) -> list[int]:
    """As `cat a.csv b.csv` leaves them."""
    header = [name.lower() for name in sheet.header]
    if all(form(name).kind != "text" for name in header):
        return []
    if sheet.numeric and all(form(name).kind == "text" for name in header):
        return []  # a name would not have been loaded as a number
    names = ", ".join(map(literal, header))
    ends = (f"lower(trim(coalesce(c{k}::VARCHAR, ''))) IN ({names})" for k in (0, len(header) - 1))
    rows = {
        row: [cell.lower() for cell in cells] for row, cells in _rows(sheet, " AND ".join(ends))
    }
    for row, cells in rows.items():
        if cells != header and sorted(cells) == sorted(header):
            raise Fault(
                f"{sheet.where(row)} repeats the header in another order. "
                "Give the parts as separate files."
            )
    return [row for row, cells in rows.items() if cells == header]


def totals(sheet: Sheet) -> list[int]:
    """Rows that are labelled as totals and add up, or a last row that does so."""
    labelled = [
        row
        for (row,) in sheet.query(
            f"SELECT rowid FROM cells WHERE {holds(sheet, _TOTAL)}"
        ).fetchall()
    ]
    if not (ending := _last_rows(sheet)) or any(re.search(_TOTAL, text) for text in _known(sheet)):
        return []
    last, cells = ending[0]
    for rows in filter(None, [labelled, [last] * (last in labelled or not cells[0])]):
        sample = _rows(sheet, f"rowid = {rows[-1]}")[0][1]
        numeric = [k for k, cell in enumerate(sample) if form(cell).is_number]
        if _add_up(_sums(sheet, k, rows) for k in numeric[:20]):
            return rows
    return []


def refuse_summaries(sheet: Sheet) -> None:
    """One of the last rows has a label that no other has, but its numbers are no sums."""
    for place, (row, cells) in enumerate(_last_rows(sheet)):
        for k, cell in enumerate(cells):
            labels = _WORDS if place or any(cells[:k]) else _SUMMARY.pattern
            labels += f"|{_STATISTICS}" * bool(sheet.skipped["totals"] and not any(cells[:k]))
            if re.fullmatch(f"(?i)({labels}):?", cell) and cell not in _known(sheet):
                sql = f"SELECT count(*) FROM cells WHERE trim(c{k}) = {literal(cell)}"
                if sheet.query(sql).fetchone()[0] == 1:
                    cause = (
                        "looks like a summary of other rows. Remove the row, or rename the cell."
                    )
                    raise sheet.fault(row, k, cause)


def holds(sheet: Sheet, pattern: str) -> str:
    """SQL for whether the pattern is in a row's text, whose cells are joined by line feeds."""
    cells = ", ".join(f"c{k}" for k in range(len(sheet.names)) if k not in sheet.numeric)
    return f"regexp_matches(concat_ws(chr(10), {cells}), '{pattern}')" if cells else "false"


def has_values(sheet: Sheet) -> str:
    """SQL for whether a row has any."""
    numbers = ", ".join(f"c{k}" for k in sheet.numeric) or "NULL"
    return f"CASE WHEN coalesce({numbers}) IS NULL THEN {holds(sheet, _VALUE)} ELSE true END"


def _known(sheet: Sheet) -> Iterable[str]:
    """A model's own levels are data, whatever they look like."""
    return itertools.chain.from_iterable(sheet.hints.levels.values())


def _last_rows(sheet: Sheet) -> list[tuple[int, list[str]]]:
    """A few that have values, from the end upwards."""
    ending = f"rowid >= {sheet.rows - 1000} AND {has_values(sheet)}"
    return _rows(sheet, f"{ending} ORDER BY rowid DESC LIMIT 5")


def _rows(sheet: Sheet, condition: str) -> list[tuple[int, list[str]]]:
    found = sheet.query(
        f"SELECT rowid, COLUMNS(*)::VARCHAR FROM cells WHERE {condition}"
    ).fetchall()
    return [(row, [(cell or "").strip() for cell in cells]) for row, *cells in found]


def _sums(sheet: Sheet, k: int, rows: list[int]) -> tuple[Array, Array, Array]:
    """The rows' own numbers, the sums of the others before, between and after them, and how many
    of those are not 0. Each has a row for each decimal mark, which is not known yet. Text is 0."""
    digits = f"regexp_replace(translate(c{k}, '(−', '--'), '[^-\\d.,]', '', 'g')"
    marks = f"replace({digits}, ',', '')", f"translate({digits}, ',.', '.')"
    readings = [f"c{k}"] * 2 if k in sheet.numeric else marks
    values = [f"coalesce(try_cast({one} AS DOUBLE), 0) AS n{j}" for j, one in enumerate(readings)]
    own, between, counts = np.zeros((2, len(rows))), np.zeros((2, len(rows) + 1)), np.zeros(2)
    for start, batch in sheet.stream(values, 2**16):
        numbers, places = (
            np.nan_to_num([*batch.values()], posinf=0, neginf=0),
            np.array(rows) - start,
        )
        here = (places >= 0) & (places < numbers.shape[1])
        own[:, here], numbers[:, places[here]] = numbers[:, places[here]], 0
        spans = np.searchsorted(places, np.arange(numbers.shape[1]))
        between += [np.bincount(spans, reading, len(rows) + 1) for reading in numbers]
        counts += np.count_nonzero(numbers, axis=1)
    return own, between, counts


def _add_up(columns: Iterable[tuple[Array, Array, Array]]) -> bool:
    """Whether, in half of the columns, each total is a sum of other rows: of all, of those since
    the last total, or of those up to the next."""
    votes = []
    for own, between, counts in columns:
        sums = np.broadcast_arrays(between[:, :-1], between[:, 1:], between.sum(1, keepdims=True))
        matches = np.all(np.isclose(own, sums, _ROUNDING, 0).any(axis=0), axis=1)
        if own.any():  # a sum of fewer than three may match by chance
            votes.append((matches & own.any(axis=1) & (counts > 2)).any())
    return 2 * sum(votes) >= len(votes) > 0
