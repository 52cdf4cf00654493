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
    return np.arange(-bool(model.objective.fit_intercept), width) % (width + 1)


def term_names(model: Any) -> list[str]:
    return model.encoding.column_names if model.encoding else model.names


def rows_of(model: Any, terms: Any) -> Array:
    """Each is the name of a term, or the name or the index of a coefficient."""
    terms = [terms] if isinstance(terms, str | Integral) else list(terms)
    rows = dict.fromkeys(row for term in terms for row in _rows(model, term))
    if not rows:
        raise ValueError(f"The terms {terms} have no coefficient.")
    return np.array(list(rows), np.intp)


def names_of(model: Any, rows: Array) -> list[str]:
    names, width = model.names, len(model.coef)
    return [INTERCEPT if row == width else names[row] for row in rows.tolist()]


def _rows(model: Any, term: Any) -> list[int]:
    width, encoding = len(model.coef), model.encoding
    if isinstance(term, Integral) and not isinstance(term, bool) and 0 <= int(term) < width:
        return [int(term)]
    if encoding and term in term_names(model):
        return np.flatnonzero(encoding.owners == term_names(model).index(term)).tolist()
    if term == INTERCEPT and model.objective.fit_intercept:
        return [width]
    if term in (names := model.names):
        return [names.index(term)]
    raise ValueError(f"The model has no term {term!r}. It has {listed(term_names(model))}.")
