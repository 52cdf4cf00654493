"""Spreads the user's settings for columns over the coefficients."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse

from sagafit.data.encoding import Encoding
from sagafit.jit import Array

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
        if is_mapping(setting):
            values = np.full(self.width, default)
            # A level's own setting goes over its column's.
            found = [(self.places(name, key), value) for key, value in setting.items()]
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
        if is_mapping(setting):
            members: dict[Any, list[Any]] = {}
            for key, label in setting.items():
                members.setdefault(label, []).append(key)
            setting = list(members.values())
        elif not any(map(is_group, setting)):
            numbers: dict[Any, int] = {}
            codes = [numbers.setdefault(label, len(numbers)) for label in setting]
            return self._spread("feature_groups", np.array(codes))
        labels = self._owners + len(setting)
        for number, group in enumerate(setting):
            if not is_group(group):
                raise ValueError(f"feature_groups mixes lists of columns with {group!r}.")
            for key in group:
                places = self.places("feature_groups", key)
                if (labels[places] < number).any():
                    raise ValueError(f"feature_groups has column {key!r} in two groups.")
                labels[places] = number
        return np.unique(labels, return_inverse=True)[1]

    @functools.cached_property
    def _owners(self) -> Array:
        return self.encoding.owners if self.encoding else np.arange(self.width)

    @property
    def columns(self) -> int:
        """How many there are. With a formula, its terms take their place."""
        return len(self.encoding.terms) if self.encoding else self.width

    def column_of(self, key: Any) -> int | None:
        if isinstance(key, Integral):
            return int(key) if 0 <= int(key) < self.columns else None
        return self.encoding.term_of(key) if self.encoding else None

    def places(self, name: str, key: Any) -> range:
        """The coefficients of a column, or the one of this name."""
        if (k := self.column_of(key)) is not None:
            return range(*self.encoding.starts[k : k + 2]) if self.encoding else range(k, k + 1)
        if key not in self._coefficients:
            plain = not self.encoding or self.encoding.term_names == self.encoding.column_names
            what = "a column of X" if plain else "one term of the formula"
            raise ValueError(f"{name} refers to {key!r}, which is not {what}.")
        return range(self._coefficients[key], self._coefficients[key] + 1)

    @functools.cached_property
    def _coefficients(self) -> dict[str, int]:
        names = self.encoding.coefficient_names if self.encoding else []
        return {name: k for k, name in enumerate(names)}

    def _spread(self, name: str, values: Array) -> Array:
        if values.shape == (self.columns,):
            return values[self._owners]
        if values.shape != (self.width,):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {self.columns} column(s)."
            )
        return values


def values_of(setting: Any) -> Any:
    return [value for _, value in setting.items()] if is_mapping(setting) else setting


def check_positions(name: str, setting: Any, labels: Any) -> None:
    """Refuse a position that is also the label of another column."""
    keys: Any = []
    if is_mapping(setting):
        keys = [own for key in dict(setting) for own in (key if is_group(key) else [key])]
    elif name == "feature_groups" and is_group(setting):
        keys = [key for group in setting if is_group(group) for key in group]
    positions = {key for key in keys if isinstance(key, Integral)}
    for k, key in enumerate(labels if positions else []):
        if key in positions and key != k:
            raise ValueError(
                f"{name} refers to {key}, which is a position, but also the label of a column "
                "elsewhere in X. Make the labels text, as with X.rename(columns=str)."
            )


def is_group(entry: Any) -> bool:
    return isinstance(entry, Collection) and not isinstance(entry, str)


def is_mapping(setting: Any) -> bool:
    """A pandas Series counts, so that its index is not ignored."""
    return (isinstance(setting, Mapping) or hasattr(setting, "iloc")) and not issparse(setting)
