"""Exact nearest-neighbour search by brute force.

For the Euclidean distance, a block of dot products gives a lower bound on the distance from each
query to each row. The true distance is computed only for rows whose bound could enter the query's
heap. Where that is costly, the rows with the lowest bounds go first, to tighten the heap.

The Manhattan distance has no such bound, and is computed for every row.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.functions import Reals
from widemargin.neighbors.distances import row_distance
from widemargin.neighbors.heap import EMPTY, NeighborHeaps, empty_heaps, heap_push, sort_heaps
from widemargin.neighbors.lower_bounds import LowerBounds, PackedRows, direct_bounds
from widemargin.neighbors.projection import fit_projection, queries_to_repay
from widemargin.neighbors.screening import GROUP_SIZE, pop_lowest_bit, row_bound, screen_group
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Dense, Rows, prefetch_row
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.tiles import aligned_empty
from widemargin.numerics.validation import as_rows

_BLOCK_QUERIES = 48
_QUERIES_TO_REPAY_PACKING = 256
_QUERIES_PER_PASS = 16  # reading the rows costs as much as their products with this many queries
_MIN_SEEDED_FEATURES = 100  # of dense rows; with fewer, seeds cost more than the distances saved
# Candidates wait in a queue. A long one lets their rows be prefetched, but tightens the heap later.
_SHORT_QUEUE = 2
_LONG_QUEUE = 32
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
        self._X = X
        self._is_manhattan = is_manhattan
        self._n_queries = 0
        self._packed: PackedRows | None = None
        self._has_tried_projection = False

    def packed_rows(self, pool: ThreadPool, *, project: bool) -> PackedRows:
        """Return the packed rows. If ``project``, they are projected unless that would not help."""
        if project and not self._has_tried_projection:
            if projection := fit_projection(self._X):
                self._packed = PackedRows(self._X, projection, pool)
            self._has_tried_projection = True
        if self._packed is None:
            self._packed = PackedRows(self._X, None, pool)
        return self._packed

    def search(
        self, queries: Matrix, n_neighbors: int, radius: float, pool: ThreadPool
    ) -> NeighborHeaps:
        """Return each query's nearest rows within a reduced radius, sorted."""
        query_rows = as_rows(queries, pool)
        n_queries = query_rows.n_samples
        heaps = empty_heaps(n_queries, n_neighbors, radius)
        bounds = None if self._is_manhattan else self._lower_bounds(queries, query_rows, pool)

        def search_chunk(chunk: slice) -> None:
            n_blocks = max(1, round((chunk.stop - chunk.start) / _BLOCK_QUERIES))
            starts = range(chunk.start, chunk.stop, _BLOCK_QUERIES)[:n_blocks]
            blocks = [slice(*limits) for limits in pairwise([*starts, chunk.stop])]
            if bounds is None:
                self._search_exhaustively(query_rows, blocks, heaps, pool)
            else:
                self._search_with_bounds(bounds, query_rows, blocks, heaps, pool)
            sort_heaps(heaps, chunk.start, chunk.stop)

        speedup = 64 if bounds and isinstance(self.rows, Dense) else 16  # over a pass per query
        # A chunk checks for an interrupt by itself, so one for each thread is enough.
        work = min(n_queries * self.rows.values.size / speedup, pool.workers * 2**24)
        pool.run(search_chunk, n_queries, work)
        return heaps

    def _lower_bounds(
        self, queries: Matrix, query_rows: Rows, pool: ThreadPool
    ) -> LowerBounds | None:
        """Return the bounds of the costliest set-up that the queries so far would have repaid."""
        self._n_queries += query_rows.n_samples + _QUERIES_PER_PASS
        has_few_queries = self._n_queries < _QUERIES_TO_REPAY_PACKING and self._packed is None
        may_skip_packing = has_few_queries and isinstance(self.rows, Dense)
        if may_skip_packing and (bounds := direct_bounds(query_rows, self.rows)):
            return bounds
        project = self._n_queries >= queries_to_repay(self.rows.n_samples, self.rows.n_features)
        return self.packed_rows(pool, project=project).bounds(queries, pool)

    def _search_with_bounds(
        self,
        bounds: LowerBounds,
        queries: Rows,
        blocks: list[slice],
        heaps: NeighborHeaps,
        pool: ThreadPool,
    ) -> None:
        max_queries = max(block.stop - block.start for block in blocks)
        buffer = aligned_empty((max_queries * bounds.blocks[0].stop,), bounds.row_terms.dtype)
        is_distance_cheap = isinstance(queries, Dense) and queries.n_features < _MIN_SEEDED_FEATURES
        n_seeds = 0 if is_distance_cheap else 2 * heaps.indices.shape[1]
        scratch = _Scratch(
            seed_bounds=np.empty(n_seeds),
            seed_indices=np.empty(n_seeds, np.int64),
            candidates=np.empty(_SHORT_QUEUE if is_distance_cheap else _LONG_QUEUE, np.int64),
        )
        for block in blocks:
            pool.raise_if_cancelled()
            n_queries = block.stop - block.start
            for number, rows in enumerate(bounds.blocks):
                products = buffer[: n_queries * (rows.stop - rows.start)].reshape(n_queries, -1)
                bounds.fill_products(block, number, products)
                _search_block(
                    products,
                    bounds.query_terms[block],
                    bounds.row_terms[rows],
                    queries,
                    block.start,
                    self.rows,
                    rows.start,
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
    seed_bounds, seeds, candidates = scratch
    for q in range(len(products)):
        query = first_query + q
        query_products = products[q]
        distances = heaps.distances[query]
        indices = heaps.indices[query]
        if len(seeds) and indices[0] == EMPTY:
            limit = distances[0] - query_terms[q]
            n_seeds = _take_seeds(row_terms, query_products, limit, first_row, seed_bounds, seeds)
            push_candidates(queries, query, rows, seeds[:n_seeds], distances, indices)

        limit = distances[0] - query_terms[q]
        n_candidates = 0
        for start in range(0, len(row_terms), GROUP_SIZE):
            mask = screen_group(row_terms, query_products, start, limit)
            # Nothing can displace a heap that is full of exact matches with lower indices.
            while mask and (distances[0] > 0 or first_row + start < indices[0]):
                k, mask = pop_lowest_bit(mask)
                candidates[n_candidates] = first_row + start + k
                n_candidates += 1
                if n_candidates == len(candidates):
                    push_candidates(queries, query, rows, candidates, distances, indices)
                    n_candidates = 0
                    limit = distances[0] - query_terms[q]
                    mask &= screen_group(row_terms, query_products, start, limit)
        push_candidates(queries, query, rows, candidates[:n_candidates], distances, indices)


@inline
def _take_seeds(
    row_terms: Reals,
    products: Reals,
    limit: float,
    first_row: int,
    seed_bounds: Floats,
    seeds: Integers,
) -> int:
    """List the rows with the lowest bounds in ``seeds``, and count them. NaN marks them as done."""
    for k in range(len(seeds)):
        seed_bounds[k] = limit
        seeds[k] = -1
    for start in range(0, len(row_terms), GROUP_SIZE):
        mask = screen_group(row_terms, products, start, seed_bounds[0])
        while mask:
            k, mask = pop_lowest_bit(mask)
            heap_push(seed_bounds, seeds, row_bound(row_terms, products, start + k), start + k)
    n_seeds = 0
    for j in seeds:
        if j >= 0:
            seeds[n_seeds] = first_row + j
            n_seeds += 1
            products[j] = np.nan
    return n_seeds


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
