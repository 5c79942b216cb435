"""Exact nearest-neighbour search by brute force.

For the Euclidean distance, a block of dot products gives a lower bound on the distance from each
query to each row. The true distance is computed only for rows whose bound could enter the query's
heap. The rows with the lowest bounds go first, so that the heap is tight from the start.

The Manhattan distance has no such bound, and is computed for every row.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.functions import Reals
from widemargin.kernels.gemm import aligned_empty
from widemargin.kernels.operator import KernelOperator
from widemargin.neighbors.distances import row_distance
from widemargin.neighbors.heap import NeighborHeaps, empty_heaps, heap_push, sort_heaps
from widemargin.neighbors.lower_bounds import LowerBounds
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, prefetch_row
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_BLOCK_QUERIES = 48
_BLOCK_ROWS = 2**16
_GROUP_SIZE = 64  # bounds that one vectorised test can rule out together
_PREFETCHED_VALUES = 1024
_TILE_VALUES = 2**15  # training values that stay in the processor's cache over a block of queries
_TILES_PER_CALL = 32


class _Scratch(NamedTuple):
    """One thread's working memory for `_search_block`."""

    seed_bounds: Floats
    seed_indices: Integers
    """With ``seed_bounds``, a heap of the rows with the lowest bounds."""
    candidates: Integers


class BruteForceIndex:
    """An exact index that considers every training row for every query."""

    recall = 1.0

    def __init__(self, X: Matrix, is_manhattan: bool, pool: ThreadPool) -> None:
        self.rows = as_rows(X, pool)
        self.bounds = None if is_manhattan else LowerBounds(X, pool)
        self._is_manhattan = is_manhattan

    def search(
        self, queries: Matrix, n_neighbors: int, radius: float, pool: ThreadPool
    ) -> NeighborHeaps:
        """Return each query's nearest rows within a reduced radius, sorted."""
        query_rows = as_rows(queries, pool)
        n_queries = query_rows.n_samples
        heaps = empty_heaps(n_queries, n_neighbors, radius)
        operator = self.bounds.query_operator(queries, pool) if self.bounds else None

        def search_chunk(chunk: slice) -> None:
            starts = range(chunk.start, chunk.stop, _BLOCK_QUERIES)
            blocks = [slice(start, min(start + _BLOCK_QUERIES, chunk.stop)) for start in starts]
            if operator is None:
                self._search_exhaustively(query_rows, blocks, heaps, pool)
            else:
                self._search_with_bounds(operator, query_rows, blocks, heaps, pool)
            sort_heaps(heaps, chunk.start, chunk.stop)

        # A chunk checks for an interrupt by itself, so one for each thread is enough.
        work = min(n_queries * self.rows.values.size / 16, pool.workers * 2**24)
        pool.run(search_chunk, n_queries, work)
        return heaps

    def _search_with_bounds(
        self,
        operator: KernelOperator,
        queries: Rows,
        blocks: list[slice],
        heaps: NeighborHeaps,
        pool: ThreadPool,
    ) -> None:
        bounds = self.bounds
        assert bounds is not None
        n_samples = self.rows.n_samples
        buffer = aligned_empty(
            (_BLOCK_QUERIES * min(n_samples, _BLOCK_ROWS),), bounds.products.dtype
        )
        n_seeds = 2 * heaps.indices.shape[1]
        scratch = _Scratch(
            seed_bounds=np.empty(n_seeds),
            seed_indices=np.empty(n_seeds, np.int64),
            candidates=np.empty(n_seeds + 2 * _GROUP_SIZE, np.int64),
        )
        for block in blocks:
            pool.raise_if_cancelled()
            block_operator = operator[block]
            n_queries = len(block_operator)
            query_terms = bounds.norm_terms(block_operator)
            for start in range(0, n_samples, _BLOCK_ROWS):
                stop = min(start + _BLOCK_ROWS, n_samples)
                products = buffer[: n_queries * (stop - start)].reshape(n_queries, -1)
                block_operator.fill(bounds.products.training, slice(start, stop), products)
                _search_block(
                    products,
                    query_terms,
                    bounds.training_norm_terms[start:stop],
                    queries,
                    block.start,
                    self.rows,
                    start,
                    heaps,
                    scratch,
                )

    def _search_exhaustively(
        self, queries: Rows, blocks: list[slice], heaps: NeighborHeaps, pool: ThreadPool
    ) -> None:
        rows = self.rows
        tile_size = 1 + _TILE_VALUES * rows.n_samples // max(rows.values.size, 1)
        rows_per_call = _TILES_PER_CALL * tile_size
        for block in blocks:
            for start in range(0, rows.n_samples, rows_per_call):
                pool.raise_if_cancelled()
                _push_all_rows(
                    queries,
                    block.start,
                    block.stop,
                    rows,
                    start,
                    min(start + rows_per_call, rows.n_samples),
                    tile_size,
                    self._is_manhattan,
                    heaps,
                )


