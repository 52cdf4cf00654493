"""From a sheet's cells to numbers and categories."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set

import numpy as np

from sagafit.io import spelling
from sagafit.io.amounts import DATE, DAYS, is_optional
from sagafit.io.layout import Fault
from sagafit.io.schema import Schema
from sagafit.io.sheet import Sheet
from sagafit.io.spelling import NOTHING, PADDING, SPACERS, TEXT, Form
from sagafit.io.stream import Texts
from sagafit.io.text import literal
from sagafit.jit import Array

_NUMBER_SQL = {  # by decimal mark; the plain cast is quick, and reads most cells
    ".": f"""coalesce(try_cast(cell AS DOUBLE),
        try_cast(translate(cell, {literal("−," + PADDING + SPACERS)}, '-') AS DOUBLE))""",
    ",": f"try_cast(translate(cell, {literal('−,.' + PADDING + SPACERS)}, '-.') AS DOUBLE)",
}
# One cell stands for all of its shape, so that Python looks at few. The usual ones go first.
_DECIMAL = r" *-?(0{0}\d+|\d+{0}(\d\d?|\d{{4,}}))([eE][-+]?\d+)? *"
_SHAPE_SQL = rf"""CASE
    WHEN regexp_full_match(cell, '{_DECIMAL.format("[.]")}') THEN '1.1'
    WHEN regexp_full_match(cell, ' *-?(0|[1-9]\d*) *') THEN '1'
    WHEN regexp_full_match(cell, '{_DECIMAL.format(",")}') THEN '1,1'
    WHEN regexp_matches(cell, '^\s*\d+([-/] ?\d|\. ?\d\d?\.)') -- a date's start shows its order
        THEN left(ltrim(cell), 7) || translate(ltrim(cell)[8:], '023456789', '111111111')
    ELSE translate(cell, '23456789', '11111111') END"""
_GLANCE = 2**14  # rows, which show whether a column's cells repeat
_ADVICE = "Correct or empty the cell, or fit with --categorical or"


class Columns:
    """A survey of every cell in some columns, so that any range of rows is read the same way.

    Attributes:
        forms: For each column surveyed, how many cells have each form.
        notations: The decimal mark or date order of each column that is read as numbers.
    """

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.forms: dict[int, Counter[Form]] = {}
        self.notations: dict[int, str] = {}
        self._first: dict[tuple[int, Form], int] = {}

    def survey(self, columns: Iterable[int], numbers: Set[int]) -> None:
        """What a file declares as text is text, however it looks, unless it is among `numbers`."""
        sheet = self.sheet
        new = {k for k in columns if k not in self.forms or (k in numbers and self.forms[k][TEXT])}
        self.forms |= {k: Counter() for k in new}
        declared = {k: TEXT for k in new - numbers if sheet.is_text(k)}
        declared |= {
            k: Form("number", "." * bool(sheet.separator), DAYS * (k in sheet.ticks))
            for k in new & sheet.numeric
        }
        if declared:
            cells = (
                f"nullif(c{k}::DOUBLE, 'NaN')" if k in sheet.numeric else f"c{k}" for k in declared
            )
            counts = sheet.query(f"SELECT count({'), count('.join(cells)}) FROM cells").fetchone()
            for (k, form), count in zip(declared.items(), counts, strict=True):
                self.forms[k] += {form: count}
        for k in new & sheet.nested:
            self.forms[k][TEXT] += 1
        if not (texts := sorted(new - declared.keys() - sheet.nested)):
            return
        shapes = sheet.query(
            f"""SELECT k, any_value(cell), sum(times), min(row) FROM ({self._tallied(texts)})
                WHERE cell NOT NULL GROUP BY k, {_SHAPE_SQL}"""
        )
        for k, cell, count, row in shapes.fetchall():
            if (form := spelling.form(cell)) != NOTHING:
                self.forms[k][form] += count
                self._first[k, form] = min(row, self._first.get((k, form), row))

    def _tallied(self, columns: list[int]) -> str:
        """SQL for cells with their counts and first rows. Equal ones are merged where that pays."""
        repeating, parts = [], []
        if self.sheet.rows > 4 * _GLANCE:
            counts = ", ".join(f"approx_count_distinct(c{k})" for k in columns)
            found = self.sheet.query(
                f"SELECT {counts} FROM (FROM cells LIMIT {_GLANCE})"
            ).fetchone()
            repeating = [k for k, count in zip(columns, found, strict=True) if count < _GLANCE / 4]
        for group, is_merged in (repeating, True), (sorted({*columns} - {*repeating}), False):
            if group:  # row by row in one column, so that a formula is planned once
                cells = f"SELECT unnest({group}) AS k, unnest({_listed(group)}) AS cell, rowid"
                counted = "count(*), min(rowid)" if is_merged else "1, rowid"
                grouped = "GROUP BY k, cell" * is_merged
                parts.append(f"SELECT k, cell, {counted} FROM ({cells} FROM cells) {grouped}")
        return f"FROM ({' UNION ALL '.join(parts)}) AS tallied(k, cell, times, row)"

    def resolve(self, places: dict[str, int], schema: Schema) -> None:
        """Choose how to read these columns as numbers, and refuse any cell that is none."""
        self.survey(places.values(), set(places.values()))
        shown = {
            name: spelling.shown_notation(self.forms[k], schema.units.get(name, ""))
            for name, k in places.items()
        }
        # Only a column that differs from training shows that this file has other habits.
        changed = {own for name, own in shown.items() if own != schema.notations.get(name)}
        for name, k in places.items():
            unit, said = schema.units.get(name, ""), self.sheet.hints.notations
            self.notations[k] = (
                "." * (k in self.sheet.pointed)
                or spelling.only(said, unit)
                or shown[name]
                or self._open_notation(
                    k, spelling.only(changed, unit) or schema.notations.get(name), schema.version
                )
                or spelling.notations_for(unit)[0]
            )
            if k in self.sheet.ticks and unit != DAYS:  # the model took the stored numbers
                del self.sheet.ticks[k]
            else:
                self._check(k, unit)

    def _open_notation(self, k: int, usual: str | None, version: int) -> str | None:
        """For a column whose own cells do not show it."""
        doubts = {one.notation: one for one in self.forms[k] if one.notation.endswith("?")}
        separator = self.sheet.separator or ","
        has_points = doubts.keys() == {".?"}
        if version == 1 and has_points and (separator == "," or not usual):
            return "."
        if usual or not doubts or (has_points and separator != ";"):
            return usual
        if version == 1 and doubts.keys() == {",?"} and separator == ";":
            return ","
        cause = "could have decimals or thousands. Name the decimal mark, as in --decimal '.'"
        if "?" in doubts:
            cause = "could be several dates. Pass --date-order dmy, mdy or ymd, or --categorical."
        raise self.sheet.fault(self._first[k, doubts[min(doubts)]], k, cause)

    def _check(self, k: int, trained: str) -> None:
        own, notation = spelling.usual_unit(self.forms[k]), self.notations[k]
        unit = trained or (own if is_optional(own) else "")
        for form in sorted(self.forms[k], key=lambda form: self._first.get((k, form), 0)):
            is_unit = form.unit == unit or (not form.unit and is_optional(unit))
            if not form.is_number or (DATE in (unit, form.unit) and not is_unit):
                cause = f"is not a {DATE if unit == DATE else 'number'}, as the column's values are"
            elif not is_unit:
                cause = f"has another unit than the column, whose unit is {unit or 'none'}"
            elif form.notation not in ("", notation) and not form.notation.endswith("?"):
                what = "date order" if unit == DATE else "decimal mark"
                cause = f"does not have the column's {what}, {notation!r}"
            else:
                continue
            row = self._first.get((k, form), 0)
            option = "--header" if row == 0 and not self.sheet.has_header else "--drop"
            raise self.sheet.fault(row, k, f"{cause}. {_ADVICE} {option}.")

    def read(
        self, texts: Set[int], step: int
    ) -> Iterator[tuple[int, dict[int, Array], dict[int, Texts]]]:
        """So many rows at a time: the first one's number, the resolved columns with NaN for a
        missing value, and the columns of `texts`."""
        sheet = self.sheet
        for k in sorted(texts & sheet.nested)[:1]:
            raise Fault(
                f"column {k + 1} ({sheet.names[k]!r}) holds lists, records or bytes that are "
                "not UTF-8. Leave it out with --drop."
            )
        sheet.keep_text(texts)
        typed, parsed, by_mark = [], [], dict[str, list[int]]()
        for k, notation in self.notations.items():
            if k in sheet.numeric:
                typed.append(k)
            elif notation in spelling.MARKS and all(form.is_plain for form in self.forms[k]):
                by_mark.setdefault(notation, []).append(k)
            else:
                parsed.append(k)
        values = [f"coalesce(c{k}::DOUBLE, 'NaN') AS n{k}" for k in typed]
        values += [f"c{k}::VARCHAR AS t{k}" for k in {*texts, *parsed}]
        values += [
            f"""[coalesce({_NUMBER_SQL[mark]}, 'NaN') FOR cell IN {_listed(group)}] AS "{mark}" """
            for mark, group in by_mark.items()
        ]
        for start, rows in sheet.stream(values, step):
            numbers = {k: rows[f"n{k}"] for k in typed}
            numbers |= {k: self._parsed(k, start, rows[f"t{k}"]) for k in parsed}
            for mark, group in by_mark.items():
                numbers |= dict(zip(group, rows[mark].reshape(-1, len(group)).T, strict=True))
            for k, column in numbers.items():
                for row in np.flatnonzero(np.isinf(column))[:1]:
                    raise sheet.fault(start + row, k, "is not a finite number.")
            numbers |= {k: numbers[k] / n for k, n in sheet.ticks.items() if k in numbers}
            yield start, numbers, {k: rows[f"t{k}"] for k in texts}

    def _parsed(self, k: int, start: int, texts: Texts) -> Array:
        values = np.empty(len(texts.cells))
        for code, cell in enumerate(texts.cells):
            try:
                values[code] = spelling.number(cell or "", self.notations[k])
            except (ValueError, OverflowError) as error:
                row, cause = int(np.argmax(texts.codes == code)), f"cannot be read: {error}."
                raise self.sheet.fault(start + row, k, f"{cause} {_ADVICE} --drop.") from None
        return values.take(texts.codes)


def _listed(columns: list[int]) -> str:
    return f"[{', '.join(f'c{k}' for k in columns)}]"
