"""Adds Σ ‖metric∘w‖ over groups of columns: the group lasso, and with l1 the sparse group lasso."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sagafit.jit import Array, Formulas, inline
from sagafit.penalties.bend import Bend
from sagafit.penalties.per_column import PerColumn, bounded_threshold, column_terms

_TINY = 1e-150


@inline
def _shrink(w: Array, first: int, classes: int, step: float, terms: Any) -> None:
    squares = _TINY**2
    for k in range(classes):
        squares += w[first + k] * w[first + k]
    factor = max(1 - step * terms[5] / math.sqrt(squares), 0.0)
    for k in range(classes):
        w[first + k] *= factor


_FORMULAS = Formulas(terms=column_terms, prox=bounded_threshold, shrink=_shrink)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Grouped(PerColumn):
    """A group spans all classes. A column with a metric of zero is a group of its own."""

    metric: Array
    groups: Array  # a number from 0 up for each column

    straight = separable = False

    def times(self, factor: float) -> Self:
        return replace(super().times(factor), metric=factor * self.metric)

    def corner(self, factor: float = 1.0) -> Self:
        return replace(super().corner(factor), metric=factor * self.metric)

    def completed(self, columns: Array) -> Array:
        return np.flatnonzero(np.isin(self.groups, self.groups[columns]))

    @functools.cached_property
    def selects(self) -> bool:
        return bool(self.metric.any())

    @property
    def unpenalised(self) -> Array:
        return super().unpenalised & (self.metric == 0)

    @functools.cached_property
    def by_column(self) -> bool:
        cones = np.isin([self.lower, self.upper], [-np.inf, 0, np.inf]).all()
        return bool(cones and np.bincount(self.groups).max() == 1)

    @property
    def formulas(self) -> Formulas:
        return _FORMULAS

    @functools.cached_property
    def data(self) -> Any:
        return self._table(self.metric), ()

    def extent(self, lengths: Array, budget: float) -> float:
        by_group = np.sqrt(self._sums((lengths[:, None] * self._inverse_metric) ** 2)).max()
        own = math.inf if self.unpenalised[lengths > 0].any() else budget * by_group
        return min(super().extent(lengths, budget), own)

    def prox(self, w: Array, steps: Any) -> Array:
        """A group of length r has each coefficient divided by 1 + step·metric²/r. Solve for r."""
        soft, stiffness = w - np.clip(w, -steps * self.l1, steps * self.l1), steps * self.metric**2
        low, high = 0 * self.metric, self._lengths(self.project(soft)) + 1e-90
        radius = start = 1e-30 * high
        for _ in range(60):
            share = radius / (radius + stiffness)
            moved = self.project(soft * share)
            length = self._lengths(moved) + 1e-30 * radius
            excess = np.where((radius == start) & (length <= radius), 0, radius / length - 1)
            if abs(excess).max() < 1e-13:
                break
            low, high = np.where(excess < 0, radius, low), np.where(excess > 0, radius, high)
            held = np.where(moved == soft * share, share, 1)
            with np.errstate(divide="ignore", invalid="ignore"):
                newton = radius - excess * length**3 / self._sums((self.metric * moved) ** 2 * held)
            inside = (low <= newton) & (newton <= high)
            radius = np.where(excess == 0, radius, np.where(inside, newton, (low + high) / 2))
        return np.where((radius == start) & (self.metric > 0), self.project(0 * w), moved)

    def residual(self, w: Array, gradient: Array) -> Array:
        residual = super().residual(w, gradient + self._slope(w))
        at_zero = (self._lengths(w) == 0) & (self.metric > 0)
        return np.where(at_zero, residual * (1 - self._within_ball(residual)), residual)

    def face(self, w: Array) -> tuple[Array, Any]:
        free, slope = super().face(w)
        return free & ((self._lengths(w) > 0) | (self.metric == 0)), slope + self._slope(w)

    def bend(self, w: Array) -> Bend:
        inverse = self._inverse_lengths(w)
        return Bend(
            self.metric**2 * inverse + 0 * w, self._slope(w) * np.sqrt(inverse), self.groups
        )

    def room(self, w: Array, direction: Array) -> float:
        shrinking = -self._sums(self._slope(w) * direction) * self._inverse_lengths(w)
        return min(super().room(w, direction), 1 / float(shrinking.max(initial=1e-200)))

    def stop(self, w: Array, moved: Array) -> Array:
        turned = (self._sums(self.metric**2 * w * moved) <= 0) & (self.metric > 0)
        return self.project(np.where(turned, 0.0, super().stop(w, moved)))

    def gauge(self, w: Array, gradient: Array) -> Array:
        """Newton's method, on a convex function, for the scale at which a group is at its limit."""
        pinned, fixed = self._pinned(w)
        room = np.sqrt(np.maximum(1 - self._sums((fixed * self._inverse_metric) ** 2), 1e-30))
        sizes = abs(self._unopposed(w, gradient)) * ~pinned * self._inverse_metric / room
        kinks = self.l1 * self._inverse_metric / room + 0 * sizes
        scale = (1 + np.sqrt(self._sums(kinks**2))) / (np.sqrt(self._sums(sizes**2)) + _TINY)
        for _ in range(50 * bool(self.l1.any())):
            beyond = np.maximum(scale * sizes - kinks, 0)
            length = np.sqrt(self._sums(beyond**2))
            step = np.maximum(length - 1, 0) * length / (self._sums(beyond * sizes) + _TINY)
            scale = scale - step
            if (step <= 1e-15 * scale).all():
                break
        return 1 / scale[:, 0]

    def fenchel_gap(self, w: Array, gradient: Array) -> float:
        """The groups take as much as they can of what is beyond the kinks at zero."""
        pull, (pinned, fixed) = -gradient - self.l2 * w, self._pinned(w)
        kept = np.clip(pull, -self.l1, self.l1)
        kept = np.where(self._unopposed(w, -pull) == 0, pull, kept)
        beyond = np.where(pinned, fixed, pull - kept)
        share = self._within_ball(beyond) * (self.metric > 0)
        rest = np.where(pinned, pull - fixed, kept) + (1 - share) * beyond + self.l2 * w
        of_groups = np.vdot(w, self._slope(w) - share * beyond)
        return float(of_groups) + super().fenchel_gap(w, -rest)

    @functools.cached_property
    def _inverse_metric(self) -> Array:
        return 1 / np.where(self.metric > 0, self.metric, np.inf)

    def _corner_value(self, w: Array) -> Any:
        return super()._corner_value(w) + np.vdot(w, self._slope(w))

    def _corner_change(self, w: Array, step: Array) -> Any:
        both = self._lengths(w) + self._lengths(w + step)
        of_groups = np.vdot(self.metric**2 * (2 * w + step) / (both + 1e-300), step)
        return super()._corner_change(w, step) + of_groups

    def _sums(self, values: Array) -> Array:
        """For each column, the sum over its group."""
        return np.bincount(self.groups, np.einsum("jk->j", values))[self.groups, None]

    def _lengths(self, w: Array) -> Array:
        return np.sqrt(self._sums((self.metric * w) ** 2))

    def _inverse_lengths(self, w: Array) -> Array:
        lengths = self._lengths(w)
        return 1 / np.where(lengths > 0, lengths, np.inf)

    def _slope(self, w: Array) -> Array:
        return self.metric**2 * w * self._inverse_lengths(w)

    def _within_ball(self, slopes: Array) -> Array:
        """The factor that brings slopes among those of their group's norm."""
        return 1 / np.sqrt(np.maximum(self._sums((slopes * self._inverse_metric) ** 2), 1))

    def _pinned(self, w: Array) -> tuple[Array, Array]:
        """The coefficients at a bound other than zero, and their slopes in the group's norm."""
        pinned = (w != 0) & ((w <= self.lower) | (w >= self.upper))
        return pinned, self._slope(w) * pinned * (1 - 1e-14) if pinned.any() else 0 * w
