"""A fitted sum of decision trees, stored in flat arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.scorecard import Scorecard, merge_stumps
from widemargin.core.labels import score_ranges
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.jit import inline, jit
from widemargin.numerics.rows import Rows, entry, span
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.validation import as_rows


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """An intercept plus the votes of the leaves that a row reaches.

    The arrays from ``features`` on have an entry for each node. A tree's nodes are contiguous, and
    parents come before their children.
    """

    n_features: int
    intercept: Floats
    roots: Integers
    features: Integers
    """The feature that each node splits on, or −1 at a leaf."""
    thresholds: Floats
    """A row goes right if its value is above the threshold."""
    missing_goes_right: NDArray[np.bool_]
    left_children: Integers
    """The right child is the next node after the left one."""
    votes: Floats
    """What each leaf adds to each score, of shape (n_nodes, n_scores)."""
    importances: Floats
    """What each split adds to its feature's importance."""

    def __post_init__(self) -> None:
        n_nodes = self.features.size
        node_arrays = (
            self.features,
            self.thresholds,
            self.missing_goes_right,
            self.left_children,
            self.importances,
        )
        if not (
            all(array.shape == (n_nodes,) for array in node_arrays)
            and self.roots.ndim == self.intercept.ndim == 1
            and self.votes.shape == (n_nodes, self.intercept.size)
        ):
            raise ValueError("the arrays of a tree ensemble disagree in shape")
        parents = np.flatnonzero(self.features >= 0)
        children = self.left_children[parents]
        if not (
            (self.features < self.n_features).all()
            and ((self.roots >= 0) & (self.roots < n_nodes)).all()
            and ((parents < children) & (children < n_nodes - 1)).all()
        ):
            raise ValueError("a tree points to a node or a feature that does not exist")
        if n_nodes and not len(self.roots):
            raise ValueError("the nodes belong to no tree")
        is_finite = np.isfinite(self.votes).all() and np.isfinite(self.intercept).all()
        if not is_finite or np.isnan(self.thresholds).any():
            raise ValueError("a tree ensemble's votes must be finite, and its thresholds not NaN")

    def __len__(self) -> int:
        return len(self.roots)

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    @cached_property
    def scorecard(self) -> Scorecard | None:
        """The same model as a step function for each feature, or None unless all are stumps."""
        has_split = self.features[self.roots] >= 0
        stumps = self.roots[has_split]
        if len(stumps) != np.count_nonzero(self.features >= 0):
            return None
        left_leaves = self.left_children[stumps]
        return merge_stumps(
            self.intercept + self.votes[self.roots[~has_split]].sum(axis=0),
            self.features[stumps],
            self.thresholds[stumps],
            self.missing_goes_right[stumps],
            self.votes[left_leaves],
            self.votes[left_leaves + 1],
        )

    def scores(self, X: Matrix) -> Floats:
        """Return the scores of each row. NaN is a missing value."""
        if self.scorecard:
            return self.scorecard.scores(X)
        scores = np.tile(self.intercept, (X.shape[0], 1))
        for votes in self.contributions(X):
            scores += votes
        return scores

    def contributions(self, X: Matrix) -> Iterator[Floats]:
        """Yield what each tree adds to the scores of each row."""
        rows = as_rows(X, ThreadPool(), allow_missing=True)
        splits = (self.features, self.thresholds, self.missing_goes_right, self.left_children)
        leaves = np.empty(rows.n_samples, np.int64)
        for root in self.roots.tolist():
            _find_leaves(rows, root, *splits, leaves)
            yield self.votes.take(leaves, axis=0)

    def trees(self) -> Iterator["TreeEnsemble"]:
        """Yield each tree as an ensemble of its own."""
        for root, stop in pairwise([*self.roots, len(self.features)]):
            nodes = slice(root, stop)
            yield TreeEnsemble(
                self.n_features,
                np.zeros(self.n_scores),
                np.arange(1),
                self.features[nodes],
                self.thresholds[nodes],
                self.missing_goes_right[nodes],
                self.left_children[nodes] - root,
                self.votes[nodes],
                self.importances[nodes],
            )

    def max_margin(self) -> float:
        """Return the most by which the votes could put one class ahead, to normalise margins."""
        if not len(self):
            return 1.0
        leaf_margins = np.where(self.features < 0, score_ranges(self.votes), 0.0)
        return float(np.maximum.reduceat(leaf_margins, self.roots).sum())

    def feature_importances(self) -> Floats:
        """Return each feature's importance. They sum to 1, unless no tree has a split."""
        is_split = self.features >= 0
        totals = np.bincount(self.features[is_split], self.importances[is_split], self.n_features)
        return totals / (totals.sum() or 1.0)


@jit
def _find_leaves(
    rows: Rows,
    root: int,
    features: Integers,
    thresholds: Floats,
    missing_goes_right: NDArray[np.bool_],
    left_children: Integers,
    leaves: Integers,
) -> None:
    """Write the leaf that each row reaches in one tree."""
    for i in range(len(leaves)):
        node = root
        while features[node] >= 0:
            x = _value(rows, i, features[node])
            goes_right = missing_goes_right[node] if np.isnan(x) else x > thresholds[node]
            node = left_children[node] + goes_right
        leaves[i] = node


@inline
def _value(rows: Rows, i: int, feature: int) -> float:
    """Return one value of row i: directly if the row stores all, or else by binary search."""
    start, high = span(rows, i)
    if feature < high == rows.n_features:
        return entry(rows, start, feature)[1]
    low = 0
    while low < high:
        middle = (low + high) // 2
        column, x = entry(rows, start, middle)
        if np.int64(column) == feature:
            return x
        low, high = (middle + 1, high) if np.int64(column) < feature else (low, middle)
    return 0.0
