"""Validation of matrices. It is done once, here, because compiled code checks no bounds."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers, Matrix, SparseMatrix
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Dense, Rows, Sparse, count_bad_columns, squared_norm
from widemargin.numerics.threads import ThreadPool

Scalar = TypeVar("Scalar", bound=np.generic)

MAX_ROW_NORM = 1e100
"""Solvers multiply squared norms by C and add them up, which must not overflow."""


def as_rows(matrix: Matrix, pool: ThreadPool, *, allow_missing: bool = False) -> Rows:
    """Validate a matrix and view it as `Rows`.

    It is copied only if it is dense and not in C order, or sparse with unsorted or repeated
    columns. The caller's matrix is never changed.
    """
    _, rows = _validate(matrix, pool, allow_missing)
    return rows


def as_unsorted_rows(matrix: Matrix) -> Rows:
    """View a matrix that this package built as `Rows`, without sorting its columns.

    The indices are trusted, and only the values are checked.
    """
    rows = _view(matrix)
    _scan_rows(rows, 0, rows.n_samples)
    _check_values(rows, allow_missing=False)
    return rows


def check_matrix(matrix: Matrix, *, allow_missing: bool) -> Matrix:
    """Validate a matrix, and return it or a copy with each row's columns sorted and distinct."""
    checked, _ = _validate(matrix, ThreadPool(), allow_missing)
    return checked


def take_rows(rows: Rows, indices: Integers) -> Rows:
    """Return a copy of some rows, without the sparse columns that they do not use."""
    if isinstance(rows, Dense):
        return as_rows(rows.values.reshape(rows.n_samples, -1)[indices], ThreadPool())
    row_nnz = rows.starts[indices + 1] - rows.starts[indices]
    starts = np.append(0, row_nnz.cumsum())
    entries = np.repeat(rows.starts[indices] - starts[:-1], row_nnz) + np.arange(starts[-1])
    used_columns, columns = np.unique(rows.columns[entries], return_inverse=True)
    return Sparse(
        values=read_only(rows.values[entries]),
        n_samples=len(indices),
        n_features=len(used_columns),
        squared_norms=rows.squared_norms[indices],
        columns=read_only(columns.astype(rows.columns.dtype)),
        starts=read_only(starts),
    )


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return a read-only view in C order, since Numba compiles each layout and write flag anew."""
    contiguous = np.asarray(array, order="C")
    view = contiguous.view() if contiguous.flags.aligned else contiguous.copy()
    view.setflags(write=False)
    return view


def unsigned_columns(matrix: SparseMatrix) -> NDArray[np.unsignedinteger[Any]]:
    """Return a view of a CSR matrix's indices, in which a negative one is too large."""
    return read_only(matrix.indices).view(f"u{matrix.indices.itemsize}")


def _validate(matrix: Matrix, pool: ThreadPool, allow_missing: bool) -> tuple[Matrix, Rows]:
    rows = _view(matrix)
    chunks = pool.split(rows.n_samples, rows.values.size)
    n_bad_columns = sum(pool.map(lambda chunk: _scan_rows(rows, chunk.start, chunk.stop), chunks))
    if n_bad_columns:
        assert not isinstance(matrix, np.ndarray)
        return _validate(_sorted_copy(matrix), pool, allow_missing)
    _check_values(rows, allow_missing)
    return matrix, rows


def _view(matrix: Matrix) -> Rows:
    """Return the matrix as `Rows` whose squared norms are yet to be filled in."""
    n_samples, n_features = map(int, matrix.shape)
    squared_norms = np.empty(n_samples)
    if isinstance(matrix, np.ndarray):
        return Dense(read_only(matrix).reshape(-1), n_samples, n_features, squared_norms)
    starts = read_only(matrix.indptr.astype(np.int64, copy=False))
    if (
        len(starts) != n_samples + 1
        or starts[0] != 0
        or starts[-1] > min(matrix.data.size, matrix.indices.size)
        or (starts[1:] < starts[:-1]).any()
    ):
        raise InputError("X is a damaged sparse matrix: its indptr does not describe its rows.")
    columns = unsigned_columns(matrix)
    return Sparse(read_only(matrix.data), n_samples, n_features, squared_norms, columns, starts)


@jit
def _scan_rows(rows: Rows, start: int, stop: int) -> int:
    """Fill in the squared norms, and return how many column indices are invalid or unsorted."""
    n_bad_columns = 0
    for i in range(start, stop):
        rows.squared_norms[i] = squared_norm(rows, i)
        n_bad_columns += count_bad_columns(rows, i)
    return n_bad_columns


def _sorted_copy(matrix: SparseMatrix) -> SparseMatrix:
    columns = matrix.indices[: matrix.indptr[-1]]
    if columns.min() < 0 or columns.max() >= matrix.shape[1]:
        raise InputError(
            f"X is a damaged sparse matrix: it has {matrix.shape[1]} columns, "
            f"but its indices run from {columns.min()} to {columns.max()}."
        )
    copy = csr_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
    copy.sum_duplicates()
    return cast(SparseMatrix, copy)


def _check_values(rows: Rows, allow_missing: bool) -> None:
    """Raise InputError at a value that is NaN, infinite or too large. Each shows in a norm."""
    if rows.squared_norms.max(initial=0.0) <= MAX_ROW_NORM**2:
        return
    values = rows.values if isinstance(rows, Dense) else rows.values[: rows.starts[-1]]
    is_invalid = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if is_invalid.any():
        position = int(is_invalid.argmax())
    elif allow_missing:
        return  # a learner that accepts NaN only compares values, so none is too large
    else:
        position = int(np.abs(values).argmax())

    if isinstance(rows, Dense):
        row, column = divmod(position, rows.n_features)
    else:
        row = int(np.searchsorted(rows.starts, position, "right")) - 1
        column = int(rows.columns[position])
    where = f"at row {row}, column {column} (counting from 0)"
    value = values[position]
    if np.isnan(value):
        raise InputError(
            f"Input X contains NaN {where}. Fill in missing values first, as TableFeatures does."
        )
    if np.isinf(value):
        raise InputError(f"X contains infinity {where}. Replace it, or leave the row out.")
    raise InputError(
        f"X contains {value:g} {where}. It is too large to compute with: rescale the column."
    )
