"""Splines and polynomials. Each gives entries: which function of the basis, and its values."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sagafit.data.assembly import Entries
from sagafit.data.formula.transforms import Transform, check_count, check_flags, check_rising
from sagafit.jit import Array

_GLANCE = 4096  # rows; if most of them repeat, a basis is computed once for each distinct value


class Basis(Transform):
    ordered = False  # whether rising coefficients make a rising curve

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of functions."""

    @property
    def drops_first(self) -> bool:
        """Whether the first function never has a coefficient."""
        return False

    @property
    def spans_intercept(self) -> bool:
        """Whether those that have one add up to 1, as the levels of a column do."""
        return False

    @abstractmethod
    def entries(self, x: Array, state: list[float]) -> Entries: ...

    def apply(self, x: Array, state: list[float]) -> Entries:
        if len(x) < _GLANCE or 2 * len(np.unique(x[:: len(x) // _GLANCE])) > _GLANCE:
            return self.entries(x, state)
        values, codes = distinct(x)
        entries = self.entries(values, state)
        return [(j if isinstance(j, int) else j.take(codes), v.take(codes)) for j, v in entries]


@dataclass(frozen=True)
class Polynomial(Basis):
    """Orthonormal over the training rows, by the three-term recurrence, as in R."""

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        check_count("degree", self.degree, 1, 30)
        check_flags(raw=self.raw)

    @property
    def size(self) -> int:
        return self.degree

    @property
    def learns(self) -> int:
        return 0 if self.raw else 1 + 2 * self.degree

    def learn(self, values: Array, counts: Array) -> list[float]:
        if len(values) <= self.degree:
            raise ValueError(f"it needs {self.degree + 1} distinct values, but has {len(values)}.")
        norm = float(counts.sum() ** 0.5)
        state, last, now = [norm], np.zeros(len(values)), np.full(len(values), 1 / norm)
        for _ in range(self.degree):
            centre = float(values[0] + (counts * now**2) @ (values - values[0]))
            last, now = now, (values - centre) * now - norm * last
            norm = float((counts @ now**2) ** 0.5)
            state, now = [*state, centre, norm], now / norm
        return state

    def entries(self, x: Array, state: list[float]) -> Entries:
        if self.raw:
            return [(j, x ** (j + 1)) for j in range(self.degree)]
        curves: list[Any] = [0.0, 1 / np.float64(state[0])]
        for j in range(self.degree):
            before, centre, norm = state[2 * j : 2 * j + 3]
            curves.append(((x - centre) * curves[-1] - before * curves[-2]) / norm)
        return list(enumerate(curves[2:]))


class _Spline(Basis):
    """Its state is the knots, with the two bounds outermost."""

    df: Any
    knots: Any
    lower_bound: Any
    upper_bound: Any

    @property
    @abstractmethod
    def _without_knots(self) -> int:
        """The df that it has with no inner knot."""

    _by_rows = True  # whether quantiles are of the rows, or else of the distinct values

    def _check(self) -> None:
        if self.knots is not None:
            check_rising("knots", self.knots)
        if self.df is not None or self.knots is None:
            check_count("df", self.df, max(self._without_knots, 1))
            if self.knots is not None and self.df != self._without_knots + len(self.knots):
                raise ValueError("df does not match the knots. Give only one of them.")
        if not all(isinstance(b, Real | None) for b in (self.lower_bound, self.upper_bound)):
            raise ValueError("a bound must be a number.")

    @property
    def _inner(self) -> int:
        return self.df - self._without_knots if self.knots is None else len(self.knots)

    @property
    def learns(self) -> int:
        return self._inner + 2

    def learn(self, values: Array, counts: Array) -> list[float]:
        inner = self.knots or ()
        low = values[0] if self.lower_bound is None else self.lower_bound
        high = values[-1] if self.upper_bound is None else self.upper_bound
        within = (low <= values) & (values <= high)
        if self.knots is None and within.any():
            values, counts = values[within], counts[within]
            shares = np.linspace(0, 1, self._inner + 2)[1:-1]
            inner = _quantiles(values, counts, shares)
            if not (self._by_rows and (np.diff([low, *inner, high]) > 0).all()):
                inner = np.quantile(values, shares)
        knots = [float(knot) for knot in (low, *inner, high)]
        if len(inner) < self._inner or not (np.isfinite(knots).all() and min(np.diff(knots)) > 0):
            raise ValueError(
                f"its knots must lie strictly between its bounds, which are {low:.15g} and "
                f"{high:.15g}. Unless lower_bound and upper_bound are given, they are the least "
                "and the greatest value in training."
            )
        return knots


@dataclass(frozen=True)
class BSpline(_Spline):
    df: int | None = None
    knots: tuple[float, ...] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "clip"

    ordered = True

    def __post_init__(self) -> None:
        check_count("degree", self.degree, 0, 30)
        check_flags(include_intercept=self.include_intercept)
        if self.extrapolation not in ("clip", "extend", "raise"):
            raise ValueError("extrapolation must be 'clip', 'extend' or 'raise'.")
        if self.df is None and self.knots is None:
            object.__setattr__(self, "knots", ())
        self._check()

    @property
    def _without_knots(self) -> int:
        return self.degree + self.include_intercept

    @property
    def size(self) -> int:
        return self._inner + self.degree + 1

    @property
    def drops_first(self) -> bool:
        return not self.include_intercept

    @property
    def spans_intercept(self) -> bool:
        return self.include_intercept

    def entries(self, x: Array, state: list[float]) -> Entries:
        from scipy import interpolate

        low, high, k = state[0], state[-1], self.degree
        if self.extrapolation == "raise" and len(lost := x[(x < low) | (x > high)]):
            raise ValueError(f"{lost[0]:.15g} lies beyond its range, {low:.15g} to {high:.15g}.")
        x = x if self.extrapolation == "extend" else np.clip(x, low, high)
        # Only k + 1 neighbours are not zero at a point, so every (k + 1)th can share a curve.
        shared = np.eye(k + 1)[np.arange(self.size) % (k + 1)]
        curves = interpolate.BSpline([low] * k + state + [high] * k, shared, k)(x).ravel()
        first = np.searchsorted(state[1:-1], x, "right").astype(np.int32)
        rows = np.arange(len(x)) * (k + 1)
        return [(first + j, curves.take(rows + (first + j) % (k + 1))) for j in range(k + 1)]


@dataclass(frozen=True)
class CubicSpline(_Spline):
    """A natural cubic spline, whose coefficients are its values at the knots."""

    df: int | None = None
    knots: tuple[float, ...] | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = None

    _by_rows = False
    _cyclic = False

    def __post_init__(self) -> None:
        if self.constraints not in (None, "center"):
            raise ValueError("constraints must be 'center', or left out.")
        self._check()
        if self.size < 2:
            raise ValueError("it needs more knots.")

    @property
    def _without_knots(self) -> int:
        return 2 - self._cyclic - self.drops_first

    @property
    def size(self) -> int:
        return self._inner + 2 - self._cyclic

    @property
    def drops_first(self) -> bool:
        return self.constraints is not None

    @property
    def spans_intercept(self) -> bool:
        return not self.drops_first

    def entries(self, x: Array, state: list[float]) -> Entries:
        from scipy import interpolate

        heights = np.eye(self.size)[np.arange(len(state)) % self.size]
        ends = "periodic" if self._cyclic else "natural"
        spline = interpolate.CubicSpline(state, heights, bc_type=ends)
        nearest = x if self._cyclic else np.clip(x, state[0], state[-1])
        curves, beyond = spline(nearest), np.flatnonzero(x != nearest)
        curves[beyond] += (x - nearest)[beyond, None] * spline(nearest[beyond], 1)
        return list(enumerate(curves.T))


@dataclass(frozen=True)
class NaturalSpline(CubicSpline):
    """With the knots and the df of R's `ns`."""

    constraints: str | None = "center"

    _by_rows = True


class CyclicSpline(CubicSpline):
    _cyclic = True


def distinct(x: Array) -> tuple[Array, Array]:
    """The values in order, and each row's index among them. Whole numbers need no sorting."""
    low, high = x.min(initial=np.inf), x.max(initial=-np.inf)
    if (
        -(2**52) < low <= high < min(low + len(x), 2**52)
        and ((whole := x.astype(np.intp)) == x).all()
    ):
        whole -= int(low)
        present = np.bincount(whole) > 0
        return np.flatnonzero(present) + low, (present.cumsum() - 1).take(whole)
    values = np.unique(x)
    return values, np.searchsorted(values, x)


def _quantiles(values: Array, counts: Array, shares: Array) -> Array:
    """As `np.quantile` of the rows."""
    ends = counts.cumsum()
    ranks = shares * (ends[-1] - 1)
    low, high = (values[np.searchsorted(ends, f(ranks), "right")] for f in (np.floor, np.ceil))
    return low + (high - low) * (ranks % 1)
