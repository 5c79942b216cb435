"""Float64 products of a dense X, of any precision, with a matrix, by BLAS.

This module does not import Numba, so that a linear model can predict without it.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats

DenseMatrix: TypeAlias = NDArray[np.floating[Any]]

_BLOCK_VALUES = 2**16  # a block of this size stays in the processor's cache
_MIN_BLOCK_ROWS = 16


def dense_matmul(X: DenseMatrix, coef: Floats) -> Floats:
    """Return X·coef, where ``coef`` has shape (n_features, n_outputs)."""
    if X.dtype == np.float64:
        return np.asarray(X @ coef)
    product = np.empty((len(X), coef.shape[1]))
    for chunk, block in _float64_blocks(X):
        np.matmul(block, coef, out=product[chunk])
    return product


def add_dense_rmatmul(X: DenseMatrix, weights: Floats, out: Floats, n_plain: int) -> None:
    """Add Xᵀ·weights to ``out``. For outputs past the first ``n_plain``, X is squared first."""
    has_squares = n_plain < weights.shape[1]
    if X.dtype == np.float64 and not has_squares:
        out += X.T @ weights
        return
    for chunk, block in _float64_blocks(X):
        out[:, :n_plain] += block.T @ weights[chunk, :n_plain]
        if has_squares:
            out[:, n_plain:] += (block * block).T @ weights[chunk, n_plain:]


def _float64_blocks(X: DenseMatrix) -> Iterator[tuple[slice, Floats]]:
    """Yield X in small float64 blocks, which spares a converted copy of the whole."""
    n_samples, n_features = X.shape
    block_rows = _MIN_BLOCK_ROWS + _BLOCK_VALUES // n_features
    for start in range(0, n_samples, block_rows):
        chunk = slice(start, start + block_rows)
        yield chunk, X[chunk].astype(np.float64, copy=False)
