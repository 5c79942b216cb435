"""An exact kd-tree (Friedman, Bentley and Finkel, 1977).

Each node is halved at the median of its widest column, so the tree is complete and lies in arrays:
node n has the children 2n and 2n + 1. Points are stored in the order of the leaves, and queries are
answered in that order too, so that each finds most of what it needs in the processor's cache.

A node is passed over if no point in its box could enter the shortlist, by distance or by number.
Equal values are split by row number, so copies of one point cost no more than distinct points.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.neighbors.distances import between
from widemargin.neighbors.shortlist import Found, is_before, offer, put_in_order
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.threads import ThreadPool

MAX_DEPTH = 64

_LEAF = 24
_QUERY_WORK = 500


class Tree(NamedTuple):
    points: Floats
    rows: Integers
    """Each stored point's number."""
    spans: Integers
    """Where each node's points start and stop, and the least of their numbers."""
    boxes: Floats
    """Each node's lowest and highest corner."""


def build_tree(X: Matrix, pool: ThreadPool, leaf: int = _LEAF) -> Tree:
    assert isinstance(X, np.ndarray)
    depth = ((len(X) - 1) // leaf).bit_length()
    spans, boxes = np.zeros((2 << depth, 3), np.int64), np.zeros((2 << depth, 2, X.shape[1]))
    tree = Tree(np.array(X, np.float64, order="C"), np.arange(len(X)), spans, boxes)
    spans[1, 1] = len(X)

    def split(first: int, share: slice) -> None:
        _split(tree, first + share.start, first + share.stop)

    for level in range(depth + 1):
        pool.run(partial(split, 1 << level), 1 << level, 4 * X.size)
    return tree


def in_leaf_order(tree: Tree, queries: Floats, pool: ThreadPool) -> Integers:
    leaves = np.empty(len(queries), np.int64)
    pool.run(
        lambda share: _find_leaves(tree, queries[share], leaves[share]),
        len(queries),
        50 * len(queries),
    )
    return np.argsort(leaves)


class KdTree:
    def __init__(self, X: Matrix, is_manhattan: bool, pool: ThreadPool) -> None:
        self._tree, self._is_manhattan = build_tree(X, pool), is_manhattan

    def search(self, queries: Matrix, count: int, radius: float, pool: ThreadPool) -> Found:
        asked = np.require(queries, np.float64, ["C", "WRITEABLE"])
        order, found = (
            in_leaf_order(self._tree, asked, pool),
            Found.blank(len(asked), count, radius),
        )

        def job(share: slice) -> None:
            nodes, floors, corner = (
                np.empty(MAX_DEPTH, np.int64),
                np.empty(MAX_DEPTH),
                np.empty(asked.shape[1]),
            )
            _search(
                self._tree, asked, order[share], self._is_manhattan, found, nodes, floors, corner
            )

        reached = min(
            self._tree.points.size, (_QUERY_WORK + 20 * count) * 2 ** min(asked.shape[1], 30)
        )
        pool.run(job, len(asked), len(asked) * reached)
        return found


@jit
def _split(tree: Tree, first: int, last: int) -> None:
    """Find the boxes of some nodes of one level, and halve them unless they are leaves."""
    points, rows, spans, boxes = tree
    for node in range(first, last):
        start, stop, widest = spans[node, 0], spans[node, 1], 0
        for k in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for value in points[start:stop, k]:
                low, high = min(low, value), max(high, value)
            boxes[node, 0, k], boxes[node, 1, k] = low, high
            widest = k if high - low > boxes[node, 1, widest] - boxes[node, 0, widest] else widest
        least = len(rows)
        for row in rows[start:stop]:
            least = min(least, row)
        spans[node, 2] = least
        if 2 * node < len(spans):
            middle = (start + stop) // 2
            _select(points, rows, widest, start, stop, middle)
            spans[2 * node, 0], spans[2 * node, 1] = start, middle
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop


@inline
def _select(points: Floats, rows: Integers, k: int, start: int, stop: int, middle: int) -> None:
    """Hoare's selection with a random pivot, partitioning without a branch to mispredict."""
    state = stop
    while stop - start > 1:
        state = state * 6364136223846793005 + 1442695040888963407
        _swap(points, rows, start + (state >> 16 & (2**47 - 1)) % (stop - start), stop - 1)
        value, row, below = points[stop - 1, k], rows[stop - 1], start
        for i in range(start, stop - 1):
            here = points[np.uint64(i), np.uint64(k)]
            is_below = (here < value) | ((here == value) & (rows[np.uint64(i)] < row))
            _swap(points, rows, i, below)
            below += is_below
        _swap(points, rows, below, stop - 1)
        if below == middle:
            return
        start, stop = (below + 1, stop) if below < middle else (start, below)


@inline
def _swap(points: Floats, rows: Integers, i: int, j: int) -> None:
    a, b = np.uint64(i), np.uint64(j)
    rows[a], rows[b] = rows[b], rows[a]
    k = 0
    while k < points.shape[1]:
        c = np.uint64(k)
        points[a, c], points[b, c] = points[b, c], points[a, c]
        k += 1


@inline
def floor_of(tree: Tree, node: int, query: Floats, corner: Floats, is_manhattan: bool) -> float:
    """Return the distance to the nearest place in a box, rounded as that to a point would be."""
    box = tree.boxes[np.uint64(node)]
    for k in range(len(query)):
        corner[k] = min(max(query[k], box[0, k]), box[1, k])
    return between(query, corner, is_manhattan)


@jit
def _find_leaves(tree: Tree, queries: Floats, leaves: Integers) -> None:
    for q, query in enumerate(queries):
        node = 1
        while 2 * node < len(tree.spans):
            is_beyond, box = False, tree.boxes[np.uint64(2 * node)]
            for k in range(len(query)):
                is_beyond |= (query[k] > box[1, k]) & (
                    box[1, k] <= tree.boxes[np.uint64(2 * node + 1), 0, k]
                )
            node = 2 * node + is_beyond
        leaves[q] = node


@jit
def _search(
    tree: Tree,
    queries: Floats,
    order: Integers,
    is_manhattan: bool,
    found: Found,
    nodes: Integers,
    floors: Floats,
    corner: Floats,
) -> None:
    points, rows, spans, _ = tree
    for q in order:
        query, distances, numbers = queries[q], found.distances[q], found.rows[q]
        nodes[0], floors[0], waiting = 1, 0.0, 1
        while waiting:
            waiting -= 1
            node = nodes[np.uint64(waiting)]
            if not is_before(
                floors[np.uint64(waiting)], spans[np.uint64(node), 2], distances[0], numbers[0]
            ):
                continue
            if 2 * node >= len(spans):
                for i in range(spans[node, 0], spans[node, 1]):
                    offer(
                        distances,
                        numbers,
                        between(query, points[np.uint64(i)], is_manhattan),
                        rows[np.uint64(i)],
                    )
                continue
            left = floor_of(tree, 2 * node, query, corner, is_manhattan)
            right = floor_of(tree, 2 * node + 1, query, corner, is_manhattan)
            nodes[waiting], floors[waiting] = 2 * node + (left <= right), max(left, right)
            nodes[waiting + 1], floors[waiting + 1] = 2 * node + (left > right), min(left, right)
            waiting += 2
        put_in_order(distances, numbers)
