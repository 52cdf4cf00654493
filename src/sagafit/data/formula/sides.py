"""What a formula says beyond its terms: the target, and whether there is an intercept."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.data import frames
from sagafit.data.blocks import computed, map_rows
from sagafit.data.formula.expressions import Node
from sagafit.data.formula.parsing import check_columns, columns_of, parsed
from sagafit.data.formula.transforms import side_by_side
from sagafit.data.objective import Objective
from sagafit.data.survival import Survival
from sagafit.data.table import Categories, as_days
from sagafit.jit import Array
from sagafit.theory.arguments import is_lazy


def with_intercept(objective: Objective) -> Objective:
    """None if the formula takes it out. Cox's baseline hazard stays whatever it says."""
    kept = parsed(str(objective.formula)).intercept or objective.loss.name == "cox"
    return objective if kept else replace(objective, fit_intercept=False)


def target_nodes(formula: str) -> tuple[Node, ...]:
    nodes = parsed(formula).targets
    return nodes[0].arguments if len(nodes) == 1 and nodes[0].function is side_by_side else nodes


def target(formula: str, X: Any, y: Any) -> Any:
    """The left-hand side, if there is one. A y that is given as well must be the same."""
    nodes = target_nodes(formula)
    if not (nodes and frames.is_tabular(X)) or isinstance(y, Survival):
        return y
    X = frames.opened(X)
    names, read = frames.names(X), list(columns_of(nodes))
    plain = all(node.column is not None for node in nodes)
    if y is not None and plain and not set(read) <= set(names):
        return y
    check_columns(read, names)
    if plain and len(nodes) == 1:
        found = X[frames.labels(X)[names.index(read[0])]]
    elif plain:
        found = frames.select(X, read)
    elif is_lazy(X):
        empty = np.empty((0, len(nodes)) if len(nodes) > 1 else 0)
        found = map_rows(functools.partial(_computed, nodes), X, None, empty)
    else:
        found = _computed(nodes, X)
    if y is not None and not _same(*computed(found, y)):
        text = " + ".join(node.text for node in nodes)
        raise ValueError(f"y differs from the formula's left-hand side, {text}. Give only one.")
    return found if y is None else y


def _computed(nodes: tuple[Node, ...], X: Any, offset: None = None) -> Array:
    given = frames.as_table(X, list(columns_of(nodes)))
    table = {k: own if isinstance(own, Categories) else as_days(own) for k, own in given.items()}
    columns = []
    for node in nodes:
        if any(inner.learns for inner in node.walk()):
            raise ValueError(f"{node.text} learns from the data, so it cannot be a target.")
        values = node.values(table, {})
        for own in (table[name] for name in node.columns):
            if isinstance(own, Categories) and (own.codes < 0).any():
                raise ValueError(f"The target {node.text} has missing values.")
        if isinstance(values, Categories):
            values = np.array([*values.levels, None], object)[values.codes]
        columns.append(values)
    return np.column_stack(columns) if len(columns) > 1 else columns[0]


def _same(found: Any, y: Any) -> bool:
    found, y = np.asarray(found), np.column_stack(y) if isinstance(y, tuple) else np.asarray(y)
    if found.size != y.size:
        return False
    if found.dtype.kind in "fiub" and y.dtype.kind in "fiub":
        return np.allclose(found.ravel(), y.ravel(), 1e-6, 0, equal_nan=True)
    return np.array_equal(found.ravel(), y.ravel())
