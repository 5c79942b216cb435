"""Some columns of the rows, laid out as rows of their own, for solvers that go column by column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from widemargin.compute.admit import read_only
from widemargin.compute.jit import jit
from widemargin.compute.rows import Dense, Rows, Sparse, entry, span
from widemargin.core.arrays import Floats, Integers, Matrix


def as_matrix(rows: Rows) -> Matrix:
    """View rows as NumPy or SciPy would hold them."""
    if isinstance(rows, Dense):
        return rows.values.reshape(rows.height, rows.width)
    columns = rows.columns.view(f"i{rows.columns.itemsize}")
    starts = rows.starts.astype(columns.dtype) if rows.starts[-1] < 2**31 else rows.starts
    return csr_array((rows.values, columns, starts), (rows.height, rows.width))


class Transposer:
    """Takes out columns again and again, counting their values only once."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._counts = (
            rows,
            np.zeros(rows.width if isinstance(rows, Sparse) else 0, np.int64),
        )
        if isinstance(rows, Sparse):
            _count(rows, self._counts)

    def take(self, chosen: Integers) -> Rows:
        """Return the chosen columns as rows. Their ``squared_norms`` are not filled in."""
        rows, unknown = self._rows, np.zeros(len(chosen))
        if isinstance(rows, Dense):
            values = read_only(rows.values.reshape(rows.height, -1).T[chosen]).reshape(-1)
            return Dense(values, len(chosen), rows.height, unknown)
        starts = np.append(0, self._counts[chosen].cumsum())
        # All the other columns go to one cell past the end, which spares the loop a branch.
        cursors = np.append(starts[:-1], starts[-1])
        places = np.full(rows.width, len(chosen), np.uint32)
        places[chosen] = np.arange(len(chosen))
        values = np.empty(starts[-1] + 1, rows.values.dtype)
        owners = np.empty(len(values), np.uint32 if rows.height < 2**31 else np.uint64)
        _deal(rows, places, cursors, values, owners)
        parts = read_only(owners[:-1]), read_only(starts)
        return Sparse(read_only(values[:-1]), len(chosen), rows.height, unknown, *parts)


@jit
def _count(rows: Sparse, counts: Integers) -> None:
    for j in rows.columns[: rows.starts[-1]]:
        counts[j] += 1


@jit
def _deal(
    rows: Sparse, places: NDArray[np.uint32], cursors: Integers, values: Floats, owners: Any
) -> None:
    for i in range(rows.height):
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            place = places[j]
            at = np.uint64(cursors[place])
            values[at], owners[at] = x, i
            cursors[place] += place < len(cursors) - 1
