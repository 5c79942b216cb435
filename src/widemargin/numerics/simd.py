"""Vectorisable replacements for exp, log and argmax, built on the bit patterns of floats.

The compiler vectorises neither a call to the C library nor an argmax over floats. It does
vectorise a polynomial, and the maximum of integers.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from widemargin.numerics.jit import INLINE, inline

MAX_ARGMAX_LENGTH = 2**12
"""How many indices `argmax_key` can tell apart."""

_FUSED_MULTIPLY_ADD = INLINE | {"fastmath": {"contract"}}
_LN2_HIGH = 0.693359375  # has so few digits that its multiples are exact
_LN2_LOW = -2.121944400546905827679e-4


def exp_negative(x: float) -> float:
    """Return exp(−max(x, 0)) in the type of x, to about one ulp. It is never subnormal."""
    return math.exp(-max(x, 0.0))


@overload(exp_negative, jit_options=_FUSED_MULTIPLY_ADD, strict=False)  # type: ignore[untyped-decorator]
def _compile_exp_negative(x: types.Float) -> Callable[..., object]:
    is_single = x.bitwidth == 32
    float_type: Any = np.float32 if is_single else np.float64
    int_type: Any = np.int32 if is_single else np.int64
    degree = 7 if is_single else 13
    cutoff = float_type(80 if is_single else 600)
    taylor = tuple(float_type(1 / math.factorial(k)) for k in range(degree, 1, -1))
    zero = float_type(0)
    one = float_type(1)
    log2e = float_type(math.log2(math.e))
    ln2_high = float_type(_LN2_HIGH)
    ln2_low = float_type(_LN2_LOW)
    mantissa_bits = np.finfo(float_type).nmant
    rounder = float_type(1.5 * 2.0**mantissa_bits)  # adding it leaves an integer in the low bits

    def compute(x: float) -> object:
        """Use exp(−x) = 2ⁿ·exp(r), with |r| ≤ ½·ln 2."""
        clipped = min(max(x, zero), cutoff)
        shifted = rounder - clipped * log2e
        n = shifted - rounder
        r = -clipped - n * ln2_high - n * ln2_low
        # Terms are taken in pairs, which halves the chain of operations that wait for each other.
        tail = taylor[0] * r + taylor[1]
        for k in range(2, len(taylor), 2):
            tail = tail * (r * r) + (taylor[k] * r + taylor[k + 1])
        exp_r = one + (tail * (r * r) + r)
        exponent_bits = float_type(shifted).view(int_type) << mantissa_bits
        bits = float_type(exp_r).view(int_type) + exponent_bits
        return int_type(bits).view(float_type) if x < cutoff else zero

    return compute


def log(x: float) -> float:
    """Return ln x to about one ulp, for a finite x. At zero and subnormals, it is about −709."""
    return math.log(max(x, sys.float_info.min))


@overload(log, jit_options=_FUSED_MULTIPLY_ADD, strict=False)  # type: ignore[untyped-decorator]
def _compile_log(x: types.Float) -> Callable[..., object]:
    series = tuple(2 / k for k in range(21, 0, -2))
    sqrt_half_bits = int(np.float64(math.sqrt(0.5)).view(np.int64))

    def compute(x: float) -> object:
        """Use x = 2ⁿ·m with √½ ≤ m < √2, and ln m = 2·atanh((m − 1) / (m + 1))."""
        bits = np.float64(x).view(np.int64)
        n = (bits - sqrt_half_bits) >> 52
        m = np.int64(bits - (n << 52)).view(np.float64)
        s = (m - 1.0) / (m + 1.0)
        total = series[0]
        for k in range(1, len(series)):
            total = total * (s * s) + series[k]
        return np.int32(n) * math.log(2.0) + s * total

    return compute


def log1p(x: float) -> float:
    """Return ln(1 + x) for x > −1, accurately even where x is tiny."""
    return math.log1p(x)


@overload(log1p, jit_options=INLINE, strict=False)  # type: ignore[untyped-decorator]
def _compile_log1p(x: types.Float) -> Callable[..., object]:
    def compute(x: float) -> float:
        rounded = 1.0 + x
        return log(rounded) + (x - (rounded - 1.0)) / rounded

    return compute


@inline
def sort_key(value: float) -> int:
    """Return an integer that sorts as the value does."""
    bits: int = np.float64(value).view(np.int64)  # type: ignore[assignment]
    return bits ^ (bits >> 63 & (2**63 - 1))


@inline
def argmax_key(value: float, index: int) -> int:
    """Return an integer that sorts as the value does, to 12 digits, and holds ``index``.

    The largest key, modulo `MAX_ARGMAX_LENGTH`, is the index of the largest value.
    """
    return sort_key(value) & -MAX_ARGMAX_LENGTH | index
