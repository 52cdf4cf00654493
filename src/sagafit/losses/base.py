"""What the solvers need from a loss."""

import functools
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from sagafit.jit import Array, Formulas, Team, exact, inline, kernel
from sagafit.jit.intrinsics import flat

_ALONE = Team(1)


class Terms(NamedTuple):
    """A loss on some rows. `slope` and `curvature` have a column for each class."""

    value: Array
    slope: Array
    curvature: Array  # the diagonal of each row's Hessian


class Loss(ABC):
    """A convex function of a row's `width` predictions."""

    width = 1
    quadratic = False
    largest_curvature = math.inf  # of a row's Hessian, anywhere
    no_optimum = ""  # what it means if the loss falls for ever along some direction

    @property
    @abstractmethod
    def formulas(self) -> Formulas:
        """`evaluate(z, y, value, slope, curvature)` and `conjugate(u, y, out)` on some rows."""

    @abstractmethod
    def null_intercept(self, y: Array, weights: Array) -> Array | float:
        """The best constant prediction."""

    def pooled(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """A few targets and weights with the same best constant. Pools can be joined end to end."""
        total = weights.sum(keepdims=True)
        return weights @ y / np.maximum(total, 1e-300), total

    def typical_offset(self, offset: Array, weights: Array) -> Array:
        """The constant that acts most like these offsets."""
        return weights @ offset

    def hessian_times(self, terms: Terms, y: Array, change: Array) -> Array:
        """How each row's slope responds to a change in its predictions."""
        return terms.curvature * change

    def mean_hessian(self, terms: Terms, y: Array, weights: Array) -> Array:
        """The weighted sum of the rows' Hessians."""
        return np.diag(weights @ terms.curvature)

    def hessian_entries(self, terms: Terms, y: Array) -> Array:
        """The upper triangle of each row's Hessian, in the order of `numpy.triu_indices`."""
        return terms.curvature

    def terms(self, z: Array, y: Array, team: Team = _ALONE) -> Terms:
        terms = Terms(np.empty(len(z)), np.empty(z.shape), np.empty(z.shape))
        _by_rows(team, _evaluate(self.formulas), z, y, *terms)
        return terms

    def conjugates(self, u: Array, y: Array, team: Team = _ALONE) -> Array:
        """Each row's convex conjugate at the slopes u: infinite outside its domain."""
        out = np.empty(len(u))
        _by_rows(team, _conjugate(self.formulas), u, y, out)
        return out


class ScalarLoss(Loss):
    """A loss of one prediction. Subclasses give four static functions that numba can compile."""

    @staticmethod
    @abstractmethod
    def value(z: float, y: float) -> float: ...

    @staticmethod
    @abstractmethod
    def slope(z: float, y: float) -> float: ...

    @staticmethod
    @abstractmethod
    def curvature(z: float, y: float) -> float: ...

    @staticmethod
    @abstractmethod
    def conjugate(u: float, y: float) -> float: ...

    @property
    def formulas(self) -> Formulas:
        return _over_rows(self.value, self.slope, self.curvature, self.conjugate)


def _by_rows(team: Team, loop: Any, *arrays: Array) -> None:
    def part(start: int, stop: int) -> None:
        loop(*(array[start:stop] for array in arrays))

    team.run(part, len(arrays[0]), 6 * arrays[0].size)


@functools.cache
def _over_rows(*scalar_formulas: Any) -> Formulas:
    value_at, slope_at, curvature_at, conjugate_at = map(exact, scalar_formulas)

    @inline
    def evaluate(z: Array, y: Array, value: Array, slope: Array, curvature: Array) -> None:
        zs, slopes, curvatures = flat(z), flat(slope), flat(curvature)
        for i in range(len(y)):
            prediction, target = zs[i], y[i]
            value[i] = value_at(prediction, target)
            slopes[i] = slope_at(prediction, target)
            curvatures[i] = curvature_at(prediction, target)

    @inline
    def conjugate(u: Array, y: Array, out: Array) -> None:
        us = flat(u)
        for i in range(len(y)):
            out[i] = conjugate_at(us[i], y[i])

    return Formulas(evaluate=evaluate, conjugate=conjugate)


@kernel
def _evaluate(loss: Formulas) -> Any:
    def loop(z: Array, y: Array, value: Array, slope: Array, curvature: Array) -> None:
        loss.evaluate(z, y, value, slope, curvature)

    return loop


@kernel
def _conjugate(loss: Formulas) -> Any:
    def loop(u: Array, y: Array, out: Array) -> None:
        loss.conjugate(u, y, out)

    return loop
