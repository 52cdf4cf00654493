"""Decimal text to the nearest float, inside kernels."""

import math
from typing import Any

import numpy as np
from numba import float64, uint64

from sagafit.jit import Array
from sagafit.jit.factory import strict
from sagafit.jit.intrinsics import fma

_LARGEST_POWER = 99
_FULL = 10**17  # one more digit still leaves the integer below 2⁶³
_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"


def _power_of_ten(exponent: int) -> tuple[float, float]:
    """The nearest float, and what it leaves over."""
    top, bottom = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    above, below = (top / bottom).as_integer_ratio()
    return top / bottom, (top * below - above * bottom) / (bottom * below)


POWERS = np.array([_power_of_ten(k) for k in range(-_LARGEST_POWER, _LARGEST_POWER + 1)])


@strict
def digit_at(text: Array, position: int) -> Any:
    """Over 9 if there is no digit."""
    return (np.int64(text[uint64(position)]) - _ZERO) & 255


@strict
def _sign(text: Array, position: int) -> tuple[int, int]:
    byte = text[uint64(position)]
    return 1 - 2 * (byte == _MINUS), position + ((byte == _MINUS) | (byte == _PLUS))


@strict
def _digits(text: Array, position: int, whole: int) -> tuple[int, int, int]:
    """Append digits to `whole`. Also returns how many did not fit, and where they end."""
    dropped = 0
    while digit_at(text, position) <= 9:
        if whole < _FULL:
            whole = 10 * whole + digit_at(text, position)
        else:
            dropped += 1
        position += 1
    return whole, dropped, position


@strict
def _scaled(whole: int, exponent: int, truncated: bool, powers: Array) -> float:
    """whole·10^exponent to about 100 bits, rounded only if its error cannot change the result."""
    if abs(exponent) > _LARGEST_POWER:
        return math.nan
    row = uint64(exponent + _LARGEST_POWER)
    power, power_rest, head = powers[row, 0], powers[row, 1], float64(whole)
    product = head * power
    rest = fma(head, power, -product) + (head * power_rest + (whole - np.int64(head)) * power)
    error = product * 2.0**-98
    low, high = product + (rest - error), product + (rest + error + truncated * power)
    return low if low == high else math.nan


@strict
def scan_number(text: Array, start: int, powers: Array) -> tuple[float, int]:
    """The number at `start`, and its end. NaN leaves it to Python: it is rare, or not a number.

    The text must end with a byte that is no part of a number.
    """
    sign, first = _sign(text, start)
    whole, dropped, end = _digits(text, first, 0)
    count, exponent = end - first, dropped
    if text[uint64(end)] == _POINT:
        first = end + 1
        whole, beyond, end = _digits(text, first, whole)
        count, exponent = count + end - first, exponent - (end - first - beyond)
        dropped += beyond
    if text[uint64(end)] | 32 == _E:
        direction, first = _sign(text, end + 1)
        size, _, end = _digits(text, first, 0)
        count, exponent = min(count, end - first), exponent + direction * size
    value = _scaled(whole, exponent, dropped > 0, powers) if count else math.nan
    return sign * value, end
