"""Scale the columns of a sparse matrix by their ranges, for learners that use distances.

Nothing is subtracted, so the matrix stays sparse. Long tails are first compressed, as in a table.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.column_stats import is_rounding_noise
from widemargin.preprocessing.outliers import compress, fit_tails
from widemargin.preprocessing.ragged import entries_of_runs, run_starts, run_sums
from widemargin.preprocessing.stacking import blocks

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_Csr: TypeAlias = "csr_array[np.floating[Any], tuple[int, int]]"

# Below this density a matrix is taken for text features.
_MAX_TEXT_DENSITY = 0.05
# The reciprocal of a smaller range might overflow.
_MIN_RANGE = 1e-300
# Beyond this many zeros for each other value, more of them move no quantile that is used.
_MAX_ZEROS_PER_VALUE = 40
# Among fewer values than this, none is taken for an outlier.
_MIN_VALUES_FOR_TAILS = 10


@dataclass(frozen=True, eq=False)
class Scaling:
    """A factor for each of some columns. Other columns are unchanged."""

    columns: Integers
    factors: Floats
    tails: Floats | None = None
    """As in `outliers`. None if no column has long tails."""

    def __post_init__(self) -> None:
        if self.columns.ndim != 1 or self.factors.shape != self.columns.shape:
            raise ValueError("a scaling needs one factor for each column")
        if (np.diff(self.columns) <= 0).any() or not np.isfinite(self.factors).all():
            raise ValueError("a scaling needs increasing columns and finite factors")
        if self.tails is not None and not (
            self.tails.shape == (3, len(self.columns)) and np.isfinite(self.tails).all()
        ):
            raise ValueError("a scaling needs finite tails for each column")

    def transform(self, X: _Csr) -> _Csr:
        """Return a scaled copy of a CSR matrix."""
        positions = np.searchsorted(self.columns, X.indices)
        is_scaled = np.append(self.columns, -1)[positions] == X.indices
        scaled = X.copy()
        positions = positions[is_scaled]
        values = X.data[is_scaled]
        if self.tails is not None:
            values = compress(values, *self.tails[:, positions])
        scaled.data[is_scaled] = values * self.factors[positions]
        return scaled


def fit_scaling(X: _Csr) -> Scaling:
    """Return the scaling that gives each column a range of 1.

    In a matrix as sparse as text features, columns are only scaled down, so that rare words do not
    gain weight. A column that varies only by rounding noise gets the factor 0.

    >>> from scipy.sparse import csr_array
    >>> X = csr_array([[0.0, 100.0, 7.0], [0.5, 110.0, 7.0]])
    >>> fit_scaling(X).transform(X).toarray().tolist()
    [[0.0, 10.0, 7.0], [1.0, 11.0, 7.0]]
    """
    from scipy.sparse import csr_array

    n_samples = X.shape[0]
    columns, positions, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    has_zero = counts < n_samples
    minima = np.where(has_zero, 0.0, np.inf)
    maxima = np.where(has_zero, 0.0, -np.inf)
    np.minimum.at(minima, positions, X.data)
    np.maximum.at(maxima, positions, X.data)
    is_like_text = counts.mean() < _MAX_TEXT_DENSITY * n_samples
    min_range = 1 if is_like_text else _MIN_RANGE
    is_scaled = maxima - minima > min_range
    tails = np.array([minima, maxima, np.ones(len(columns))])
    by_column = csr_array((X.data, positions, X.indptr), (n_samples, len(columns))).tocsc()
    starts = run_starts(counts)
    tested = np.flatnonzero(is_scaled & (counts >= _MIN_VALUES_FOR_TAILS))
    for block in blocks(len(tested), X.nnz // max(len(tested), 1)):
        chosen = tested[block]
        values = by_column.data[entries_of_runs(starts, chosen)].astype(np.float64)
        found = _fit_tails_with_zeros(values, counts[chosen], n_samples)
        # A zero is not stored, so it cannot be moved.
        keeps_zero = ~has_zero[chosen] | ((found[0] <= 0) & (found[1] >= 0))
        tails[:, chosen[keeps_zero]] = found[:, keeps_zero]
    ranges = compress(maxima, *tails) - compress(minima, *tails)
    factors = np.where(is_rounding_noise(minima, maxima), 0, 1 / ranges.clip(min=min_range))
    has_tails = (tails[2] < 1).any()
    return Scaling(
        columns[is_scaled].astype(np.int64),
        factors[is_scaled],
        np.ascontiguousarray(tails[:, is_scaled]) if has_tails else None,
    )


def _fit_tails_with_zeros(stored: Floats, lengths: Integers, n_samples: int) -> Floats:
    """Return the tails of columns from their stored values, in runs. These are sorted in place."""
    starts = run_starts(lengths)
    for start, stop in pairwise(starts.tolist()):
        stored[start:stop].sort()
    n_zeros = np.minimum(n_samples - lengths, _MAX_ZEROS_PER_VALUE * lengths)
    has_zero = n_zeros > 0
    places = (starts[:-1] + run_sums(stored < 0, starts))[has_zero]
    values = np.insert(stored, places, 0)
    counts = np.insert(np.ones(len(stored), np.int64), places, n_zeros[has_zero])
    return fit_tails(values, lengths + has_zero, counts)
