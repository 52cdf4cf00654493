"""How numbers, truth values and missing values are written in cells."""

import re
import unicodedata
from collections import Counter
from enum import Enum, auto

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
)
# Among numbers these can mean nothing else, but among words they may be a level.
_NO_NUMBER = {word.lower() for word in MISSING} | {"none", "nil", "missing", "n.a.", "-nan", "."}
_NO_NUMBER |= {"-", "--", "–", "—"}

_SPACES = " \u00a0\u202f\u2009"
PADDING = _SPACES + "\t\n\r"
SPACERS = _SPACES + "'’"  # between thousands, whichever the decimal mark


class Form(Enum):
    MISSING = auto()
    WHOLE = auto()  # 12
    POINT_OR_THOUSANDS = auto()  # 1.234
    COMMA_OR_THOUSANDS = auto()  # 1,234
    POINT = auto()  # 1.5 and 1,234.5
    COMMA = auto()  # 1,5 and 1.234,5
    TRUTH = auto()
    NEARLY = auto()  # $5, 12%, 3 kg, (4.5), inf
    TEXT = auto()


_EITHER = {Form.WHOLE, Form.POINT_OR_THOUSANDS, Form.COMMA_OR_THOUSANDS, Form.TRUTH}
READABLE = {".": _EITHER | {Form.POINT}, ",": _EITHER | {Form.COMMA}}
NUMBERS = READABLE["."] | READABLE[","]

_SIGN, _EXPONENT, _LEAD = "[-+−]?", "(?:[eE][-+−]?[0-9]+)?", "[1-9][0-9]{0,2}"


def _number(mark: str, thousands: str) -> str:
    # India groups in twos above the first thousand.
    whole = (
        f"(?:[0-9]+|{_LEAD}(?:[{thousands}{SPACERS}][0-9]{{2,3}})*[{thousands}{SPACERS}][0-9]{{3}})"
    )
    fraction = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)" if mark else whole
    return _SIGN + fraction + _EXPONENT


_MONEY, _DIGITS = "[$€£¥₹₩₽]", rf"[-+−]?[\d.,．]*\d[\d.,{SPACERS}]*"
# After a number, these make a date or a time, and are no unit.
_CALENDAR = (
    "(?i:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|march|april|june|july|august|am|pm)$"
)
_PATTERNS = {
    Form.WHOLE: _number("", ""),
    Form.POINT_OR_THOUSANDS: rf"{_SIGN}{_LEAD}\.[0-9]{{3}}",
    Form.COMMA_OR_THOUSANDS: rf"{_SIGN}{_LEAD},[0-9]{{3}}",
    Form.POINT: _number(".", ","),
    Form.COMMA: _number(",", "."),
    Form.TRUTH: "(?i:true|false)",
    Form.NEARLY: (
        rf"{_SIGN}(?i:inf|infinity)|\({_MONEY}?{_DIGITS}\)|{_SIGN}{_MONEY} ?{_DIGITS}"
        rf"|{_DIGITS}(?:[-%]|{_MONEY}|°\w?)"
        rf"|(?!0\d){_DIGITS}(?<=\s)(?!{_CALENDAR})[^\W\d][\w/]{{0,5}}"
        rf"|{_SIGN}\d+[.,]\d+[^\W\d]{{1,3}}"
    ),
}
_FORMS = re.compile("|".join(f"(?P<{kind.name}>{text})" for kind, text in _PATTERNS.items()))
_LONGEST_NUMBER = 400


def form(cell: str) -> Form:
    text = cell.strip(PADDING)
    if text.lower() in _NO_NUMBER:
        return Form.MISSING
    found = _FORMS.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    return Form[str(found.lastgroup)] if found else Form.TEXT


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
    numbers = forms.total() - forms[Form.MISSING] - forms[Form.TEXT]
    return numbers - forms[Form.TRUTH] >= forms[Form.TEXT]


def shown_mark(forms: Counter[Form]) -> str | None:
    """The decimal mark of most cells that can be read in one way only."""
    if forms[Form.POINT] == forms[Form.COMMA] == 0:
        return None
    return "." if forms[Form.POINT] >= forms[Form.COMMA] else ","
