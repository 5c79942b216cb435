"""Grow the built-in weak hypothesis: a stump, or a shallow decision tree built greedily.

Under SAMME with two classes, the splits at the greatest depth minimise the weighted error. All
others minimise the Gini impurity: a useful split often lowers the error only together with the next
one, and with more classes the error is blind to all but the heaviest class on each side. Under
AdaBoost.MH every split minimises the normaliser Z.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.sorted_columns import SortedColumns, select_rows
from widemargin.boosting.splits import (
    EITHER,
    ERROR,
    GINI,
    LEFT,
    NORMALISER,
    Split,
    Splitter,
    node_impurity,
)
from widemargin.boosting.weights import Distribution, accumulate_row
from widemargin.core.types import Floats
from widemargin.numerics.jit import inline_sum, jit
from widemargin.numerics.threads import ThreadPool


@dataclass
class Node:
    """A node of a growing tree. It is a leaf until it is given a split and two children."""

    class_sums: Floats
    feature: int = -1
    threshold: float = 0.0
    missing_goes_right: bool = False
    left_child: int = 0
    """An index among the tree's nodes. The right child is the next one."""
    impurity_decrease: float = 0.0

    @property
    def is_leaf(self) -> bool:
        return self.feature < 0


class TreeGrower:
    """Grows one tree a round on the same rows."""

    def __init__(
        self, columns: SortedColumns, max_depth: int, is_real: bool, pool: ThreadPool
    ) -> None:
        self._root_splitter = Splitter(columns, pool)
        self._max_depth = max_depth
        self._is_real = is_real
        self._pool = pool
        self._goes_right = np.empty(columns.n_samples, np.int8)

    def grow(
        self, weights: Distribution, class_sums: Floats, max_growth: float
    ) -> tuple[list[Node], NDArray[np.int32]]:
        """Return the tree's nodes, with the root first, and the index of each row's leaf.

        No weight may have been multiplied by more than ``max_growth`` since the last call.
        """
        nodes = [Node(class_sums)]
        leaves = np.zeros(len(weights.y), np.int32)
        stack = [(0, 1, self._root_splitter)]
        while stack:
            self._pool.raise_if_cancelled()
            index, depth, splitter = stack.pop()
            node = nodes[index]
            criterion = self._criterion(depth, len(class_sums))
            if criterion == ERROR:
                impurity = min(node.class_sums)
                split = splitter.best_binary_split(weights.signed, node.class_sums, max_growth)
            else:
                impurity = node_impurity(node.class_sums, weights, criterion)
                split = splitter.best_split(weights, node.class_sums, criterion)
            if split.column < 0:
                continue

            columns = splitter.columns
            left = len(nodes)
            child_sums = np.zeros((2, len(class_sums)))
            _partition(columns, split, weights, index, left, leaves, self._goes_right, child_sums)
            node.left_child = left
            node.feature = int(columns.features[split.column])
            node.threshold = split.threshold
            if split.missing_side == EITHER:  # training had none, so they take the heavier side
                node.missing_goes_right = bool(child_sums[1].sum() > child_sums[0].sum())
            else:
                node.missing_goes_right = split.missing_side != LEFT
            node.impurity_decrease = max(impurity - split.impurity, 0.0)
            nodes += map(Node, child_sums)

            if depth == self._max_depth:
                continue
            for child in (left, left + 1):
                if node_impurity(nodes[child].class_sums, weights, criterion) > 0:
                    child_columns = select_rows(columns, leaves == child)
                    stack.append((child, depth + 1, Splitter(child_columns, self._pool)))
        return nodes, leaves

    def _criterion(self, depth: int, n_classes: int) -> int:
        if self._is_real:
            return NORMALISER
        return ERROR if n_classes == 2 and depth == self._max_depth else GINI


@jit
def _partition(
    columns: SortedColumns,
    split: Split,
    weights: Distribution,
    parent: int,
    left_child: int,
    leaves: NDArray[np.int32],
    goes_right: NDArray[np.int8],
    child_sums: Floats,
) -> None:
    """Move a node's rows to its children in ``leaves``, and add up the children's class sums."""
    for i in range(len(goes_right)):
        goes_right[i] = split.threshold < 0  # the side of the zeros, which are not stored
    start = columns.starts[split.column]
    missing_start = columns.missing_starts[split.column]
    stop = columns.starts[split.column + 1]
    rows = columns.rows[start:missing_start]
    values = columns.values[start:missing_start]
    for k in range(len(rows)):
        goes_right[rows[k]] = values[k] > split.threshold
    for i in columns.rows[missing_start:stop]:
        goes_right[i] = split.missing_side != LEFT
    if child_sums.shape[1] == 2:
        _partition_binary(weights, parent, left_child, leaves, goes_right, child_sums)
        return
    for i in range(len(leaves)):
        if leaves[i] == parent:
            leaves[i] = left_child + goes_right[i]
            accumulate_row(weights, i, child_sums[np.uint32(goes_right[i])])


@inline_sum
def _partition_binary(
    weights: Distribution,
    parent: int,
    left_child: int,
    leaves: NDArray[np.int32],
    goes_right: NDArray[np.int8],
    child_sums: Floats,
) -> None:
    """The last step of `_partition` for two classes, whose four sums fit in vector registers."""
    y, true_class, _, _ = weights
    left_negative = left_positive = right_negative = right_positive = 0.0
    for i in range(len(leaves)):
        leaf = leaves[i]
        side = goes_right[i]
        weight = true_class[i]
        leaves[i] = left_child + side if leaf == parent else leaf
        weight *= leaf == parent
        negative = weight * (y[i] == 0)
        positive = weight * (y[i] != 0)
        left_negative += negative * (side == 0)
        left_positive += positive * (side == 0)
        right_negative += negative * (side != 0)
        right_positive += positive * (side != 0)
    child_sums[0, 0] = left_negative
    child_sums[0, 1] = left_positive
    child_sums[1, 0] = right_negative
    child_sums[1, 1] = right_positive
