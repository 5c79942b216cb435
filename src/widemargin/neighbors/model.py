"""Prediction from the k nearest rows, and the choice of k by leaving one out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.labels import MAX_CLASSES, count_scores
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.search import NeighborSearch, without_self
from widemargin.numerics.threads import ThreadPool, thread_pool

_TIE_BREAK = 1e-9
_BATCH_CELLS = 2**23


@dataclass(frozen=True, eq=False)
class NeighborsModel:
    store: NeighborSearch
    targets: Floats
    """Class codes, or quantities."""
    n_classes: int
    """0 for a quantity."""
    count: int
    by_distance: bool

    def __post_init__(self) -> None:
        if self.targets.shape != (len(self.store),) or self.count < 1:
            raise ValueError("each row needs a target")
        if not (np.isfinite(self.targets).all() and 0 <= self.n_classes <= MAX_CLASSES):
            raise ValueError("the targets are out of range")
        if self.n_classes and not np.isin(self.targets, range(self.n_classes)).all():
            raise ValueError("a row's class is out of range")

    @property
    def n_features(self) -> int:
        return int(self.store.rows.shape[1])

    @property
    def rows_kept(self) -> int:
        return len(self.targets)

    @property
    def n_scores(self) -> int:
        return count_scores(self.n_classes) if self.n_classes else 1

    def scores(self, X: Matrix) -> Floats:
        """Return the mean, or the shares of the vote: for two classes, the lead of the second."""
        with thread_pool(None) as pool:
            return np.vstack([self.as_scores(answers) for answers in self.answers(X, pool)])

    def as_scores(self, answers: Floats) -> Floats:
        return np.diff(answers) if self.n_classes == 2 else answers

    def answers(self, X: Matrix | None, pool: ThreadPool) -> Iterator[Floats]:
        """Yield `combine` for bounded batches."""
        height = 1 + _BATCH_CELLS // (self.n_classes + 1)
        for distances, rows in self.store.nearest(X, self.count, pool):
            for start in range(0, len(rows), height):
                yield self.combine(distances[start : start + height], rows[start : start + height])

    def shares(self, distances: Floats) -> Floats:
        """Return each neighbour's say. By distance, exact matches have it all."""
        weights = np.ones(distances.shape)
        if self.by_distance:
            nearest = distances[:, :1]
            np.divide(nearest, distances, out=weights, where=distances > nearest)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def combine(self, distances: Floats, rows: Integers) -> Floats:
        """Return each query's weighted mean, or its shares of the vote.

        A tied vote goes to the class with the nearest row, which gains a sliver of the share.
        """
        weights = self.shares(distances)
        if not self.n_classes:
            return np.asarray((weights * self.targets[rows]).sum(axis=1, keepdims=True))
        lines, codes = np.arange(len(rows))[:, None], self.targets[rows].astype(np.int64)
        cells = (lines * self.n_classes + codes).ravel()
        shares: Any = np.bincount(cells, weights.ravel(), len(rows) * self.n_classes).reshape(
            len(rows), -1
        )
        is_top = shares >= shares.max(axis=1, keepdims=True) - 1e-12
        tied = np.flatnonzero(is_top.sum(axis=1) > 1)
        shares[tied] *= 1 - _TIE_BREAK
        shares[tied, codes[tied, is_top[lines[tied], codes[tied]].argmax(axis=1)]] += _TIE_BREAK
        return np.asarray(shares, np.float64)

    def left_out(self, rows: Integers, counts: list[int], pool: ThreadPool) -> Iterator[Floats]:
        """Yield, for each k, the answers for some training rows without themselves."""
        parts = list(self.store.nearest(self.store.rows[rows], max(counts) + 1, pool))
        distances, found = (np.vstack(part) for part in zip(*parts, strict=True))
        distances, found = without_self(distances, found, rows)
        return (self.combine(distances[:, :count], found[:, :count]) for count in counts)


def candidate_counts(height: int) -> list[int]:
    """Return the values of k worth trying: about three for each doubling, and mostly odd."""
    counts = {1, 2, 3, *(int(k) | 1 for k in np.geomspace(4, 256, 19))}
    return sorted(count for count in counts if count < max(height / 2, 2))
