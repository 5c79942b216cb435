"""The scores of a linear model on rows that have not been validated.

With few outputs, reading X takes as long as the arithmetic does. So one pass computes the scores,
in float64, and checks the values and the indices that it reads. The check is a sum of squares, in
which NaN, infinity and a value that is too large all show.
"""

import math
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Matrix
from widemargin.numerics.dense_matmul import DenseMatrix, dense_matmul
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.matmul import Four, FourIndices, add_four, four_indices
from widemargin.numerics.threads import thread_pool
from widemargin.numerics.validation import MAX_ROW_NORM, read_only, unsigned_columns

_Values: TypeAlias = NDArray[np.floating[Any]]
_Columns: TypeAlias = NDArray[np.unsignedinteger[Any]]

_MIN_THREADED_WORK = 2**22  # less is over before a thread pool could start
_OUTPUTS_PER_PASS = 4  # the scores of this many outputs take as long as reading dense rows does

# BLAS is faster for many outputs, unless the rows are long and the weights stay in the L2 cache.
_MAX_FEW_OUTPUTS = 16
_MIN_FEATURES_PER_OUTPUT = 6
_MAX_CACHED_WEIGHTS = 2**17


def checked_scores(X: Matrix, coef: Floats, intercept: Floats) -> Floats | None:
    """Return X·coefᵀ + intercept, or None if X may be invalid, which `check_matrix` then decides.

    ``coef`` has shape (n_outputs, n_features). Sparse columns may be unsorted or repeated.
    """
    n_outputs, n_features = coef.shape
    n_samples = X.shape[0]
    if X.shape[1] != n_features or n_features == 0:
        return None
    if isinstance(X, np.ndarray) and _prefers_blas(n_outputs, n_features):
        return _blas_scores(X, coef, intercept)
    scores = np.empty((n_samples, n_outputs))
    arguments = read_only(coef), read_only(intercept), scores
    if isinstance(X, np.ndarray):
        score_rows = partial(_score_dense_rows, read_only(X), *arguments)
        work = X.size * (1 + n_outputs // _OUTPUTS_PER_PASS)
    else:
        arrays = read_only(X.data), unsigned_columns(X), read_only(X.indptr)
        score_rows = partial(_score_sparse_rows, *arrays, *arguments)
        work = X.data.size * n_outputs
    if work < _MIN_THREADED_WORK:
        squares = score_rows(0, n_samples)
    else:
        with thread_pool(None) as pool:
            chunks = pool.split(n_samples, work)
            by_chunk = pool.map(lambda chunk: score_rows(chunk.start, chunk.stop), chunks)
            squares = sum(by_chunk)
    return scores if squares <= MAX_ROW_NORM**2 else None


def _prefers_blas(n_outputs: int, n_features: int) -> bool:
    is_cached = n_outputs <= _MAX_FEW_OUTPUTS or n_outputs * n_features <= _MAX_CACHED_WEIGHTS
    return not is_cached or n_features < _MIN_FEATURES_PER_OUTPUT * (n_outputs - 1)


def _blas_scores(X: DenseMatrix, coef: Floats, intercept: Floats) -> Floats | None:
    if not _sum_squares(read_only(X).reshape(-1)) <= MAX_ROW_NORM**2:
        return None
    scores = dense_matmul(X, coef.T)
    scores += intercept
    return scores


@jit
def _sum_squares(values: _Values) -> float:
    return _add_squares(values)


@inline_sum
def _add_squares(values: _Values) -> float:
    total = 0.0
    for k in range(len(values)):
        total += float(np.float64(values[k]) * values[k])
    return total


@jit
def _score_dense_rows(
    X: DenseMatrix, coef: Floats, intercept: Floats, scores: Floats, start: int, stop: int
) -> float:
    """Score a range of rows, four at a time, and return the sum of their squares."""
    squares = 0.0
    for first_row in range(start, stop, 4):
        rows = four_indices(first_row, stop)
        products, row_squares = _products_and_squares(X, rows, coef[0])
        squares += row_squares
        _store(products, intercept, rows, 0, scores)
        for a in range(1, len(coef), 2):
            b = min(a + 1, len(coef) - 1)
            with_a, with_b = _two_products(X, rows, coef[a], coef[b])
            _store(with_a, intercept, rows, a, scores)
            _store(with_b, intercept, rows, b, scores)
    return squares


@inline_sum
def _products_and_squares(X: DenseMatrix, rows: FourIndices, w: Floats) -> tuple[Four, float]:
    products = (0.0, 0.0, 0.0, 0.0)
    first = second = third = fourth = 0.0
    for j in range(len(w)):
        x = _four_values(X, rows, j)
        products = add_four(products, w[j], x)
        first += x[0] * x[0]
        second += x[1] * x[1]
        third += x[2] * x[2]
        fourth += x[3] * x[3]
    return products, first + second + third + fourth


@inline_sum
def _two_products(X: DenseMatrix, rows: FourIndices, v: Floats, w: Floats) -> tuple[Four, Four]:
    """Multiply four rows by two vectors. With more, the sums would not fit AVX2's registers."""
    with_v = with_w = (0.0, 0.0, 0.0, 0.0)
    for j in range(len(w)):
        x = _four_values(X, rows, j)
        with_v = add_four(with_v, v[j], x)
        with_w = add_four(with_w, w[j], x)
    return with_v, with_w


@inline
def _four_values(X: DenseMatrix, rows: FourIndices, feature: int) -> Four:
    a, b, c, d = rows
    j = np.uint64(feature)
    return np.float64(X[a, j]), np.float64(X[b, j]), np.float64(X[c, j]), np.float64(X[d, j])


@inline
def _store(products: Four, intercept: Floats, rows: FourIndices, k: int, scores: Floats) -> None:
    output = np.uint64(k)
    for r in range(4):
        scores[rows[r], output] = products[r] + intercept[output]


@jit
def _score_sparse_rows(
    values: _Values,
    columns: _Columns,
    starts: NDArray[np.integer[Any]],
    coef: Floats,
    intercept: Floats,
    scores: Floats,
    start: int,
    stop: int,
) -> float:
    """Score a range of CSR rows, and return the sum of their squares, or ∞ at a bad index."""
    if len(starts) != len(scores) + 1 or starts[0] != 0:
        return math.inf
    n_stored = min(len(values), len(columns))
    squares = 0.0
    for k in range(len(coef)):
        w = coef[k]
        squares = 0.0
        for i in range(start, stop):
            if not 0 <= starts[i] <= starts[i + 1] <= n_stored:
                return math.inf
            product, row_squares = _sparse_product(values, columns, starts[i], starts[i + 1], w)
            scores[i, k] = product + intercept[k]
            squares += row_squares
    return squares


@inline_sum
def _sparse_product(
    values: _Values, columns: _Columns, start: int, stop: int, w: Floats
) -> tuple[float, float]:
    """Return x·w and ‖x‖². A bad index is clipped, since a branch would prevent vectorisation."""
    last = columns.dtype.type(len(w) - 1)
    largest = columns.dtype.type(0)
    product = 0.0
    squares = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        x = np.float64(values[k])
        largest = max(largest, columns[k])
        product += x * w[min(columns[k], last)]
        squares += x * x
    return product, squares if largest <= last else math.inf
