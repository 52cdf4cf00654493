"""Reads the settings that tie coefficients together: `l2_matrix` and `monotone`.

Among their coefficients, −1 stands for one that was dropped and so is zero, like a reference.
"""

import math
import re
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.data.encoding import Encoding
from sagafit.data.per_column import Layout, is_group, is_mapping
from sagafit.jit import Array
from sagafit.penalties.matrix import checked

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def matrices(layout: Layout, setting: Any) -> list[tuple[Array, Any]]:
    """Some coefficients, and their checked matrix or diagonal."""
    if not is_mapping(setting) or hasattr(setting, "iloc"):
        return [_matrix("l2_matrix", np.arange(layout.width), setting)]
    found = []
    for key, Q in setting.items():
        name, by_order = f"l2_matrix[{key!r}]", isinstance(Q, Integral)
        places = _in_order(layout, "l2_matrix", key, by_order)
        found.append(_differences(name, places, Q) if by_order else _matrix(name, places, Q))
    places = np.concatenate([[], *(own[own >= 0] for own, _ in found)])
    if len(np.unique(places)) < len(places):
        raise ValueError("l2_matrix has a column in two matrices, or twice in one.")
    return found


def chains(layout: Layout, setting: Any) -> list[Array]:
    """Coefficients that must not fall. A number's rises from zero."""
    found = []
    for key, direction in _directions(layout, setting).items():
        chain, term = _in_order(layout, "monotone", key, True), _term(layout, key)
        if term and not term.ordered:
            raise ValueError(
                f"monotone cannot apply to {term.name!r}: coefficients in order would not make it "
                "monotone. Use levels, bins or bs()."
            )
        if len(chain) == 1 and not (term and term.levels):
            chain = np.append(-1, chain)
        found += [chain[:: int(direction)]] * (len(chain) > 1)
    return found


def warn_of_sorting(encoding: Encoding, setting: Any, texts: set[str]) -> None:
    """These columns of text have only the alphabet's order, which may not be the one meant."""
    layout = Layout(len(encoding.owners), encoding)
    for key in _directions(layout, setting):
        term = _term(layout, key)
        levels = _levels(term)
        is_text = any(_term(layout, name) is term for name in texts)
        if is_text and len(levels) > 1 and levels == sorted(levels) and not _are_numbers(levels):
            warnings.warn(
                f"{term.name!r} is text, so monotone takes its levels in alphabetical order: "
                f"{', '.join(map(repr, levels[:6]))}{', ...' * (len(levels) > 6)}. To choose the "
                "order, make the column categorical.",
                stacklevel=2,
            )


def _directions(layout: Layout, setting: Any) -> dict[Any, Any]:
    if not is_mapping(setting):
        if (shape := np.shape(setting)) != (layout.columns,):
            raise ValueError(f"monotone has shape {shape}, but X has {layout.columns} column(s).")
        setting = dict(enumerate(setting))
    for key, sign in setting.items():
        if not (isinstance(sign, Real) and sign in (-1, 0, 1)):
            raise ValueError(
                f"monotone must be 1 (rising), -1 (falling) or 0, but is {sign!r} for {key!r}."
            )
        if not sign:
            _in_order(layout, "monotone", key, False)  # a wrong name is still an error
    return {key: sign for key, sign in setting.items() if sign}


def _in_order(layout: Layout, name: str, key: Any, by_value: bool) -> Array:
    """The coefficients of a term, or of several. `by_value` undoes the order 1, 10, 2 of text."""
    if is_group(key):
        parts = (_in_order(layout, name, own, by_value) for own in key)
        return np.concatenate([np.empty(0, int), *parts])
    term, terms = _term(layout, key), layout.encoding.terms if layout.encoding else []
    if not term:
        dropped = any(key in own.references for own in terms)
        return np.array([-1] if dropped else layout.places(name, key), int)
    order, levels = np.array(term.order, int), _levels(term)
    if by_value and levels and levels == sorted(levels) and _are_numbers(levels):
        order = order[np.argsort(list(map(float, levels)), kind="stable")]
    return np.where(order < 0, -1, order + layout.places(name, key).start)


def _term(layout: Layout, key: Any) -> Any:
    k = None if is_group(key) else layout.column_of(key)
    return layout.encoding.terms[k] if layout.encoding and k is not None else None


def _levels(term: Any) -> list[str]:
    return [level for level in (term and term.levels) or [] if level is not None]


def _are_numbers(levels: list[str]) -> bool:
    return all(map(_NUMBER.fullmatch, levels))


def _matrix(name: str, places: Array, given: Any) -> tuple[Array, Any]:
    """A dropped coefficient may have a row in it, or not."""
    if hasattr(given, "iloc"):
        raise ValueError(f"{name} is read by position, not by label, so pass its .to_numpy().")
    shape = np.shape(given)
    if shape[:1] == (np.count_nonzero(places >= 0),):
        places = places[places >= 0]
    if not len(places) or shape not in ((len(places),), (len(places),) * 2):
        raise ValueError(f"{name} has shape {shape}, but is for {len(places)} coefficient(s).")
    return places, checked(name, given)


def _differences(name: str, places: Array, order: int) -> tuple[Array, Any]:
    """DᵀD, where D takes differences of this order between neighbours."""
    size = len(places)
    if not 0 < order < min(size, 10):
        raise ValueError(
            f"{name} is {order}, but an order of differences must be from 1 to 9, and below the "
            f"number of coefficients, {size}."
        )
    signed = [(-1.0) ** k * math.comb(order, k) for k in range(order + 1)]
    bands = np.zeros((2 * order + 1, size))
    for i, j in np.ndindex(order + 1, order + 1):
        bands[order + j - i, j : j + size - order] += signed[i] * signed[j]
    offsets = np.arange(-order, order + 1)
    return places, scipy.sparse.dia_array((bands, offsets), (size, size)).tocsr()
