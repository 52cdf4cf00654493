"""Named columns, whether they came from a data frame or from a file."""

from typing import NamedTuple, TypeAlias

import numpy as np

from sagafit.jit import Array


class Categories(NamedTuple):
    """Each row's index among the levels, or −1 where its value is missing."""

    codes: Array
    levels: list[str]
    is_text: bool = False  # as opposed to declared categories; only text can be an identifier


Table: TypeAlias = dict[str, Array | Categories]
"""A numeric column holds floats, datetime64 in UTC or timedelta64. NaN or NaT is missing."""

_ORIGINS = {"date": np.datetime64(0, "us"), "duration": np.timedelta64(0, "us")}


def time_of(column: Array) -> str | None:
    """Whether it holds dates or durations."""
    return {"M": "date", "m": "duration"}.get(column.dtype.kind)


def as_days(column: Array) -> Array:
    """Dates count from the start of 1970. Numbers stay as they are."""
    time = time_of(column)
    return (column - _ORIGINS[time]) / np.timedelta64(1, "D") if time else column


def as_times(days: Array, time: str) -> Array:
    return _ORIGINS[time] + np.rint(days * 86_400e6).astype("m8[us]")
