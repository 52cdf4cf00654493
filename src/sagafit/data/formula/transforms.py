"""The functions of a formula that give one column of numbers or of levels."""

import functools
import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sagafit.data.frames import level_of
from sagafit.data.table import Categories
from sagafit.jit import Array


class Transform(ABC):
    """A function of one expression. Its fields are the further arguments of the call."""

    @property
    def learns(self) -> int:
        """How many numbers its state has."""
        return 0

    def learn(self, values: Array, counts: Array) -> list[float]:
        """Its state, from the distinct values in training, in order, and the rows with each."""
        return []

    @abstractmethod
    def apply(self, x: Any, state: list[float]) -> Any: ...


@dataclass(frozen=True)
class Scale(Transform):
    center: bool = True
    scale: bool = True
    ddof: int = 1

    learns = 2

    def __post_init__(self) -> None:
        check_flags(center=self.center, scale=self.scale)
        check_count("ddof", self.ddof, 0, 1)

    def learn(self, values: Array, counts: Array) -> list[float]:
        mean = values[0] + np.average(values - values[0], weights=counts) if self.center else 0.0
        variance = counts @ (values - mean) ** 2 / max(counts.sum() - self.ddof, 1)
        return [float(mean), float(variance**0.5 if self.scale and variance else 1)]

    def apply(self, x: Array, state: list[float]) -> Array:
        mean, deviation = state
        return (x - mean) / deviation


@dataclass(frozen=True)
class Levels(Transform):
    """C(x). Numbers are left as they are, for the factor to name."""

    contrasts: Any = None  # the reference that a treatment contrast names
    levels: tuple[Any, ...] | None = None
    reference: Any = None
    ref: Any = None

    def __post_init__(self) -> None:
        if sum(level is not None for level in (self.contrasts, self.reference, self.ref)) > 1:
            raise ValueError("it has two references.")
        if self.levels is not None and not (
            isinstance(self.levels, tuple) and len(set(self.levels)) == len(self.levels)
        ):
            raise ValueError("levels must be a list of distinct values.")

    @property
    def chosen(self) -> Any:
        return next((v for v in (self.contrasts, self.reference, self.ref) if v is not None), None)

    def apply(self, x: Any, state: list[float]) -> Any:
        return x


@dataclass(frozen=True)
class Bins(Transform):
    """As pandas' `cut`, with the edges given."""

    bins: tuple[float, ...] = ()
    right: bool = True
    labels: tuple[Any, ...] | None = None
    include_lowest: bool = False

    def __post_init__(self) -> None:
        check_flags(right=self.right, include_lowest=self.include_lowest)
        check_rising("the edges", self.bins, least=2)
        if not isinstance(self.labels, tuple | None) or len(set(self.names)) != len(self.bins) - 1:
            raise ValueError("labels must name each bin once.")

    @functools.cached_property
    def names(self) -> list[str]:
        if self.labels is not None:
            return list(map(level_of, self.labels))
        pairs = itertools.pairwise(map(level_of, self.bins))
        names = [f"({low}, {high}]" if self.right else f"[{low}, {high})" for low, high in pairs]
        return [f"[{names[0][1:]}" if self.include_lowest else names[0], *names[1:]]

    def apply(self, x: Array, state: list[float]) -> Categories:
        codes = np.searchsorted(self.bins, x, "left" if self.right else "right") - 1
        if self.include_lowest:
            codes[x == self.bins[0]] = 0
        outside = (codes < 0) | (codes == len(self.names))
        if len(lost := x[outside][~np.isnan(x[outside])]):
            raise ValueError(
                f"{len(lost)} row(s) lie in no bin, such as {lost[0]:.15g}. The outer edges can be "
                "-inf and inf."
            )
        codes[outside] = -1
        return Categories(codes, self.names)


@dataclass(frozen=True)
class Among(Transform):
    """x in [...], or x == one constant. Levels are compared as text."""

    members: tuple[Any, ...]
    negated: bool

    def apply(self, x: Any, state: list[float]) -> Array:
        if isinstance(x, Categories):
            wanted = set(map(level_of, self.members))
            found = np.array([level in wanted for level in [*x.levels, None]])
            return (found != self.negated).astype(float)[x.codes]
        if not all(isinstance(member, Real) for member in self.members):
            raise ValueError("numbers cannot be compared with text.")
        return test(lambda own: np.isin(own, self.members, invert=self.negated), x)


def test(function: Any, *given: Any) -> Array:
    """1 or 0, and missing where an argument is."""
    return np.where(functools.reduce(np.add, map(np.isnan, given)), np.nan, function(*given))


def where(condition: Array, chosen: Array, other: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition, chosen, other))


def side_by_side(*given: Array) -> Array:
    raise ValueError("Surv(...) belongs on a formula's left-hand side, alone.")


def check_flags(**flags: Any) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, bool):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")


def check_count(name: str, count: Any, least: int, most: int = 1000) -> None:
    if type(count) is not int or not least <= count <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {count!r}.")


def check_rising(name: str, values: Any, least: int = 0) -> None:
    if not (
        isinstance(values, tuple)
        and all(isinstance(value, Real) for value in values)
        and len(values) >= least
        and all(low < high for low, high in itertools.pairwise(values))
    ):
        raise ValueError(f"{name} must be a list of rising numbers, not {values!r}.")
