"""A kd-tree (Friedman, Bentley and Finkel, 1977), and the steps of a depth-first search in it.

Each node is split near the median of its widest dimension, both judged from a sample of its points.
The tree is complete and is stored in arrays: the root is node 1, and node n has the children 2n and
2n + 1. Points are stored in the order of the leaves. Equal values are split by row index, so
duplicates of one point cost no more than distinct points.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.distances import vector_distance
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.shuffle import uniform_hash
from widemargin.numerics.threads import ThreadPool

START, STOP, MIN_INDEX = range(3)
"""The columns of `KdTree.nodes`."""

LOWER, UPPER = range(2)
"""The corners in `KdTree.boxes`."""

_MAX_DEPTH = 64
_LEAF_SIZE = 24
_MAX_UNROLLED_FEATURES = 3
_MAX_IMBALANCE = 1 / 16  # how far a split may be from the median, as a share of the node's points
_DESCENDING_TOGETHER = 64  # queries, so that the processor overlaps their loads


class KdTree(NamedTuple):
    """A kd-tree over dense points."""

    points: Floats
    indices: Integers
    """Each point's row in X."""
    nodes: Integers
    """For each node, the range of its points and the lowest of their row indices."""
    boxes: Floats
    """Each node's bounding box, as its lower and upper corner."""
    split_features: Integers
    split_values: Floats
    """No point of an inner node's left child is above its value, and none of the right below."""
    unrolled_features: tuple[int, ...]
    """The features if they are few, and otherwise empty. See `count_features`."""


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
    """Build a tree over a copy of dense rows. Its leaves hold up to ``leaf_size`` on average."""
    assert isinstance(X, np.ndarray)
    n_samples, n_features = X.shape
    depth = ((n_samples - 1) // leaf_size).bit_length()
    n_leaves = 1 << depth
    tree = KdTree(
        points=np.array(X, np.float64, order="C"),
        indices=np.arange(n_samples),
        nodes=np.zeros((2 * n_leaves, 3), np.int64),  # with the unused node 0
        boxes=np.zeros((2 * n_leaves, 2, n_features)),
        split_features=np.zeros(n_leaves, np.int64),
        split_values=np.zeros(n_leaves),
        unrolled_features=tuple(range(n_features)) if n_features <= _MAX_UNROLLED_FEATURES else (),
    )
    tree.nodes[1, STOP] = n_samples

    def build_chunk(first_node: int, chunk: slice) -> None:
        _build_nodes(tree, first_node + chunk.start, first_node + chunk.stop)

    for level in range(depth + 1):
        level_size = first_node = 1 << level
        pool.run(partial(build_chunk, first_node), level_size, 2 * X.size)
    _bound_inner_nodes(tree)
    return tree


def as_queries(X: Matrix) -> Floats:
    """Return dense rows in the one array type for which the traversals are compiled."""
    assert isinstance(X, np.ndarray)
    return np.require(X, np.float64, ["C", "WRITEABLE"])


def sort_by_leaf(tree: KdTree, queries: Floats, pool: ThreadPool) -> tuple[Integers, Integers]:
    """Return the indices that sort the queries by the leaves into which they fall, and the leaves.

    In that order, each query finds most of what it needs in the processor's cache.
    """
    leaves = np.ones(len(queries), np.int64)

    def locate_chunk(chunk: slice) -> None:
        _descend(tree, queries[chunk], leaves[chunk])

    pool.run(locate_chunk, len(queries), 20 * len(queries))
    index_bits = len(queries).bit_length()
    keys = leaves << index_bits | np.arange(len(queries))
    keys.sort()  # several times as fast as argsort
    return keys & ((1 << index_bits) - 1), keys >> index_bits


@inline
def count_features(tree: KdTree) -> int:
    """Return the number of features.

    A tuple's length is part of its type, so a small number is a constant to the compiler, which
    then unrolls each loop over the features.
    """
    return len(tree.unrolled_features) or tree.points.shape[1]


@inline
def is_leaf(tree: KdTree, node: int) -> bool:
    """Return whether a node is on the tree's last level."""
    return node >= len(tree.split_values)


@jit
def _build_nodes(tree: KdTree, first_node: int, stop_node: int) -> None:
    """Split some nodes of one level, or if they are leaves, bound them."""
    nodes = tree.nodes
    for node in range(first_node, stop_node):
        start = nodes[node, START]
        stop = nodes[node, STOP]
        if is_leaf(tree, node):
            _bound_points(tree, node, start, stop)
        else:
            boundary = _split(tree, node, start, stop) if start < stop else start
            nodes[2 * node, START] = start
            nodes[2 * node, STOP] = boundary
            nodes[2 * node + 1, START] = boundary
            nodes[2 * node + 1, STOP] = stop


@inline
def _split(tree: KdTree, node: int, start: int, stop: int) -> int:
    """Choose a node's split, partition its points, and return where the right child's start.

    As in Floyd and Rivest's selection (1975), the pivot has the wanted rank within a sample. It is
    usually near enough to the median for one pass over the points to do.
    """
    middle = (start + stop) // 2
    tolerance = _MAX_IMBALANCE * (stop - start)
    sample_stop = _draw_sample(tree, start, stop)
    _bound_points(tree, node, start, sample_stop)
    feature = _widest_feature(tree, node)
    while True:
        pivot = start + int((middle - start + 0.5) / (stop - start) * (sample_stop - start))
        _quickselect(tree, feature, start, sample_stop, pivot)
        boundary = _partition(tree, feature, pivot, stop, pivot)
        if abs(boundary - middle) <= tolerance:
            tree.split_features[node] = feature
            tree.split_values[node] = tree.points[boundary, feature]
            return boundary
        start, stop = (boundary + 1, stop) if boundary < middle else (start, boundary)
        sample_stop = _draw_sample(tree, start, stop)


@inline
def _draw_sample(tree: KdTree, start: int, stop: int) -> int:
    """Move a random sample of a range's points to its front, and return where the sample stops."""
    sample_stop = start + int(math.sqrt(stop - start))
    for i in range(start, sample_stop):
        _swap(tree, i, i + int(uniform_hash(i * stop) * (stop - i)))
    return sample_stop


@inline
def _quickselect(tree: KdTree, feature: int, start: int, stop: int, position: int) -> None:
    """Partition a range of points, which are in random order, about the one of a given rank."""
    while stop - start > 1:
        boundary = _partition(tree, feature, start, stop, position)
        if boundary == position:
            return
        start, stop = (boundary + 1, stop) if boundary < position else (start, boundary)


@inline
def _partition(tree: KdTree, feature: int, start: int, stop: int, pivot: int) -> int:
    """Partition a range about a point, by one feature and then by index, and return its place.

    The loop has no branch to mispredict.
    """
    _swap(tree, pivot, stop - 1)
    pivot_value = tree.points[stop - 1, feature]
    pivot_index = tree.indices[stop - 1]
    boundary = start
    for i in range(start, stop - 1):
        value = tree.points[np.uint64(i), np.uint64(feature)]
        index = tree.indices[np.uint64(i)]
        _swap(tree, i, boundary)
        boundary += (value < pivot_value) | ((value == pivot_value) & (index < pivot_index))
    _swap(tree, boundary, stop - 1)
    return boundary


@inline
def _swap(tree: KdTree, i: int, j: int) -> None:
    points = tree.points
    indices = tree.indices
    a = np.uint64(i)
    b = np.uint64(j)
    indices[a], indices[b] = indices[b], indices[a]
    k = 0
    while k < count_features(tree):
        c = np.uint64(k)
        points[a, c], points[b, c] = points[b, c], points[a, c]
        k += 1


@inline
def _widest_feature(tree: KdTree, node: int) -> int:
    box = tree.boxes[node]
    widest = 0
    for k in range(1, count_features(tree)):
        is_wider = box[UPPER, k] - box[LOWER, k] > box[UPPER, widest] - box[LOWER, widest]
        widest = k if is_wider else widest
    return widest


@inline
def _bound_points(tree: KdTree, node: int, start: int, stop: int) -> None:
    """Give a node the bounding box and the lowest row index of a range of points."""
    for k in range(count_features(tree)):
        low = np.inf
        high = -np.inf
        for i in range(start, stop):
            low = min(low, tree.points[np.uint64(i), k])
            high = max(high, tree.points[np.uint64(i), k])
        tree.boxes[node, LOWER, k] = low
        tree.boxes[node, UPPER, k] = high
    min_index = len(tree.indices)
    for i in range(start, stop):
        min_index = min(min_index, tree.indices[np.uint64(i)])
    tree.nodes[node, MIN_INDEX] = min_index


@jit
def _bound_inner_nodes(tree: KdTree) -> None:
    """Compute the inner nodes' boxes and lowest row indices, from the leaves up."""
    nodes = tree.nodes
    boxes = tree.boxes
    for node in range(len(tree.split_values) - 1, 0, -1):
        left = 2 * node
        right = left + 1
        nodes[node, MIN_INDEX] = min(nodes[left, MIN_INDEX], nodes[right, MIN_INDEX])
        for k in range(count_features(tree)):
            boxes[node, LOWER, k] = min(boxes[left, LOWER, k], boxes[right, LOWER, k])
            boxes[node, UPPER, k] = max(boxes[left, UPPER, k], boxes[right, UPPER, k])


@jit
def _descend(tree: KdTree, queries: Floats, nodes: Integers) -> None:
    """Move each query's entry in ``nodes`` from the root down to its leaf."""
    for first in range(0, len(queries), _DESCENDING_TOGETHER):
        while not is_leaf(tree, nodes[first]):
            for q in range(first, min(first + _DESCENDING_TOGETHER, len(queries))):
                node = nodes[np.uint64(q)]
                nodes[np.uint64(q)] = 2 * node + (offset_from_split(tree, node, queries[q]) > 0)


@inline
def offset_from_split(tree: KdTree, node: int, query: Floats) -> float:
    """Return how far a query is to the right of an inner node's splitting plane."""
    feature = tree.split_features[np.uint64(node)]
    return float(query[np.uint64(feature)] - tree.split_values[np.uint64(node)])


@inline
def distance_to_box(
    tree: KdTree, node: int, query: Floats, is_manhattan: bool, traversal: Traversal
) -> float:
    """Return a lower bound on the reduced distance to a node's points.

    It is computed as the distance to a point is, so that rounding cannot put it above one of those.
    """
    box = tree.boxes[np.uint64(node)]
    for k in range(count_features(tree)):
        traversal.closest_point[k] = min(max(query[k], box[LOWER, k]), box[UPPER, k])
    return vector_distance(query, traversal.closest_point, count_features(tree), is_manhattan)


@inline
def push_subtree(node: int, lower_bound: float, traversal: Traversal) -> int:
    """Start a depth-first search at a node, and return the size of the stack."""
    traversal.stack[0] = node
    traversal.lower_bounds[0] = lower_bound
    return 1


@inline
def push_children(
    tree: KdTree, node: int, query: Floats, is_manhattan: bool, traversal: Traversal, size: int
) -> int:
    """Push a node's children onto the stack, the nearer on top, and return its new size."""
    stack, lower_bounds, _ = traversal
    left = distance_to_box(tree, 2 * node, query, is_manhattan, traversal)
    right = distance_to_box(tree, 2 * node + 1, query, is_manhattan, traversal)
    stack[np.uint64(size)] = 2 * node + (left <= right)
    lower_bounds[np.uint64(size)] = max(left, right)
    stack[np.uint64(size + 1)] = 2 * node + (left > right)
    lower_bounds[np.uint64(size + 1)] = min(left, right)
    return size + 2
