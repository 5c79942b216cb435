"""A fitted sum of decision trees, stored in flat arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.scorecard import Scorecard, merge_stumps
from widemargin.core.labels import score_ranges
from widemargin.core.types import Floats, Integers, Matrix

_MAX_BATCH_VALUES = 2**22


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
        batch_size = 1 + _MAX_BATCH_VALUES // (1 + len(np.unique(self.features)))
        batches = (X[start : start + batch_size] for start in range(0, X.shape[0], batch_size))
        return np.vstack([sum(self.contributions(batch), self.intercept) for batch in batches])

    def contributions(self, X: Matrix) -> Iterator[Floats]:
        """Yield what each tree adds to the scores of each row."""
        used_features, node_columns = np.unique(self.features.clip(min=0), return_inverse=True)
        X_used = X[:, used_features]
        dense = X_used if isinstance(X_used, np.ndarray) else X_used.toarray()
        rows = np.arange(X.shape[0])
        for root in self.roots:
            nodes = np.full(len(rows), root)
            while (is_internal := self.features[nodes] >= 0).any():
                values = dense[rows, node_columns[nodes]]
                goes_right = np.where(
                    np.isnan(values),
                    self.missing_goes_right[nodes],
                    values > self.thresholds[nodes],
                )
                nodes = np.where(is_internal, self.left_children[nodes] + goes_right, nodes)
            yield self.votes[nodes]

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
