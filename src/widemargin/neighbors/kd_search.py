"""Exact nearest-neighbour search in a kd-tree, from the query's own leaf upwards (Bentley, 1990).

On the way up, a sibling is searched only if its splitting plane is within reach. A node is pruned
if no point in its bounding box could enter the heap, by distance or by row index.
"""

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.distances import coordinate_distance, vector_distance
from widemargin.neighbors.heap import (
    NeighborHeaps,
    empty_heaps,
    heap_push,
    heap_sort,
    prefetch_heap,
    ranks_before,
)
from widemargin.neighbors.kd_tree import (
    MIN_INDEX,
    START,
    STOP,
    KdTree,
    Traversal,
    as_queries,
    build_tree,
    count_features,
    distance_to_box,
    is_leaf,
    new_traversal,
    offset_from_split,
    push_children,
    push_subtree,
    sort_by_leaf,
)
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.prefetch import prefetch
from widemargin.numerics.threads import ThreadPool

_PREFETCH_DISTANCE = 4  # in queries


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
        tree = self._tree
        points = as_queries(queries)
        n_queries, n_features = points.shape
        order, leaves = sort_by_leaf(tree, points, pool)
        heaps = empty_heaps(n_queries, n_neighbors, radius)

        def search_chunk(chunk: slice) -> None:
            traversal = new_traversal(n_features)
            _search(tree, points, order[chunk], leaves[chunk], self._is_manhattan, heaps, traversal)

        # A rough count of the values that one query visits, which doubles with each dimension.
        n_visited = min(tree.points.size, (500 + 20 * n_neighbors) * 2 ** min(n_features, 30))
        pool.run(search_chunk, n_queries, n_queries * n_visited)
        return heaps


@jit
def _search(
    tree: KdTree,
    queries: Floats,
    order: Integers,
    leaves: Integers,
    is_manhattan: bool,
    heaps: NeighborHeaps,
    traversal: Traversal,
) -> None:
    """Fill and sort the heaps of the queries that ``order`` lists, which fall into ``leaves``."""
    for position, q in enumerate(order):
        upcoming = order[min(position + _PREFETCH_DISTANCE, len(order) - 1)]
        prefetch(queries[upcoming], 0)
        prefetch_heap(heaps, upcoming)
        query = queries[q]
        distances = heaps.distances[q]
        indices = heaps.indices[q]
        ancestor = subtree = leaves[position]
        while subtree:
            _search_subtree(tree, subtree, query, is_manhattan, distances, indices, traversal)
            subtree = 0
            while ancestor > 1 and not subtree:
                offset = offset_from_split(tree, ancestor >> 1, query)
                if coordinate_distance(offset, is_manhattan) <= distances[0]:
                    subtree = ancestor ^ 1
                ancestor >>= 1
        heap_sort(distances, indices)


@inline
def _search_subtree(
    tree: KdTree,
    root: int,
    query: Floats,
    is_manhattan: bool,
    distances: Floats,
    indices: Integers,
    traversal: Traversal,
) -> None:
    """Push onto a query's heap those of a subtree's points that can enter it."""
    nodes = tree.nodes
    size = push_subtree(
        root, distance_to_box(tree, root, query, is_manhattan, traversal), traversal
    )
    while size:
        size -= 1
        node = traversal.stack[np.uint64(size)]
        lower_bound = traversal.lower_bounds[np.uint64(size)]
        if not ranks_before(
            lower_bound, nodes[np.uint64(node), MIN_INDEX], distances[0], indices[0]
        ):
            continue
        if not is_leaf(tree, node):
            size = push_children(tree, node, query, is_manhattan, traversal, size)
            continue
        for i in range(nodes[np.uint64(node), START], nodes[np.uint64(node), STOP]):
            point = tree.points[np.uint64(i)]
            distance = vector_distance(query, point, count_features(tree), is_manhattan)
            heap_push(distances, indices, distance, tree.indices[np.uint64(i)])
