"""Dot products of sparse queries with sparse rows, from an inverted index.

The index lists the rows that have each feature, so a query visits only the values with which it
shares one (Zobel and Moffat, 2006). A feature that many rows have is stored with its zeros instead,
since vector instructions add a whole column sooner than its values can be scattered.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Integers
from widemargin.kernels.functions import FloatType, Reals
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.rows import Rows, Sparse, entry, span

_MIN_COLUMN_DENSITY = 0.1


class InvertedIndex(NamedTuple):
    """Some sparse rows, by feature."""

    starts: Integers
    """Feature j has the postings ``starts[j]:starts[j + 1]``. A frequent feature has none."""
    posting_rows: NDArray[np.uint32]
    posting_values: Reals
    column_of_feature: Integers
    """A frequent feature's position in ``columns``, and −1 for the others."""
    columns: Reals


def invert(rows: Rows, dtype: FloatType) -> InvertedIndex:
    """Return the inverted index of the rows, with its values in ``dtype``."""
    assert isinstance(rows, Sparse)
    counts = np.bincount(rows.columns[rows.starts[0] : rows.starts[-1]], minlength=rows.n_features)
    is_frequent = counts >= _MIN_COLUMN_DENSITY * rows.n_samples
    ends = np.where(is_frequent, 0, counts).cumsum()
    index = InvertedIndex(
        starts=np.append(ends, ends[-1]),
        posting_rows=np.empty(ends[-1], np.uint32),
        posting_values=np.empty(ends[-1], dtype),
        column_of_feature=np.where(is_frequent, is_frequent.cumsum() - 1, -1),
        columns=np.zeros((is_frequent.sum(), rows.n_samples), dtype),
    )
    _add_postings(rows, index)
    return index


@jit
def _add_postings(rows: Sparse, index: InvertedIndex) -> None:
    """Fill each feature's postings from their end, which moves ``starts`` back into place."""
    for i in range(rows.n_samples - 1, -1, -1):
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            if index.column_of_feature[j] >= 0:
                index.columns[index.column_of_feature[j], i] = x
            else:
                index.starts[j] -= 1
                index.posting_rows[index.starts[j]] = i
                index.posting_values[index.starts[j]] = x


@jit
def fill_products(index: InvertedIndex, queries: Sparse, selected: Integers, out: Reals) -> None:
    """Write the dot products of the selected queries with the indexed rows."""
    for position, q in enumerate(selected):
        products = out[position]
        for i in range(len(products)):
            products[i] = 0
        start, count = span(queries, q)
        for k in range(count):
            j, x = entry(queries, start, k)
            _add_feature(index, j, x, products)


@inline_sum
def _add_feature(index: InvertedIndex, feature: int, x: float, products: Reals) -> None:
    """Add to each row's product its value of one feature, times the query's value x."""
    scale = products.dtype.type(x)
    if index.column_of_feature[feature] >= 0:
        column = index.columns[index.column_of_feature[feature]]
        for i in range(len(products)):
            products[i] += scale * column[i]
    for k in range(index.starts[feature], index.starts[np.int64(feature) + 1]):
        posting = np.uint64(k)
        products[index.posting_rows[posting]] += scale * index.posting_values[posting]
