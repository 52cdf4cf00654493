"""A worksheet of an Excel or OpenDocument workbook, read like the CSV file that it would give."""

import bisect
import csv
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import python_calamine as calamine

from sagafit.io.delimited import Delimited
from sagafit.io.layout import Fault, ReadOptions, Record
from sagafit.io.text import listed

_TOP = 50  # rows, among which a header is looked for


class Workbook(Delimited):
    def __init__(self, path: str, hints: ReadOptions, database: Any, copy: Path) -> None:
        try:
            with open(copy, "rb") as raw, calamine.load_workbook(raw) as book:
                worksheet = _chosen(book, hints)
        except calamine.PasswordError:
            raise Fault("the workbook has a password. Save a copy without one.") from None
        except calamine.CalamineError as error:
            raise Fault(f"it is damaged, or is no workbook: {error}") from None
        self._name, self._lines, pointed = worksheet.name, [1], set()
        with open(copy, "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            for values in _rows(worksheet):
                writer.writerow(cells := list(map(_text, values)))
                pointed |= {k for k, one in enumerate(values) if type(one) is float and one % 1}
                self._lines.append(self._lines[-1] + 1 + "".join(cells).count("\n"))
        skip = hints.skip and self._lines[min(hints.skip, len(self._lines) - 1)] - 1
        super().__init__(path, replace(hints, separator=",", skip=skip), database, copy)
        self.pointed = pointed

    def _place(self, line: int) -> str:
        return f"sheet {self._name!r}, row {bisect.bisect(self._lines, line)}"


def _chosen(book: Any, hints: ReadOptions) -> Any:
    """The one that was named, or the only visible one with the most of the expected columns."""

    def loaded(name: str) -> Any:
        try:
            return book.get_sheet_by_name(name, load_merged_cells=True)
        except calamine.MergedCellsNotSupported:
            return book.get_sheet_by_name(name, load_merged_cells=False)

    def merit(worksheet: Any) -> int:
        rows = worksheet.to_python(nrows=_TOP)
        return max((hints.found_in(Record(0, list(map(_text, row)))) for row in rows), default=-1)

    if hints.sheet is not None:
        return loaded(hints.choice_among(book.sheet_names, "sheet"))
    usual = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    shown = [loaded(one.name) for one in book.sheets_metadata if (one.typ, one.visible) == usual]
    merits = list(map(merit, shown))
    if max(merits, default=-1) < 0:
        raise Fault("there are no rows in a visible sheet.")
    best = [one for one, own in zip(shown, merits, strict=True) if own == max(merits)]
    if len(best) > 1:
        names = listed([one.name for one in best])
        raise Fault(f"several sheets could hold the table: {names}. Name one with --sheet.")
    return best[0]


def _rows(worksheet: Any) -> Iterator[list[Any]]:
    """From the sheet's first row. A cell that is merged with those below it stands for each."""
    rows = worksheet.to_python(preserve_errors=True)
    top, left = worksheet.start or (0, 0)
    try:
        merged = worksheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        merged = []
    for (first, column), (last, _) in merged:
        if first >= top and 0 <= (k := column - left) < worksheet.width:
            for above, row in itertools.pairwise(rows[first - top : last - top + 1]):
                row[k] = above[k]
    return itertools.chain(itertools.repeat([], top), rows)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, calamine.CellError):
        return value.value
    return str(value).replace("\r\n", "\n").replace("\r", "\n")
