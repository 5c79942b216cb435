"""Matrix-vector products with X, and its weighted Gram matrix, computed on a thread pool.

Products of X with a matrix are in `matmul`.
"""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.gram import (
    BLOCK_SPEEDUP,
    add_moments,
    gram_cost,
    moments_shape,
    uses_blocks,
)
from widemargin.numerics.jit import inline, inline_sum, jit
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, prefetch_row, span
from widemargin.numerics.threads import ThreadPool

_PREFETCH_DISTANCE = 4  # in rows
_CACHED_VALUES = 2**19  # a smaller X stays in the cache, where prefetching only costs time


def parallel_sum(
    pool: ThreadPool,
    n_items: int,
    work: float,
    shape: tuple[int, ...],
    accumulate: Callable[[slice, Floats], None],
) -> Floats:
    """Return a sum over items, of which ``accumulate(chunk, out)`` adds one chunk to ``out``.

    The chunks' sums are added in order, so the result does not depend on the threads' timing.
    """

    def sum_chunk(chunk: slice) -> Floats:
        out = np.zeros(shape)
        accumulate(chunk, out)
        return out

    return reduce(iadd, pool.map(sum_chunk, pool.split(n_items, work)))


def scores_and_Xt_dual(
    rows: Rows, coef: Floats, intercept: float, multipliers: Floats, pool: ThreadPool
) -> tuple[Floats, Floats]:
    """Return Xw + b and Xᵀβ from one pass, which is memory-bound and so costs as much as either."""
    scores = np.empty(rows.n_samples)

    def accumulate(chunk: slice, Xt_dual: Floats) -> None:
        _multiply(rows, chunk.start, chunk.stop, coef, intercept, multipliers, scores, Xt_dual)

    Xt_dual = parallel_sum(pool, rows.n_samples, rows.values.size, (rows.n_features,), accumulate)
    return scores, Xt_dual


def score(rows: Rows, coef: Floats, intercept: float, pool: ThreadPool) -> Floats:
    """Return Xw + b."""
    scores, _ = scores_and_Xt_dual(rows, coef, intercept, np.zeros(rows.n_samples), pool)
    return scores


class WeightedRows:
    """The rows xᵢ of X, with a weight θᵢ on each.

    Sums skip the rows of weight zero, which under a hinge loss are often most of them.
    """

    def __init__(self, rows: Rows, weights: Floats, pool: ThreadPool) -> None:
        self._rows = rows
        self._weights = weights
        self._pool = pool
        self._nonzero = np.flatnonzero(weights != 0)
        self._nonzero_fraction = len(self._nonzero) / rows.n_samples

    @property
    def n_features(self) -> int:
        return self._rows.n_features

    @property
    def total_weight(self) -> float:
        """Σ θᵢ."""
        return float(self._weights.sum())

    def sum(self) -> Floats:
        """Return Σ θᵢxᵢ, which is Xᵀθ."""
        return self._sum_with(_add_weighted_rows)

    def sum_of_squares(self) -> Floats:
        """Return Σ θᵢxᵢ², feature by feature."""
        return self._sum_with(_add_weighted_squares)

    def scatter_about(self, centre: float) -> float:
        """Return Σ θᵢ‖xᵢ − centre‖², with the same centre for every feature."""
        return float(self._sum_with(_add_scatter, centre)[0])

    def gram_vector_product(self, vector: Floats, offset: float) -> Floats:
        """Return Σ θᵢ(xᵢ·vector − offset)·xᵢ in one pass, without forming the Gram matrix."""
        return self._sum_with(_add_gram_vector_product, vector, offset, n_reads=2)

    def gram(self, centre: Floats) -> Floats:
        """Return the lower triangle of Σ θᵢ(xᵢ − centre)(xᵢ − centre)ᵀ.

        The centre must be zero or the weighted mean. Entries above the diagonal are undefined.
        """
        rows = self._rows
        shift = centre if uses_blocks(rows) else np.zeros(rows.n_features)
        no_multipliers = np.zeros(rows.n_samples)

        def accumulate(chunk: slice, out: Floats) -> None:
            add_moments(rows, chunk, self._weights, no_multipliers, shift, out)

        work = (pass_cost(rows) + gram_cost(rows)) * self._nonzero_fraction
        moments = parallel_sum(self._pool, rows.n_samples, work, moments_shape(rows), accumulate)
        gram = moments[: rows.n_features, : rows.n_features]
        if not uses_blocks(rows):
            gram -= np.outer(self.total_weight * centre, centre)
        return gram

    def _sum_with(
        self, add_rows: Callable[..., None], *arguments: Floats | float, n_reads: int = 1
    ) -> Floats:
        """Return the sum that ``add_rows`` makes, by reading each value ``n_reads`` times."""
        rows = self._rows

        def accumulate(chunk: slice, out: Floats) -> None:
            add_rows(rows, self._nonzero[chunk], self._weights, *arguments, out)

        work = n_reads * rows.values.size * self._nonzero_fraction
        return parallel_sum(self._pool, len(self._nonzero), work, (rows.n_features,), accumulate)


