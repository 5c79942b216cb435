"""Some columns of the rows, laid out as rows of their own, for solvers that go column by column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Dense, Rows, Sparse, entry, span
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import read_only


def as_matrix(rows: Rows) -> Matrix:
    """View rows as NumPy or SciPy would hold them."""
    if isinstance(rows, Dense):
        return rows.values.reshape(rows.n_samples, rows.n_features)
    columns = rows.columns.view(f"i{rows.columns.itemsize}")
    starts = rows.starts.astype(columns.dtype) if rows.starts[-1] < 2**31 else rows.starts
    return csr_array((rows.values, columns, starts), (rows.n_samples, rows.n_features))


class Transposer:
    """Takes out columns again and again, counting their values only once."""

    def __init__(self, rows: Rows, pool: ThreadPool) -> None:
        self._rows, self._pool = rows, pool
        self._shares = pool.split(
            rows.n_samples, min(rows.values.size, rows.values.size**2 / rows.n_features / 4)
        )
        self._counts = list(pool.map(self._count, self._shares)) if isinstance(rows, Sparse) else []

    def take(self, chosen: Integers) -> Rows:
        """Return the chosen columns as rows. Their ``squared_norms`` are not filled in."""
        rows, unknown = self._rows, np.zeros(len(chosen))
        if isinstance(rows, Dense):
            values = read_only(rows.values.reshape(rows.n_samples, -1).T[chosen]).reshape(-1)
            return Dense(values, len(chosen), rows.n_samples, unknown)
        # Each share of the rows has its own stretch of each column.
        sizes = np.column_stack([counts[chosen] for counts in self._counts])
        bounds = np.append(0, sizes.cumsum())
        places = np.full(rows.n_features, -1, np.int32)
        places[chosen] = np.arange(len(chosen))
        values = np.empty(bounds[-1], rows.values.dtype)
        owners: Any = np.empty(len(values), np.uint32 if rows.n_samples < 2**31 else np.uint64)

        def job(k: int) -> None:
            share, cursors = self._shares[k], bounds[k : -1 : len(self._shares)].copy()
            found = np.empty(len(chosen) + 1, np.int64)
            _deal(rows, share.start, share.stop, places, cursors, found, values, owners)

        list(self._pool.map(job, range(len(self._shares))))
        parts = read_only(owners), read_only(bounds[:: len(self._shares)])
        return Sparse(read_only(values), len(chosen), rows.n_samples, unknown, *parts)

    def _count(self, share: slice) -> Integers:
        rows, counts = self._rows, np.zeros(self._rows.n_features, np.int64)
        assert isinstance(rows, Sparse)
        _tally(rows.columns[rows.starts[share.start] : rows.starts[share.stop]], counts)
        return counts


def without_rows(columns: Rows, weights: Floats) -> Rows:
    """Drop from sparse columns the values of the rows of weight zero, if that saves a third."""
    if isinstance(columns, Dense) or 3 * np.count_nonzero(weights != 0) > 2 * len(weights):
        return columns
    values, owners = np.empty_like(columns.values), np.empty_like(columns.columns)
    starts = np.empty_like(columns.starts)
    _keep(columns, weights, values, owners, starts)
    values, owners = read_only(values[: starts[-1]]), read_only(owners[: starts[-1]])
    return columns._replace(values=values, columns=owners, starts=read_only(starts))


@jit
def _keep(columns: Sparse, weights: Floats, values: Any, owners: Any, starts: Integers) -> None:
    starts[0] = kept = 0
    for j in range(columns.n_samples):
        start, count = span(columns, j)
        for k in range(count):
            i, x = entry(columns, start, k)
            values[np.uint64(kept)], owners[np.uint64(kept)] = x, i
            kept += weights[i] != 0.0
        starts[j + 1] = kept


@jit
def _tally(columns: Any, counts: Integers) -> None:
    for j in columns:
        counts[j] += 1


@jit
def _deal(
    rows: Sparse,
    first: int,
    last: int,
    places: NDArray[np.int32],
    cursors: Integers,
    found: Integers,
    values: Any,
    owners: Any,
) -> None:
    for i in range(first, last):
        start, count = span(rows, i)
        hits = 0
        for k in range(count):  # with no branch, which would be mispredicted half the time
            found[np.uint64(hits)] = k
            hits += places[entry(rows, start, k)[0]] >= 0
        for k in found[:hits]:
            j, x = entry(rows, start, k)
            place = np.uint32(places[j])
            at = np.uint64(cursors[place])
            values[at], owners[at] = x, i
            cursors[place] += 1
