"""Reads data frames. pandas and polars are imported only by the caller who made one."""

from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from sagafit.data.table import Categories, Table, time_of
from sagafit.jit import Array


def is_tabular(X: Any) -> bool:
    return type(X) is dict or hasattr(X, "columns")  # SciPy's DOK derives from dict


def opened(X: Any) -> Any:
    """A table as it is, and any frame as a pandas or polars one."""
    if isinstance(X, dict) or _is_pandas(X):
        return X
    import narwhals

    frame = narwhals.from_native(X, eager_only=True)
    return frame.to_native() if frame.implementation.is_polars() else frame.to_pandas()


def labels(X: Any) -> list[Any]:
    return list(X) if isinstance(X, dict) else X.columns.tolist() if _is_pandas(X) else X.columns


def names(X: Any) -> list[str]:
    return as_names(labels(X))


def as_names(labels: list[Any]) -> list[str]:
    found = list(map(str, labels))
    if len(set(found)) < len(found):
        raise ValueError(f"X has several columns named {Counter(found).most_common(1)[0][0]!r}.")
    return found


def select(X: Any, wanted: list[str]) -> Any:
    """These columns, in this order."""
    if names(X) == wanted:
        return X
    places = _places(X, wanted)
    if _is_pandas(X):
        return X.iloc[:, list(places.values())]
    return {label: X[label] for label in places} if isinstance(X, dict) else X[list(places)]


def _places(X: Any, wanted: list[str]) -> dict[Any, int]:
    """Each one's label, and its position."""
    found = labels(X)
    place_of = {name: k for k, name in enumerate(as_names(found))}
    if absent := [name for name in wanted if name not in place_of]:
        raise ValueError(
            f"X lacks {len(absent)} column(s) of the model: {', '.join(map(repr, absent[:10]))}."
        )
    return {found[place_of[name]]: place_of[name] for name in wanted}


def is_matrix(X: Any) -> bool:
    """Whether it is a frame of numbers alone, which converts as a whole."""
    return not isinstance(X, dict) and all(map(_is_number, _dtypes(X)))


def numbers(X: Any) -> Any:
    """Such a frame, or else None. It is copied only if it must be, and stays sparse if it is."""
    if isinstance(X, dict) or not all(map(_is_number, dtypes := _dtypes(X))):
        return None
    if not _is_pandas(X):
        array = X.to_numpy()
    elif all(isinstance(dtype, np.dtype) for dtype in dtypes):
        array = X.to_numpy(np.result_type(np.bool_, *dtypes))
    else:
        return X  # scikit-learn knows pandas' sparse and nullable types
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _dtypes(X: Any) -> set[Any]:
    return set(X.dtypes.values if _is_pandas(X) else X.dtypes)


def _is_number(dtype: Any) -> bool:
    return (
        dtype.kind in "biuf" if hasattr(dtype, "kind") else dtype.is_float() or dtype.is_integer()
    )


def as_table(X: Any, wanted: list[str] | None = None) -> Table:
    """All columns, or those that are wanted. That is quicker than to `select` them first."""
    read = _given if isinstance(X, dict) else _from_pandas if _is_pandas(X) else _from_polars
    wanted = names(X) if wanted is None else wanted
    pairs = zip(wanted, _places(X, wanted), strict=True)
    return {name: read(name, X[label]) for name, label in pairs}


def _is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc")


def _given(name: str, column: Any) -> Array | Categories:
    if isinstance(column, Categories):
        return column
    column = np.asarray(column)
    return column if time_of(column) else column.astype(np.float64, copy=False)


def _from_pandas(name: str, column: Any) -> Array | Categories:
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.name.startswith(("datetime64", "timedelta64")):
        return column.to_numpy(f"{column.dtype.kind}8[us]")  # in UTC
    if column.dtype.name == "category":
        declared = column.dtype.categories
        is_simple = declared.inferred_type in ("string", "integer")
        levels = list(map(str if is_simple else level_of, declared.tolist()))
        if not is_simple and len(set(levels)) < len(levels):
            raise ValueError(f"Column {name!r} has two categories that read the same as text.")
        return Categories(column.array.codes, levels)
    try:
        codes, uniques = column.factorize()
    except TypeError:
        raise _unreadable(name, "lists or other containers") from None
    values = uniques.tolist()
    if all(isinstance(value, str) for value in values):
        return _in_order(codes, np.arange(len(values)), values)._replace(is_text=True)
    if all(isinstance(value, Real | Decimal | np.bool_) for value in values):
        return np.array([*values, np.nan], np.float64)[codes]
    if all(isinstance(value, date) for value in values):
        return np.array([*map(_in_utc, values), None], "M8[us]")[codes]
    if all(isinstance(value, time | timedelta) for value in values):
        return np.array([*map(_since_midnight, values), None], "m8[us]")[codes]
    raise _unreadable(name, " and ".join(sorted({type(value).__name__ for value in values})))


def _in_utc(day: date) -> date:
    if isinstance(day, datetime) and day.tzinfo:
        return day.astimezone(UTC).replace(tzinfo=None)
    return day


def _since_midnight(value: time | timedelta) -> timedelta:
    if isinstance(value, timedelta):
        return value
    return (
        datetime.combine(date.min, value, None) - datetime.min - (value.utcoffset() or timedelta())
    )


def _from_polars(name: str, column: Any) -> Array | Categories:
    import polars

    dtype = column.dtype
    if dtype.is_numeric() or dtype in (polars.Boolean, polars.Null):
        return column.cast(polars.Float64).to_numpy()
    if dtype.is_temporal():
        return (
            column.to_numpy() if dtype != polars.Time else column.cast(polars.Duration).to_numpy()
        )
    if dtype == polars.String:
        column = column.cast(polars.Enum(column.unique().drop_nulls().sort()))
    elif dtype not in (polars.Categorical, polars.Enum):
        raise _unreadable(name, dtype)
    codes = column.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    if column.dtype == polars.Enum:
        return Categories(codes, column.dtype.categories.to_list(), dtype == polars.String)
    # A Categorical's codes are shared with other columns.
    used = column.unique().drop_nulls()
    return _in_order(codes, used.to_physical().to_numpy(), used.to_list())


def _in_order(codes: Array, used: Array, levels: list[str]) -> Categories:
    """With sorted levels, from those that have the `used` codes."""
    order = sorted(range(len(levels)), key=levels.__getitem__)
    ranks = np.full(int(used.max(initial=0)) + 2, -1, np.int32)
    ranks[used[order]] = np.arange(len(levels))
    return Categories(ranks.take(codes), [levels[k] for k in order])


def level_of(value: Any) -> str:
    """pandas turns whole numbers into floats beside a missing value. They stay the same level."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _unreadable(name: str, kind: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {kind}, but must hold one of numbers, text, dates, durations or "
        "categories."
    )
