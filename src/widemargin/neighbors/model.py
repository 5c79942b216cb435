"""The fitted k-nearest-neighbours model, and its leave-one-out predictions for choosing k."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.labels import MAX_CLASSES, count_scores
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.search import NeighborSearch, exclude_self
from widemargin.numerics.threads import ThreadPool, thread_pool

_TIE_TOLERANCE = 1e-12
_TIE_BREAK = 1e-9
_MAX_BATCH_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class NeighborsModel:
    """Predicts from the targets of the k nearest training rows.

    Its *outputs* for a query are the probability of each class, or one column for a regression.
    Several regression targets have a column each. For several columns of classes, the outputs are
    of shape (n_queries, n_targets, n_classes).
    """

    search: NeighborSearch
    targets: Floats
    """Each training row's class code or regression target, or a row of several."""
    n_classes: int
    """0 for regression."""
    n_neighbors: int
    """k, the number of neighbours."""
    by_distance: bool
    """Whether neighbours are weighted by inverse distance, rather than uniformly."""
    weight_function: Callable[[Floats], Floats] | None = None
    """Maps distances to weights, in place of either. It cannot be saved."""

    def __post_init__(self) -> None:
        if self.targets.ndim not in (1, 2) or len(self.targets) != len(self.search):
            raise ValueError("each row needs a target")
        if self.n_neighbors < 1:
            raise ValueError("the number of neighbours must be positive")
        if not (np.isfinite(self.targets).all() and 0 <= self.n_classes <= MAX_CLASSES):
            raise ValueError("the targets are out of range")
        if self.n_classes and not np.isin(self.targets, range(self.n_classes)).all():
            raise ValueError("a row's class is out of range")

    @property
    def n_features(self) -> int:
        return self.search.n_features

    @property
    def n_stored_rows(self) -> int:
        """The number of training rows that the model stores."""
        return len(self.targets)

    @property
    def n_scores(self) -> int:
        return count_scores(self.n_classes) if self.n_classes else 1

    def scores(self, X: Matrix) -> Floats:
        """Return the outputs; for two classes, the second's probability less the first's."""
        with thread_pool(None) as pool:
            return np.vstack([self.as_scores(outputs) for outputs in self.outputs(X, pool)])

    def as_scores(self, outputs: Floats) -> Floats:
        """Convert outputs to what `scores` returns."""
        return np.diff(outputs) if self.n_classes == 2 else outputs

    def outputs(self, X: Matrix | None, pool: ThreadPool) -> Iterator[Floats]:
        """Yield the outputs in batches. If X is None, each training row's from the other rows."""
        values_per_query = self.targets[0].size * (self.n_classes + self.n_neighbors)
        batch_size = 1 + _MAX_BATCH_VALUES // values_per_query
        for distances, indices in self.search.nearest(X, self.n_neighbors, pool):
            for start in range(0, len(indices), batch_size):
                batch = slice(start, start + batch_size)
                yield self._aggregate(distances[batch], indices[batch])

    def neighbor_weights(self, distances: Floats) -> Floats:
        """Return the weights of each query's sorted neighbours, which sum to 1.

        Under inverse-distance weights, any exact matches share all the weight.
        """
        weights = np.ones(distances.shape)
        if self.weight_function:
            weights[...] = self.weight_function(distances)
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any(1).all()):
                raise InputError(
                    "The function given as weights must return finite weights of 0 or more, "
                    "and not only zeros for a query."
                )
        elif self.by_distance:
            nearest = distances[:, :1]
            np.divide(nearest, distances, out=weights, where=distances > nearest)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def leave_one_out(
        self, rows: Integers, counts: list[int], pool: ThreadPool
    ) -> Iterator[Floats]:
        """Yield the leave-one-out outputs of some training rows for each k, from one search."""
        batches = self.search.nearest(self.search.rows[rows], max(counts) + 1, pool)
        distances, indices = map(np.vstack, zip(*batches, strict=True))
        distances, indices = exclude_self(distances, indices, rows)
        return (self._aggregate(distances[:, :k], indices[:, :k]) for k in counts)

    def leave_fold_out(
        self, train: Integers, test: Integers, counts: list[int], pool: ThreadPool
    ) -> Iterator[Floats]:
        """Yield the outputs of the ``test`` rows for each k, with only ``train`` as neighbours."""
        search = replace(self.search, rows=self.search.rows[train])
        batches = search.nearest(self.search.rows[test], min(max(counts), len(train)), pool)
        distances, indices = map(np.vstack, zip(*batches, strict=True))
        return (self._aggregate(distances[:, :k], train[indices[:, :k]]) for k in counts)

    def _aggregate(self, distances: Floats, indices: Integers) -> Floats:
        """Return the outputs of queries that have the given sorted neighbours."""
        weights = self.neighbor_weights(distances)
        targets = self.targets[indices]
        if not self.n_classes:
            return np.asarray((weights[:, :, None] * np.atleast_3d(targets)).sum(axis=1))
        codes = targets.astype(np.int64)
        if codes.ndim == 2:
            return _vote(weights, codes, self.n_classes)
        columns = np.moveaxis(codes, 2, 0)
        return np.stack([_vote(weights, column, self.n_classes) for column in columns], axis=1)


def _vote(weights: Floats, neighbor_classes: Integers, n_classes: int) -> Floats:
    """Return each class's total weight among each query's sorted neighbours.

    A tie goes to the tied class with the nearest row, whose probability is raised very slightly.
    """
    n_queries = len(weights)
    cells = np.arange(n_queries)[:, None] * n_classes + neighbor_classes
    totals = np.bincount(cells.ravel(), weights.ravel(), n_queries * n_classes)
    probabilities = np.asarray(totals, np.float64).reshape(n_queries, n_classes)

    is_top = probabilities >= probabilities.max(axis=1, keepdims=True) - _TIE_TOLERANCE
    tied = np.flatnonzero(is_top.sum(axis=1) > 1)
    nearest_top_neighbor = is_top[tied[:, None], neighbor_classes[tied]].argmax(axis=1)
    probabilities[tied] *= 1 - _TIE_BREAK
    probabilities[tied, neighbor_classes[tied, nearest_top_neighbor]] += _TIE_BREAK
    return probabilities


def candidate_n_neighbors(n_samples: int) -> list[int]:
    """Return the values of k worth trying: about three for each doubling, and mostly odd.

    >>> candidate_n_neighbors(30)
    [1, 2, 3, 5, 7, 11, 13]
    """
    candidates = {1, 2, 3, *(int(k) | 1 for k in np.geomspace(4, 256, 19))}
    return sorted(k for k in candidates if k < max(n_samples / 2, 2))
