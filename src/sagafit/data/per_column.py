"""Spreads the user's settings for columns over the coefficients."""

import functools
import math
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import dia_array, issparse

from sagafit.data.encoding import Encoding
from sagafit.jit import Array
from sagafit.penalties.matrix import checked

BY_COLUMN = (
    *("penalty_factor", "lower_bounds", "upper_bounds"),
    *("feature_groups", "l2_matrix", "monotone"),
)


@dataclass
class Layout:
    """A setting for a categorical column holds for all of its levels."""

    width: int
    encoding: Encoding | None

    def numbers(self, name: str, setting: Any, default: float) -> Array | None:
        """From one number, a sequence, or a mapping from some columns or coefficients."""
        if setting is None:
            return None
        if _is_mapping(setting):
            values = np.full(self.width, default)
            # A level's own setting goes over its column's.
            found = [(self._places(name, key), value) for key, value in setting.items()]
            for places, value in sorted(found, key=lambda pair: -len(pair[0])):
                values[places] = value
            return values
        values = np.array(setting, np.float64)
        return self._spread(name, values) if values.ndim else np.full(self.width, values)

    def groups(self, setting: Any) -> Array | None:
        """A label for each coefficient. A column in no group is a group of its own."""
        if setting is None:
            return None
        if isinstance(setting, str):
            return self._owners
        if _is_mapping(setting):
            members: dict[Any, list[Any]] = {}
            for key, label in setting.items():
                members.setdefault(label, []).append(key)
            setting = list(members.values())
        elif not any(map(_is_group, setting)):
            numbers: dict[Any, int] = {}
            codes = [numbers.setdefault(label, len(numbers)) for label in setting]
            return self._spread("feature_groups", np.array(codes))
        labels = self._owners + len(setting)
        for number, group in enumerate(setting):
            if not _is_group(group):
                raise ValueError(f"feature_groups mixes lists of columns with {group!r}.")
            for key in group:
                places = self._places("feature_groups", key)
                if (labels[places] < number).any():
                    raise ValueError(f"feature_groups has column {key!r} in two groups.")
                labels[places] = number
        return np.unique(labels, return_inverse=True)[1]

    def matrices(self, setting: Any) -> list[tuple[Array, Any]]:
        """From `l2_matrix`: some coefficients, and their checked matrix or diagonal."""
        if not _is_mapping(setting) or hasattr(setting, "iloc"):
            return [_matrix("l2_matrix", np.arange(self.width), setting)]
        found = []
        for key, Q in setting.items():
            name, places = f"l2_matrix[{key!r}]", self._in_order("l2_matrix", key)
            if isinstance(Q, Integral):
                found.append((places, _differences(name, len(places), int(Q))))
            else:
                found.append(_matrix(name, self._in_order("l2_matrix", key, by_value=False), Q))
        places = np.concatenate([[], *(own[own >= 0] for own, _ in found)])
        if len(np.unique(places)) < len(places):
            raise ValueError("l2_matrix has a column in two matrices, or twice in one.")
        return found

    def chains(self, setting: Any) -> list[Array]:
        """From `monotone`: coefficients that must not fall. One alone rises from zero."""
        chains = []
        for key, direction in self._directions(setting).items():
            chain = self._in_order("monotone", key)
            chains.append((np.append(-1, chain) if len(chain) == 1 else chain)[:: int(direction)])
        return chains

    def warn_of_sorting(self, setting: Any, texts: set[str]) -> None:
        """Text has no order but the alphabet's, which may not be the one that was meant."""
        for key in self._directions(setting):
            if (
                (column := self._categorical(key))
                and column.name in texts
                and not _are_numbers(column.levels)
            ):
                order = ", ".join(repr(level) for level in column.levels[:6] if level is not None)
                warnings.warn(
                    f"Column {column.name!r} is text, so monotone takes its levels in alphabetical "
                    f"order: {order}{', ...' * (len(column.levels) > 6)}. To choose the order, "
                    "make the column categorical.",
                    stacklevel=2,
                )

    def _directions(self, setting: Any) -> dict[Any, Any]:
        if not _is_mapping(setting):
            if np.shape(setting) != (self._columns,):
                raise ValueError(
                    f"monotone has shape {np.shape(setting)}, but X has {self._columns} column(s)."
                )
            setting = dict(enumerate(setting))
        for key, direction in setting.items():
            if not (isinstance(direction, Real) and direction in (-1, 0, 1)):
                raise ValueError(
                    f"monotone must be 1 (rising), -1 (falling) or 0, but is {direction!r} for "
                    f"{key!r}."
                )
            self._in_order("monotone", key)
        return {key: direction for key, direction in setting.items() if direction}

    def _in_order(self, name: str, key: Any, by_value: bool = True) -> Array:
        """The coefficients of a column's levels, or of several columns. A reference's is −1."""
        if _is_group(key):
            parts = (self._in_order(name, own, by_value) for own in key)
            return np.concatenate([np.empty(0, int), *parts])
        if key in self._references:
            return np.array([-1])
        places, column = self._places(name, key), self._categorical(key)
        if not column:
            return np.array(places, int)
        levels = [level for level in column.places if level is not None]
        if by_value and levels == sorted(levels) and _are_numbers(levels):  # not 1, 10, 2
            levels.sort(key=float)
        own = np.array([column.places[level] for level in levels], int)
        return np.where(own < 0, -1, own + places.start)

    def _categorical(self, key: Any) -> Any:
        for k, column in enumerate(self.encoding.columns if self.encoding else []):
            if column.levels and key in (k, column.name):
                return column
        return None

    @functools.cached_property
    def _references(self) -> set[str]:
        columns = self.encoding.columns if self.encoding else []
        return {f"{c.name}={level}" for c in columns for level, k in c.places.items() if k < 0}

    @functools.cached_property
    def _owners(self) -> Array:
        return self.encoding.owners if self.encoding else np.arange(self.width)

    @property
    def _columns(self) -> int:
        return len(self.encoding.columns) if self.encoding else self.width

    @functools.cached_property
    def _named(self) -> dict[str, range]:
        if not self.encoding:
            return {}
        levels = {name: range(k, k + 1) for k, name in enumerate(self.encoding.coefficient_names)}
        return levels | {name: self._of(k) for k, name in enumerate(self.encoding.column_names)}

    def _of(self, column: Any) -> range:
        return range(*np.searchsorted(self._owners, [column, column + 1]))

    def _places(self, name: str, key: Any) -> range:
        if isinstance(key, Integral) and 0 <= int(key) < self._columns:
            return self._of(key)
        if key not in self._named:
            raise ValueError(f"{name} refers to {key!r}, which is not a column of X.")
        return self._named[key]

    def _spread(self, name: str, values: Array) -> Array:
        if values.shape == (self._columns,):
            return values[self._owners]
        if values.shape != (self.width,):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {self._columns} column(s)."
            )
        return values


