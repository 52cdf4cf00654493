"""Vectors and quadratics of fractions."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

MOST_DIGITS = 1000
_TOO_LONG = 10**MOST_DIGITS


def bounded(value: Any, where: str) -> Any:
    """The value itself, unless some fraction in it has grown too long to go on with."""
    if isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) >= _TOO_LONG:
        raise ValueError(f"A fraction has more than {MOST_DIGITS} digits {where}.")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            bounded(item, where)
    return value


class Vector(tuple[Fraction, ...]):
    def __add__(self, other: Any) -> Self:
        return type(self)(a + b for a, b in zip(self, other, strict=True))

    def __sub__(self, other: Any) -> Self:
        return self + other * -1

    def __mul__(self, factor: Any) -> Self:
        return type(self)(a * factor for a in self)

    def __matmul__(self, other: Any) -> Fraction:
        return sum((a * b for a, b in zip(self, other, strict=True)), Fraction(0))

    @property
    def squared(self) -> Fraction:
        return self @ self


def mean(vectors: list[Vector]) -> Vector:
    total = vectors[0]
    for vector in vectors[1:]:
        total = bounded(total + vector, "in a mean")
    return total * Fraction(1, len(vectors))


@dataclass(frozen=True)
class Quadratic:
    """x·Ax/2 − b·x."""

    A: list[Vector]
    b: Vector

    @staticmethod
    def mean_of(parts: list["Quadratic"]) -> "Quadratic":
        rows = zip(*(part.A for part in parts), strict=True)
        return Quadratic([mean(list(row)) for row in rows], mean([part.b for part in parts]))

    def gradient(self, x: Vector) -> Vector:
        return Vector(row @ x for row in self.A) - self.b

    def value(self, x: Vector) -> Fraction:
        return (self.gradient(x) - self.b) @ x / 2

    def curvature_within(self, low: Fraction | None, high: Fraction | None) -> bool:
        """Whether every eigenvalue of A is."""
        limits = [(sign, limit) for sign, limit in ((1, low), (-1, high)) if limit is not None]
        return all(self._shifted(limit, sign).minimiser() is not None for sign, limit in limits)

    def _shifted(self, shift: Fraction, sign: int) -> "Quadratic":
        rows = [
            Vector(a - shift * (i == j) for j, a in enumerate(row)) * sign
            for i, row in enumerate(self.A)
        ]
        return Quadratic(rows, self.b * 0)

    def minimiser(self) -> Vector | None:
        """By elimination. None if the quadratic falls without end."""
        rows = [Vector((*row, b)) for row, b in zip(self.A, self.b, strict=True)]
        for k in range(len(rows)):
            pivot = rows[k]
            if pivot[k] < 0 or (pivot[k] == 0 and any(pivot[k:])):
                return None
            if pivot[k]:
                rows = [row if row is pivot else row - pivot * (row[k] / pivot[k]) for row in rows]
                bounded(rows, "in solving for the optimum")
        return Vector(row[-1] / row[k] if row[k] else Fraction(0) for k, row in enumerate(rows))
