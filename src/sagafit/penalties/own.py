"""A user's own function of each coefficient, in the place of its absolute value."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from sagafit.jit import Array, Formulas, exact, inline, kernel
from sagafit.jit.factory import parameters_of, unpacker
from sagafit.jit.struct import Vector
from sagafit.penalties.plain import leave
from sagafit.penalties.terms import (
    CONJUGATE,
    CURVATURE,
    PROX,
    SLOPE,
    VALUE,
    column_terms,
)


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
        functions = self.value, self.slope, self.curvature, self.prox, self.conjugate
        return _formulas(len(self.parameters), *functions)

    @property
    def kernel(self) -> Any:
        """kernel(which function, w, step, parameters)."""
        return _one_of(self.formulas)

    def at(self, which: int, points: Any, steps: Any = 1.0) -> Array:
        """One of the five functions, at every point."""
        function, numbers = self.kernel, np.array(self.parameters, np.float64)
        return np.vectorize(lambda w, step: function(which, float(w), step, numbers))(points, steps)


@functools.cache
def _formulas(count: int, *scalar_formulas: Any) -> Formulas:
    value, slope, curvature, own_prox, conjugate = map(exact, scalar_formulas)
    unpack = unpacker(count)

    @inline
    def prox(w: float, step: float, terms: Any) -> float:
        _, _, weight, lower, upper, scale, more = terms
        if weight > 0:
            w = own_prox(scale * w, step * weight * scale * scale, *more) / scale
        return min(max(w, lower), upper)

    @inline
    def one_of(which: int, w: float, step: float, numbers: Array) -> float:
        more = unpack(numbers)
        if which == VALUE:
            return value(w, *more)
        if which == SLOPE:
            return slope(w, *more)
        if which == CURVATURE:
            return curvature(w, *more)
        if which == PROX:
            return own_prox(w, step, *more)
        return conjugate(w, *more) if which == CONJUGATE else np.nan

    return Formulas(terms=column_terms, prox=prox, shrink=leave, one_of=one_of)


@kernel
def _one_of(shape: Formulas) -> Any:
    def loop(which: int, w: float, step: float, numbers: Vector) -> float:
        return float(shape.one_of(which, w, step, numbers))

    return loop
