"""From a sheet's cells to numbers and categories."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from sagafit.data.table import Categories
from sagafit.io.sheet import Sheet
from sagafit.io.source import named
from sagafit.io.spelling import MISSING, PADDING, READABLE, SPACERS, Form, form, level, shown_mark
from sagafit.jit import Array

_IGNORED = (PADDING + SPACERS).replace("'", "''")
_NUMBER_SQL = {
    "plain": "try_cast(cell AS DOUBLE)",
    ".": f"try_cast(translate(cell, '−,{_IGNORED}', '-') AS DOUBLE)",
    ",": f"try_cast(translate(cell, '−,.{_IGNORED}', '-.') AS DOUBLE)",
}
_TRUTH_SQL = (
    "CASE WHEN cell ILIKE '%true%' THEN 1 WHEN cell ILIKE '%false%' THEN 0 ELSE {} END::DOUBLE"
)
# One cell stands for all of its shape, so that Python looks at few. The usual ones go first.
_DECIMAL = r" *-?(0{0}\d+|\d+{0}(\d\d?|\d{{4,}}))([eE][-+]?\d+)? *"
_SHAPE_SQL = rf"""CASE
    WHEN regexp_full_match(cell, '{_DECIMAL.format("[.]")}') THEN '1.1'
    WHEN regexp_full_match(cell, ' *-?\d+ *') THEN '1'
    WHEN regexp_full_match(cell, '{_DECIMAL.format(",")}') THEN '1,1'
    ELSE coalesce(translate(cell, '23456789', '11111111'), '') END"""
_PLAIN = frozenset("01.eE+- ")


class Columns:
    """A survey of every cell in some columns, so that any range of rows is read the same way.

    Attributes:
        forms: For each column surveyed, how many cells have each form.
        marks: The decimal mark of each column that is to be read as numbers.
    """

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.forms: dict[int, Counter[Form]] = {}
        self.marks: dict[int, str] = {}
        self._first: dict[tuple[int, Form], int] = {}
        self._unusual: set[int] = set()  # those with numbers that a plain cast cannot read

    def survey(self, columns: Iterable[int]) -> None:
        new = set(columns) - self.forms.keys()
        self.forms |= {k: Counter() for k in new}
        if typed := sorted(new & self.sheet.numeric):
            counts = ", ".join(f"count(nullif(c{k}::DOUBLE, 'NaN'))" for k in typed)
            found = self.sheet.query(f"SELECT {counts} FROM cells").fetchone()
            for k, count in zip(typed, found, strict=True):
                self.forms[k].update({Form.WHOLE: count, Form.MISSING: self.sheet.rows - count})
        if not (texts := sorted(new - self.sheet.numeric)):
            return
        shapes = self.sheet.query(
            f"""SELECT k, {_SHAPE_SQL}, count(*), min(row)
                FROM (SELECT rowid AS row, unnest({texts}) AS k, {_cells(texts)} FROM cells)
                GROUP BY ALL"""
        )
        for k, shape, count, row in shapes.fetchall():
            kind = form(shape)
            self.forms[k][kind] += count
            self._first[k, kind] = min(row, self._first.get((k, kind), row))
            if kind is not Form.MISSING and (not set(shape) <= _PLAIN or " " in shape.strip()):
                self._unusual.add(k)

    def settle(self, numeric: Iterable[int], usual_mark: str | None = None) -> None:
        """Choose these columns' decimal marks, and refuse any cell that is not then a number."""
        shown = {k: shown_mark(self.forms[k]) for k in numeric}
        others = set(filter(None, shown.values()))
        for k, own in shown.items():
            mark = self.sheet.hints.decimal or own or self._open_mark(k, others, usual_mark)
            odd = self.forms[k].keys() - READABLE[mark] - {Form.MISSING}
            if odd:
                row = min(self._first[k, kind] for kind in odd)
                advice = "--header" if row == 0 and not self.sheet.has_header else "--drop"
                raise self.sheet.fault(
                    row,
                    k,
                    f"is not a plain number with {mark!r} as the decimal mark, in a column of "
                    f"numbers. Correct or empty the cell, or fit with --categorical or {advice}.",
                )
            self.marks[k] = mark

    def _open_mark(self, k: int, others: set[str], usual: str | None) -> str:
        """For a column whose own cells do not show it."""
        forms, layout = self.forms[k], self.sheet.layout
        points, commas = forms[Form.POINT_OR_THOUSANDS], forms[Form.COMMA_OR_THOUSANDS]
        separator = layout.separator if layout else ","
        if not commas and (not points or separator == ","):
            return "."
        if len(others) == 1:
            return min(others)
        if not others and not (points and commas):
            if points and usual != ",":
                return "."
            if commas and separator == ";":
                return ","
            if usual == ",":
                return usual
        kind = Form.COMMA_OR_THOUSANDS if commas else Form.POINT_OR_THOUSANDS
        raise self.sheet.fault(
            self._first[k, kind],
            k,
            "could have decimals or thousands. Pass --decimal . or --decimal , to say which mark "
            "is the decimal one.",
        )

    def numbers(self, start: int, stop: int) -> dict[int, Array]:
        """The settled columns, with NaN for a missing value."""
        groups: dict[str, list[int]] = {}
        for k, mark in self.marks.items():
            sql = _NUMBER_SQL[mark if k in self._unusual or mark == "," else "plain"]
            sql = _TRUTH_SQL.format(sql) if self.forms[k][Form.TRUTH] else sql
            groups.setdefault("cell" if k in self.sheet.numeric else sql, []).append(k)
        found: dict[int, Array] = {}
        for sql, group in groups.items():
            cells = _cells(group, "::DOUBLE" if sql == "cell" else "")
            values = self._fetch(f"coalesce({sql}, 'NaN')", cells, start, stop)
            values = values.reshape(-1, len(group))
            for row, place in np.argwhere(np.isinf(values))[:1]:
                raise self.sheet.fault(start + row, group[place], "is not a finite number.")
            found |= dict(zip(group, values.T, strict=True))
        return found

    def texts(self, k: int, start: int, stop: int) -> list[str]:
        if k in self.sheet.nested:
            raise ValueError(
                f"{named(self.sheet.path)}: column {k + 1} ({self.sheet.names[k]!r}) holds lists, "
                "records or bytes that are not UTF-8. Leave it out with --drop."
            )
        return self._fetch("coalesce(cell::VARCHAR, '')", f"c{k} AS cell", start, stop).tolist()

    def categories(self, k: int, start: int, stop: int) -> Categories:
        cells = self.texts(k, start, stop)
        meanings = {cell: level(cell) for cell in set(cells)}
        levels = sorted(set(meanings.values()) - MISSING)
        numbers = {text: code for code, text in enumerate(levels)}
        codes = {cell: numbers.get(text, -1) for cell, text in meanings.items()}
        return Categories(np.fromiter(map(codes.get, cells), np.int32, len(cells)), levels)

    def _fetch(self, value: str, cells: str, start: int, stop: int) -> Array:
        rows = f"SELECT {cells} FROM cells WHERE rowid >= {start} AND rowid < {stop}"
        return self.sheet.query(f"SELECT {value} AS value FROM ({rows})").fetchnumpy()["value"]


def _cells(columns: list[int], cast: str = "") -> str:
    """Row by row in one column, so that a formula is planned once however wide the table."""
    return f"unnest([{', '.join(f'c{k}{cast}' for k in columns)}]) AS cell"
