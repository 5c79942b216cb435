"""Products of the rows with vectors and with themselves, shared out over a team."""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.rows import Rows, add_scaled, dot, entry, prefetch_row, span
from widemargin.numerics.threads import ThreadPool

_BLAS_SPEEDUP = 20  # products in a dense block against scattered ones
_BLOCK_HEIGHT = 512
_AHEAD = 4


def total(
    pool: ThreadPool,
    count: int,
    work: float,
    shape: tuple[int, ...],
    add: Callable[[slice, Floats], None],
) -> Floats:
    """Let ``add`` sum each share of ``count`` items into zeros, and add up the sums in order."""

    def job(share: slice) -> Floats:
        sums = np.zeros(shape)
        add(share, sums)
        return sums

    return reduce(iadd, pool.map(job, pool.split(count, work)))


def multiply(
    rows: Rows, weights: Floats, intercept: float, multipliers: Floats, pool: ThreadPool
) -> tuple[Floats, Floats]:
    """Return Xw + b and Xᵀβ from one pass, which waits on memory and so costs as little as one."""
    scores = np.empty(rows.n_samples)

    def add(share: slice, image: Floats) -> None:
        _multiply(rows, share.start, share.stop, weights, intercept, multipliers, scores, image)

    return scores, total(pool, rows.n_samples, rows.values.size, (rows.n_features,), add)


def score(rows: Rows, weights: Floats, intercept: float, pool: ThreadPool) -> Floats:
    """Return Xw + b."""
    return multiply(rows, weights, intercept, np.zeros(rows.n_samples), pool)[0]


@jit
def _multiply(
    rows: Rows,
    start: int,
    stop: int,
    weights: Floats,
    intercept: float,
    multipliers: Floats,
    scores: Floats,
    image: Floats,
) -> None:
    for i in range(start, stop):
        scores[i] = dot(rows, i, weights) + intercept
        if multipliers[i] != 0.0:
            add_scaled(rows, i, multipliers[i], image)


class WeightedRows:
    """The rows with a weight θᵢ on each. Products skip the rows of weight zero, often most."""

    def __init__(self, rows: Rows, weights: Floats, pool: ThreadPool) -> None:
        self._rows, self._weights, self._pool = rows, weights, pool
        self._chosen = np.flatnonzero(weights != 0)
        self.share = len(self._chosen) / rows.n_samples
        """The part of a pass over all rows that one product costs."""

    @property
    def n_features(self) -> int:
        return self._rows.n_features

    @property
    def mass(self) -> float:
        """Σ θᵢ."""
        return float(self._weights.sum())

    def sum(self) -> Floats:
        """Return Σ θᵢxᵢ."""
        return self._total(_add_rows)

    def sum_of_squares(self) -> Floats:
        """Return Σ θᵢxᵢ², column by column."""
        return self._total(_add_squares)

    def scatter_about(self, centre: float) -> float:
        """Return Σ θᵢ‖xᵢ − centre‖², with the same centre for every column."""
        return float(self._total(_add_scatter, centre)[0])

    def gram_times(self, vector: Floats, shift: float) -> Floats:
        """Return Σ θᵢ(xᵢ·vector − shift)·xᵢ."""
        return self._total(_add_projections, vector, shift)

    def gram(self, centre: Floats) -> Floats:
        """Return the lower triangle of Σ θᵢ(xᵢ − centre)(xᵢ − centre)ᵀ.

        The centre is zero or the weighted mean. What lies above the diagonal has no meaning.
        """
        rows, weights, chosen = self._rows, self._weights, self._chosen
        scattered, blocked = _gram_costs(rows)

        def add_scattered(share: slice, gram: Floats) -> None:
            _add_outer_products(rows, chosen[share], weights, gram)

        def add_blocked(share: slice, gram: Floats) -> None:
            block = np.empty((_BLOCK_HEIGHT, rows.n_features))
            for start in range(share.start, share.stop, _BLOCK_HEIGHT):
                self._pool.raise_if_cancelled()
                some = chosen[start : min(start + _BLOCK_HEIGHT, share.stop)]
                _fill_centred(rows, some, weights, centre, block)
                gram += block[: len(some)].T @ block[: len(some)]

        shape = (rows.n_features, rows.n_features)
        if blocked <= scattered:
            return total(self._pool, len(chosen), blocked * self.share, shape, add_blocked)
        gram = total(self._pool, len(chosen), scattered * self.share, shape, add_scattered)
        gram -= np.outer(weights.sum() * centre, centre)
        return gram

    def _total(self, kernel: Callable[..., None], *arguments: object) -> Floats:
        rows, chosen = self._rows, self._chosen

        def add(share: slice, sums: Floats) -> None:
            kernel(rows, chosen[share], self._weights, *arguments, sums)

        return total(
            self._pool, len(chosen), rows.values.size * self.share, (rows.n_features,), add
        )


