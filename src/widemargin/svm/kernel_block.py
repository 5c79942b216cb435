"""The kernel matrix that SMO reads: a plain array, or blocks that other pairs of groups share.

SMO reads only the rows that it moves, which are often a small part of them all. So a row of a pair
of groups is copied together from its two blocks when it is first needed.
"""

from typing import NamedTuple

import numpy as np

from widemargin.core.types import Integers
from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import inline, jit

NO_SLOT = -1


class KernelBlock(NamedTuple):
    """The matrix [[first, between], [betweenᵀ, second]]. The second group may be empty."""

    n_first: int
    n_second: int
    first: Reals
    """K(first group, first group), flattened. ``second`` is likewise."""
    second: Reals
    between: Reals
    """K(first group, other rows), in which the second group starts at ``first_column``."""
    first_column: int
    slots: Integers
    """Each row's place in ``storage``, or `NO_SLOT`. The last entry counts the places in use."""
    storage: Reals
    """The rows that have been read, end to end. If there is no second group, it is ``first``."""

    @classmethod
    def of(cls, matrix: Reals) -> "KernelBlock":
        """Return the block of one group."""
        values = matrix.reshape(-1)
        return cls(len(matrix), 0, values, values, matrix, 0, np.arange(0), values)


@inline
def diagonal_value(block: KernelBlock, i: int) -> float:
    """Return K(xᵢ, xᵢ)."""
    if i < block.n_first:
        return np.float64(block.first[i * (block.n_first + 1)])
    return np.float64(block.second[(i - block.n_first) * (block.n_second + 1)])


@inline
def row_start(block: KernelBlock, i: int) -> int:
    """Put row i in the storage if it is not there yet, and return where it starts."""
    if not block.n_second:
        return i * block.n_first
    if block.slots[i] == NO_SLOT:
        _assemble_row(block, i)
    return int(block.slots[i]) * (block.n_first + block.n_second)


@jit
def _assemble_row(block: KernelBlock, i: int) -> None:
    n_first, n_second, first, second, between, first_column, slots, storage = block
    slots[i] = slots[-1]
    slots[-1] += 1
    row = storage[slots[i] * (n_first + n_second) :]
    if i < n_first:
        _copy(first[i * n_first :], row[:n_first])
        _copy(between[i, first_column:], row[n_first : n_first + n_second])
    else:
        j = i - n_first
        column = between[:, first_column + j]
        for t in range(n_first):
            row[t] = column[t]
        _copy(second[j * n_second :], row[n_first : n_first + n_second])


@inline
def _copy(source: Reals, target: Reals) -> None:
    for t in range(len(target)):
        target[t] = source[t]
