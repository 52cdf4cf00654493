"""What a cell holds, and what a column's cells show of how to read them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from sagafit.io import amounts, dates

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
)
# Among numbers these can mean nothing else, but among words they may be a level.
_NO_NUMBER = {word.lower() for word in MISSING} | {"none", "nil", "missing", "n.a.", "-nan", "."}
_NO_NUMBER |= {"-", "--", "–", "—"}

_SPACES = " \u00a0\u202f\u2009"
PADDING = _SPACES + "\t\n\r"
SPACERS = _SPACES + "'’"  # between thousands, whichever the decimal mark


class Form(NamedTuple):
    """What sort of value a cell holds.

    Attributes:
        kind: A "code" is a whole number with a leading zero.
        notation: The decimal mark or the date order that the cell shows. It ends with "?" if the
            cell can be read in two ways, as `1,234` and `01/02/2026` can.
        is_plain: Whether DuckDB's cast reads it, but for separators.
    """

    kind: Literal["missing", "number", "code", "truth", "text"]
    notation: str = ""
    unit: str = ""
    is_plain: bool = True

    @property
    def is_number(self) -> bool:
        return self.kind not in ("missing", "text")


NOTHING, TEXT = Form("missing"), Form("text")
MARKS, ORDERS = (".", ","), ("dmy", "mdy", "ymd")

_SIGN, _EXPONENT, _LEAD = "[-+−]?", "(?:[eE][-+−]?[0-9]+)?", "[1-9][0-9]{0,2}"


def _number(mark: str, thousands: str) -> str:
    # India groups in twos above the first thousand.
    whole = (
        f"(?:[0-9]+|{_LEAD}(?:[{thousands}{SPACERS}][0-9]{{2,3}})*[{thousands}{SPACERS}][0-9]{{3}})"
    )
    fraction = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)" if mark else whole
    return _SIGN + fraction + _EXPONENT


_PATTERNS = {
    Form("code"): "0[0-9]+",
    Form("number"): _number("", "") + f"|{_SIGN}(?i:inf|infinity)",
    Form("number", ".?"): rf"{_SIGN}{_LEAD}\.[0-9]{{3}}",
    Form("number", ",?"): rf"{_SIGN}{_LEAD},[0-9]{{3}}",
    Form("number", "."): _number(".", ","),
    Form("number", ","): _number(",", "."),
    Form("truth", is_plain=False): "(?i:true|false)",
}
_FORMS, _NUMBER = list(_PATTERNS), re.compile("|".join(f"({one})" for one in _PATTERNS.values()))
_LONGEST_NUMBER = 400
_TO_PYTHON = {
    mark: str.maketrans(f"−{mark}", "-.", SPACERS + other) for mark, other in (".,", ",.")
}


def form(cell: str) -> Form:
    text = cell.strip(PADDING)
    if text.lower() in _NO_NUMBER:
        return NOTHING
    if len(text) > _LONGEST_NUMBER:
        return TEXT
    if found := _NUMBER.fullmatch(text):
        return _FORMS[(found.lastindex or 0) - 1]
    if not re.search(r"\d", text):
        return TEXT
    if (order := dates.date_order(text)) is not None:
        return Form("number", order, amounts.DATE, False)
    if dates.is_duration(text):
        return Form("number", "", amounts.DAYS, False)
    if (amount := amounts.amount(text)) and _NUMBER.fullmatch(amount.digits):
        return Form("number", form(amount.digits).notation, amount.unit, False)
    return TEXT


def number(cell: str, notation: str) -> float:
    """The value of a cell whose form is not text."""
    text = cell.strip(PADDING)
    if (word := text.lower()) in _NO_NUMBER:
        return math.nan
    if notation in ORDERS or dates.is_duration(text):
        return dates.days(text, notation)
    if word in ("true", "false"):
        return float(word == "true")
    sign, digits, _ = amounts.amount(text) or (1, text, "")
    return sign * float(digits.translate(_TO_PYTHON[notation]))


def cleaned(text: str) -> str:
    """Without padding, and with accents in the one form that they have on every system."""
    return unicodedata.normalize("NFC", text.strip())


def level(cell: str) -> str:
    """A cell as a category. pandas writes 7 as 7.0 once a column has a missing value."""
    text = cleaned(cell)
    if text.lower() in ("true", "false"):
        return text.lower()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def is_numeric(forms: Counter[Form]) -> bool:
    """Whether a column is meant as numbers. If so, its other cells are faults and not levels."""
    units = {one.unit for one in forms} - {""}
    are_words = len(units) > 1 and not any(map(amounts.is_known, units))  # 12 Main, 3 Elm
    kinds: Counter[str] = Counter()
    for one, count in forms.items():
        kinds["text" if are_words and one.unit else one.kind] += count
    if kinds["code"] and not any(one.notation or one.unit for one in forms):
        return False
    return kinds["number"] + kinds["code"] >= kinds["text"]


def usual_unit(forms: Counter[Form]) -> str:
    """That of most numbers. A currency counts even if most leave it out."""
    units: Counter[str] = Counter()
    for one, count in forms.items():
        units[one.unit] += count * one.is_number
    currencies = [unit for unit in units if amounts.is_currency(unit)]
    usual = max(sorted(units, reverse=True), key=units.__getitem__, default="")
    return usual or max(sorted(currencies), key=units.__getitem__, default="")


def notations_for(unit: str) -> tuple[str, ...]:
    return ORDERS if unit == amounts.DATE else MARKS


def shown_notation(forms: Counter[Form], unit: str) -> str | None:
    """That of most cells that can be read in one way only."""
    counts = {
        notation: sum(count for one, count in forms.items() if one.notation == notation)
        for notation in notations_for(unit)
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def only(notations: Iterable[str | None], unit: str) -> str | None:
    """The notation for this unit, if all agree."""
    found = [notation for notation in set(notations) if notation in notations_for(unit)]
    return found[0] if len(found) == 1 else None
