"""Fixed-size max-heaps that hold the nearest rows found so far for each query.

Rows rank by distance and then by index, so the result does not depend on the order in which a
search meets them. A heap starts full of empty slots at the distance of the search radius. Its root
is therefore always the distance that a row must beat, and a radius query is a k-nearest query that
is repeated with a larger k if its heap fills up.

A small heap is kept in descending order, which is a heap order too. Inserting into it moves more
rows than sifting down would, but mispredicts fewer branches.
"""

from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.prefetch import prefetch_run

EMPTY = 2**62
"""The index in an empty slot. It ranks after every row at the same distance."""

_MAX_SORTED_SIZE = 64


class NeighborHeaps(NamedTuple):
    """A heap for each query, in two arrays of shape (n_queries, n_neighbors)."""

    distances: Floats
    """Reduced distances."""
    indices: Integers


def empty_heaps(n_queries: int, n_neighbors: int, radius: float) -> NeighborHeaps:
    """Return heaps that accept rows up to a reduced distance of ``radius``."""
    shape = (n_queries, n_neighbors)
    return NeighborHeaps(np.full(shape, radius), np.full(shape, EMPTY))


@inline
def ranks_before(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    """Return whether one row is nearer than another, or as near with a lower index."""
    return distance < other_distance or (distance == other_distance and index < other_index)


@inline
def prefetch_heap(heaps: NeighborHeaps, q: int) -> None:
    """Start loading the heap of query q, or the top of a large one."""
    size = min(heaps.indices.shape[1], _MAX_SORTED_SIZE)
    prefetch_run(heaps.distances[q], 0, size)
    prefetch_run(heaps.indices[q], 0, size)


@inline
def heap_push(distances: Floats, indices: Integers, distance: float, index: int) -> None:
    """Replace the farthest row in a heap, if the new row ranks before it."""
    if not ranks_before(distance, index, distances[0], indices[0]):
        return
    if len(indices) <= _MAX_SORTED_SIZE:
        _insert(distances, indices, distance, index)
    else:
        _sift_down(distances, indices, len(indices), distance, index)


@inline
def heap_sort(distances: Floats, indices: Integers) -> None:
    """Sort a heap in place, nearest first."""
    if len(indices) <= _MAX_SORTED_SIZE:
        for slot in range(len(indices) // 2):
            distances[slot], distances[~slot] = distances[~slot], distances[slot]
            indices[slot], indices[~slot] = indices[~slot], indices[slot]
        return
    for last in range(len(indices) - 1, 0, -1):
        distance = distances[last]
        index = indices[last]
        distances[last] = distances[0]
        indices[last] = indices[0]
        _sift_down(distances, indices, last, distance, index)


@jit
def sort_heaps(heaps: NeighborHeaps, first_query: int, stop_query: int) -> None:
    """Sort the heaps of a range of queries in place, nearest first."""
    for q in range(first_query, stop_query):
        heap_sort(heaps.distances[q], heaps.indices[q])


@inline
def _insert(distances: Floats, indices: Integers, distance: float, index: int) -> None:
    """Drop the first of some rows in descending order, and insert a new row in its place."""
    slot = np.uint64(0)
    for k in range(1, len(indices)):
        following = np.uint64(k)
        if not ranks_before(distance, index, distances[following], indices[following]):
            break
        distances[slot] = distances[following]
        indices[slot] = indices[following]
        slot = following
    distances[slot] = distance
    indices[slot] = index


@inline
def _sift_down(
    distances: Floats, indices: Integers, size: int, distance: float, index: int
) -> None:
    """Put a row in place of the root, and restore the heap order of the first ``size`` slots."""
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            child += ranks_before(
                distances[child], indices[child], distances[child + 1], indices[child + 1]
            )
        if not ranks_before(distance, index, distances[child], indices[child]):
            break
        distances[slot] = distances[child]
        indices[slot] = indices[child]
        slot = child
    distances[slot] = distance
    indices[slot] = index
