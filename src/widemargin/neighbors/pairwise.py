"""Brute force over whole blocks of distances, for the metrics that have no compiled index."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from scipy.spatial.distance import cdist

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.neighbors.heap import EMPTY, NeighborHeaps
from widemargin.numerics.threads import ThreadPool

PairwiseMetric: TypeAlias = Literal[
    "braycurtis",
    "canberra",
    "chebyshev",
    "correlation",
    "hamming",
    "jaccard",
    "minkowski",
    "sqeuclidean",
    "precomputed",
]
PAIRWISE_METRICS: tuple[PairwiseMetric, ...] = get_args(PairwiseMetric)

_BLOCK_DISTANCES = 2**20


@dataclass(eq=False)
class PairwiseIndex:
    """Ranks dense rows by SciPy's distances. Under "precomputed", the queries are the distances."""

    rows: Matrix
    metric: PairwiseMetric
    p: float
    """The power of "minkowski"."""
    recall: float = 1.0

    def search(
        self, queries: Matrix, n_neighbors: int, radius: float, pool: ThreadPool
    ) -> NeighborHeaps:
        """Return each query's nearest rows within a radius, sorted, then empty slots."""
        size = 1 + _BLOCK_DISTANCES // self.rows.shape[0]
        blocks = [queries[start : start + size] for start in range(0, queries.shape[0], size)]
        results = pool.map(lambda block: _smallest(self._distances(block), n_neighbors), blocks)
        distances, indices = map(np.vstack, zip(*results, strict=True))
        return NeighborHeaps(distances, np.where(distances <= radius, indices, EMPTY))

    def _distances(self, queries: Matrix) -> Floats:
        if self.metric == "precomputed":
            distances = np.asarray(queries, np.float64)
        else:
            options = {"p": self.p} if self.metric == "minkowski" else {}
            distances = cdist(queries, self.rows, self.metric, **options)  # type: ignore[call-overload]
        smallest = distances.min()
        if np.isnan(smallest):
            raise InputError(
                f"metric={self.metric!r} is undefined for some rows, such as constant ones. "
                "Remove them, or use another metric."
            )
        if smallest < 0:
            raise InputError("metric='precomputed' needs distances, which cannot be negative.")
        return distances


def _smallest(distances: Floats, k: int) -> NeighborHeaps:
    """Return the k smallest of each row, sorted. Equal distances are ordered by column."""
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    rows, columns = np.nonzero(distances <= kth)
    candidates = distances[rows, columns]
    starts = np.searchsorted(rows, np.arange(len(distances)))
    chosen = np.lexsort((candidates, rows))[starts[:, None] + np.arange(k)]
    return NeighborHeaps(candidates[chosen], columns[chosen])
