"""Put the columns of a sparse matrix on one scale, as a distance needs, and keep it sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.types import Floats, Integers

_LIKE_TEXT = 0.05


@dataclass(frozen=True, eq=False)
class Scaling:
    """A factor for each of some columns. All others stay as they are."""

    columns: Integers
    factors: Floats

    def __post_init__(self) -> None:
        if self.columns.ndim != 1 or self.factors.shape != self.columns.shape:
            raise ValueError("a scaling needs one factor for each column")
        if (np.diff(self.columns) <= 0).any() or not np.isfinite(self.factors).all():
            raise ValueError("a scaling needs rising columns and finite factors")

    def transform(self, X: Any) -> Any:
        """Return a scaled copy of a CSR matrix."""
        places = np.searchsorted(self.columns, X.indices)
        known = np.append(self.columns, -1)[places] == X.indices
        scaled = X.copy()
        scaled.data[known] *= self.factors[places[known]]
        return scaled


def fit_scaling(X: Any) -> Scaling:
    """Give each column a range of 1. Where few values are stored, as with words, only shrink.

    >>> from scipy.sparse import csr_array
    >>> X = csr_array([[0.0, 100.0, 7.0], [0.5, 110.0, 7.0]])
    >>> fit_scaling(X).transform(X).toarray().tolist()
    [[0.0, 10.0, 7.0], [1.0, 11.0, 7.0]]
    """
    columns, places, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    has_zero = counts < X.shape[0]
    lowest, highest = np.where(has_zero, 0.0, np.inf), np.where(has_zero, 0.0, -np.inf)
    np.minimum.at(lowest, places, X.data)
    np.maximum.at(highest, places, X.data)
    ranges = highest - lowest
    chosen = ranges > (1 if counts.mean() < _LIKE_TEXT * X.shape[0] else 1e-300)
    return Scaling(columns[chosen].astype(np.int64), 1 / ranges[chosen])
