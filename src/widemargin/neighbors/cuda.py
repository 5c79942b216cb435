"""Exact neighbour search and kernel regression on a GPU, by brute force in float64.

In a search the GPU only rules rows out. The few that remain are ranked on the CPU, by the distance
that every index shares, so the neighbours and their order are the same.
"""

from collections.abc import Iterator

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.kernels.cuda import CudaOperator, DeviceArray, gaussian_weights
from widemargin.kernels.functions import Kernel
from widemargin.kernels.transform import InputTransform
from widemargin.neighbors.brute import push_candidates
from widemargin.neighbors.gaussian_weights import MAX_EXPONENT_ERROR, mean_terms
from widemargin.neighbors.heap import NeighborHeaps, empty_heaps, sort_heaps
from widemargin.numerics.device import cupy
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows

_MIN_GROUPS = 512
_GROUPS_PER_NEIGHBOR = 4


class _DeviceRows:
    """Training rows on the GPU, about an origin that keeps their norms small."""

    def __init__(self, X: Matrix, pool: ThreadPool) -> None:
        self._transform = InputTransform(Kernel("linear"), X, "cuda")
        self.training = self._upload(X, pool)

    def query_tiles(self, X: Matrix, pool: ThreadPool) -> Iterator[tuple[slice, CudaOperator]]:
        """Yield the queries a few at a time, with their positions."""
        queries = self._upload(X, pool)
        for tile in queries.tiles(self.training):
            yield tile, queries[tile]

    def _upload(self, X: Matrix, pool: ThreadPool) -> CudaOperator:
        operator = self._transform.operator(X, np.arange(X.shape[0]), np.float64, pool)
        assert isinstance(operator, CudaOperator)
        return operator


class CudaIndex:
    """An exact index for the Euclidean distance, which considers every row for every query."""

    recall = 1.0

    def __init__(self, X: Matrix, pool: ThreadPool) -> None:
        self._rows = as_rows(X, pool)
        self._device_rows = _DeviceRows(X, pool)

    def search(
        self, queries: Matrix, n_neighbors: int, radius: float, pool: ThreadPool
    ) -> NeighborHeaps:
        """Return each query's nearest rows within a reduced radius, sorted."""
        query_rows = as_rows(queries, pool)
        heaps = empty_heaps(query_rows.n_samples, n_neighbors, radius)
        for tile, operator in self._device_rows.query_tiles(queries, pool):
            pairs = self._candidate_pairs(operator, n_neighbors, radius)
            numbers, candidates = np.divmod(pairs, self._rows.n_samples)
            starts = numbers.searchsorted(np.arange(len(operator) + 1))
            _push_all(query_rows, tile.start, self._rows, starts, candidates, heaps)
        sort_heaps(heaps, 0, query_rows.n_samples)
        return heaps

    def _candidate_pairs(self, queries: CudaOperator, n_neighbors: int, radius: float) -> Integers:
        """Return the flat indices of the pairs of a query and a row that may be its neighbour."""
        distances = queries.squared_distances(self._device_rows.training)
        limits = cupy().minimum(_bound_on_smallest(distances, n_neighbors), radius)
        # A distance d from q is off by at most ε(‖q‖² + ‖z‖²) ≤ ε(3‖q‖² + 2d). So is the limit.
        epsilon = 2 * (queries.matrix.shape[1] + 4) * float(np.finfo(np.float64).eps)
        limits += 2 * epsilon * (3 * queries.squared_norms + 2 * limits)
        return np.asarray(cupy().flatnonzero(distances <= limits[:, None]).get(), np.int64)


def _bound_on_smallest(values: DeviceArray, k: int) -> DeviceArray:
    """Return a close upper bound on the k-th smallest value of each row, without sorting the rows.

    It is the k-th smallest of the minima of many interleaved groups.
    """
    n_rows, n_columns = values.shape
    n_groups = min(n_columns, max(_MIN_GROUPS, _GROUPS_PER_NEIGHBOR * k))
    grouped = values[:, : n_columns - n_columns % n_groups].reshape(n_rows, -1, n_groups)
    return cupy().sort(grouped.min(axis=1), axis=1)[:, min(k, n_groups) - 1]


@jit
def _push_all(
    queries: Rows,
    first_query: int,
    rows: Rows,
    starts: Integers,
    candidates: Integers,
    heaps: NeighborHeaps,
) -> None:
    """Push each query's run of candidates onto its heap."""
    for k in range(len(starts) - 1):
        q = first_query + k
        run = candidates[starts[k] : starts[k + 1]]
        push_candidates(queries, q, rows, run, heaps.distances[q], heaps.indices[q])


class CudaSmoother:
    """Computes exact Gaussian-weighted means."""

    def __init__(self, X: Matrix, targets: Floats, sample_weight: Floats, pool: ThreadPool) -> None:
        self._device_rows = _DeviceRows(X, pool)
        self._terms = cupy().asarray(mean_terms(targets, sample_weight))

    def predict(
        self, X: Matrix, gammas: Floats, leave_out_matches: bool, pool: ThreadPool
    ) -> Floats:
        """Return the mean for each query and each γ."""
        means = cupy().empty((X.shape[0], len(gammas)))
        max_error = MAX_EXPONENT_ERROR / float(gammas.max())
        for tile, queries in self._device_rows.query_tiles(X, pool):
            distances = queries.squared_distances(self._device_rows.training, max_error, np.inf)
            if leave_out_matches:
                distances = cupy().where(distances == 0, np.inf, distances)
            minimum = distances.min(axis=1)[:, None]
            weights = cupy().empty_like(distances)
            for k, gamma in enumerate(gammas):
                sums = gaussian_weights(distances, minimum, gamma, out=weights) @ self._terms.T
                means[tile, k] = sums[:, 1] / sums[:, 0]
        return np.asarray(means.get())
