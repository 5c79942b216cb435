"""Decimal text to the nearest float64, in compiled code.

A number is digits × 10^exponent. When both factors are exact floats, one operation rounds it
correctly (Clinger). Otherwise their product is bracketed in 64-bit integers, as Eisel and Lemire
do: if both ends of the bracket round to one float, so does everything between. The few numbers
left undecided come back as NaN, for the caller to give to Python's ``float``.
"""

import math

import numpy as np
from numpy.typing import NDArray

from widemargin.numerics.jit import inline

Bytes = NDArray[np.uint8]

_PLUS, _MINUS, _POINT, _ZERO, _NINE, _LOWER_E, _UPPER_E = b"+-.09eE"
_MAX_DIGITS = 19  # that always fit in 64 bits
_MAX_EXPONENT = 280  # keeps every step clear of overflow and of subnormal numbers
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])


def _leading_bits(exponent: int) -> tuple[int, float]:
    """Return 64 bits b and a power of two s such that b ≤ 10^exponent × 2^64 / s < b + 1."""
    padded: int = (10 ** max(exponent, 0) << 1024) // 10 ** max(-exponent, 0)
    length = padded.bit_length()
    return padded >> (length - 64), math.ldexp(1.0, length - 1024)


_POWERS = [_leading_bits(exponent) for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
_POWER_BITS = np.array([bits for bits, _ in _POWERS], np.uint64)
_POWER_SCALES = np.array([scale for _, scale in _POWERS])


@inline
def byte_at(text: Bytes, at: int) -> int:
    """Return ``text[at]``. An unsigned subscript spares Numba's test for a negative one."""
    return text[np.uint64(at)]  # type: ignore[no-any-return]


@inline
def scan_digits(text: Bytes, at: int, digits: np.uint64) -> tuple[np.uint64, int]:
    """Append a run of digits to ``digits``, which may wrap round. Return it and the run's end."""
    while _ZERO <= byte_at(text, at) <= _NINE:
        digits = digits * np.uint64(10) + np.uint64(byte_at(text, at) - _ZERO)
        at += 1
    return digits, at


@inline
def _scan_sign(text: Bytes, at: int) -> tuple[int, int]:
    """Return 1 or -1, and the offset after any sign."""
    negative = byte_at(text, at) == _MINUS
    return 1 - 2 * negative, at + (negative | (byte_at(text, at) == _PLUS))


@inline
def scan_float(text: Bytes, at: int) -> tuple[float, int]:
    """Read a number from text that ends in a line break. Return it, or NaN, and where it ends."""
    sign, start = _scan_sign(text, at)
    digits, at = scan_digits(text, start, np.uint64(0))
    n_digits = at - start
    exponent = 0
    if byte_at(text, at) == _POINT:
        digits, end = scan_digits(text, at + 1, digits)
        exponent = at + 1 - end
        at = end
        n_digits -= exponent
    if n_digits == 0:
        return math.nan, at
    while n_digits > _MAX_DIGITS:
        if byte_at(text, start) > _ZERO:  # only leading zeros leave room for more digits
            return math.nan, at
        n_digits -= byte_at(text, start) == _ZERO
        start += 1
    if byte_at(text, at) == _LOWER_E or byte_at(text, at) == _UPPER_E:
        exponent_sign, start = _scan_sign(text, at + 1)
        power, at = scan_digits(text, start, np.uint64(0))
        if not 0 < at - start < 5:
            return math.nan, at
        exponent += exponent_sign * int(np.int64(power))
    return sign * _nearest_float(digits, exponent), at


@inline
def _nearest_float(digits: np.uint64, exponent: int) -> float:
    """Return the float nearest to digits × 10^exponent, or NaN if the bracket leaves it open."""
    if digits <= np.uint64(2**53) and abs(exponent) < len(_EXACT_POWERS):
        power: float = _EXACT_POWERS[abs(exponent)]
        return float(digits) / power if exponent < 0 else float(digits) * power
    if abs(exponent) > _MAX_EXPONENT:
        return math.nan
    scale: float = _POWER_SCALES[exponent + _MAX_EXPONENT]
    for shift in (32, 16, 8, 4, 2, 1):
        if digits >> np.uint64(64 - shift) == 0:
            digits <<= np.uint64(shift)
            scale /= 1 << shift
    # The top half of a 128-bit product. It falls short by under 1 for each of the three parts
    # that are dropped, and by under 1 for the bits that the table lacks.
    bits = _POWER_BITS[exponent + _MAX_EXPONENT]
    half = np.uint64(32)
    low = np.uint64(2**32 - 1)
    product = (
        (digits >> half) * (bits >> half)
        + ((digits >> half) * (bits & low) >> half)
        + ((digits & low) * (bits >> half) >> half)
    )
    return float(product) * scale if float(product) == float(product + np.uint64(4)) else math.nan
