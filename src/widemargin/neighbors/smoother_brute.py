"""Exact kernel regression by brute force: every training row is weighed for every query."""

import math

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.distances import row_distance
from widemargin.neighbors.dot_products import DotProducts, squared_norms
from widemargin.neighbors.gaussian_weights import (
    MAX_EXPONENT_ERROR,
    fill_weights,
    mean_terms,
    min_squared_distance,
    weighted_sums,
)
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_BLOCK_VALUES = 2**19
_MIN_FEATURES_FOR_PRODUCTS = 16


class BruteForceSmoother:
    """Computes exact Gaussian-weighted means, over dense or sparse rows.

    With many features, squared distances come from dot products, which are faster and less precise.
    They are recomputed from differences where rounding could hide an exact match, and everywhere if
    the bandwidth is so small that rounding would show in the weights.
    """

    def __init__(self, X: Matrix, targets: Floats, sample_weight: Floats, pool: ThreadPool) -> None:
        self._rows = as_rows(X, pool)
        self._terms = mean_terms(targets, sample_weight)
        has_many_features = X.shape[1] >= _MIN_FEATURES_FOR_PRODUCTS
        self._products = DotProducts(X, np.float64, pool) if has_many_features else None

    def predict(
        self, X: Matrix, gammas: Floats, leave_out_matches: bool, pool: ThreadPool
    ) -> Floats:
        """Return the mean for each query and each γ."""
        rows = self._rows
        queries = as_rows(X, pool)
        means = np.empty((queries.n_samples, len(gammas)))
        block_size = 6 + _BLOCK_VALUES // rows.n_samples

        def predict_chunk(chunk: slice) -> None:
            weights = np.empty(rows.n_samples)
            for start in range(chunk.start, chunk.stop, block_size):
                pool.raise_if_cancelled()
                stop = min(start + block_size, chunk.stop)
                squared, error = self._estimate_distances(X, np.arange(start, stop), pool.serial())
                limit = error if error * gammas.max() < MAX_EXPONENT_ERROR else math.inf
                _recompute_distances(queries, start, rows, limit, squared)
                _average(
                    squared, self._terms, gammas, leave_out_matches, weights, means[start:stop]
                )

        work = queries.n_samples * (rows.n_samples * len(gammas) + rows.values.size / 16)
        pool.run(predict_chunk, queries.n_samples, work)
        return means

    def _estimate_distances(
        self, X: Matrix, indices: Integers, pool: ThreadPool
    ) -> tuple[Floats, float]:
        """Return squared distances from some queries to all rows, and a bound on their error.

        Without dot products they are all zero, and the bound is ∞.
        """
        squared = np.zeros((len(indices), self._rows.n_samples))
        if self._products is None:
            return squared, math.inf
        training = self._products.training
        queries = self._products.operator(X, indices, pool)
        queries.fill(training, slice(0, len(training)), squared)
        squared *= -2
        squared += squared_norms(queries)[:, None] + squared_norms(training)
        return squared, 4 * (queries.traits.error + training.traits.error)


def kernel_matrix(X: Matrix, rows: Matrix, gamma: float) -> Floats:
    """Return the Gaussian weight of each row for each query, relative to the query's nearest."""
    pool = ThreadPool()
    values = np.zeros((X.shape[0], rows.shape[0]))
    _recompute_distances(as_rows(X, pool), 0, as_rows(rows, pool), math.inf, values)
    _distances_to_weights(values, gamma)
    return values


@jit
def _recompute_distances(
    queries: Rows, first_query: int, rows: Rows, limit: float, squared_distances: Floats
) -> None:
    """Replace each squared distance that is at most ``limit`` with the exact one."""
    for q in range(len(squared_distances)):
        to_rows = squared_distances[q]
        for j in range(len(to_rows)):
            if to_rows[j] <= limit:
                to_rows[j] = row_distance(queries, first_query + q, rows, j, False)


@jit
def _average(
    squared_distances: Floats,
    terms: Floats,
    gammas: Floats,
    leave_out_matches: bool,
    weights: Floats,
    means: Floats,
) -> None:
    # Iterating over the rows themselves would hide from Numba that they are contiguous.
    for q in range(len(squared_distances)):
        minimum = min_squared_distance(squared_distances[q], leave_out_matches)
        for k, gamma in enumerate(gammas):
            fill_weights(squared_distances[q], minimum, gamma, weights)
            denominator, numerator = weighted_sums(weights, terms[0], terms[1])
            means[q, k] = numerator / denominator


@jit
def _distances_to_weights(values: Floats, gamma: float) -> None:
    for q in range(len(values)):
        fill_weights(values[q], min_squared_distance(values[q], False), gamma, values[q])
