"""Cheap lower bounds on squared Euclidean distances, with which a search rules out most rows.

The bound is c·(‖x‖² + ‖z‖²) − 2·x·z, where c is below 1 by enough to cover the worst rounding
error. For a few queries, the products come straight from the rows. For more, it pays to centre the
rows and pack them in float32, and for many more to use their PCA projections, which are shorter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Matrix
from widemargin.kernels.functions import FloatType, Reals
from widemargin.kernels.sparse import SparseOperator
from widemargin.neighbors.dot_products import DotProducts, squared_norms
from widemargin.neighbors.inverted_index import fill_products, invert
from widemargin.neighbors.projection import PCAProjection
from widemargin.numerics.matmul import slice_rows
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool

_BLOCK_ROWS = 2**16
_MIN_CONVERTED_QUERIES = 24
_MAX_CONVERTED_VALUES = 2**22
_MAX_RELATIVE_SLACK = 0.005
_FLOAT32_RANGE = 1e15  # dot products within this factor of 1 neither overflow nor underflow
_PROJECTION_ERROR = 1e-6  # covers the square root in a residual's norm


class LowerBounds(NamedTuple):
    """The terms of the bounds between some queries and the training rows."""

    query_terms: Reals
    row_terms: Reals
    """c·‖x‖² for each query, and for each row."""
    blocks: list[slice]
    """The ranges of rows that ``fill_products`` takes."""
    fill_products: Callable[[slice, int, Reals], None]
    """Writes the dot products of a range of queries with the rows of the block of a number."""


def direct_bounds(queries: Rows, rows: Rows) -> LowerBounds | None:
    """Return bounds for dense rows that need no set-up, or None if the values are out of range."""
    largest = float(rows.squared_norms.max())
    if not _fits_float32(largest) or _may_overflow(float(queries.squared_norms.max()), largest):
        return None
    dtype: FloatType = np.float32 if _repays_float32(queries, rows) else rows.values.dtype.type
    left = queries.values.reshape(queries.n_samples, -1).astype(dtype, copy=False)
    right = rows.values.reshape(rows.n_samples, -1).astype(dtype, copy=False)
    blocks = _split_rows(rows.n_samples)

    def fill(selected: slice, block: int, out: Reals) -> None:
        np.matmul(left[selected], right[blocks[block]].T, out=out)

    factor = _safety_factor(rows.n_features, dtype)
    query_terms = np.asarray(factor * queries.squared_norms, dtype)
    return LowerBounds(query_terms, np.asarray(factor * rows.squared_norms, dtype), blocks, fill)


class PackedRows:
    """The training rows or their projections, laid out to give bounds for many queries."""

    def __init__(self, X: Matrix, projection: PCAProjection | None, pool: ThreadPool) -> None:
        self._projection = projection
        self.projected_rows = projected = self.project(X, pool)
        self._products = DotProducts(projected, np.float32, pool)
        if not _fits_float32(self._products.training.traits.size):
            self._products = DotProducts(projected, np.float64, pool)
        training = self._products.training
        dtype = self._products.dtype

        if isinstance(projected, np.ndarray):
            n_terms = projected.shape[1]
        else:
            n_terms = 2 * int(np.diff(projected.indptr).max())
        self._factor = _safety_factor(n_terms, dtype) - (_PROJECTION_ERROR if projection else 0)
        self._row_terms = self._factor * squared_norms(training)
        self._blocks = _split_rows(len(training))
        if isinstance(training, SparseOperator):
            self._indexes = [invert(slice_rows(training.rows, b), dtype) for b in self._blocks]

    def project(self, X: Matrix, pool: ThreadPool) -> Matrix:
        """Return the rows' PCA projections if one is in use, and otherwise the rows."""
        return self._projection.transform(X, pool) if self._projection else X

    def bounds(self, queries: Matrix, pool: ThreadPool) -> LowerBounds | None:
        """Return the bounds for some queries, or None if they are so large as to overflow."""
        training = self._products.training
        projected = self.project(queries, pool)
        operator = self._products.operator(projected, np.arange(queries.shape[0]), pool)
        if _may_overflow(operator.traits.size, training.traits.size):
            return None

        def fill(selected: slice, block: int, out: Reals) -> None:
            if isinstance(operator, SparseOperator):
                fill_products(self._indexes[block], operator.rows, operator.indices[selected], out)
            else:
                operator[selected].fill(training, self._blocks[block], out)

        query_terms = self._factor * squared_norms(operator)
        return LowerBounds(query_terms, self._row_terms, self._blocks, fill)


def _repays_float32(queries: Rows, rows: Rows) -> bool:
    """Return whether products in float32 repay a copy of the rows, which are not centred.

    Far from the origin, the bounds would be too loose for the distances between the rows.
    """
    if queries.n_samples < _MIN_CONVERTED_QUERIES or rows.values.size > _MAX_CONVERTED_VALUES:
        return False
    difference = rows.values[: rows.n_features] - rows.values[-rows.n_features :]
    slack = (1 - _safety_factor(rows.n_features, np.float32)) * rows.squared_norms[0]
    return bool(slack < _MAX_RELATIVE_SLACK * (difference @ difference))


def _split_rows(n_samples: int) -> list[slice]:
    starts = range(0, n_samples, _BLOCK_ROWS)
    return [slice(start, min(start + _BLOCK_ROWS, n_samples)) for start in starts]


def _safety_factor(n_terms: int, dtype: FloatType) -> float:
    """Return c, for dot products of this many terms."""
    return 1 - 2 * (n_terms + 8) * float(np.finfo(dtype).eps)


def _fits_float32(largest_product: float) -> bool:
    return 1 / _FLOAT32_RANGE < largest_product < _FLOAT32_RANGE


def _may_overflow(largest_of_queries: float, largest_of_rows: float) -> bool:
    return not largest_of_queries < _FLOAT32_RANGE * max(1.0, largest_of_rows)
