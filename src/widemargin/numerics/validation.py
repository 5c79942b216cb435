"""The door to compiled code, which checks no bounds: matrices are validated here, once."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers, Matrix
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Dense, Rows, Sparse, count_disorder, squared_norm
from widemargin.numerics.threads import ThreadPool

Scalar = TypeVar("Scalar", bound=np.generic)

MAX_ROW_LENGTH = 1e100
"""Solvers multiply squared lengths by costs and add them up, which must not overflow."""


def as_rows(matrix: Matrix, pool: ThreadPool, *, allow_missing: bool = False) -> Rows:
    """Check a matrix and view it as rows.

    It is copied only if it is dense and not in C order, or sparse with unsorted or repeated
    columns. The caller's matrix is never changed.
    """
    return _admit(matrix, pool, allow_missing)[1]


def as_unsorted_rows(matrix: Matrix) -> Rows:
    """View rows that we made, and so trust, for a learner that needs no order in their columns."""
    rows = _view(matrix)
    _inspect(rows, 0, rows.n_samples)
    if not rows.squared_norms.max(initial=0.0) <= MAX_ROW_LENGTH**2:
        _refuse_bad_value(rows, allow_missing=False)
    return rows


def check_matrix(matrix: Matrix, *, allow_missing: bool) -> Matrix:
    """Check a matrix, and return it or a copy with each row's columns sorted and distinct."""
    return _admit(matrix, ThreadPool(), allow_missing)[0]


def _admit(matrix: Matrix, pool: ThreadPool, allow_missing: bool) -> tuple[Matrix, Rows]:
    rows = _view(matrix)
    shares = pool.split(rows.n_samples, rows.values.size)
    if sum(pool.map(lambda share: _inspect(rows, share.start, share.stop), shares)):
        return _admit(_sorted_copy(matrix), pool, allow_missing)
    if not rows.squared_norms.max(initial=0.0) <= MAX_ROW_LENGTH**2:
        _refuse_bad_value(rows, allow_missing)
    return matrix, rows


def take_rows(rows: Rows, chosen: Integers) -> Rows:
    """Copy some rows, without the sparse columns that they do not use."""
    if isinstance(rows, Dense):
        return as_rows(rows.values.reshape(rows.n_samples, -1)[chosen], ThreadPool())
    lengths = rows.starts[chosen + 1] - rows.starts[chosen]
    starts = np.append(0, lengths.cumsum())
    stored = np.repeat(rows.starts[chosen] - starts[:-1], lengths) + np.arange(starts[-1])
    used, places = np.unique(rows.columns[stored], return_inverse=True)
    values, columns = read_only(rows.values[stored]), read_only(places.astype(rows.columns.dtype))
    norms = rows.squared_norms[chosen]
    return Sparse(values, len(chosen), len(used), norms, columns, read_only(starts))


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return a read-only view in C order, since each layout and write flag compiles anew."""
    view = np.require(array, requirements=["C", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view


def _view(matrix: Matrix) -> Rows:
    height, width = map(int, matrix.shape)
    if isinstance(matrix, np.ndarray):
        return Dense(read_only(matrix).reshape(-1), height, width, np.empty(height))
    starts = read_only(matrix.indptr.astype(np.int64, copy=False))
    stored = min(matrix.data.size, matrix.indices.size)
    if len(starts) != height + 1 or starts[0] or starts[-1] > stored or (np.diff(starts) < 0).any():
        raise InputError("X is a damaged sparse matrix: its indptr does not describe its rows.")
    columns = read_only(matrix.indices).view(f"u{matrix.indices.itemsize}")
    return Sparse(read_only(matrix.data), height, width, np.empty(height), columns, starts)


@jit
def _inspect(rows: Rows, start: int, stop: int) -> int:
    """Fill in the squared norms, which also shows up NaN and ∞, and count misplaced columns."""
    faults = 0
    for i in range(start, stop):
        rows.squared_norms[i] = squared_norm(rows, i)
        faults += count_disorder(rows, i)
    return faults


def _sorted_copy(matrix: Any) -> Matrix:
    columns = matrix.indices[: matrix.indptr[-1]]
    if columns.min() < 0 or columns.max() >= matrix.shape[1]:
        raise InputError(
            f"X is a damaged sparse matrix: it has {matrix.shape[1]} columns, "
            f"but its indices run from {columns.min()} to {columns.max()}."
        )
    copy = csr_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
    copy.sum_duplicates()
    return copy


def _refuse_bad_value(rows: Rows, allow_missing: bool) -> None:
    values = rows.values if isinstance(rows, Dense) else rows.values[: rows.starts[-1]]
    faults = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if (
        allow_missing and not faults.any()
    ):  # such a learner only compares values, so any size will do
        return
    at = int((faults if faults.any() else np.abs(values)).argmax())
    if isinstance(rows, Dense):
        i, j = divmod(at, rows.n_features)
    else:
        i, j = int(np.searchsorted(rows.starts, at, "right")) - 1, int(rows.columns[at])
    found, fix = f"{values[at]:g}", "It is too large to compute with: rescale the column."
    if np.isnan(values[at]):
        found, fix = "NaN", "Fill in missing values first, as TableFeatures does."
    elif np.isinf(values[at]):
        found, fix = "infinity", "Replace it, or leave the row out."
    raise InputError(f"X contains {found} at row {i}, column {j} (counting from 0). {fix}")
