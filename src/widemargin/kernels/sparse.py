"""Blocks of dot products and distances where a dense matrix product will not do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Integers
from widemargin.kernels.functions import Reals
from widemargin.kernels.gemm import aligned_empty
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.rows import Rows, Sparse, entry, span

_LANES = 256
_PANEL_CELLS = 2**19


def sparse_products(a: Sparse, left: Integers, b: Sparse, right: Integers, block: Reals) -> None:
    """Write the dot products of some rows of ``a`` with some rows of ``b``.

    A run of the right rows is spread out into a dense panel, one row a lane, with a line for each
    column that they use. Each stored value on the left then meets all the lanes at once.
    """
    longest = int((b.starts[right + 1] - b.starts[right]).max(initial=0))
    lanes = _LANES
    while lanes > 16 and min(b.n_features, longest * lanes // 8) * lanes > _PANEL_CELLS:
        lanes //= 2
    panel = aligned_empty((1 + min(b.n_features, longest * lanes), lanes), block.dtype)
    panel[0] = 0
    _multiply_by_panels(a, left, b, right, np.zeros(b.n_features, np.int32), panel, block)


@jit
def _multiply_by_panels(
    a: Sparse,
    left: Integers,
    b: Sparse,
    right: Integers,
    line_of: NDArray[np.int32],
    panel: Reals,
    block: Reals,
) -> None:
    for first in range(0, len(right), panel.shape[1]):
        run = right[first : first + panel.shape[1]]
        _spread(b, run, line_of, panel)
        for position, i in enumerate(left):
            _combine_lines(a, i, line_of, panel, block[position, first : first + len(run)])
        for i in run:
            start, count = span(b, i)
            for k in range(count):
                line_of[entry(b, start, k)[0]] = 0


@inline
def _spread(rows: Sparse, run: Integers, line_of: NDArray[np.int32], panel: Reals) -> None:
    lines = 0
    for lane, i in enumerate(run):
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            if not line_of[j]:
                lines += 1
                line_of[j], line = lines, panel[lines]
                for other in range(len(line)):
                    line[other] = 0
            panel[line_of[j], lane] = x


@inline_sum
def _combine_lines(
    rows: Sparse, i: int, line_of: NDArray[np.int32], panel: Reals, sums: Reals
) -> None:
    """Take four values at a time, which saves three in four of the loads and stores of sums."""
    for lane in range(len(sums)):
        sums[lane] = 0
    start, count = span(rows, i)
    for k in range(0, count, 4):
        p, a = _term(rows, start, k, count, line_of, panel)
        q, b = _term(rows, start, k + 1, count, line_of, panel)
        r, c = _term(rows, start, k + 2, count, line_of, panel)
        s, d = _term(rows, start, k + 3, count, line_of, panel)
        for lane in range(len(sums)):
            sums[lane] += p * a[lane] + q * b[lane] + r * c[lane] + s * d[lane]


@inline
def _term(
    rows: Sparse, start: int, k: int, count: int, line_of: NDArray[np.int32], panel: Reals
) -> tuple[Any, Reals]:
    """Return a value and its line. Line 0, all zeros, stands for any that the panel lacks."""
    j, x = entry(rows, start, min(k, count - 1))
    return panel.dtype.type(x), panel[line_of[j] if k < count else 0]


@jit
def recompute_rbf(
    a: Rows, left: Integers, b: Rows, right: Integers, gamma: float, doubt: float, block: Reals
) -> None:
    """Turn dot products into RBF values, from the differences wherever cancellation could show.

    ‖x‖² + ‖z‖² − 2x·z is uncertain by ``doubt`` times ‖x‖² + ‖z‖².
    """
    for p, i in enumerate(left):
        for q, j in enumerate(right):
            lengths = a.squared_norms[i] + b.squared_norms[j]
            exponent, error = gamma * (lengths - 2 * block[p, q]), gamma * doubt * lengths
            if error > 1e-13 and exponent - error < 50:
                exponent = gamma * merged_distance(a, i, b, j, False)
            block[p, q] = np.exp(-max(exponent, 0.0)) if exponent < 600 else 0.0


@inline
def merged_distance(a: Rows, i: int, b: Rows, j: int, is_manhattan: bool) -> float:
    """Return the Manhattan distance between two rows, or the square of the Euclidean one."""
    (start_a, count_a), (start_b, count_b) = span(a, i), span(b, j)
    total, p, q = 0.0, 0, 0
    while p < count_a or q < count_b:
        from_a, from_b = p < count_a, q < count_b
        if from_a and from_b:
            column_a, column_b = entry(a, start_a, p)[0], entry(b, start_b, q)[0]
            from_a, from_b = column_a <= column_b, column_b <= column_a
        x = entry(a, start_a, p)[1] if from_a else 0.0
        z = entry(b, start_b, q)[1] if from_b else 0.0
        total, p, q = total + (abs(x - z) if is_manhattan else (x - z) ** 2), p + from_a, q + from_b
    return total
