"""Exact nearest-neighbour search with a kd-tree (Friedman, Bentley and Finkel, 1977).

Each node is split at the median of its widest dimension, so the tree is complete and is stored in
arrays: the root is node 1, and node n has the children 2n and 2n + 1. Points are stored in the
order of the leaves. Queries are answered in that order too, so that each finds most of what it
needs in the processor's cache.

A node is pruned if no point in its bounding box could enter the heap, by distance or by row index.
Equal values are split by row index, so duplicates of one point cost no more than distinct points.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.distances import vector_distance
from widemargin.neighbors.heap import (
    NeighborHeaps,
    empty_heaps,
    heap_push,
    heap_sort,
    ranks_before,
)
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.threads import ThreadPool

START, STOP, MIN_INDEX = range(3)
"""The columns of `KdTree.nodes`."""

_LOWER, _UPPER = range(2)
_MAX_DEPTH = 64
_LEAF_SIZE = 24


class KdTree(NamedTuple):
    """A kd-tree over dense points."""

    points: Floats
    indices: Integers
    """Each point's row in X."""
    nodes: Integers
    """For each node, the range of its points and the lowest of their row indices."""
    boxes: Floats
    """Each node's bounding box, as its lower and upper corner."""


class Traversal(NamedTuple):
    """One thread's working memory for a depth-first search."""

    stack: Integers
    """The nodes still to visit."""
    lower_bounds: Floats
    """The reduced distance from the query to the box of each node on the stack."""
    closest_point: Floats


def new_traversal(n_features: int) -> Traversal:
    """Return working memory that suits a tree of any depth."""
    return Traversal(np.empty(_MAX_DEPTH, np.int64), np.empty(_MAX_DEPTH), np.empty(n_features))


