"""Build CSR matrices. SciPy is imported on first use, so that dense tables start without it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Dense: TypeAlias = NDArray[np.float32]
Sparse: TypeAlias = "csr_array[np.float32, tuple[int, int]]"


def from_rows(
    values: Dense, columns: NDArray[np.integer[Any]], lengths: NDArray[Any], width: int
) -> Sparse:
    """Make a matrix whose rows take `lengths` entries each, with 32-bit indices where they fit."""
    from scipy.sparse import csr_array, get_index_dtype

    index = get_index_dtype(maxval=max(len(values), len(lengths), width))
    starts = np.zeros(len(lengths) + 1, index)
    np.cumsum(lengths, out=starts[1:])
    return csr_array((values, columns.astype(index, copy=False), starts), (len(lengths), width))


def side_by_side(blocks: Iterable["Dense | Sparse"]) -> Sparse:
    """Join blocks that have the same rows."""
    from scipy.sparse import csr_array, hstack

    sparse = [csr_array(block) for block in blocks]
    return sparse[0] if len(sparse) == 1 else hstack(sparse, format="csr")


def one_below_another(blocks: Sequence[Sparse]) -> Sparse:
    """Join blocks that have the same columns."""
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")
