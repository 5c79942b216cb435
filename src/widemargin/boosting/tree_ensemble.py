"""A fitted sum of trees. A sum of stumps also folds into one step function for each column."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.scorecard import Scorecard, fold_stumps
from widemargin.core.labels import score_ranges
from widemargin.core.types import Floats, Integers, Matrix

_BATCH_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """The nodes of all the trees, each tree's together and parents before their children."""

    n_features: int
    intercept: Floats
    roots: Integers
    features: Integers
    """−1 at a leaf."""
    thresholds: Floats
    missing_goes_right: NDArray[np.bool_]
    left_children: Integers
    """A row goes to the next node instead, if its value is above the threshold."""
    votes: Floats
    importances: Floats

    def __post_init__(self) -> None:
        count = self.features.size
        lines = (
            self.features,
            self.thresholds,
            self.missing_goes_right,
            self.left_children,
            self.importances,
        )
        shapes = {line.shape for line in lines} == {
            (count,)
        } and self.roots.ndim == self.intercept.ndim == 1
        if not shapes or self.votes.shape != (count, self.intercept.size):
            raise ValueError("the arrays of a forest disagree in shape")
        inner = np.flatnonzero(self.features >= 0)
        is_sound = (self.features < self.n_features).all() and (
            (self.roots >= 0) & (self.roots < count)
        ).all()
        if (
            not is_sound
            or not (
                (inner < self.left_children[inner]) & (self.left_children[inner] < count - 1)
            ).all()
        ):
            raise ValueError("a tree points to a node or a column that it does not have")
        if count and not len(self.roots):
            raise ValueError("the nodes belong to no tree")
        if (
            np.isnan(self.thresholds).any()
            or not np.isfinite(np.append(self.votes, self.intercept)).all()
        ):
            raise ValueError("a forest's numbers must be finite")

    def __len__(self) -> int:
        return len(self.roots)

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    @cached_property
    def scorecard(self) -> Scorecard | None:
        """The same scores as a step function for each column, unless some tree is deeper."""
        cuts = self.roots[self.features[self.roots] >= 0]
        if len(cuts) != np.count_nonzero(self.features >= 0):
            return None
        base = self.intercept + self.votes[self.roots[self.features[self.roots] < 0]].sum(axis=0)
        sides = self.votes[self.left_children[cuts]], self.votes[self.left_children[cuts] + 1]
        return fold_stumps(
            base, self.features[cuts], self.thresholds[cuts], self.missing_goes_right[cuts], *sides
        )

    def scores(self, X: Matrix) -> Floats:
        """Return a line of scores for each row. NaN is a missing value."""
        if self.scorecard:
            return self.scorecard.scores(X)
        height = 1 + _BATCH_CELLS // (1 + len(np.unique(self.features)))
        batches = (X[start : start + height] for start in range(0, X.shape[0], height))
        return np.vstack([sum(self.contributions(batch), self.intercept) for batch in batches])

    def contributions(self, X: Matrix) -> Iterator[Floats]:
        """Yield what each tree adds to the scores."""
        used, places = np.unique(self.features.clip(min=0), return_inverse=True)
        some: Any = X[:, used]
        columns, rows = (
            some if isinstance(some, np.ndarray) else some.toarray(),
            np.arange(X.shape[0]),
        )
        for root in self.roots:
            nodes = np.full(len(rows), root)
            while (inner := self.features[nodes] >= 0).any():
                values = columns[rows, places[nodes]]
                goes_right = np.where(
                    np.isnan(values),
                    self.missing_goes_right[nodes],
                    values > self.thresholds[nodes],
                )
                nodes = np.where(inner, self.left_children[nodes] + goes_right, nodes)
            yield self.votes[nodes]

    def greatest_lead(self) -> float:
        """Return the most by which the votes could put one class ahead of another."""
        leads = np.where(self.features < 0, score_ranges(self.votes), 0.0)
        return float(np.maximum.reduceat(leads, self.roots).sum()) if len(self) else 1.0

    def feature_importances(self) -> Floats:
        inner = self.features >= 0
        totals = np.bincount(self.features[inner], self.importances[inner], self.n_features)
        return totals / (totals.sum() or 1.0)
