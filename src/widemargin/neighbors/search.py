"""k-nearest and radius queries over stored training rows, through any of the indexes."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.brute import BruteForceIndex
from widemargin.neighbors.cuda import CudaIndex
from widemargin.neighbors.distances import (
    Metric,
    embed,
    from_reduced,
    reduced_radius,
)
from widemargin.neighbors.heap import EMPTY, NeighborHeaps
from widemargin.neighbors.kd_search import KdTreeIndex
from widemargin.neighbors.lsh import LSHIndex
from widemargin.neighbors.pairwise import PAIRWISE_METRICS, PairwiseIndex
from widemargin.neighbors.training_rows import check_training_rows, match_storage
from widemargin.numerics.device import Device, current_device
from widemargin.numerics.threads import ThreadPool

Algorithm: TypeAlias = Literal["brute", "kd_tree", "lsh"]
Neighbors: TypeAlias = tuple[Floats, Integers]
"""Distances and row indices, nearest first."""

_EUCLIDEAN_METRICS = ("euclidean", "cosine", "haversine")  # once the rows are embedded
_MAX_BATCH_VALUES = 2**23
_LSH_VALUES_PER_QUERY = 400  # its distances to the hyperplanes, and its projection
_INITIAL_HEAP_SIZE = 32
_HEAP_GROWTH = 8


class Index(Protocol):
    """A data structure that finds the training rows nearest to a query."""

    recall: float
    """The fraction of the true neighbours that it finds."""

    def search(
        self, queries: Matrix, n_neighbors: int, radius: float, pool: ThreadPool
    ) -> NeighborHeaps:
        """Return each query's nearest rows within a reduced radius, sorted, then empty slots."""


def choose_algorithm(X: Matrix, metric: Metric) -> Algorithm:
    """Return the faster exact index: the kd-tree if n_samples is well above 2 ** n_features.

    Brute force has no lower bounds for the Manhattan distance, so there the tree wins sooner.
    """
    if metric in PAIRWISE_METRICS:
        return "brute"
    n_samples, n_features = X.shape
    break_even = 2 ** min(n_features, 60) * (1 if metric == "manhattan" else 16)
    return "kd_tree" if isinstance(X, np.ndarray) and n_samples > break_even else "brute"


def exclude_self(distances: Floats, indices: Integers, query_indices: Integers) -> Neighbors:
    """Remove from the neighbours of each training row the row itself.

    If duplicates with lower indices have crowded it out, the last neighbour is removed instead.
    """
    is_kept = indices != query_indices[:, None]
    is_kept[is_kept.all(axis=1), -1] = False
    n_queries = len(indices)
    return distances[is_kept].reshape(n_queries, -1), indices[is_kept].reshape(n_queries, -1)


def _check_storage(metric: Metric, X: Matrix) -> None:
    """Raise InputError if X is sparse, and the metric is only for dense rows."""
    if metric in (*PAIRWISE_METRICS, "haversine") and not isinstance(X, np.ndarray):
        raise InputError(
            f"Metric {metric!r} not valid for sparse input. "
            "Pass a dense array, or use 'euclidean', 'manhattan' or 'cosine'."
        )


def _check_metric(metric: Metric, rows: Matrix) -> None:
    """Raise InputError unless the metric is defined on such training rows."""
    _check_storage(metric, rows)
    if metric == "haversine" and rows.shape[1] != 2:
        raise InputError("metric='haversine' needs two columns: latitude and longitude in radians.")
    if metric == "precomputed" and rows.shape[0] != rows.shape[1]:
        raise InputError(f"metric='precomputed' needs a square X, not one of shape {rows.shape}.")


class _QueryBatch(NamedTuple):
    start: int
    """The position of its first query among all."""
    queries: Matrix
    """Embedded, and with the training rows' features and storage."""
    unseen_distances: Floats
    """What features that training never saw add to all the reduced distances of each query."""


