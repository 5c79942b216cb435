"""The best rows found so far for one query, and what every index offers.

A shortlist is a heap with its worst entry on top. Rows rank by distance and then by number, so the
result does not depend on the order in which an index meets them. It starts full of blanks at the
radius. A radius query is thus a query for many neighbours, asked again if it fills its list.
"""

from typing import NamedTuple, Protocol

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import inline
from widemargin.numerics.threads import ThreadPool

BLANK = 2**62


class Found(NamedTuple):
    """A shortlist for each query: reduced distances, and row numbers."""

    distances: Floats
    rows: Integers

    @classmethod
    def blank(cls, queries: int, count: int, radius: float) -> "Found":
        return cls(np.full((queries, count), radius), np.full((queries, count), BLANK))


class Index(Protocol):
    def search(self, queries: Matrix, count: int, radius: float, pool: ThreadPool) -> Found:
        """Return each query's nearest rows within a reduced radius, in order, then any blanks."""


@inline
def is_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance < other_distance or (distance == other_distance and row < other_row)


@inline
def offer(distances: Floats, rows: Integers, distance: float, row: int) -> None:
    """Put a row in place of the worst, if it is better."""
    if is_before(distance, row, distances[0], rows[0]):
        _sink(distances, rows, len(rows), distance, row)


@inline
def put_in_order(distances: Floats, rows: Integers) -> None:
    for last in range(len(rows) - 1, 0, -1):
        distance, row = distances[last], rows[last]
        distances[last], rows[last] = distances[0], rows[0]
        _sink(distances, rows, last, distance, row)


@inline
def _sink(distances: Floats, rows: Integers, size: int, distance: float, row: int) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += is_before(distances[child], rows[child], distances[child + 1], rows[child + 1])
        if not is_before(distance, row, distances[child], rows[child]):
            break
        distances[at], rows[at], at = distances[child], rows[child], child
    distances[at], rows[at] = distance, row
