"""What a theorem promised before the run. It is apart from the status, and never a certificate."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any, TypeAlias

Number: TypeAlias = Any  # int, Fraction or float: the formulas are exact on the first two

_EXACT_POWERS = 5000  # beyond it, a fraction's power is too long to be of use


@dataclass(frozen=True)
class Guarantee:
    """True if a theorem covers the run.

    Attributes:
        theorem: Its name, or None.
        failed: Otherwise the first hypothesis that failed, such as "step" or "sampling".
        statement: The claim, or why there is none, in words.
        bound: The theorem's bound after this run's steps, if its constants are known.
        budget: The steps after which that bound meets `tol`, if `tol` was given.
    """

    theorem: str | None
    failed: str | None
    statement: str
    bound: Number = None
    budget: int | None = None

    @staticmethod
    def none(failed: str, reason: str) -> "Guarantee":
        return Guarantee(None, failed, reason)

    def __bool__(self) -> bool:
        return self.theorem is not None

    def __str__(self) -> str:
        return f"{self.theorem or f'no theorem ({self.failed})'}: {self.statement}"


def ratio(top: Number, bottom: Number) -> Number:
    """top/bottom, exact unless one of them is a float."""
    exact = isinstance(top, Rational) and isinstance(bottom, Rational)
    return Fraction(top) / bottom if exact else top / bottom


def decayed(start: Number, decay: Number, steps: int) -> Number:
    """start·(1 − decay)^steps."""
    if isinstance(decay, Rational) and steps <= _EXACT_POWERS:
        return start * (1 - Fraction(decay)) ** steps
    return float(start) * math.exp(steps * math.log1p(-decay))


def steps_to_reach(epsilon: Number, start: Number, decay: Number) -> int:
    """The least number of steps after which `decayed` is at most epsilon."""
    if not epsilon > 0:
        raise ValueError(f"A budget needs a positive accuracy, not {epsilon}.")
    if start <= epsilon:
        return 0
    shrink = Fraction(start) / Fraction(epsilon)
    steps = math.ceil(
        (math.log(shrink.numerator) - math.log(shrink.denominator)) / -math.log1p(-decay)
    )
    # The logarithms may be one step off.
    if decayed(start, decay, steps) > epsilon:
        return steps + 1
    return steps - (decayed(start, decay, steps - 1) <= epsilon)


def same(a: Number, b: Number) -> bool:
    """Equal, or equal but for the rounding of a float."""
    exact = isinstance(a, Rational) and isinstance(b, Rational)
    return a == b if exact else math.isclose(a, b, rel_tol=1e-15)


def shown(number: Number, digits: int = 4) -> str:
    """A short fraction as it is, and any other number to so many digits."""
    if not isinstance(number, Rational):
        return f"{number:.{digits}g}"
    top, bottom = int(number.numerator), int(number.denominator)
    return str(number) if max(abs(top), bottom) < 10**6 else f"{Decimal(top) / bottom:.{digits}g}"
