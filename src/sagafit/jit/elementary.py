"""exp and log without calls or branches, so that loops over rows vectorise.

They are within a few units in the last place, and treat subnormal numbers as zero.
"""

import math

from sagafit.jit.factory import exact
from sagafit.jit.intrinsics import fma, from_bits, to_bits

_LN2 = math.log(2)
_LN2_HEAD = 0.693147180369123816490  # short enough that its products with exponents are exact
_LN2_TAIL = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(2, 14))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(1, 13))


@exact
def polynomial(c: tuple[float, ...], x: float) -> float:
    """Twelve terms by Estrin's scheme, whose chain of dependent operations is short."""
    x2 = x * x
    x4 = x2 * x2
    low = c[0] + c[1] * x + (c[2] + c[3] * x) * x2
    middle = c[4] + c[5] * x + (c[6] + c[7] * x) * x2
    high = c[8] + c[9] * x + (c[10] + c[11] * x) * x2
    return low + (middle + high * x4) * x4


@exact
def exp(x: float) -> float:
    shifted = x * (1 / _LN2) + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LN2_HEAD - k * _LN2_TAIL
    power = from_bits((to_bits(shifted) + 1023) << 52)
    result = (1.0 + (r + r * r * polynomial(_EXP_SERIES, r))) * power
    result = 0.0 if x < -708.0 else result
    return math.inf if x > 709.0 else result


@exact
def log(x: float) -> float:
    """For finite x ≥ 0. log(0) is about −709, so that 0·log(0) is 0."""
    biased = (to_bits(x * math.sqrt(2)) >> 52) & 0x7FF
    k = from_bits(to_bits(_ROUNDER) + biased) - (_ROUNDER + 1023)
    m = from_bits(to_bits(abs(x)) - ((biased - 1023) << 52))  # x/2ᵏ, between √½ and √2
    s = (m - 1.0) / (m + 1.0)
    return k * _LN2_HEAD + (
        2.0 * s + (s * s * s * polynomial(_ATANH_SERIES, s * s) + k * _LN2_TAIL)
    )


@exact
def log1p(x: float) -> float:
    """For finite x > −1."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@exact
def above_tangent(base: float, t: float, grown: float) -> float:
    """base·(eᵗ − 1 − t), where `grown` is base·eᵗ. For a small t that would be all cancellation."""
    series = base * t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120))))
    return series if abs(t) < 2e-3 and base > 0 else grown - base - base * t


@exact
def add_product(head: float, tail: float, a: float, b: float) -> tuple[float, float]:
    """head + tail + a·b, as a rounded sum and what the rounding lost."""
    product = fma(a, b, 0.0)
    total = head + product
    absorbed = total - head
    lost = (head - (total - absorbed)) + (product - absorbed)
    return total, tail + (lost + fma(a, b, -product))
