"""Checks the times, events and strata of Cox's model."""

from typing import Any, NamedTuple

import numpy as np

from sagafit.data import frames
from sagafit.data.blocks import computed
from sagafit.data.named import names_in
from sagafit.data.table import Categories, as_days
from sagafit.jit import Array
from sagafit.losses.cox import EVENT, START, STOP, STRATUM
from sagafit.theory.arguments import is_lazy

_FORMS = "y must have the columns (time, event) or (start, stop, event)"
ON_DASK = (
    "Cox's model cannot be fitted on Dask: each risk set holds rows of every shard, so a pass is "
    "no sum over shards. Bring the data into memory with .compute()."
)


class Survival(NamedTuple):
    """Checked targets."""

    table: Array  # (start, stop, event, stratum) for each row
    strata: Array | None = None  # the labels that the strata's numbers stand for, in order
    columns: list[str] | None = None  # of X, that the strata were read from


def outcome(X: Any, y: Any, strata: Any) -> tuple[Any, Survival]:
    """X without any columns that are named as the strata, and the checked targets."""
    *times, event = _columns(computed(y)[0])
    table = np.zeros((len(event), 4))
    table[:, START], table[:, STOP] = times[0] if len(times) > 1 else -np.inf, times[-1]
    table[:, EVENT] = event
    for column in times:
        _require(np.isfinite(column), "A time must be a finite number, but y has", column)
    _require(event == event.astype(bool), "An event must be 1, or 0 if censored, but y has", event)
    if len(times) > 1 and not (ordered := times[0] < times[1]).all():
        row = int(ordered.argmin())
        raise ValueError(
            f"A stop must come after its start, but row {row} starts at {times[0][row]:g} and "
            f"stops at {times[1][row]:g}."
        )
    if strata is None:
        return X, Survival(table)
    levels, table[:, STRATUM] = labelled(X, strata, len(table))
    if names := _named(X, strata):
        X = frames.opened(X)
        X = frames.select(X, [name for name in frames.names(X) if name not in names])
    return X, Survival(table, levels, names or None)


def labelled(X: Any, strata: Any, n: int) -> tuple[Array, Array]:
    """The strata's labels in order, and each row's index among them.

    Several columns make a stratum of each combination, whose label joins theirs with commas.
    """
    if names := _named(X, strata):
        strata = frames.select(frames.opened(X), names)
    if hasattr(strata, "to_frame"):
        strata = strata.to_frame()
    if frames.is_tabular(strata):
        strata = frames.opened(strata.compute() if is_lazy(strata) else strata)
        columns = list(frames.as_table(strata).values())
        for k, label in enumerate([] if isinstance(strata, dict) else frames.labels(strata)):
            whole = strata[label].to_numpy()  # as floats, long identifiers would run together
            columns[k] = (
                whole
                if whole.dtype.kind in "iu" and type(columns[k]) is not Categories
                else columns[k]
            )
    else:
        columns = list(np.atleast_2d(np.asarray(computed(strata)[0]).T))
    (levels, codes), *others = (_coded(column, n) for column in columns)
    for more, own in others:
        pairs, codes = np.unique(codes * len(more) + own, return_inverse=True)
        left, right = as_text(levels)[pairs // len(more)], as_text(more)[pairs % len(more)]
        levels = np.char.add(np.char.add(left, ", "), right)
    return levels, codes


def as_text(levels: Array) -> Array:
    return (
        levels if levels.dtype.kind == "U" else np.array([*map(frames.level_of, levels.tolist())])
    )


def baseline_of(data: Any, problem: Any, x: Array) -> dict[str, Any] | None:
    """What a model keeps to give survival curves. None for any other model than Cox's."""
    if not problem.coupled:
        return None
    given = data.block.survival
    found = problem.baseline(x, data.whole[0].total_weight)
    return found | {"levels": given.strata, "columns": given.columns}


def _named(X: Any, strata: Any) -> list[str]:
    """The columns that are the strata. A list of texts that are not X's columns holds labels."""
    known = frames.names(frames.opened(X)) if frames.is_tabular(X) else []
    if isinstance(strata, str) and strata not in known:
        raise ValueError(f"strata is the column {strata!r}, but X is no data frame that has it.")
    return names if set(names := names_in(strata)) <= set(known) else []


def _coded(column: Any, n: int) -> tuple[Array, Array]:
    if isinstance(column, Categories):
        used, codes = np.unique(column.codes, return_inverse=True)
        levels, missing = np.array([*column.levels, ""])[used], column.codes < 0
    else:
        column = as_days(column)
        missing = column != column
        if column.dtype == object:
            missing |= np.array([label is None for label in column], bool)
            column = as_text(column)
        levels, codes = np.unique(column, return_inverse=True)
    if codes.shape != (n,):
        raise ValueError(f"strata needs a label for each of {n} rows, but has {len(codes)}.")
    if missing.any():
        raise ValueError(f"strata has a missing value in row {missing.argmax()}.")
    return levels, codes


def _columns(y: Any) -> list[Array]:
    """Dates and durations become days."""
    if y is None:
        raise ValueError(
            f"This estimator requires y to be passed, but the target y is None. {_FORMS}."
        )
    if frames.is_tabular(y):
        y = frames.opened(y)
        array = frames.numbers(y)
        y = array if type(array) is np.ndarray else tuple(frames.as_table(y).values())
    elif names := getattr(getattr(y, "dtype", None), "names", None):
        # scikit-survival's arrays have the event first.
        y = tuple(y[name] for name in sorted(names, key=lambda name: y.dtype[name].kind == "b"))
    if not isinstance(y, tuple):
        y = np.asarray(y)
        if y.ndim != 2 or y.shape[1] not in (2, 3):
            raise ValueError(f"{_FORMS}, but its shape is {y.shape}.")
        y = y.T
    if len(y) not in (2, 3):
        raise ValueError(f"{_FORMS}, but it has {len(y)}.")
    try:
        columns = [as_days(np.asarray(column)).astype(np.float64, copy=False) for column in y]
    except (TypeError, ValueError):
        raise ValueError(f"{_FORMS}, as numbers, dates or durations, but it holds text.") from None
    if any(column.shape != (len(columns[0]),) for column in columns):
        raise ValueError(f"{_FORMS}, but they differ in length.")
    return columns


def _require(legal: Array, rule: str, values: Array) -> None:
    if len(legal) and not legal[row := int(legal.argmin())]:
        raise ValueError(f"{rule} {values[row]:g} in row {row}.")
