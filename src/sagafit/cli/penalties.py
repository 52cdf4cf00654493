"""The options that set `monotone` and `l2_matrix`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from sagafit.io.schema import Schema


def by_column(options: Namespace, spec: Any) -> dict[str, Any]:
    """The fields of an `Objective`. `spec` is a table's schema, or a LIBSVM file's first index."""
    orders = _settings("--smooth", options.smooth, int, spec)
    matrices = _settings("--l2-matrix", options.l2_matrix, _matrix, spec)
    if both := orders.keys() & matrices.keys():
        raise ValueError(f"Column {both.pop()!r} is in both --smooth and --l2-matrix.")
    monotone: dict[Any, int] = {}
    for key, order in _settings("--monotone", options.monotone, _order, spec).items():
        listed = isinstance(order, list)
        monotone |= {tuple(f"{key}={level}" for level in order): 1} if listed else {key: order}
    return {"monotone": monotone or None, "l2_matrix": orders | matrices or None}


def _settings(option: str, given: list[str], read: Callable[[str], Any], spec: Any) -> Any:
    found = {}
    for text in given:
        column, _, value = text.rpartition("=")
        if not column:
            raise ValueError(f"{option} takes a column, = and a value, not {text!r}.")
        try:
            found[_key(column, spec)] = read(value)
        except ValueError as error:
            raise ValueError(f"{option} cannot read {text!r}: {error}") from None
    return found


def _key(column: str, spec: Any) -> Any:
    return spec.name_of(column) if isinstance(spec, Schema) else int(column) - spec


def _order(text: str) -> Any:
    """Levels from the lowest effect to the highest, or a sign."""
    return text.split(",") if "," in text else int(text)


def _matrix(path: str) -> Any:
    return np.loadtxt(path, delimiter=",", ndmin=2)
