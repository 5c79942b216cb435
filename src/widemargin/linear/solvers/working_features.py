"""The working set of features for the proximal Newton method.

It holds the features with a non-zero coefficient, and as many again of those with the largest
gradients.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.linear.penalty import Penalty
from widemargin.numerics.columns import ColumnExtractor, as_matrix
from widemargin.numerics.matvec import WeightedRows, score
from widemargin.numerics.rows import Rows
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_MIN_SIZE_LIMIT = 4000
_ALWAYS_GRAM_FEATURES = 64


class NegativeGradient(NamedTuple):
    """The negative gradient of the risk, in a working set's coefficients and in the intercept."""

    coef: Floats
    intercept: float

    def max_violation(self, penalty: Penalty, coef: Floats) -> float:
        """Return the largest violation of the KKT conditions at these coefficients."""
        return max(float(penalty.kkt_violations(coef, self.coef).max()), abs(self.intercept))


class WorkingFeatures:
    """Some features of X, with a column-major copy of their values."""

    def __init__(self, features: Integers, columns: Rows, pool: ThreadPool) -> None:
        self.features = features
        self.columns = columns
        self.use_gram = len(features) <= _ALWAYS_GRAM_FEATURES
        """Whether subproblems on this set are solved through their Gram matrix."""
        self._pool = pool
        self._seed = 0

    def shuffle(self, order: Integers) -> None:
        """Shuffle in place, differently on each call."""
        self._seed = shuffle(order, self._seed)

    def negative_gradient(self, multipliers: Floats, fit_intercept: bool) -> NegativeGradient:
        """Return Xᵀβ for these features, and Σβ if there is an intercept."""
        Xt_dual = score(self.columns, multipliers, 0.0, self._pool)
        return NegativeGradient(Xt_dual, float(multipliers.sum()) if fit_intercept else 0.0)

    def scores(self, coef: Floats, intercept: float) -> Floats:
        """Return Xw + b, for coefficients on these features alone."""
        return WeightedRows(self.columns, coef, self._pool).sum() + intercept

    def gram(self, curvatures: Floats, centre: Floats) -> Floats:
        """Return the whole symmetric matrix Σ θᵢ(xᵢ − centre)(xᵢ − centre)ᵀ."""
        lower = np.tril(WeightedRows(self._rows, curvatures, self._pool).gram(centre))
        return lower + np.tril(lower, -1).T

    @cached_property
    def _rows(self) -> Rows:
        """A row-major copy, which only the Gram matrix needs."""
        matrix = as_matrix(self.columns)
        return as_rows(matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr(), self._pool)


def select_features(
    extractor: ColumnExtractor,
    l1: float,
    coef: Floats,
    Xt_dual: Floats,
    previous: WorkingFeatures | None,
    pool: ThreadPool,
) -> tuple[WorkingFeatures, float]:
    """Return a working set, and the largest KKT violation among the features that it excludes.

    The previous set is reused if it excludes no violation and is not much too large.
    """
    support = np.flatnonzero(coef != 0)
    priorities = np.abs(Xt_dual)
    priorities[support] = np.inf
    max_size = min(len(priorities), max(_MIN_SIZE_LIMIT, 2 * len(support)))
    if previous is not None and len(previous.features) <= 2 * max_size:
        excluded = priorities.copy()
        excluded[previous.features] = 0
        if excluded.max() <= l1:
            return previous, 0.0
    # A feature that is far from entering the support would only slow the epochs.
    features = np.flatnonzero(priorities >= min(0.5 * l1, priorities.max()))
    if len(features) > max_size:
        top = np.argpartition(priorities[features], -max_size)[-max_size:]
        features = np.sort(features[top])
    priorities[features] = 0
    excluded_violation = max(0.0, float(priorities.max()) - l1)
    return WorkingFeatures(features, extractor.take(features), pool), excluded_violation
