"""The weighted sum of some rows of a matrix of kernel values."""

from widemargin.core.types import Floats, Integers
from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import inline_sum, jit

_SUMS_PER_PASS = 2048  # so many sums stay in the L1 cache while the kernel rows are read


@jit
def subtract_rows(
    matrix: Reals, rows: Integers, weights: Floats, first_column: int, out: Floats
) -> None:
    """Subtract weights @ matrix[rows, first_column : first_column + len(out)] from ``out``."""
    for start in range(0, len(out), _SUMS_PER_PASS):
        sums = out[start : start + _SUMS_PER_PASS]
        column = first_column + start
        for k in range(0, len(rows) - 3, 4):
            _subtract_four_rows(
                matrix[rows[k], column:],
                matrix[rows[k + 1], column:],
                matrix[rows[k + 2], column:],
                matrix[rows[k + 3], column:],
                weights[k : k + 4],
                sums,
            )
        for k in range(len(rows) // 4 * 4, len(rows)):
            row = matrix[rows[k], column:]
            weight = weights[k]
            for j in range(len(sums)):
                sums[j] -= weight * row[j]


@inline_sum
def _subtract_four_rows(
    row0: Reals, row1: Reals, row2: Reals, row3: Reals, weights: Floats, sums: Floats
) -> None:
    w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[3]
    for j in range(len(sums)):
        sums[j] -= w0 * row0[j] + w1 * row1[j] + w2 * row2[j] + w3 * row3[j]
