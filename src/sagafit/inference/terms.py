"""From the names of terms to rows of x, in which the intercept comes last, and back."""

from numbers import Integral
from typing import Any

import numpy as np

from sagafit.io.text import listed
from sagafit.jit import Array

INTERCEPT = "(intercept)"


def reported(model: Any) -> Array:
    """All the coefficients, with the intercept first."""
    width = len(model.coef)
    return np.arange(-_has_intercept(model), width) % (width + 1)


def term_names(model: Any) -> list[str]:
    return model.encoding.term_names if model.encoding else model.names


def rows_of(model: Any, terms: Any) -> Array:
    """Each is the name of a term, or the name or the index of a coefficient."""
    terms = [terms] if isinstance(terms, str | Integral) else list(terms)
    rows = dict.fromkeys(row for term in terms for row in _rows(model, term))
    if not rows:
        raise ValueError(f"The terms {terms} have no coefficient.")
    return np.array(list(rows), np.intp)


def names_of(model: Any, rows: Array) -> list[str]:
    width = len(model.coef)
    own = rows[rows < width].tolist()
    names = iter(model.encoding.names_of(own) if model.encoding else map("x{}".format, own))
    return [INTERCEPT if row == width else next(names) for row in rows.tolist()]


def references(model: Any, rows: Array) -> tuple[list[int], list[str]]:
    """Where the reference levels belong among these rows of x, and their names."""
    positions, names, encoding = [], [], model.encoding
    where = {row: k for k, row in enumerate(rows.tolist())}
    for term, start in zip(encoding.terms, encoding.starts, strict=False) if encoding else ():
        if term.levels is not None and term.references and term.width and start in where:
            positions.append(where[start] + term.order.tolist().index(-1))
            names.append(term.references[0])
    return positions, names


def _has_intercept(model: Any) -> bool:
    """Cox's baseline hazard takes its place."""
    return bool(model.objective.fit_intercept) and model.objective.loss.name != "cox"


def _rows(model: Any, term: Any) -> list[int]:
    width, encoding = len(model.coef), model.encoding
    if isinstance(term, Integral) and not isinstance(term, bool) and 0 <= int(term) < width:
        return [int(term)]
    if encoding and isinstance(term, str) and (k := encoding.term_of(term)) is not None:
        return list(range(encoding.starts[k], encoding.starts[k + 1]))
    if term == INTERCEPT and _has_intercept(model):
        return [width]
    if term in (names := model.names):
        return [names.index(term)]
    raise ValueError(f"The model has no term {term!r}. It has {listed(term_names(model))}.")
