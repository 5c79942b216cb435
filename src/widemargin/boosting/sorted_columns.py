"""Each column sorted once, so that a round of boosting is a running sum along it.

Zeros are not stored, dense or sparse. A cut below zero sums its left side from the lowest value up,
and a cut above zero its right side from the highest value down; the other side is what remains.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import jit
from widemargin.numerics.threads import ThreadPool


class SortedColumns(NamedTuple):
    """Column j has ``values[starts[j]:ends[j]]`` in rising order, then NaN up to the next start."""

    features: Integers
    """Each column's number in X. Those that are all zeros may be left out."""
    values: Floats
    rows: NDArray[np.uint32]
    starts: Integers
    turns: Integers
    """Where the values above zero begin, or if no row has a zero, where all values end."""
    ends: Integers
    n_samples: int


def sort_columns(X: Matrix, pool: ThreadPool) -> SortedColumns:
    """A sparse matrix must have no repeated entries."""
    if isinstance(X, np.ndarray):
        return _sort_dense(X, pool)
    entries = X.tocoo()
    order = _rising(entries.data)
    owners = entries.col.astype(np.min_scalar_type(X.shape[1]))  # 16 bits get a radix sort
    order = order[np.argsort(owners[order], kind="stable")]
    values, rows = entries.data[order].astype(np.float64), entries.row[order].astype(np.uint32)
    features, sizes = np.unique(entries.col[order], return_counts=True)
    return _mark(features.astype(np.int64), values, rows, np.append(0, sizes.cumsum()), X.shape[0])


def restrict(columns: SortedColumns, kept: NDArray[np.bool_]) -> SortedColumns:
    """Return the same columns with only some of their rows, which keep their numbers."""
    stays = kept[columns.rows]
    starts = np.append(0, stays.cumsum())[columns.starts]
    values, rows = columns.values.compress(stays), columns.rows.compress(stays)
    return _mark(columns.features, values, rows, starts, int(np.count_nonzero(kept)))


def _sort_dense(X: Any, pool: ThreadPool) -> SortedColumns:
    starts = np.append(0, np.count_nonzero(X, axis=0).cumsum())
    values, rows = np.empty(starts[-1]), np.empty(starts[-1], np.uint32)

    def job(share: slice) -> None:
        for j in range(share.start, share.stop):
            column, place = X[:, j].astype(np.float64), slice(starts[j], starts[j + 1])
            rows[place] = order = _rising(column)
            column.take(order, out=values[place], mode="clip")

    pool.run(job, X.shape[1], 16 * X.size)
    return _mark(np.arange(X.shape[1]), values, rows, starts, len(X))


def _rising(values: Any) -> Integers:
    """Order all but the zeros, NaN last. NumPy sorts many times as fast where it meets no NaN."""
    numbers = np.flatnonzero((values < 0) | (values > 0))
    return np.concatenate([numbers[values[numbers].argsort()], np.flatnonzero(np.isnan(values))])


def _mark(
    features: Integers, values: Floats, rows: Any, starts: Integers, height: int
) -> SortedColumns:
    columns = SortedColumns(
        features, values, rows, starts, starts[1:].copy(), starts[1:].copy(), height
    )
    _find_turns(columns)
    return columns


@jit
def _find_turns(columns: SortedColumns) -> None:
    _, values, _, starts, turns, ends, height = columns
    for j in range(len(turns)):
        while ends[j] > starts[j] and np.isnan(values[ends[j] - 1]):
            ends[j] -= 1
        turns[j] = ends[j]
        if starts[j + 1] - starts[j] < height:
            while turns[j] > starts[j] and values[turns[j] - 1] > 0:
                turns[j] -= 1
