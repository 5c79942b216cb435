"""Constructors of CSR matrices. SciPy is imported on first use, so dense tables do not load it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Sparse: TypeAlias = "csr_array[np.float32, tuple[int, int]]"


def csr_from_rows(
    data: NDArray[Any],
    indices: NDArray[np.integer[Any]],
    row_lengths: NDArray[np.integer[Any] | np.bool_],
    n_features: int,
) -> Sparse:
    """Return the matrix whose row i has the next ``row_lengths[i]`` entries.

    Its indices are 32-bit where they fit.
    """
    from scipy.sparse import csr_array, get_index_dtype

    n_samples = len(row_lengths)
    index_dtype = get_index_dtype(maxval=max(len(data), n_samples, n_features))
    indptr = np.zeros(n_samples + 1, index_dtype)
    np.cumsum(row_lengths, out=indptr[1:])
    return csr_array(
        (data, indices.astype(index_dtype, copy=False), indptr), (n_samples, n_features)
    )


def csr_from_dense(matrix: NDArray[np.floating[Any]]) -> Sparse:
    """Return the non-zero entries of a matrix. SciPy's own way takes several times the memory."""
    is_stored = matrix != 0
    columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
    return csr_from_rows(
        matrix[is_stored], columns[is_stored], is_stored.sum(axis=1), matrix.shape[1]
    )


def normalize_rows(X: Sparse) -> Sparse:
    """Scale each row to unit Euclidean norm, in place, and return X. Rows of zeros stay."""
    lengths = np.diff(X.indptr)
    has_entries = lengths > 0
    squares = np.add.reduceat(X.data * X.data, X.indptr[:-1][has_entries])
    X.data /= np.repeat(np.sqrt(np.where(squares > 0, squares, 1)), lengths[has_entries])
    return X


def csr_hstack(blocks: Iterable[Matrix]) -> Sparse:
    """Return dense or sparse blocks side by side."""
    from scipy.sparse import csr_array, hstack

    sparse: list[Any] = [csr_array(block) for block in blocks]
    stacked: Sparse = sparse[0] if len(sparse) == 1 else hstack(sparse, format="csr")
    return stacked


def csr_vstack(blocks: Sequence[Sparse]) -> Sparse:
    """Return blocks one below another."""
    from scipy.sparse import vstack

    return vstack(blocks, format="csr")