def _matrix(name: str, places: Array, given: Any) -> tuple[Array, Any]:
    """A reference level may have a row in it, or not."""
    if hasattr(given, "iloc"):
        raise ValueError(f"{name} is read by position, not by label, so pass its .to_numpy().")
    shape = np.shape(given)
    if shape[:1] == (np.count_nonzero(places >= 0),):
        places = places[places >= 0]
    if not len(places) or shape not in ((len(places),), (len(places),) * 2):
        raise ValueError(f"{name} has shape {shape}, but is for {len(places)} coefficient(s).")
    return places, checked(name, given)


def _differences(name: str, size: int, order: int) -> Any:
    """DᵀD, where D takes differences of this order between neighbours."""
    if not 0 < order < size:
        raise ValueError(
            f"{name} is for {size} coefficient(s), so it has no differences of {order=}."
        )
    signed = [(-1.0) ** k * math.comb(order, k) for k in range(order + 1)]
    bands = np.zeros((2 * order + 1, size))
    for i, j in np.ndindex(order + 1, order + 1):
        bands[order + j - i, j : j + size - order] += signed[i] * signed[j]
    return dia_array((bands, np.arange(-order, order + 1)), (size, size)).tocsr()


def _are_numbers(levels: list[Any]) -> bool:
    return all(
        re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", level or "0") for level in levels
    )


def values_of(setting: Any) -> Any:
    return [value for _, value in setting.items()] if _is_mapping(setting) else setting


def check_positions(name: str, setting: Any, labels: Any) -> None:
    """Refuse a position that is also the label of another column."""
    keys: Any = []
    if _is_mapping(setting):
        keys = [own for key in setting.keys() for own in (key if _is_group(key) else [key])]  # noqa: SIM118
    elif name == "feature_groups" and _is_group(setting):
        keys = [key for group in setting if _is_group(group) for key in group]
    positions = {key for key in keys if isinstance(key, Integral)}
    for k, key in enumerate(labels if positions else []):
        if key in positions and key != k:
            raise ValueError(
                f"{name} refers to {key}, which is a position, but also the label of a column "
                "elsewhere in X. Make the labels text, as with X.rename(columns=str)."
            )


def _is_group(entry: Any) -> bool:
    return isinstance(entry, Collection) and not isinstance(entry, str)


def _is_mapping(setting: Any) -> bool:
    """A pandas Series counts, so that its index is not ignored."""
    return (isinstance(setting, Mapping) or hasattr(setting, "iloc")) and not issparse(setting)
