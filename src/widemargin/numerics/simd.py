"""Tricks on the bits of floats, by which two kinds of loop get to use vector instructions.

The compiler will not vectorise a call to the C library's exp, nor a search for the place of the
largest float. It does vectorise a polynomial, and the maximum of integers.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from widemargin.numerics.jit import INLINE, inline

PLACES = 2**12
"""How many places `tagged` can tell apart."""

_FUSED = INLINE | {"fastmath": {"contract"}}
_LN2_HIGH = 0.693359375  # has so few digits that its multiples are exact
_LN2_LOW = -2.121944400546905827679e-4


def exp_negative(x: float) -> float:
    """Return exp(−max(x, 0)) in the type of x, to about one rounding. It is never subnormal."""
    raise NotImplementedError("exp_negative exists only in compiled code")


@overload(exp_negative, jit_options=_FUSED, strict=False)  # type: ignore[untyped-decorator]
def _compile_exp_negative(x: Any) -> Any:
    real: Any = np.float32 if x.bitwidth == 32 else np.float64
    whole: Any = np.int32 if x.bitwidth == 32 else np.int64
    degree, cutoff = (7, real(80)) if x.bitwidth == 32 else (13, real(600))
    taylor = tuple(real(1 / math.factorial(k)) for k in range(degree, -1, -1))
    zero, log2e, high, low = real(0), real(math.log2(math.e)), real(_LN2_HIGH), real(_LN2_LOW)
    mantissa = np.finfo(real).nmant
    rounder = real(1.5 * 2.0**mantissa)  # adding this leaves an integer in the lowest bits

    def compute(x: Any) -> Any:
        """exp(−x) = 2ⁿ·exp(r), with |r| ≤ ½·ln 2."""
        clipped = min(max(x, zero), cutoff)
        shifted = rounder - clipped * log2e
        n = shifted - rounder
        r = -clipped - n * high - n * low
        power = taylor[0]
        for k in range(1, degree + 1):
            power = power * r + taylor[k]
        bits = real(power).view(whole) + (real(shifted).view(whole) << mantissa)
        return whole(bits).view(real) if x < cutoff else zero

    return compute


@inline
def ordered(value: float) -> int:
    """Return an integer that sorts as the value does."""
    bits: int = np.float64(value).view(np.int64)  # type: ignore[assignment]
    return bits ^ (bits >> 63 & (2**63 - 1))


@inline
def tagged(value: float, place: int) -> int:
    """Return an integer that sorts as the value does, to 12 digits, and is ``place`` mod PLACES."""
    return ordered(value) & -PLACES | place