def passes_to_factorise(rows: Rows) -> float:
    """Estimate, in passes over the rows, the cost of a Gram matrix and its Cholesky factor."""
    return (min(_gram_costs(rows)) + rows.n_features**3 / (3 * _BLAS_SPEEDUP)) / pass_cost(rows)


def pass_cost(rows: Rows) -> int:
    """Return the work in one pass, in stored values. Reaching a row costs as much as a few."""
    return rows.values.size + 8 * rows.n_samples


def _gram_costs(rows: Rows) -> tuple[float, float]:
    """Return the work in a Gram matrix made value by value, and made by BLAS from dense blocks."""
    return rows.values.size**2 / rows.n_samples, rows.n_samples * rows.n_features**2 / _BLAS_SPEEDUP


@jit
def _add_rows(rows: Rows, chosen: Integers, weights: Floats, sums: Floats) -> None:
    for i in chosen:
        add_scaled(rows, i, weights[i], sums)


@jit
def _add_squares(rows: Rows, chosen: Integers, weights: Floats, sums: Floats) -> None:
    for i in chosen:
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            sums[j] += weights[i] * x * x


@jit
def _add_scatter(
    rows: Rows, chosen: Integers, weights: Floats, centre: float, sums: Floats
) -> None:
    for i in chosen:
        sums[0] += weights[i] * _scatter(rows, i, centre)


@inline_sum
def _scatter(rows: Rows, i: int, centre: float) -> float:
    start, count = span(rows, i)
    total = (rows.n_features - count) * centre**2
    for k in range(count):
        total += (entry(rows, start, k)[1] - centre) ** 2
    return total


@jit
def _add_projections(
    rows: Rows, chosen: Integers, weights: Floats, vector: Floats, shift: float, sums: Floats
) -> None:
    for position, i in enumerate(chosen):
        if position + _AHEAD < len(chosen):
            prefetch_row(rows, chosen[position + _AHEAD])
        add_scaled(rows, i, weights[i] * (dot(rows, i, vector) - shift), sums)


@jit
def _add_outer_products(rows: Rows, chosen: Integers, weights: Floats, gram: Floats) -> None:
    for i in chosen:
        start, count = span(rows, i)
        for k in range(count):
            j, x = entry(rows, start, k)
            line, scale = gram[j], weights[i] * x
            for earlier in range(k + 1):
                j, x = entry(rows, start, earlier)
                line[j] += scale * x


@jit
def _fill_centred(
    rows: Rows, chosen: Integers, weights: Floats, centre: Floats, block: Floats
) -> None:
    """Write √θᵢ·(xᵢ − centre). Centring before multiplying keeps the digits of a timestamp."""
    for position, i in enumerate(chosen):
        line, root = block[position], np.sqrt(weights[i])
        for j in range(rows.n_features):
            line[j] = -centre[j]
        add_scaled(rows, i, 1.0, line)
        for j in range(rows.n_features):
            line[j] *= root