def build_tree(X: Matrix, pool: ThreadPool, leaf_size: int = _LEAF_SIZE) -> KdTree:
    """Build a tree over a copy of dense rows, one level at a time."""
    assert isinstance(X, np.ndarray)
    n_samples, n_features = X.shape
    depth = ((n_samples - 1) // leaf_size).bit_length()
    n_nodes = 2 << depth  # with the unused node 0
    tree = KdTree(
        points=np.array(X, np.float64, order="C"),
        indices=np.arange(n_samples),
        nodes=np.zeros((n_nodes, 3), np.int64),
        boxes=np.zeros((n_nodes, 2, n_features)),
    )
    tree.nodes[1, STOP] = n_samples

    def build_chunk(first_node: int, chunk: slice) -> None:
        _build_nodes(tree, first_node + chunk.start, first_node + chunk.stop)

    for level in range(depth + 1):
        level_size = first_node = 1 << level
        pool.run(partial(build_chunk, first_node), level_size, 4 * X.size)
    return tree


def as_queries(X: Matrix) -> Floats:
    """Return dense rows in the one array type for which the traversals are compiled."""
    assert isinstance(X, np.ndarray)
    return np.require(X, np.float64, ["C", "WRITEABLE"])


def leaf_order(tree: KdTree, queries: Floats, pool: ThreadPool) -> Integers:
    """Return the indices that sort the queries by the leaves into which they fall."""
    leaves = np.empty(len(queries), np.int64)

    def locate_chunk(chunk: slice) -> None:
        _find_leaves(tree, queries[chunk], leaves[chunk])

    pool.run(locate_chunk, len(queries), 50 * len(queries))
    return np.argsort(leaves)


class KdTreeIndex:
    """An exact index for dense rows with few features."""

    recall = 1.0

    def __init__(self, X: Matrix, is_manhattan: bool, pool: ThreadPool) -> None:
        self._tree = build_tree(X, pool)
        self._is_manhattan = is_manhattan

    def search(
        self, queries: Matrix, n_neighbors: int, radius: float, pool: ThreadPool
    ) -> NeighborHeaps:
        """Return each query's nearest rows within a reduced radius, sorted."""
        points = as_queries(queries)
        n_queries, n_features = points.shape
        order = leaf_order(self._tree, points, pool)
        heaps = empty_heaps(n_queries, n_neighbors, radius)

        def search_chunk(chunk: slice) -> None:
            traversal = new_traversal(n_features)
            _search(self._tree, points, order[chunk], self._is_manhattan, heaps, traversal)

        # A rough count of the values that one query visits, which doubles with each dimension.
        n_visited = min(self._tree.points.size, (500 + 20 * n_neighbors) * 2 ** min(n_features, 30))
        pool.run(search_chunk, n_queries, n_queries * n_visited)
        return heaps


@inline
def is_leaf(tree: KdTree, node: int) -> bool:
    """Return whether a node is on the tree's last level."""
    return 2 * node >= len(tree.nodes)


@jit
def _build_nodes(tree: KdTree, first_node: int, stop_node: int) -> None:
    """Compute the bounding boxes of some nodes of one level, and split all but leaves."""
    points, indices, nodes, boxes = tree
    for node in range(first_node, stop_node):
        start = nodes[node, START]
        stop = nodes[node, STOP]
        widest = 0
        for k in range(points.shape[1]):
            low = np.inf
            high = -np.inf
            for value in points[start:stop, k]:
                low = min(low, value)
                high = max(high, value)
            boxes[node, _LOWER, k] = low
            boxes[node, _UPPER, k] = high
            if high - low > boxes[node, _UPPER, widest] - boxes[node, _LOWER, widest]:
                widest = k
        min_index = len(indices)
        for index in indices[start:stop]:
            min_index = min(min_index, index)
        nodes[node, MIN_INDEX] = min_index
        if not is_leaf(tree, node):
            middle = (start + stop) // 2
            _quickselect(points, indices, widest, start, stop, middle)
            nodes[2 * node, START] = start
            nodes[2 * node, STOP] = middle
            nodes[2 * node + 1, START] = middle
            nodes[2 * node + 1, STOP] = stop


@inline
def _quickselect(
    points: Floats, indices: Integers, feature: int, start: int, stop: int, middle: int
) -> None:
    """Partition a range of points about position ``middle``, by one feature and then by index.

    The pivot is drawn by a linear congruential generator, and the partition loop has no branch to
    mispredict.
    """
    random_state = stop
    while stop - start > 1:
        random_state = random_state * 6364136223846793005 + 1442695040888963407
        random_bits = (random_state >> 16) & (2**47 - 1)
        _swap(points, indices, start + random_bits % (stop - start), stop - 1)
        pivot = points[stop - 1, feature]
        pivot_index = indices[stop - 1]
        boundary = start
        for i in range(start, stop - 1):
            value = points[np.uint64(i), np.uint64(feature)]
            is_below = (value < pivot) | ((value == pivot) & (indices[np.uint64(i)] < pivot_index))
            _swap(points, indices, i, boundary)
            boundary += is_below
        _swap(points, indices, boundary, stop - 1)
        if boundary == middle:
            return
        if boundary < middle:
            start = boundary + 1
        else:
            stop = boundary


@inline
def _swap(points: Floats, indices: Integers, i: int, j: int) -> None:
    a = np.uint64(i)
    b = np.uint64(j)
    indices[a], indices[b] = indices[b], indices[a]
    k = 0
    while k < points.shape[1]:
        c = np.uint64(k)
        points[a, c], points[b, c] = points[b, c], points[a, c]
        k += 1


@jit
def _find_leaves(tree: KdTree, queries: Floats, leaves: Integers) -> None:
    """Descend to a leaf for each query.

    The split feature is not stored. A query goes right if it is above the left child's box in any
    dimension that separates the two boxes.
    """
    for q, query in enumerate(queries):
        node = 1
        while not is_leaf(tree, node):
            left = tree.boxes[np.uint64(2 * node)]
            right = tree.boxes[np.uint64(2 * node + 1)]
            goes_right = False
            for k in range(len(query)):
                goes_right |= (query[k] > left[_UPPER, k]) & (left[_UPPER, k] <= right[_LOWER, k])
            node = 2 * node + goes_right
        leaves[q] = node


@inline
def _distance_to_box(
    tree: KdTree, node: int, query: Floats, closest_point: Floats, is_manhattan: bool
) -> float:
    """Return a lower bound on the reduced distance to a node's points.

    It is computed as the distance to a point is, so that rounding cannot put it above one of those.
    """
    box = tree.boxes[np.uint64(node)]
    for k in range(len(query)):
        closest_point[k] = min(max(query[k], box[_LOWER, k]), box[_UPPER, k])
    return vector_distance(query, closest_point, is_manhattan)


@inline
def push_root(traversal: Traversal) -> int:
    """Start a depth-first search, and return the size of the stack."""
    traversal.stack[0] = 1
    traversal.lower_bounds[0] = 0.0
    return 1


@inline
def push_children(
    tree: KdTree, node: int, query: Floats, is_manhattan: bool, traversal: Traversal, size: int
) -> int:
    """Push a node's children onto the stack, the nearer on top, and return its new size."""
    stack, lower_bounds, closest_point = traversal
    left = _distance_to_box(tree, 2 * node, query, closest_point, is_manhattan)
    right = _distance_to_box(tree, 2 * node + 1, query, closest_point, is_manhattan)
    stack[size] = 2 * node + (left <= right)
    lower_bounds[size] = max(left, right)
    stack[size + 1] = 2 * node + (left > right)
    lower_bounds[size + 1] = min(left, right)
    return size + 2


@jit
def _search(
    tree: KdTree,
    queries: Floats,
    order: Integers,
    is_manhattan: bool,
    heaps: NeighborHeaps,
    traversal: Traversal,
) -> None:
    """Fill and sort the heaps of the queries that ``order`` lists."""
    points, point_indices, nodes, _ = tree
    stack = traversal.stack
    lower_bounds = traversal.lower_bounds
    for q in order:
        query = queries[q]
        distances = heaps.distances[q]
        indices = heaps.indices[q]
        size = push_root(traversal)
        while size:
            size -= 1
            node = stack[np.uint64(size)]
            lower_bound = lower_bounds[np.uint64(size)]
            min_index = nodes[np.uint64(node), MIN_INDEX]
            if not ranks_before(lower_bound, min_index, distances[0], indices[0]):
                continue
            if is_leaf(tree, node):
                for i in range(nodes[node, START], nodes[node, STOP]):
                    distance = vector_distance(query, points[np.uint64(i)], is_manhattan)
                    heap_push(distances, indices, distance, point_indices[np.uint64(i)])
            else:
                size = push_children(tree, node, query, is_manhattan, traversal, size)
        heap_sort(distances, indices)
