"""Scale the columns of a sparse matrix by their ranges, for learners that use distances.

Nothing is subtracted, so the matrix stays sparse.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from widemargin.core.types import Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_Csr: TypeAlias = "csr_array[np.floating[Any], tuple[int, int]]"

# Below this density a matrix is taken for text features.
_MAX_TEXT_DENSITY = 0.05
# The reciprocal of a smaller range might overflow.
_MIN_RANGE = 1e-300


@dataclass(frozen=True, eq=False)
class Scaling:
    """A factor for each of some columns. Other columns are unchanged."""

    columns: Integers
    factors: Floats

    def __post_init__(self) -> None:
        if self.columns.ndim != 1 or self.factors.shape != self.columns.shape:
            raise ValueError("a scaling needs one factor for each column")
        if (np.diff(self.columns) <= 0).any() or not np.isfinite(self.factors).all():
            raise ValueError("a scaling needs increasing columns and finite factors")

    def transform(self, X: _Csr) -> _Csr:
        """Return a scaled copy of a CSR matrix."""
        positions = np.searchsorted(self.columns, X.indices)
        is_scaled = np.append(self.columns, -1)[positions] == X.indices
        scaled = X.copy()
        scaled.data[is_scaled] *= self.factors[positions[is_scaled]]
        return scaled


def fit_scaling(X: _Csr) -> Scaling:
    """Return the scaling that gives each column a range of 1.

    In a matrix as sparse as text features, columns are only scaled down, so that rare words do not
    gain weight.

    >>> from scipy.sparse import csr_array
    >>> X = csr_array([[0.0, 100.0, 7.0], [0.5, 110.0, 7.0]])
    >>> fit_scaling(X).transform(X).toarray().tolist()
    [[0.0, 10.0, 7.0], [1.0, 11.0, 7.0]]
    """
    n_samples = X.shape[0]
    columns, positions, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    has_zero = counts < n_samples
    minima = np.where(has_zero, 0.0, np.inf)
    maxima = np.where(has_zero, 0.0, -np.inf)
    np.minimum.at(minima, positions, X.data)
    np.maximum.at(maxima, positions, X.data)
    ranges = maxima - minima
    is_like_text = counts.mean() < _MAX_TEXT_DENSITY * n_samples
    is_scaled = ranges > (1 if is_like_text else _MIN_RANGE)
    return Scaling(columns[is_scaled].astype(np.int64), 1 / ranges[is_scaled])
