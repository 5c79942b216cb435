"""Approximate search by multi-probe locality-sensitive hashing (Charikar, 2002; Lv et al., 2007).

Each LSH table hashes a row by the sides of some random hyperplanes on which it lies. They pass
through the medians, so that the buckets fill evenly. A query probes its own bucket in each table,
then the buckets across the hyperplanes nearest to it, until it has a set number of candidates.
Those that the PCA projection does not rule out are ranked by their true distances.

The number of candidates is tuned with some training rows as queries, against brute force. It grows
until the target recall is reached, and other rows then measure the recall. A query that finds too
few rows is answered by brute force, so that it always gets as many as it asks for.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.brute import BruteForceIndex, push_candidates
from widemargin.neighbors.heap import EMPTY, NeighborHeaps, empty_heaps, heap_push, heap_sort
from widemargin.neighbors.quantisation import Quantiser, quantised_limit, squared_distance
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.prefetch import prefetch_run
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_N_TABLES = 16
_BUCKET_SIZE = 8  # on average
_MAX_BITS = 22
_MAX_FLIPPED_BITS = 8
_MEDIAN_SUBSAMPLE_SIZE = 2000
_HASH_BATCH_SIZE = 4096
_N_TUNING_QUERIES = 300
_CANDIDATE_GROWTH = 1.3
_PREFETCH_DISTANCE = 6
_PROJECTION_SLACK = 1.25  # a squared distance is seldom less than this times its projection's


class _Tables(NamedTuple):
    """The LSH tables. Bucket b of table t is ``members[t, starts[t, b] : starts[t, b + 1]]``."""

    starts: NDArray[np.uint32]
    members: NDArray[np.uint32]
    probe_sequence: Integers
    """The sets of bits to flip, likeliest first. Bit r stands for a query's r-th least sure bit."""
    projections: NDArray[np.int16]
    """The training rows' quantised PCA projections. It has no columns if none is in use."""
    projection_scale: float


class _Scratch(NamedTuple):
    """One thread's working memory for `_search`."""

    probes: Integers
    """For each table, the query's hash, and then a mask for each of its least sure bits."""
    is_candidate: NDArray[np.bool_]
    """For each training row. All False between queries."""
    candidates: NDArray[np.uint32]
    lower_bounds: NDArray[np.float32]
    """For each candidate, the squared distance from its quantised projection to the query's."""
    seed_bounds: Floats
    seed_indices: Integers
    """With ``seed_bounds``, a heap of the candidates with the lowest bounds."""


