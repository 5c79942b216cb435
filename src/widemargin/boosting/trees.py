"""The built-in weak learner: a stump, or a shallow tree grown greedily.

Under SAMME the last cut on each path has the least weighted error. Those above it have the least
Gini impurity, since the error often cannot see the use of a cut until the next one is made.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.sorted_columns import SortedColumns, restrict
from widemargin.boosting.splits import (
    EITHER,
    ERROR,
    GINI,
    LEFT,
    NORMALISER,
    Cut,
    CutFinder,
    Weights,
    add_row,
    cost_of,
)
from widemargin.core.types import Floats
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.threads import ThreadPool


@dataclass
class Node:
    """A leaf, until it is given a cut and two children."""

    sums: Floats
    feature: int = -1
    threshold: float = 0.0
    missing_goes_right: bool = False
    left: int = 0
    """The right child comes next."""
    gain: float = 0.0


class TreeGrower:
    def __init__(
        self, columns: SortedColumns, max_depth: int, is_real: bool, pool: ThreadPool
    ) -> None:
        self._root, self._max_depth, self._is_real, self._pool = (
            CutFinder(columns, pool),
            max_depth,
            is_real,
            pool,
        )
        self._sides = np.empty(columns.n_samples, np.int8)

    def grow(
        self, weights: Weights, totals: Floats, growth: float
    ) -> tuple[list[Node], NDArray[np.int32]]:
        """Return the nodes, and each row's leaf. No weight is over ``growth`` times its last."""
        nodes, leaves = [Node(totals)], np.zeros(len(weights.own), np.int32)
        waiting = [(0, 1, self._root)]
        while waiting:
            self._pool.raise_if_cancelled()
            at, depth, finder = waiting.pop()
            criterion = NORMALISER if self._is_real else ERROR if depth == self._max_depth else GINI
            node = nodes[at]
            if criterion == ERROR and len(totals) == 2:
                uncut, cut = min(node.sums), finder.least_error(weights.signed, node.sums, growth)
            else:
                uncut = cost_of(node.sums, weights, criterion)
                cut = finder.least_cost(weights, node.sums, criterion)
            if cut.column < 0:
                continue
            node.left, sums = len(nodes), np.zeros((2, len(totals)))
            _divide(finder.columns, cut, weights, at, node.left, leaves, self._sides, sums)
            node.feature, node.threshold = int(finder.columns.features[cut.column]), cut.threshold
            node.missing_goes_right = (
                bool(sums[1].sum() > sums[0].sum())
                if cut.missing == EITHER
                else cut.missing != LEFT
            )
            node.gain = max(uncut - cut.cost, 0.0)
            nodes += map(Node, sums)
            for child in (node.left, node.left + 1) if depth < self._max_depth else ():
                if cost_of(nodes[child].sums, weights, criterion) > 0:
                    waiting.append(
                        (
                            child,
                            depth + 1,
                            CutFinder(restrict(finder.columns, leaves == child), self._pool),
                        )
                    )
        return nodes, leaves


@jit
def _divide(
    columns: SortedColumns,
    cut: Cut,
    weights: Weights,
    node: int,
    left: int,
    leaves: Any,
    sides: Any,
    sums: Floats,
) -> None:
    """Move a node's rows to its children, and add up their weights there."""
    for i in range(len(sides)):
        sides[i] = cut.threshold < 0
    start, end, stop = (
        columns.starts[cut.column],
        columns.ends[cut.column],
        columns.starts[cut.column + 1],
    )
    rows, values = columns.rows[start:end], columns.values[start:end]
    for k in range(len(rows)):
        sides[rows[k]] = values[k] > cut.threshold
    for i in columns.rows[end:stop]:
        sides[i] = cut.missing != LEFT
    if sums.shape[1] == 2:
        _divide_two_classes(weights, node, left, leaves, sides, sums)
        return
    for i in range(len(leaves)):
        if leaves[i] == node:
            leaves[i] = left + sides[i]
            add_row(weights, i, sums[np.uint32(sides[i])])


@inline_sum
def _divide_two_classes(
    weights: Weights, node: int, left: int, leaves: Any, sides: Any, sums: Floats
) -> None:
    """Four sums can stay in vector registers."""
    codes, own = weights.codes, weights.own
    a = b = c = d = 0.0
    for i in range(len(leaves)):
        leaf, side, weight = leaves[i], sides[i], own[i]
        leaves[i] = left + side if leaf == node else leaf
        weight *= leaf == node
        first, second = weight * (codes[i] == 0), weight * (codes[i] != 0)
        a, b = a + first * (side == 0), b + second * (side == 0)
        c, d = c + first * (side != 0), d + second * (side != 0)
    sums[0, 0], sums[0, 1], sums[1, 0], sums[1, 1] = a, b, c, d
