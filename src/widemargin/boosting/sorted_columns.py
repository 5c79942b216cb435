"""The columns of X, presorted once, so that each round's split search is a running sum.

Zeros are not stored, whether X is dense or sparse. A split below zero sums its left side from the
lowest value up, and a split above zero sums its right side from the highest value down. The other
side, which holds the zeros, is the total less that sum.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import jit
from widemargin.numerics.threads import ThreadPool


class SortedColumns(NamedTuple):
    """The nonzero entries of each column, in ascending order with the missing values last.

    Column j takes up ``starts[j]:starts[j + 1]`` of ``values`` and ``rows``, in three parts: one
    that is scanned upwards, one that is scanned downwards, and the missing values.
    """

    features: Integers
    """Each column's index in X. Columns of all zeros may be left out."""
    values: Floats
    rows: NDArray[np.uint32]
    starts: Integers
    descending_starts: Integers
    """Where the positive values start. In a column with no zeros, this part is empty."""
    missing_starts: Integers
    n_samples: int


def sort_columns(X: Matrix, pool: ThreadPool) -> SortedColumns:
    """Sort each column of X. A sparse matrix must have no duplicate entries."""
    if isinstance(X, np.ndarray):
        return _sort_dense(X, pool)
    entries = X.tocoo()
    order = _argsort_nonzero(entries.data)
    columns = entries.col.astype(np.min_scalar_type(X.shape[1]))  # 16 bits get a radix sort
    order = order[np.argsort(columns[order], kind="stable")]
    values = entries.data[order].astype(np.float64)
    rows = entries.row[order].astype(np.uint32)
    features, sizes = np.unique(entries.col[order], return_counts=True)
    starts = np.append(0, sizes.cumsum())
    return _from_sorted_entries(features.astype(np.int64), values, rows, starts, X.shape[0])


def select_rows(columns: SortedColumns, mask: NDArray[np.bool_]) -> SortedColumns:
    """Return the same columns with only the rows in the mask, which keep their indices."""
    is_kept = mask[columns.rows]
    starts = np.append(0, is_kept.cumsum())[columns.starts]
    values = columns.values.compress(is_kept)
    rows = columns.rows.compress(is_kept)
    return _from_sorted_entries(columns.features, values, rows, starts, int(np.count_nonzero(mask)))


def _sort_dense(X: NDArray[np.floating[Any]], pool: ThreadPool) -> SortedColumns:
    n_samples, n_features = X.shape
    starts = np.append(0, np.count_nonzero(X, axis=0).cumsum())
    values = np.empty(starts[-1])
    rows = np.empty(starts[-1], np.uint32)

    def sort_chunk(chunk: slice) -> None:
        for j in range(chunk.start, chunk.stop):
            column = X[:, j].astype(np.float64)
            order = _argsort_nonzero(column)
            entries = slice(starts[j], starts[j + 1])
            rows[entries] = order
            column.take(order, out=values[entries], mode="clip")

    pool.run(sort_chunk, n_features, 16 * X.size)
    return _from_sorted_entries(np.arange(n_features), values, rows, starts, n_samples)


def _argsort_nonzero(values: NDArray[np.floating[Any]]) -> Integers:
    """Return the indices of the nonzero values in ascending order, with NaN last.

    NaN is set aside first, because NumPy sorts many times as fast without it.
    """
    nonzero = np.flatnonzero((values < 0) | (values > 0))
    return np.concatenate([nonzero[values[nonzero].argsort()], np.flatnonzero(np.isnan(values))])


def _from_sorted_entries(
    features: Integers, values: Floats, rows: NDArray[np.uint32], starts: Integers, n_samples: int
) -> SortedColumns:
    stops = starts[1:]
    columns = SortedColumns(features, values, rows, starts, stops.copy(), stops.copy(), n_samples)
    _locate_parts(columns)
    return columns


@jit
def _locate_parts(columns: SortedColumns) -> None:
    """Move ``missing_starts`` and ``descending_starts`` back from each column's end into place."""
    _, values, _, starts, descending_starts, missing_starts, n_samples = columns
    for j in range(len(missing_starts)):
        while missing_starts[j] > starts[j] and np.isnan(values[missing_starts[j] - 1]):
            missing_starts[j] -= 1
        descending_starts[j] = missing_starts[j]
        has_zeros = starts[j + 1] - starts[j] < n_samples
        if has_zeros:
            while descending_starts[j] > starts[j] and values[descending_starts[j] - 1] > 0:
                descending_starts[j] -= 1