class LSHIndex:
    """An approximate index for the Euclidean distance, tuned to reach a given recall."""

    recall: float
    """The fraction of the true neighbours found, measured on rows that the tuning did not use."""

    def __init__(
        self, X: Matrix, n_neighbors: int, target_recall: float, seed: int, pool: ThreadPool
    ) -> None:
        n_samples = X.shape[0]
        rng = np.random.default_rng(seed)
        self._exact = BruteForceIndex(X, False, pool)
        self._packed = self._exact.packed_rows(pool, project=True)
        projected = self._packed.projected_rows

        self._n_bits = min(max(1, round(math.log2(n_samples / _BUCKET_SIZE))), _MAX_BITS)
        if isinstance(projected, np.ndarray):
            self._used_features = np.arange(projected.shape[1])
        else:
            self._used_features = np.unique(projected.indices)
        self._normals = rng.standard_normal((len(self._used_features), _N_TABLES * self._n_bits))
        subsample = projected[:: 1 + n_samples // _MEDIAN_SUBSAMPLE_SIZE]
        self._offsets = np.median(self._dot_normals(subsample), axis=0)
        self._quantiser = Quantiser.fit(subsample) if projected.shape[1] < X.shape[1] else None
        self._tables = self._build_tables(projected)

        # A training row finds itself first, so tuning asks for one more neighbour.
        self._tuned_n_neighbors = min(n_neighbors + 1, n_samples)
        self._n_candidates = 4.0 * n_neighbors
        tuning, testing = np.array_split(rng.permutation(n_samples)[: 2 * _N_TUNING_QUERIES], 2)
        self._tune(X[tuning], target_recall, pool)
        queries = X[testing if len(testing) else tuning]
        self.recall = float(self._recalls(queries, self._true_radii(queries, pool), pool).mean())

    def search(
        self, queries: Matrix, n_neighbors: int, radius: float, pool: ThreadPool
    ) -> NeighborHeaps:
        """Return the nearest rows found for each query within a reduced radius, sorted."""
        rows = self._exact.rows
        growth = max(1, n_neighbors / self._tuned_n_neighbors) ** 0.5
        n_candidates = int(self._n_candidates * growth) + n_neighbors
        if n_candidates >= rows.n_samples:
            return self._exact.search(queries, n_neighbors, radius, pool)
        query_rows = as_rows(queries, pool)
        n_queries = query_rows.n_samples
        heaps = empty_heaps(n_queries, n_neighbors, radius)
        projected = self._packed.project(queries, pool)
        margins = self._dot_normals(projected) - self._offsets
        projections = self._quantise(projected)
        # Queries of one bucket share many candidates, which then stay in the processor's cache.
        order = np.lexsort(margins[:, : self._n_bits].T > 0)

        def search_chunk(chunk: slice) -> None:
            scratch = _Scratch(
                probes=np.empty((_N_TABLES, 1 + _MAX_FLIPPED_BITS), np.int64),
                is_candidate=np.zeros(rows.n_samples, np.bool_),
                candidates=np.empty(n_candidates, np.uint32),
                lower_bounds=np.zeros(n_candidates, np.float32),
                seed_bounds=np.empty(2 * n_neighbors),
                seed_indices=np.empty(2 * n_neighbors, np.int64),
            )
            _search(
                self._tables,
                margins,
                projections,
                query_rows,
                order[chunk],
                rows,
                heaps,
                scratch,
            )

        pool.run(search_chunk, n_queries, n_queries * n_candidates * 50)
        unfilled = np.flatnonzero(heaps.indices[:, -1] == EMPTY)
        if math.isinf(radius) and len(unfilled):
            exact = self._exact.search(queries[unfilled], n_neighbors, radius, pool)
            heaps.distances[unfilled] = exact.distances
            heaps.indices[unfilled] = exact.indices
        return heaps

    def _build_tables(self, projected: Matrix) -> _Tables:
        starts = range(0, projected.shape[0], _HASH_BATCH_SIZE)
        batches = (projected[start : start + _HASH_BATCH_SIZE] for start in starts)
        hashes = np.vstack([self._hash(batch) for batch in batches]).T
        n_buckets = 2**self._n_bits
        # Shifted by one bucket, so that the running sums start at 0.
        sizes = np.array([np.bincount(table + 1, minlength=n_buckets + 1) for table in hashes])
        return _Tables(
            starts=sizes.cumsum(axis=1).astype(np.uint32),
            members=np.argsort(hashes, axis=1, kind="stable").astype(np.uint32, order="C"),
            probe_sequence=_probe_sequence(min(self._n_bits, _MAX_FLIPPED_BITS)),
            projections=self._quantise(projected),
            projection_scale=self._quantiser.scale if self._quantiser else 1.0,
        )

    def _tune(self, queries: Matrix, target_recall: float, pool: ThreadPool) -> None:
        """Raise the number of candidates until the recall is two standard errors above target."""
        true_radii = self._true_radii(queries, pool)
        while self._n_candidates < self._exact.rows.n_samples:
            recalls = self._recalls(queries, true_radii, pool)
            if recalls.mean() - 2 * recalls.std() / math.sqrt(len(recalls)) >= target_recall:
                return
            self._n_candidates *= _CANDIDATE_GROWTH

    def _true_radii(self, queries: Matrix, pool: ThreadPool) -> Floats:
        """Return, as a column, the reduced distance to each query's farthest true neighbour."""
        return self._exact.search(queries, self._tuned_n_neighbors, np.inf, pool).distances[:, -1:]

    def _recalls(self, queries: Matrix, true_radii: Floats, pool: ThreadPool) -> Floats:
        """Return the recall for each of some training rows, not counting the row itself."""
        distances = self.search(queries, self._tuned_n_neighbors, np.inf, pool).distances
        n_others = max(1, self._tuned_n_neighbors - 1)
        return np.asarray((distances[:, -n_others:] <= true_radii).mean(axis=1))

    def _dot_normals(self, projected: Matrix) -> Floats:
        """Return each row's dot product with the normal of each hyperplane."""
        if not isinstance(projected, np.ndarray):
            projected = projected[:, self._used_features]
        return np.asarray(projected @ self._normals)

    def _hash(self, projected: Matrix) -> Integers:
        """Return each row's bucket in each table."""
        bits = (self._dot_normals(projected) > self._offsets).reshape(-1, _N_TABLES, self._n_bits)
        return np.asarray(bits @ (1 << np.arange(self._n_bits)))

    def _quantise(self, projected: Matrix) -> NDArray[np.int16]:
        """Return PCA projections in 16 bits, or no columns if the rows are not projected."""
        if self._quantiser:
            return self._quantiser.transform(projected)
        return np.empty((projected.shape[0], 0), np.int16)


def _probe_sequence(n_bits: int) -> Integers:
    """Return every mask of bits to flip, in the order of the expected squared distance crossed.

    The r-th nearest hyperplane is taken to lie at a distance proportional to r.
    """

    def score(mask: int) -> int:
        return sum((rank + 1) ** 2 for rank in range(n_bits) if (mask >> rank) & 1)

    return np.array(sorted(range(2**n_bits), key=score))


@jit
def _search(
    tables: _Tables,
    margins: Floats,
    projections: NDArray[np.int16],
    queries: Rows,
    order: Integers,
    rows: Rows,
    heaps: NeighborHeaps,
    scratch: _Scratch,
) -> None:
    """Fill and sort the heaps of the queries in ``order``. It overwrites their ``margins``."""
    probes, is_candidate, buffer, lower_bounds, seed_bounds, seeds = scratch
    for q in order:
        distances = heaps.distances[q]
        indices = heaps.indices[q]
        _plan_probes(margins[q], probes)
        candidates = buffer[: _collect_candidates(tables, probes, is_candidate, buffer)]
        for j in candidates:
            is_candidate[j] = False
        if projections.shape[1]:
            # First the candidates with the lowest bounds. NaN then marks them as done.
            _bound_candidates(
                tables.projections, projections[q], candidates, lower_bounds, seed_bounds, seeds
            )
            n_seeds = 0
            for c in seeds:
                if c < len(candidates):
                    seeds[n_seeds] = candidates[c]
                    n_seeds += 1
                    lower_bounds[c] = np.nan
            push_candidates(queries, q, rows, seeds[:n_seeds], distances, indices)

            reach = math.sqrt(distances[0] / _PROJECTION_SLACK)
            limit = quantised_limit(reach, tables.projection_scale, projections.shape[1])
            n_kept = 0
            for c in range(len(candidates)):
                candidates[n_kept] = candidates[c]
                n_kept += lower_bounds[c] <= limit
            candidates = candidates[:n_kept]
        push_candidates(queries, q, rows, candidates, distances, indices)
        heap_sort(distances, indices)


@inline
def _plan_probes(margins: Floats, probes: Integers) -> None:
    """Fill `_Scratch.probes` from a query's signed margins to the hyperplanes, overwriting them."""
    n_bits = len(margins) // len(probes)
    for t, table_probes in enumerate(probes):
        table_margins = margins[t * n_bits : (t + 1) * n_bits]
        bucket = 0
        for bit in range(n_bits):
            bucket |= (table_margins[bit] > 0) << bit
            table_margins[bit] = abs(table_margins[bit])
        table_probes[0] = bucket
        for rank in range(1, min(n_bits + 1, len(table_probes))):
            nearest = 0
            for bit in range(n_bits):
                nearest = bit if table_margins[bit] < table_margins[nearest] else nearest
            table_probes[rank] = 1 << nearest
            table_margins[nearest] = np.inf


@inline
def _collect_candidates(
    tables: _Tables,
    probes: Integers,
    is_candidate: NDArray[np.bool_],
    candidates: NDArray[np.uint32],
) -> int:
    """Probe buckets until ``candidates`` is full of distinct rows, and return how many it holds."""
    n_found = 0
    for flips in tables.probe_sequence:
        for t, table_probes in enumerate(probes):
            bucket = table_probes[0]
            for rank in range(1, len(table_probes)):
                bucket ^= table_probes[rank] * ((flips >> (rank - 1)) & 1)
            for j in tables.members[t, tables.starts[t, bucket] : tables.starts[t, bucket + 1]]:
                candidates[np.uint64(n_found)] = j
                n_found += not is_candidate[j]
                is_candidate[j] = True
                if n_found == len(candidates):
                    return n_found
    return n_found


@inline
def _bound_candidates(
    projections: NDArray[np.int16],
    query: NDArray[np.int16],
    candidates: NDArray[np.uint32],
    lower_bounds: NDArray[np.float32],
    seed_bounds: Floats,
    seed_indices: Integers,
) -> None:
    """Compute each candidate's lower bound, and keep the positions of the lowest in a heap."""
    for k in range(len(seed_bounds)):
        seed_bounds[k] = np.inf
        seed_indices[k] = EMPTY
    for c in range(len(candidates)):
        if c + _PREFETCH_DISTANCE < len(candidates):
            prefetch_run(projections[candidates[c + _PREFETCH_DISTANCE]], 0, len(query))
        lower_bounds[c] = squared_distance(query, projections[candidates[c]])
        heap_push(seed_bounds, seed_indices, lower_bounds[c], c)
