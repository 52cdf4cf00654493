"""Dates, times and durations in cells, as days. A date counts from the start of 1970, in UTC."""

import contextlib
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTHS = {name[:3]: number for number, name in enumerate(MONTH.split("|"), 1)}
_DAY, _NAME = r"(\d\d?)(?:st|nd|rd|th|\.)?", rf"({MONTH})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?P<hour>\d+)(?=:| ?[ap]\.?m)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
    r" ?(?P<zone>z|[a-z]{3,4}|[a-z]+/[a-z_/]+)??"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?: [a-z]{3,4})?)?"
)
# Each with the order of its fields, where the pattern alone shows it.
_DATES = [
    (order, re.compile(rf"{pattern}(?:(?:t|:|,? +| at ){_CLOCK})?", re.IGNORECASE))
    for order, pattern in [
        ("ymd", r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[.日일]?"),
        ("", r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})"),
        ("", r"(\d\d?)/(\d\d?)/(\d\d)"),
        ("", r"(\d\d)[-.](\d\d)[-.](\d\d)"),
        ("ymd", r"(\d{4})(\d\d)(\d\d)(?=t)"),
        ("ymd", rf"(\d{{4}})[- /]{_NAME}[- /]{_DAY}"),
        ("dmy", rf"{_WEEKDAY}{_DAY}[- /]?{_NAME},?[- /]?(\d{{4}}|\d\d)"),
        ("mdy", rf"{_WEEKDAY}{_NAME}[- /]{_DAY},?[- /](\d{{4}})"),
        ("ym", r"((?:19|20)\d\d)[-/](0[1-9]|1[0-2])"),
        ("my", r"(0?[1-9]|1[0-2])/((?:19|20)\d\d)"),
        ("my", rf"{_NAME}[- ](\d{{4}})"),
        ("yq", r"((?:19|20)\d\d)[- ]?q([1-4])"),
        ("qy", r"q([1-4])[- /]((?:19|20)\d\d)"),
    ]
]
_DURATION = re.compile(rf"(?:(?P<days>-?\d+) days?,? \+?)?(?P<minus>-)?{_CLOCK}", re.IGNORECASE)
_YEAR_LAST = re.compile(r"( \d\d:\d\d:\d\d(?: \S+)?)( \d{4})$")  # as the `date` command writes
_EPOCH, _ONE_DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(1)


def date_order(text: str) -> str | None:
    """The order that a date shows, "?" if it could have two, and "" if it needs none."""
    if not (date := _date(text)):
        return None
    order, found = date
    if order:
        return ""
    first, second = int(found[1]), int(found[2])
    if min(first, second) > 12 or second > 31 or not second:
        return None
    if second > 12:
        return "mdy"
    if len(found[3]) == 2 and "." not in text[:3]:  # the year could come first, too
        return "?"
    return "dmy" if first > 12 else "" if first == second else "?"


def is_duration(text: str) -> bool:
    """A time of day is the time since midnight."""
    found = _DURATION.fullmatch(text)
    return found is not None and not (found["sign"] and not found["second"])  # 9:00-17:00


def days(text: str, order: str) -> float:
    """Of a date or a duration. A ValueError says what is wrong with it."""
    with contextlib.suppress(ValueError):  # the usual spelling, ten times as fast
        moment = datetime.fromisoformat(text)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _ONE_DAY
    if found := _DURATION.fullmatch(text):
        time = _time(found) - _offset(found, _EPOCH)
        return int(found["days"] or 0) + (-time if found["minus"] else time) / _ONE_DAY
    if not (date := _date(text)):
        raise ValueError("it is no date")
    found = date[1]
    fields = dict(zip(date[0] or order, found.groups(), strict=False))
    name = fields.get("m") or str(3 * int(fields["q"]) - 2)
    month = _MONTHS.get(name[:3].lower()) or int(name)
    moment = datetime(_year(fields["y"]), month, int(fields.get("d", 1)), tzinfo=UTC) + _time(found)
    return (moment - _EPOCH - _offset(found, moment)) / _ONE_DAY


def _date(text: str) -> tuple[str, re.Match[str]] | None:
    text = _YEAR_LAST.sub(r"\2\1", text).replace("  ", " ").removesuffix(" Uhr")
    return next(((order, found) for order, one in _DATES if (found := one.fullmatch(text))), None)


def _year(digits: str) -> int:
    if len(digits) == 4:
        return int(digits)
    if 40 <= int(digits) < 69:
        raise ValueError("its year could be in either century")
    return int(digits) + (2000 if int(digits) < 40 else 1900)


def _time(found: re.Match[str]) -> timedelta:
    hour, minute = int(found["hour"] or 0), int(found["minute"] or 0)
    second = float((found["second"] or "0").replace(",", "."))
    if minute > 59 or second >= 61 or hour > (12 if found["half"] else 10**7):
        raise ValueError("its time is out of range")
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _offset(found: re.Match[str], local: datetime) -> timedelta:
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        return -offset if found["sign"] == "-" else offset
    zone = found["zone"] or "Z"
    if zone.upper() in ("Z", "UTC", "GMT"):
        return timedelta()
    with contextlib.suppress(KeyError, OSError):
        if "/" in zone:  # an abbreviation such as CST or IST stands for several
            return ZoneInfo(zone).utcoffset(local) or timedelta()
    raise ValueError(f"the time zone {zone} is unclear, so write an offset such as +01:00")