def pass_cost(rows: Rows) -> int:
    """Return the work in one pass over X, in stored values. Each row has an overhead of a few."""
    return rows.values.size + 8 * rows.n_samples


def passes_to_factorise(rows: Rows) -> float:
    """Estimate the cost of a Gram matrix and its Cholesky factor, in passes over X."""
    cholesky_cost = rows.n_features**3 / (3 * BLOCK_SPEEDUP)
    return (gram_cost(rows) + cholesky_cost) / pass_cost(rows)


@inline
def _prefetch_ahead(rows: Rows, indices: Integers, position: int) -> None:
    if rows.values.size > _CACHED_VALUES and position + _PREFETCH_DISTANCE < len(indices):
        prefetch_row(rows, indices[position + _PREFETCH_DISTANCE])


@jit
def _multiply(
    rows: Rows,
    start: int,
    stop: int,
    coef: Floats,
    intercept: float,
    multipliers: Floats,
    scores: Floats,
    Xt_dual: Floats,
) -> None:
    for i in range(start, stop):
        if rows.values.size > _CACHED_VALUES:
            prefetch_row(rows, min(i + _PREFETCH_DISTANCE, stop - 1))
        scores[i] = dot(rows, i, coef) + intercept
        if multipliers[i] != 0.0:
            add_scaled(rows, i, multipliers[i], Xt_dual)


@jit
def _add_weighted_rows(rows: Rows, indices: Integers, weights: Floats, out: Floats) -> None:
    """Add Σ θᵢxᵢ over the given rows to ``out``."""
    for position, i in enumerate(indices):
        _prefetch_ahead(rows, indices, position)
        add_scaled(rows, i, weights[i], out)


@jit
def _add_weighted_squares(rows: Rows, indices: Integers, weights: Floats, out: Floats) -> None:
    """Add Σ θᵢxᵢ² over the given rows to ``out``, feature by feature."""
    for position, i in enumerate(indices):
        _prefetch_ahead(rows, indices, position)
        start, n_values = span(rows, i)
        for k in range(n_values):
            j, x = entry(rows, start, k)
            out[j] += weights[i] * x * x


@jit
def _add_scatter(
    rows: Rows, indices: Integers, weights: Floats, centre: float, out: Floats
) -> None:
    for i in indices:
        out[0] += weights[i] * _squared_distance(rows, i, centre)


@inline_sum
def _squared_distance(rows: Rows, i: int, centre: float) -> float:
    start, n_values = span(rows, i)
    total = (rows.n_features - n_values) * centre**2  # the zeros that are not stored
    for k in range(n_values):
        _, x = entry(rows, start, k)
        total += (x - centre) ** 2
    return total


@jit
def _add_gram_vector_product(
    rows: Rows, indices: Integers, weights: Floats, vector: Floats, offset: float, out: Floats
) -> None:
    for position, i in enumerate(indices):
        _prefetch_ahead(rows, indices, position)
        add_scaled(rows, i, weights[i] * (dot(rows, i, vector) - offset), out)
