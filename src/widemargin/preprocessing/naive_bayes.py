"""Naive Bayes weights for the terms of a text, after Wang and Manning's NBSVM (2012).

For one label against the rest, a term's weight is √|r|, where r is the logarithm of the ratio of
its smoothed shares among the terms of the two sides. A text counts each of its terms once.
"""

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats
from widemargin.preprocessing.sparse import Sparse

_SMOOTHING = 0.25


def naive_bayes_weights(X: Sparse, labels: Sparse, sample_weight: Floats) -> NDArray[np.float32]:
    """Return the weight of each term for each label, in an array of shape (n_labels, n_terms).

    ``labels`` is an indicator matrix. Rows of weight zero have no effect.

    >>> from scipy.sparse import csr_array
    >>> X = csr_array([[1.0, 1, 0], [0, 1, 1]])
    >>> naive_bayes_weights(X, csr_array([[1.0], [0]]), np.ones(2)).astype(float).round(2).tolist()
    [[1.27, 0.0, 1.27]]
    """
    from scipy.sparse import csr_array

    row_weights = np.repeat(sample_weight.astype(np.float32), np.diff(X.indptr))
    occurrences = csr_array((row_weights * (X.data != 0), X.indices, X.indptr), X.shape)
    inside = (labels.T.tocsr() @ occurrences).toarray().astype(np.float32, copy=False)
    outside = np.maximum(occurrences.sum(axis=0) - inside, 0)
    for counts in (inside, outside):
        counts += _SMOOTHING
        counts /= counts.sum(axis=1, keepdims=True)
    weights: NDArray[np.float32] = np.sqrt(np.abs(np.log(inside / outside)))
    return weights
