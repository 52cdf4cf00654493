"""Checks on the arguments that problems, methods and backends are given."""

import math
import sys
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, least: int = 0) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")


def check_positive(name: str, value: Any, or_zero: bool = False) -> None:
    """None passes."""
    number: Any = value if isinstance(value, Real) else math.nan
    if value is not None and not (0 < number < math.inf or (or_zero and number == 0)):
        kind = "at least 0" if or_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {kind}, not {value!r}.")


def is_lazy(data: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)
