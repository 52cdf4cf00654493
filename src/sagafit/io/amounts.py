"""Numbers with a currency, a unit or an accountant's sign, such as `(R$ 120)` and `120kg`."""

import re
from typing import NamedTuple

from sagafit.io.dates import MONTH

DATE, DAYS = "calendar date", "day"
TIMES = {DATE: "date", DAYS: "duration"}  # what an encoding calls the columns with these units

_CURRENCY = (
    r"[A-Z]{0,3}[$¢-¥฿\u20a0-\u20c0]|[kK]r\.?|Rs\.?|S?Fr\.|Rp|zł|Kč|Ft|S/\.?|RM?(?= )|[円元원]"
    "|AED|ARS|AUD|BDT|BGN|BHD|BRL|BTC|CAD|CHF|CLP|CNY|COP|CZK|DKK|DZD|EGP|ETB|EUR|GBP|GHS|HKD|HUF"
    "|IDR|ILS|INR|ISK|JOD|JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NPR|NZD|OMR|PEN|PHP|PKR|PLN"
    "|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TND|TRY|TWD|TZS|UAH|UGX|USD|UYU|VND|XAF|XOF|ZAR"
    "|AFN|AMD|AOA|AZN|BAM|BYN|BWP|CRC|DOP|FJD|GEL|GTQ|HNL|HRK|IQD|IRR|JMD|KHR|LBP|MDL|MMK|MNT|MUR"
    "|MZN|NAD|PYG|RWF|TTD|UZS|VES|XCD|XPF|ZMW|[KTU]Sh"
)
_MAGNITUDE = "[%‰kKmMB]|[bm]n|Mio|(?i:thousand|[mb]illion|lakh|crore)"
_MEASURE = (
    r"[kcmµμn]?[gmsl][²³23]?|m?L|[kMG]?(?:Wh?|V|Hz|Pa|J)|[kKMGT]i?B|K[GM]|°\w?|[ht]|lb|oz|ft|in|mi"
    r"|mph|hr|min|sec|hour|day|week|month|mo|yr|year|(?:sq|cu|fl)\.? (?:ft|m|km|mi|in|oz)"
)
_KNOWN = (
    f"{_CURRENCY}|{_MAGNITUDE}|{_MEASURE}|(?:{_CURRENCY}|{_MEASURE})?/(?:{_MEASURE})|years? old"
)
# Letters that touch the digits are more often a code, as in 12A, 4WD and 2nd.
_WORD = rf"(?!(?i:{MONTH}|st|nd|rd|th)$)(?:(?<= )[^\W\d]|[a-z][^\W\d])[\w/.]{{0,11}}"
_DIGITS = r"(?!0\d)[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?(?:[eE][-+]?[0-9]+)?"
_AMOUNT = re.compile(
    rf"([-+( ]*+)({_CURRENCY})?([-+( ]*+)({_DIGITS})(?:[.,][-–]+)?"
    rf"([) ]*+)({_KNOWN}|{_WORD})?([-) ]*)"
)
# Full-width digits, other spaces, and marks that copying and fixed-width exports leave unseen.
_PLAIN = str.maketrans(
    "０１２３４５６７８９．，－−\u00a0\u202f\u2009",
    "0123456789.,--   ",
    "\0\u200b\u200e\u200f\u202a\u202c",
)
_SYNONYMS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}


class Amount(NamedTuple):
    sign: int
    digits: str
    unit: str


def amount(text: str) -> Amount | None:
    if not (found := _AMOUNT.fullmatch(text.translate(_PLAIN))):
        return None
    signs = "".join(found.group(1, 3, 5, 7)).replace(" ", "")
    if signs not in ("", "+", "-", "()"):
        return None
    words = (re.sub("(?<=[a-z]{2})s$", "", word) for word in found.group(2, 6) if word)
    unit = " ".join(dict.fromkeys(_SYNONYMS.get(word, word) for word in words))
    return Amount(1 if signs in ("", "+") else -1, found[4], unit)


def is_known(unit: str) -> bool:
    return unit == DATE or bool(re.match(f"(?:{_KNOWN})( |$)", unit))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def is_optional(unit: str) -> bool:
    """Whether a bare number means the same. Beside `12%` or `5k` it may not."""
    return unit not in (DATE, DAYS) and not re.fullmatch(_MAGNITUDE, unit.rpartition(" ")[2])
