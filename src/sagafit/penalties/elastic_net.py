"""l1·‖w‖₁ + l2/2·‖w‖² within bounds: the base of every penalty.

The formulas hold whether a term is one number or, in a subclass, an array with a row for each
column of X. Solvers fold the quadratic into their curvature, and call the rest the corner.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from sagafit.jit import Array, Formulas, inline
from sagafit.penalties.bend import Bend

_NO_COLUMNS = np.empty(0, np.intp)


@inline
def _same_terms(data: Any, j: int) -> Any:
    return data


@inline
def _keep(w: float, step: float, terms: Any) -> float:
    return w


@inline
def threshold(w: float, step: float, terms: Any) -> float:
    left, right = step * terms[1], step * terms[2]
    return (w - right if w > right else 0) + (w - left if w < left else 0)


@inline
def leave(w: Array, first: int, classes: int, step: float, terms: Any) -> None:
    pass


_SMOOTH = Formulas(terms=_same_terms, prox=_keep, shrink=leave)
_CORNERED = Formulas(terms=_same_terms, prox=threshold, shrink=leave)


@dataclass(frozen=True)
class Penalty:
    """l1·‖w‖₁ + l2/2·‖w‖², with w ≥ 0 if `positive`."""

    l1: Any = 0.0
    l2: Any = 0.0
    positive: bool = False

    straight: ClassVar[bool] = True  # between its kinks, the corner is linear
    separable: ClassVar[bool] = True  # a sum over single coefficients

    def __post_init__(self) -> None:
        if not (0 <= self.l1 < math.inf and 0 <= self.l2 < math.inf):
            raise ValueError(f"A penalty must be finite and at least 0, not {self}.")

    @staticmethod
    def mixed(strength: float, l1_ratio: float, positive: bool = False) -> "Penalty":
        """From scikit-learn's terms."""
        strength, l1_ratio = float(strength), float(l1_ratio)
        return Penalty(strength * l1_ratio, strength * (1 - l1_ratio), bool(positive))

    def times(self, factor: float) -> Self:
        """The same penalty at another strength."""
        return replace(self, l1=factor * self.l1, l2=factor * self.l2)

    def corner(self, factor: float = 1.0) -> Self:
        """All but the quadratic, times a factor."""
        return replace(self, l1=factor * self.l1, l2=0 * self.l2)

    def columns(self, kept: Array) -> Self:
        """The penalty on some columns, which may repeat."""
        return self

    def completed(self, columns: Array) -> Array:
        """Some columns, with all that can only leave zero together with them."""
        return columns

    def identity(self) -> str:
        return repr(self)

    # What kind of penalty it is.

    @property
    def bounds(self) -> tuple[Any, Any] | None:
        return (0, math.inf) if self.positive else None

    @property
    def selects(self) -> bool:
        """Whether it has a kink at zero, and so leaves columns out of the model."""
        return bool(self.l1)

    @property
    def smooth(self) -> bool:
        """Whether it is the quadratic alone."""
        return not self.selects and self.bounds is None

    @property
    def strongly_convex(self) -> bool:
        """Whether the penalised columns have an l2 term."""
        return bool(self.l2)

    @property
    def unpenalised(self) -> Any:
        return (self.l1 == 0) & (self.l2 == 0)

    @property
    def coercive(self) -> bool:
        """Whether it grows with every coefficient but those of a few `exempt` columns."""
        return bool(self.l1 or self.l2)

    @property
    def exempt(self) -> Array:
        """The unpenalised columns of a coercive penalty."""
        return _NO_COLUMNS

    @property
    def by_column(self) -> bool:
        """Whether `formulas` give its prox."""
        return True

    # For kernels.

    @property
    def formulas(self) -> Formulas:
        """The prox of the corner.

        terms(data, j)                          column j's numbers; the first is its l2
        prox(w, step, terms)                    for one coefficient
        shrink(w, first, classes, step, terms)  then for the column's classes together, in place
        """
        return _SMOOTH if self.smooth else _CORNERED

    @property
    def data(self) -> Any:
        return self.l2, -math.inf if self.positive else -self.l1, self.l1

    # Values.

    def value(self, w: Array) -> float:
        if self.bounds and ((w < self.bounds[0]) | (w > self.bounds[1])).any():
            return math.inf
        quadratic = _dot(self.l2, w, w) / 2 if self.strongly_convex else 0
        return quadratic if self.smooth else quadratic + self._corner_value(w)

    def change(self, w: Array, step: Array) -> float:
        """value(w + step) − value(w) between feasible points, free of cancellation."""
        change = _dot(self.l2, w + 0.5 * step, step)
        return float(change if self.smooth else change + self._corner_change(w, step))

    def extent(self, lengths: Array, budget: float) -> float:
        """A bound on Σ length·|w| over all w whose value is within the budget."""
        with np.errstate(divide="ignore", invalid="ignore"):
            by_l1 = np.nanmax(lengths / np.ravel(self.l1), initial=0.0) * budget
            by_l2 = np.sqrt(np.nansum(lengths**2 / np.ravel(self.l2)) * 2 * budget)
            return float(np.fmin(by_l1, by_l2))

    def project(self, w: Array) -> Array:
        """The nearest feasible coefficients."""
        return np.clip(w, *self.bounds) if self.bounds else w

    def land(self, w: Array, step: Array) -> Array:
        """w + step, and exactly on a bound if only rounding is between them."""
        moved = w + step
        for bound in self.bounds or ():
            moved = np.where(abs(moved - bound) <= 2.0**-50 * (abs(w) + abs(step)), bound, moved)
        return self.project(moved)

    def prox(self, w: Array, steps: Any) -> Array:
        """Of the corner, with a step for each coefficient."""
        return self.project(w - np.clip(w, -steps * self.l1, steps * self.l1))

    def recession(self, direction: Array) -> Array:
        """The part of a direction that the penalty never resists."""
        return np.zeros_like(direction) if self.coercive else self.project(direction)

    # Derivatives. A face is a set of points between the same kinks and bounds.

    def residual(self, w: Array, gradient: Array) -> Array:
        """The shortest vector in gradient + ∂penalty(w): zero exactly at an optimum."""
        residual = self.l2 * w + gradient
        if self.smooth:
            return residual
        left, right = self._interval(w)
        return residual + np.minimum(np.maximum(-residual, left), right)

    def face(self, w: Array) -> tuple[Array, Any]:
        """Which coefficients are off every kink and bound, and the corner's slope in those."""
        if self.smooth:
            return np.ones(w.shape, bool), 0.0
        left, right = self._interval(w)
        return left == right, np.where(left == right, left, 0)

    def bend(self, w: Array) -> Bend | None:
        """The corner's Hessian on the face of w."""
        return None

    def edges(self, signs: Array) -> tuple[Array, Array]:
        """Where a face ends, below and above coefficients that have these signs."""
        (lower, upper), kinked = self.bounds or (-math.inf, math.inf), self._kinked
        return (
            np.where(kinked & (signs > 0), np.maximum(lower, 0), lower),
            np.where(kinked & (signs < 0), np.minimum(upper, 0), upper),
        )

    def room(self, w: Array, direction: Array) -> float:
        """How many times the direction w can move before it reaches the edge of its face."""
        lower, upper = self.edges(w)
        distances = np.where(direction > 0, upper - w, w - lower)
        return 1 / float(np.max(abs(direction) / (distances + 1e-200), initial=1e-200))

    def stop(self, w: Array, moved: Array) -> Array:
        """`moved`, but with what has left the face of w held at its edge."""
        return moved if self.smooth else np.clip(moved, *self.edges(w))

    # Duality.

    def gauge(self, w: Array, gradient: Array) -> Array:
        """For each column, how many times as steep as the kink at zero its gradient is.

        A pull against a bound that w has reached does not count.
        """
        steepness = np.abs(self._unopposed(w, gradient))
        return _ratio(steepness[:, 0] if w.shape[1] == 1 else steepness.max(axis=1), self.l1)

    def shrinkage(self, w: Array, gradient: Array) -> float:
        """The largest factor up to 1 that brings −gradient among the corner's slopes."""
        steepest = self.gauge(w, gradient).max(initial=0.0) if self.selects else 0.0
        return 1.0 if steepest <= 1 - 2.0**-46 else float((1 - 2.0**-46) / max(steepest, 1))

    def fenchel_gap(self, w: Array, gradient: Array) -> float:
        """value(w) + conjugate(−gradient) + w·gradient, summed from non-negative terms."""
        if not self.selects:
            return self._gap_of_rest(w, -gradient)
        inside = np.minimum(np.maximum(-gradient, -self.l1), self.l1)
        if self.bounds:  # the kink may be out of reach
            lower, upper = self.bounds
            inside = np.where(lower > 0, self.l1, np.where(upper < 0, -self.l1, inside))
        gap = np.vdot(w, self.l1 * np.sign(w) - inside)
        return float(gap) + self._gap_of_rest(w, -gradient - inside)

    def _gap_of_rest(self, w: Array, pull: Array) -> float:
        if self.bounds or np.ndim(self.l2):
            return float(self._gaps_of_rest(w, pull).sum())
        if not self.l2:
            return math.inf if pull.any() else 0.0
        pull -= self.l2 * w
        return float(np.vdot(pull, pull) / (2 * self.l2))

    def _gaps_of_rest(self, w: Array, pull: Array) -> Array:
        """Of the quadratic and the bounds: how much better than w the best response is."""
        with np.errstate(divide="ignore", invalid="ignore"):
            best = self.project(pull / self.l2)
            gaps = (best - w) * (pull - 0.5 * self.l2 * (best + w))
        return np.where((pull == 0) & (self.l2 == 0), 0, np.where(np.isnan(gaps), np.inf, gaps))

    @property
    def _kinked(self) -> Any:
        return self.l1 > 0

    def _corner_value(self, w: Array) -> Any:
        return _dot(self.l1, np.sign(w), w)

    def _corner_change(self, w: Array, step: Array) -> Any:
        moved = w + step
        along = np.where(w * moved > 0, np.sign(w) * step, np.abs(moved) - np.abs(w))
        return (self.l1 * along).sum()

    def _slopes(self, w: Array) -> tuple[Array, Array]:
        return np.where(w > 0, self.l1, -self.l1), np.where(w < 0, -self.l1, self.l1)

    def _interval(self, w: Array) -> tuple[Array, Array]:
        """The corner's slopes to the left and to the right of each coefficient."""
        left, right = self._slopes(w)
        if self.bounds:
            left = np.where(w <= self.bounds[0], -math.inf, left)
            right = np.where(w >= self.bounds[1], math.inf, right)
        return left, right

    def _unopposed(self, w: Array, gradient: Array) -> Array:
        if not self.bounds:
            return gradient
        return gradient * np.where(gradient > 0, w > self.bounds[0], w < self.bounds[1])


def _dot(factor: Any, a: Array, b: Array) -> Any:
    return np.vdot(factor * a, b) if isinstance(factor, np.ndarray) else factor * np.vdot(a, b)


def _ratio(sizes: Array, limits: Any) -> Array:
    """Zero where there is no limit."""
    limits = np.ravel(limits)
    return sizes / np.where(limits > 0, limits, np.inf)
