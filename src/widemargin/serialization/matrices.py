"""Convert dense and sparse matrices to and from the file schema."""

from typing import TYPE_CHECKING

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.serialization import file_schema as fs

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def dump_matrix(matrix: Matrix) -> fs.Matrix:
    return fs.DenseMatrix(matrix) if isinstance(matrix, np.ndarray) else dump_csr(matrix)


def load_matrix(saved: fs.Matrix) -> Matrix:
    return saved.values if isinstance(saved, fs.DenseMatrix) else load_csr(saved)


def dump_indices(indices: Integers) -> fs.Indices:
    """Return indices in the narrowest type that holds them."""
    return indices.astype(np.min_scalar_type(indices.max(initial=0)))


def dump_reals(values: Floats) -> fs.Reals:
    """Return numbers as float32 if that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def dump_csr(matrix: "csr_array[np.floating, tuple[int, int]]") -> fs.CsrMatrix:
    return fs.CsrMatrix(matrix.data, matrix.indices, matrix.indptr, matrix.shape)


def load_csr(saved: fs.CsrMatrix) -> "csr_array[np.floating, tuple[int, int]]":
    """Return the matrix, having checked every index, since compiled code does not."""
    from scipy.sparse import csr_array  # slow to import, and few models need it

    if saved.data.dtype not in (np.float32, np.float64):
        raise ValueError(f"a sparse matrix holds {saved.data.dtype}")
    matrix: csr_array[np.floating, tuple[int, int]] = csr_array(
        (saved.data, saved.indices, saved.indptr), saved.shape
    )
    matrix.check_format(full_check=True)
    if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this check if the last entry is zero
        raise ValueError("a sparse matrix's rows overlap")
    return matrix
