"""Named columns, whether they came from a data frame or from a file."""

from typing import NamedTuple, TypeAlias

from sagafit.jit import Array


class Categories(NamedTuple):
    """Each row's index among the levels, or −1 where its value is missing."""

    codes: Array
    levels: list[str]


Table: TypeAlias = dict[str, Array | Categories]
"""A numeric column is a float array, with NaN where its value is missing."""
