"""A user's own function of each coefficient, in the place of its absolute value."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sagafit.jit import Array, Formulas, exact, inline, kernel
from sagafit.jit.factory import parameters_of
from sagafit.penalties.bend import Bend
from sagafit.penalties.elastic_net import leave
from sagafit.penalties.per_column import PerColumn, column_terms

_FAR = 1e100


class ScalarPenalty:
    """The base class of a penalty on one coefficient w.

    A subclass gives five static functions of floats, which numba compiles. If it is a dataclass,
    its fields are passed to them as further arguments.

    Attributes:
        value: `value(w)`, convex, finite, zero at zero, and rising in both directions in the end.
        slope: `slope(w)`, its derivative. At a kink, either side's will do.
        curvature: `curvature(w)`, its second derivative, away from kinks.
        prox: `prox(v, step)`, the w that minimises step·value(w) + (w − v)²/2.
        conjugate: `conjugate(u)`, the largest u·w − value(w) over all w. It may be infinite.
    """

    value: ClassVar[Callable[..., float]]
    slope: ClassVar[Callable[..., float]]
    curvature: ClassVar[Callable[..., float]]
    prox: ClassVar[Callable[..., float]]
    conjugate: ClassVar[Callable[..., float]]

    @property
    def parameters(self) -> tuple[float, ...]:
        return parameters_of(self)

    @property
    def formulas(self) -> Formulas:
        return _formulas(self.value, self.slope, self.curvature, self.prox, self.conjugate)

    def at(self, points: Any, steps: Any = 1.0) -> Array:
        """The five functions, each at every point."""
        points, steps = (np.array(a, float, order="C") for a in np.broadcast_arrays(points, steps))
        out = np.empty((5, points.size))
        _tabulate(self.formulas)(points.ravel(), steps.ravel(), self.parameters, out)
        return out.reshape(5, *points.shape)


VALUE, SLOPE, CURVATURE, PROX, CONJUGATE = range(5)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shaped(PerColumn):
    """Σ l1·shape(scale·w), with the quadratic and the bounds."""

    shape: ScalarPenalty
    scales: Array

    straight = False

    def identity(self) -> str:
        return f"{super().identity()} {self.formulas.__name__} {self.shape.parameters}"

    @property
    def smooth(self) -> bool:
        return False

    @property
    def formulas(self) -> Formulas:
        return self.shape.formulas

    @functools.cached_property
    def data(self) -> Any:
        return self._table(self.scales), self.shape.parameters

    def extent(self, lengths: Array, budget: float) -> float:
        return np.inf

    def prox(self, w: Array, steps: Any) -> Array:
        moved = self.shape.at(self.scales * w, steps * self.l1 * self.scales**2)[PROX] / self.scales
        return self.project(np.where(self.l1 > 0, moved, w))

    def face(self, w: Array) -> tuple[Array, Any]:
        left, right = self._interval(w)
        free = right - left < 1e-9 * (abs(left) + abs(right)) + 1e-100
        return free, np.where(free, left, 0)

    def bend(self, w: Array) -> Bend:
        curvature = np.fmin(self.shape.at(self.scales * w)[CURVATURE], _FAR)
        return Bend(self.l1 * self.scales**2 * curvature, 0 * w, np.zeros(len(w), np.intp))

    def gauge(self, w: Array, gradient: Array) -> Array:
        return self._steepness(w, gradient, 1e-300)

    def shrinkage(self, w: Array, gradient: Array) -> float:
        return 1 / max(float(self._steepness(w, gradient, _FAR).max()) * (1 + 1e-14), 1.0)

    def fenchel_gap(self, w: Array, gradient: Array) -> float:
        """The better of two splits: the shape takes all of the pull, or only its own slope."""
        pull, unit = -gradient - self.l2 * w, np.where(self.l1 > 0, self.l1 * self.scales, np.inf)
        own = np.clip(pull, *self._slopes(w))
        taken = np.where(self._unopposed(w, own - pull) == 0, own, pull) * (self.l1 > 0)
        value, conjugate = self.shape.at(self.scales * w)[VALUE], self.shape.at(taken / unit)
        gaps = np.maximum(self.l1 * (value + conjugate[CONJUGATE]) - taken * w, 0)
        gaps += self._gaps_of_rest(w, -gradient - taken)
        return float(np.fmin(gaps, self._gaps_of_rest(w, -gradient - own)).sum())

    @functools.cached_property
    def _kinked(self) -> Array:
        left, right = self.shape.at([-1e-300, 1e-300])[SLOPE]
        return (self.l1 > 0) & (min(-left, right) > 1e-30)

    def _steepness(self, w: Array, gradient: Array, distance: float) -> Array:
        """Against the shape's slopes at this distance from zero."""
        left, right = self.shape.at([-distance, distance])[SLOPE]
        limits = self.l1 * self.scales * np.where(gradient > 0, -left, right)
        return (abs(self._unopposed(w, gradient)) / np.where(limits > 0, limits, np.inf)).max(
            axis=1
        )

    def _corner_value(self, w: Array) -> Any:
        return (self.l1 * self.shape.at(self.scales * w)[VALUE]).sum()

    def _corner_change(self, w: Array, step: Array) -> Any:
        """By convexity it lies between the slopes at the two ends, which resolve a tiny step."""
        start, end = self.shape.at(self.scales * w), self.shape.at(self.scales * (w + step))
        least, most = (self.scales * step * at[SLOPE] for at in (start, end))
        return (self.l1 * np.clip(end[VALUE] - start[VALUE], least, most)).sum()

    def _slopes(self, w: Array) -> tuple[Array, Array]:
        scaled = self.scales * w
        near = 1e-15 * abs(scaled) + 1e-300  # scaling may round a coefficient off its kink
        left, right = self.l1 * self.scales * self.shape.at([scaled - near, scaled + near])[SLOPE]
        return left, right


@functools.cache
def _formulas(*scalar_formulas: Any) -> Formulas:
    value, slope, curvature, own_prox, conjugate = map(exact, scalar_formulas)

    @inline
    def prox(w: float, step: float, terms: Any) -> float:
        _, _, weight, lower, upper, scale, more = terms
        if weight > 0:
            w = own_prox(scale * w, step * weight * scale * scale, *more) / scale
        return min(max(w, lower), upper)

    @inline
    def tabulate(w: float, step: float, more: Any, out: Array) -> None:
        out[VALUE], out[SLOPE] = value(w, *more), slope(w, *more)
        out[CURVATURE], out[PROX] = curvature(w, *more), own_prox(w, step, *more)
        out[CONJUGATE] = conjugate(w, *more)

    return Formulas(terms=column_terms, prox=prox, shrink=leave, tabulate=tabulate)


@kernel
def _tabulate(shape: Formulas) -> Any:
    def loop(points: Array, steps: Array, more: Any, out: Array) -> None:
        for m in range(len(points)):
            shape.tabulate(points[m], steps[m], more, out[:, m])

    return loop
