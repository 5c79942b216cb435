"""Rows that are kept, and the questions that can be asked of them through any index."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.brute import Scan
from widemargin.neighbors.distances import Metric, embed, expand, reduce_radius
from widemargin.neighbors.kd_tree import KdTree
from widemargin.neighbors.lsh import Hashing
from widemargin.neighbors.shortlist import BLANK, Found, Index
from widemargin.numerics.threads import ThreadPool

Algorithm: TypeAlias = Literal["brute", "kd_tree", "lsh"]

_BATCH_CELLS = 2**23
_FIRST_COUNT, _COUNT_FACTOR = 32, 8


def choose_algorithm(X: Matrix, metric: Metric) -> Algorithm:
    """A tree beats the scan while the rows are many more than the corners of their box."""
    corners = 2 ** min(X.shape[1], 60) * (16 if metric != "manhattan" else 1)
    return "kd_tree" if isinstance(X, np.ndarray) and X.shape[0] > corners else "brute"


def without_self(distances: Floats, rows: Integers, own: Integers) -> tuple[Floats, Integers]:
    """Drop each query's own row, or the last if copies with lower numbers have crowded it out."""
    others = rows != own[:, None]
    others[others.all(axis=1), -1] = False
    return distances[others].reshape(len(rows), -1), rows[others].reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class NeighborSearch:
    """The index is not saved with it, but built again when it is first needed."""

    rows: Any
    """Dense or CSR."""
    metric: Metric
    algorithm: Algorithm
    n_neighbors: int = 5
    recall: float = 0.9
    seed: int = 0
    """Hashing is tuned to find this share of so many neighbours."""

    def __post_init__(self) -> None:
        if (
            not isinstance(self.rows, np.ndarray | csr_array)
            or self.rows.ndim != 2
            or 0 in self.rows.shape
        ):
            raise ValueError("a store needs a matrix of rows")
        if (
            self.rows.dtype not in (np.float32, np.float64)
            or min(self.n_neighbors, self.seed + 1) < 1
        ):
            raise ValueError("a store's rows must be floats, and its counts positive")
        if self.algorithm == "kd_tree" and not isinstance(self.rows, np.ndarray):
            raise InputError("algorithm='kd_tree' needs dense rows. Use 'brute' or 'lsh'.")
        if self.algorithm == "lsh" and self.metric == "manhattan":
            raise InputError("algorithm='lsh' takes metric='euclidean' or 'cosine'.")

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def index(self, pool: ThreadPool) -> Index:
        if "_index" not in vars(self):
            X, is_manhattan = (
                embed(self.rows, self.metric, is_query=False),
                self.metric == "manhattan",
            )
            if self.algorithm == "lsh":
                vars(self)["_index"] = Hashing(X, self.n_neighbors, self.recall, self.seed, pool)
            else:
                vars(self)["_index"] = (Scan if self.algorithm == "brute" else KdTree)(
                    X, is_manhattan, pool
                )
        index: Index = vars(self)["_index"]
        return index

    def nearest(
        self, X: Matrix | None, count: int, pool: ThreadPool
    ) -> Iterator[tuple[Floats, Integers]]:
        """Yield distances and row numbers, in batches. With no X, each row's among the others."""
        if count > len(self) - (X is None):
            raise InputError(
                f"Expected n_neighbors <= n_samples_fit{' - 1' * (X is None)}, "
                f"but n_neighbors = {count} and n_samples_fit = {len(self)}."
            )
        for start, queries, extras in self._batches(X, count):
            distances, rows = self.index(pool).search(queries, count + (X is None), np.inf, pool)
            if X is None:
                distances, rows = without_self(distances, rows, start + np.arange(len(rows)))
            yield (
                expand(distances + extras[:, None] if extras.any() else distances, self.metric),
                rows,
            )

    def within(
        self, X: Matrix | None, radius: float, pool: ThreadPool
    ) -> Iterator[tuple[Floats, Integers]]:
        """Yield each query's distances and row numbers up to the radius, the nearest first."""
        for start, queries, extras in self._batches(X, _FIRST_COUNT):
            answers = self._all_within(queries, reduce_radius(radius, self.metric), pool)
            for q, (reduced, rows) in enumerate(answers):
                distances = expand(reduced + extras[q], self.metric)
                kept = (distances <= radius) & (rows != (start + q if X is None else -1))
                yield distances[kept], rows[kept]

    def _all_within(self, queries: Matrix, radius: float, pool: ThreadPool) -> list[Any]:
        answers: list[Any] = [None] * queries.shape[0]
        waiting, count = np.arange(len(answers)), min(_FIRST_COUNT, len(self))
        while len(waiting):
            for some in np.array_split(
                waiting, min(len(waiting), 1 + len(waiting) * count // _BATCH_CELLS)
            ):
                found: Found = self.index(pool).search(queries[some], count, radius, pool)
                for q, distances, rows in zip(some, *found, strict=True):
                    if rows[-1] == BLANK or count == len(self):
                        answers[q] = distances[rows != BLANK], rows[rows != BLANK]
            waiting = np.array([q for q in waiting if answers[q] is None], np.int64)
            count = min(count * _COUNT_FACTOR, len(self))
        return answers

    def _batches(self, X: Matrix | None, count: int) -> Iterator[tuple[int, Matrix, Floats]]:
        """Yield where each starts, its rows as the index holds its own, and what that left out."""
        X, is_dense = self.rows if X is None else X, isinstance(self.rows, np.ndarray)
        width = self.rows.shape[1] + 2 * (self.metric == "cosine")
        cells = (
            count + (width if is_dense else X.size // X.shape[0]) + 400 * (self.algorithm == "lsh")
        )
        for start in range(0, X.shape[0], height := 1 + _BATCH_CELLS // cells):
            some: Any = embed(X[start : start + height], self.metric, is_query=True)
            extras = np.zeros(some.shape[0])
            if some.shape[1] > width:  # columns that training never saw add alike to every distance
                extras = np.asarray(
                    abs(some[:, width:]).power(1 if self.metric == "manhattan" else 2).sum(axis=1)
                )
                some = some[:, :width]
            if is_dense != isinstance(some, np.ndarray):
                some = some.toarray() if is_dense else csr_array(some)
            yield start, some, extras