@dataclass(frozen=True, eq=False)
class NeighborSearch:
    """Training rows and the settings of their index.

    The index is neither saved nor pickled, but built when it is first needed. On a GPU it is brute
    force, whatever the algorithm.
    """

    rows: Matrix
    metric: Metric
    algorithm: Algorithm
    n_neighbors: int = 5
    recall: float = 0.9
    """LSH is tuned to find this fraction of the ``n_neighbors`` nearest rows."""
    seed: int = 0
    """For LSH's hyperplanes."""
    p: float = 2.0
    """The power of the "minkowski" metric."""

    def __post_init__(self) -> None:
        check_training_rows(self.rows)
        if self.n_neighbors < 1 or self.seed < 0 or not self.p > 0:
            raise ValueError("n_neighbors and p must be positive, and the seed not negative")
        _check_metric(self.metric, self.rows)
        if self.algorithm == "kd_tree" and not isinstance(self.rows, np.ndarray):
            raise InputError("algorithm='kd_tree' needs dense rows. Use 'brute' or 'lsh'.")
        if self.algorithm == "lsh" and self.metric not in _EUCLIDEAN_METRICS:
            raise InputError("algorithm='lsh' takes metric='euclidean', 'cosine' or 'haversine'.")

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def n_features(self) -> int:
        return int(self.rows.shape[1])

    def index(self, pool: ThreadPool) -> Index:
        """Return the index on the current device, building it on the first call."""
        device = current_device()
        if device not in self._indexes:
            self._indexes[device] = self._build_index(device, pool)
        return self._indexes[device]

    def nearest(self, X: Matrix | None, n_neighbors: int, pool: ThreadPool) -> Iterator[Neighbors]:
        """Yield the nearest training rows for each batch of queries.

        If X is None, the queries are the training rows, and none is its own neighbour.
        """
        n_searched = n_neighbors + 1 if X is None else n_neighbors
        if n_searched > len(self):
            limit = "n_samples_fit - 1" if X is None else "n_samples_fit"
            raise InputError(
                f"Expected n_neighbors <= {limit}, "
                f"but n_neighbors = {n_neighbors} and n_samples_fit = {len(self)}."
            )
        for start, queries, unseen_distances in self._batches(X, n_neighbors):
            reduced, indices = self.index(pool).search(queries, n_searched, np.inf, pool)
            if X is None:
                reduced, indices = exclude_self(reduced, indices, start + np.arange(len(indices)))
            if unseen_distances.any():
                reduced += unseen_distances[:, None]
            yield from_reduced(reduced, self.metric), indices

    def within(self, X: Matrix | None, radius: float, pool: ThreadPool) -> Iterator[Neighbors]:
        """Yield each query's training rows up to the radius. X may be None, as in `nearest`."""
        for start, queries, unseen_distances in self._batches(X, _INITIAL_HEAP_SIZE):
            results = self._search_radius(queries, reduced_radius(radius, self.metric), pool)
            for q, (reduced, indices) in enumerate(results):
                distances = from_reduced(reduced + unseen_distances[q], self.metric)
                is_kept = distances <= radius
                if X is None:
                    is_kept &= indices != start + q
                yield distances[is_kept], indices[is_kept]

    @cached_property
    def _n_embedded_features(self) -> int:
        return int(embed(self.rows[:1], self.metric, is_query=False).shape[1])

    @cached_property
    def _indexes(self) -> dict[Device, Index]:
        return {}

    def _build_index(self, device: Device, pool: ThreadPool) -> Index:
        X = embed(self.rows, self.metric, is_query=False)
        if device == "cuda":
            if self.metric not in _EUCLIDEAN_METRICS:
                raise InputError("device='cuda' takes metric='euclidean', 'cosine' or 'haversine'.")
            return CudaIndex(X, pool)
        if self.metric in PAIRWISE_METRICS:
            return PairwiseIndex(X, self.metric, self.p)
        if self.algorithm == "lsh":
            return LSHIndex(X, self.n_neighbors, self.recall, self.seed, pool)
        is_manhattan = self.metric == "manhattan"
        if self.algorithm == "kd_tree":
            return KdTreeIndex(X, is_manhattan, pool)
        return BruteForceIndex(X, is_manhattan, pool)

    def _search_radius(self, queries: Matrix, radius: float, pool: ThreadPool) -> list[Neighbors]:
        """Return all rows within a reduced radius. Queries that fill their heaps are repeated."""
        n_queries = queries.shape[0]
        results: dict[int, Neighbors] = {}
        pending = list(range(n_queries))
        heap_size = min(_INITIAL_HEAP_SIZE, len(self))
        while pending:
            n_batches = min(len(pending), 1 + len(pending) * heap_size // _MAX_BATCH_VALUES)
            for batch in np.array_split(pending, n_batches):
                heaps = self.index(pool).search(queries[batch], heap_size, radius, pool)
                for q, distances, indices in zip(batch.tolist(), *heaps, strict=True):
                    if indices[-1] == EMPTY or heap_size == len(self):
                        is_filled = indices != EMPTY
                        results[q] = distances[is_filled], indices[is_filled]
            pending = [q for q in pending if q not in results]
            heap_size = min(heap_size * _HEAP_GROWTH, len(self))
        return [results[q] for q in range(n_queries)]

    def _batches(self, X: Matrix | None, n_neighbors: int) -> Iterator[_QueryBatch]:
        """Yield the queries in batches of bounded memory, ready for the index."""
        if X is None:
            X = self.rows
        _check_storage(self.metric, X)
        n_features = self._n_embedded_features
        values_per_query = n_neighbors
        values_per_query += (
            n_features if isinstance(self.rows, np.ndarray) else X.size // X.shape[0]
        )
        if self.algorithm == "lsh":
            values_per_query += _LSH_VALUES_PER_QUERY
        batch_size = 1 + _MAX_BATCH_VALUES // values_per_query
        for start in range(0, X.shape[0], batch_size):
            queries = embed(X[start : start + batch_size], self.metric, is_query=True)
            unseen_distances = np.zeros(queries.shape[0])
            if queries.shape[1] > n_features:
                unseen = abs(csr_array(queries[:, n_features:]))
                exponent = 1 if self.metric == "manhattan" else 2
                unseen_distances = np.asarray(unseen.power(exponent).sum(axis=1))
                queries = queries[:, :n_features]
            yield _QueryBatch(start, match_storage(queries, self.rows), unseen_distances)
