"""RBF values from explicit differences, where ‖x‖² + ‖z‖² − 2x·z suffers from cancellation."""

import math

import numpy as np

from widemargin.core.types import Integers
from widemargin.kernels.functions import FloatType, Reals
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, entry, span

GUARDED_ERROR = 1e-13
"""The largest error that `finish_rbf_guarded` leaves in a kernel value."""

NEGLIGIBLE_EXPONENT = 50  # exp(−50) is far below that error
_ZERO_EXPONENT = 600  # where `exp_negative` returns zero too


def summation_error(dtype: FloatType, n_terms: float) -> float:
    """Estimate the relative error of a sum, whose roundings mostly cancel (Higham and Mary)."""
    return float(np.finfo(dtype).eps) * (1 + math.sqrt(n_terms))


def finish_rbf_guarded(
    left: Rows,
    left_indices: Integers,
    right: Rows,
    right_indices: Integers,
    gamma: float,
    block: Reals,
) -> None:
    """Turn dot products into RBF values in place, recomputing any distance that is inaccurate."""
    relative_error = summation_error(np.float64, left.n_features)
    _finish(left, left_indices, right, right_indices, gamma, relative_error, block)


@jit
def _finish(
    left: Rows,
    left_indices: Integers,
    right: Rows,
    right_indices: Integers,
    gamma: float,
    relative_error: float,
    block: Reals,
) -> None:
    for row, i in enumerate(left_indices):
        for column, j in enumerate(right_indices):
            norms = left.squared_norms[i] + right.squared_norms[j]
            exponent = gamma * (norms - 2 * block[row, column])
            error = gamma * relative_error * norms
            if error > GUARDED_ERROR and exponent - error < NEGLIGIBLE_EXPONENT:
                exponent = gamma * merged_distance(left, i, right, j, False)
            block[row, column] = np.exp(-max(exponent, 0.0)) if exponent < _ZERO_EXPONENT else 0.0


@inline
def merged_distance(a: Rows, i: int, b: Rows, j: int, is_manhattan: bool) -> float:
    """Return the Manhattan or the squared Euclidean distance, by merging two rows' columns."""
    start_a, count_a = span(a, i)
    start_b, count_b = span(b, j)
    total = 0.0
    k_a = k_b = 0
    while k_a < count_a or k_b < count_b:
        take_a = k_a < count_a
        take_b = k_b < count_b
        if take_a and take_b:
            column_a, _ = entry(a, start_a, k_a)
            column_b, _ = entry(b, start_b, k_b)
            take_a = column_a <= column_b
            take_b = column_b <= column_a
        x = entry(a, start_a, k_a)[1] if take_a else 0.0
        z = entry(b, start_b, k_b)[1] if take_b else 0.0
        total += abs(x - z) if is_manhattan else (x - z) ** 2
        k_a += take_a
        k_b += take_b
    return total
