"""Between the user's x, of any shape, and the flat vectors of floats or fractions in a run."""

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.jit.memory import aligned_zeros
from sagafit.theory.guarantee import Number


@dataclass(frozen=True)
class Space:
    shape: tuple[int, ...]
    exact: bool

    @staticmethod
    def of(x0: Any, *settings: Any) -> "Space":
        """Exact if x0 holds a Fraction, or holds integers while a setting is a Fraction."""
        x0 = np.asarray(x0)
        if x0.size == 0 or x0.dtype.kind not in "fiuO":
            raise ValueError("x0 must be a real number, or an array of at least one.")
        entries = list(x0.flat) if x0.dtype == object else [x0.flat[0].item()]
        fractions = any(isinstance(number, Fraction) for number in (*entries, *settings))
        return Space(x0.shape, fractions and all(isinstance(entry, Rational) for entry in entries))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        return object if self.exact else np.float64

    def number(self, value: Number) -> Number:
        if value is None or not self.exact:
            return value if value is None else float(value)
        return Fraction(value.item() if isinstance(value, np.generic) else value)

    def numbers(self, values: Any) -> Array:
        """A new array."""
        if not self.exact:
            return np.array(values, np.float64, order="C")
        values = np.asarray(values, object)
        return np.array([self.number(value) for value in values.flat]).reshape(values.shape)

    def zeros(self, *shape: int) -> Array:
        return np.full(shape, Fraction(0)) if self.exact else aligned_zeros(*shape)

    def show(self, x: Array) -> Any:
        """A copy of a flat vector in the user's shape."""
        return x.reshape(self.shape).copy() if self.shape else x.item()

    def read(self, value: Any, name: str, *rows: int) -> Array:
        """Flatten what the user gave: something in the shape of x, or several `rows` of that."""
        array, shape = np.asarray(value), (*rows, *self.shape)
        if array.shape != shape and not (self.size == 1 and array.size == math.prod(rows)):
            raise ValueError(f"{name} has the shape {array.shape}, but must have {shape}.")
        if self.exact:
            if not all(isinstance(entry, Rational) for entry in array.flat):
                raise TypeError(
                    f"{name} must hold fractions or integers in an exact run: {value!r}"
                )
            array = self.numbers(array)
        elif array.dtype.kind not in "fiu":
            if array.dtype != object or value is None:
                raise TypeError(f"{name} must hold real numbers, not {value!r}.")
            array = array.astype(np.float64)
        return array.reshape(*rows, -1)


def finite(values: Array) -> bool:
    return values.dtype == object or bool(np.isfinite(values).all())


def approximate(size: Number) -> float:
    """A size as a float. Fractions can outgrow those."""
    return float(size) if size < 1e308 else math.inf


def norm(vector: Array) -> float:
    return math.sqrt(approximate(vector.dot(vector)))