@jit
def _search_block(
    products: Reals,
    query_terms: Reals,
    row_terms: Reals,
    queries: Rows,
    first_query: int,
    rows: Rows,
    first_row: int,
    heaps: NeighborHeaps,
    scratch: _Scratch,
) -> None:
    """Push the rows of a block that their lower bounds cannot rule out. It overwrites ``products``.

    The query's own term is left out of each bound, and taken off the limit instead.
    """
    seed_bounds, seed_indices, candidates = scratch
    for q, bounds in enumerate(products):
        query = first_query + q
        distances = heaps.distances[query]
        indices = heaps.indices[query]
        for j in range(len(bounds)):
            bounds[j] = row_terms[j] - (bounds[j] + bounds[j])

        # First the rows with the lowest bounds. NaN then marks them as done.
        for k in range(len(seed_bounds)):
            seed_bounds[k] = distances[0] - query_terms[q]
            seed_indices[k] = -1
        for j in range(0, len(bounds), _GROUP_SIZE):
            if _any_at_most(bounds[j : j + _GROUP_SIZE], seed_bounds[0]):
                for k in range(j, min(j + _GROUP_SIZE, len(bounds))):
                    heap_push(seed_bounds, seed_indices, bounds[k], k)
        n_candidates = 0
        for j in seed_indices:
            if j >= 0:
                candidates[n_candidates] = first_row + j
                n_candidates += 1
                bounds[j] = np.nan
        push_candidates(queries, query, rows, candidates[:n_candidates], distances, indices)

        # Then every other row whose bound is within the heap's farthest distance.
        n_candidates = 0
        for j in range(0, len(bounds), _GROUP_SIZE):
            limit = distances[0] - query_terms[q]
            # Nothing can displace a heap that is full of exact matches with lower indices.
            can_improve = distances[0] > 0 or first_row + j < indices[0]
            if can_improve and _any_at_most(bounds[j : j + _GROUP_SIZE], limit):
                for k in range(j, min(j + _GROUP_SIZE, len(bounds))):
                    candidates[n_candidates] = first_row + k
                    n_candidates += bounds[k] <= limit
            if n_candidates >= _GROUP_SIZE or j + _GROUP_SIZE >= len(bounds):
                push_candidates(queries, query, rows, candidates[:n_candidates], distances, indices)
                n_candidates = 0


@inline
def push_candidates(
    queries: Rows,
    q: int,
    rows: Rows,
    candidates: NDArray[np.int64 | np.uint32],
    distances: Floats,
    indices: Integers,
) -> None:
    """Push rows onto the heap of query q at their true squared Euclidean distances."""
    for c in range(len(candidates)):
        if c + 1 < len(candidates):
            prefetch_row(rows, int(candidates[c + 1]), _PREFETCHED_VALUES)
        j = int(candidates[c])
        heap_push(distances, indices, row_distance(queries, q, rows, j, False), j)


@inline
def _any_at_most(values: Reals, limit: float) -> bool:
    found = False
    for k in range(len(values)):
        found |= values[k] <= limit  # no early exit, so that the loop is vectorised
    return found


@jit
def _push_all_rows(
    queries: Rows,
    first_query: int,
    stop_query: int,
    rows: Rows,
    first_row: int,
    stop_row: int,
    tile_size: int,
    is_manhattan: bool,
    heaps: NeighborHeaps,
) -> None:
    """Push every row of a range onto the heap of every query of a range, one tile at a time."""
    for tile_start in range(first_row, stop_row, tile_size):
        for q in range(first_query, stop_query):
            for j in range(tile_start, min(tile_start + tile_size, stop_row)):
                distance = row_distance(queries, q, rows, j, is_manhattan)
                heap_push(heaps.distances[q], heaps.indices[q], distance, j)
