"""Cross-validate a linear model on as many features as there are rows.

Under the plain L2 penalty, a linear model's scores depend on the rows only through their inner
products. A factorisation XXᵀ = LLᵀ therefore gives rows L on which every fold, at every C, has the
same optimum and the same held-out scores (Hastie and Tibshirani, 2004).
"""

import numpy as np
from scipy.linalg.lapack import dpstrf

from widemargin.core.types import Matrix

_MIN_FEATURES_PER_ROW = 2
_MAX_ROWS = 3000  # beyond this, XXᵀ costs as much as a whole search may
_BLOCK_FEATURES = 1024


def narrowed(X: Matrix) -> Matrix:
    """Return rows with the same inner products: X itself, unless it is dense and wide.

    >>> narrowed(np.array([[0.0, 3, 0, 4], [0, 6, 0, 8]]))
    array([[ 5.],
           [10.]])
    """
    n_samples, n_features = X.shape
    is_wide = n_samples <= min(_MAX_ROWS, n_features / _MIN_FEATURES_PER_ROW)
    if not (isinstance(X, np.ndarray) and is_wide):
        return X
    gram = np.zeros((n_samples, n_samples))
    for start in range(0, n_features, _BLOCK_FEATURES):
        block = X[:, start : start + _BLOCK_FEATURES].astype(np.float64)
        gram += block @ block.T
    factor, pivots, rank, _ = dpstrf(gram, lower=True)
    return np.tril(factor[:, :rank])[np.argsort(pivots)] if rank else X
