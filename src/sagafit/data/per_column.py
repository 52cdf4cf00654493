"""Spreads the user's settings for columns over the coefficients."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from sagafit.data.encoding import Encoding
from sagafit.jit import Array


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


def check_positions(name: str, setting: Any, labels: Any) -> None:
    """Refuse a position that is also the label of another column."""
    keys: Any = []
    if _is_mapping(setting):
        keys = setting.keys()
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
    return isinstance(setting, Mapping) or hasattr(setting, "iloc")
