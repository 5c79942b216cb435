"""Column-major (CSC) copies of some columns of X, for solvers that go feature by feature.

A copy is held as the `Rows` of the transpose: its ``n_samples`` is the number of columns, and its
``n_features`` the number of rows of X.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.rows import Dense, Rows, Sparse, entry, span
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only

_Values: TypeAlias = NDArray[np.floating[Any]]
_Indices: TypeAlias = NDArray[np.unsignedinteger[Any]]


def as_matrix(rows: Rows) -> Matrix:
    """Return a view of the rows as a NumPy array or a SciPy CSR array."""
    if isinstance(rows, Dense):
        return rows.values.reshape(rows.n_samples, rows.n_features)
    indices = rows.columns.view(f"i{rows.columns.itemsize}")
    indptr = rows.starts.astype(indices.dtype) if rows.starts[-1] < 2**31 else rows.starts
    return csr_array((rows.values, indices, indptr), (rows.n_samples, rows.n_features))


class ColumnExtractor:
    """Copies sets of columns out of X. It counts each column's stored values only once."""

    def __init__(self, rows: Rows, pool: ThreadPool) -> None:
        self._rows = rows
        self._pool = pool
        # Each chunk of rows has a counter for every feature, so a very wide X gets few chunks.
        work = min(rows.values.size, rows.values.size**2 / rows.n_features / 4)
        self._chunks = pool.split(rows.n_samples, work)
        self._counts = list(pool.map(self._count, self._chunks)) if isinstance(rows, Sparse) else []

    def take(self, features: Integers) -> Rows:
        """Return the transpose of X[:, features]. Its ``squared_norms`` are not filled in."""
        rows = self._rows
        no_norms = np.zeros(len(features))
        if isinstance(rows, Dense):
            transposed = rows.values.reshape(rows.n_samples, -1).T[features]
            return Dense(read_only(transposed).reshape(-1), len(features), rows.n_samples, no_norms)

        # Each chunk of rows writes to its own segment of each column.
        n_chunks = len(self._chunks)
        segment_sizes = np.column_stack([counts[features] for counts in self._counts])
        segment_starts = np.append(0, segment_sizes.cumsum())
        positions = np.full(rows.n_features, -1, np.int32)
        positions[features] = np.arange(len(features))
        values = np.empty(segment_starts[-1], rows.values.dtype)
        index_type = np.uint32 if rows.n_samples < 2**31 else np.uint64
        row_indices: _Indices = np.empty(len(values), index_type)

        def copy_chunk(k: int) -> None:
            chunk = self._chunks[k]
            cursors = segment_starts[k:-1:n_chunks].copy()
            hits = np.empty(len(features) + 1, np.int64)
            _scatter(rows, chunk.start, chunk.stop, positions, cursors, hits, values, row_indices)

        list(self._pool.map(copy_chunk, range(n_chunks)))
        return Sparse(
            read_only(values),
            len(features),
            rows.n_samples,
            no_norms,
            read_only(row_indices),
            read_only(segment_starts[::n_chunks]),
        )

    def _count(self, chunk: slice) -> Integers:
        rows = self._rows
        assert isinstance(rows, Sparse)
        counts = np.zeros(rows.n_features, np.int64)
        _bincount(rows.columns[rows.starts[chunk.start] : rows.starts[chunk.stop]], counts)
        return counts


def drop_unweighted_rows(columns: Rows, weights: Floats) -> Rows:
    """Return sparse columns without their values in rows of weight zero, if that saves a third."""
    if isinstance(columns, Dense) or 3 * np.count_nonzero(weights != 0) > 2 * len(weights):
        return columns
    values = np.empty_like(columns.values)
    row_indices = np.empty_like(columns.columns)
    starts = np.empty_like(columns.starts)
    _copy_weighted_rows(columns, weights, values, row_indices, starts)
    n_kept = starts[-1]
    return columns._replace(
        values=read_only(values[:n_kept]),
        columns=read_only(row_indices[:n_kept]),
        starts=read_only(starts),
    )


def column_moments(columns: Rows, weights: Floats) -> tuple[Floats, Floats]:
    """Return Σᵢ θᵢxᵢⱼ and Σᵢ θᵢxᵢⱼ² for each column j, from one pass over column-major storage."""
    sums, squares = np.empty((2, columns.n_samples))
    _fill_moments(columns, weights, sums, squares)
    return sums, squares


@jit
def _fill_moments(columns: Rows, weights: Floats, sums: Floats, squares: Floats) -> None:
    for j in range(columns.n_samples):
        sums[j], squares[j] = _moments(columns, j, weights)


@inline_sum
def _moments(columns: Rows, j: int, weights: Floats) -> tuple[float, float]:
    start, n_values = span(columns, j)
    total = squares = 0.0
    for k in range(n_values):
        i, x = entry(columns, start, k)
        total += weights[i] * x
        squares += weights[i] * x * x
    return total, squares


@jit
def _copy_weighted_rows(
    columns: Sparse, weights: Floats, values: _Values, row_indices: _Indices, starts: Integers
) -> None:
    starts[0] = n_kept = 0
    for j in range(columns.n_samples):
        start, n_values = span(columns, j)
        for k in range(n_values):
            i, x = entry(columns, start, k)
            values[np.uint64(n_kept)] = x
            row_indices[np.uint64(n_kept)] = i
            n_kept += weights[i] != 0.0
        starts[j + 1] = n_kept


@jit
def _bincount(indices: _Indices, counts: Integers) -> None:
    for j in indices:
        counts[j] += 1


@jit
def _scatter(
    rows: Sparse,
    first_row: int,
    stop_row: int,
    positions: NDArray[np.int32],
    cursors: Integers,
    hits: Integers,
    values: _Values,
    row_indices: _Indices,
) -> None:
    """Append each value to its column. ``positions`` is −1 for a feature that is not copied."""
    for i in range(first_row, stop_row):
        start, n_values = span(rows, i)
        n_hits = 0
        for k in range(n_values):  # with no branch, which would be mispredicted half the time
            j, _ = entry(rows, start, k)
            hits[np.uint64(n_hits)] = k
            n_hits += positions[j] >= 0
        for k in hits[:n_hits]:
            j, x = entry(rows, start, k)
            column = np.uint32(positions[j])
            cursor = np.uint64(cursors[column])
            values[cursor] = x
            row_indices[cursor] = i
            cursors[column] += 1
