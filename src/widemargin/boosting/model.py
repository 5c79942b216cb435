"""The fitted model: an ensemble over the classes that had weight, among all the classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.boosting.voting import VotingEnsemble
from widemargin.core.labels import ABSENT_CLASS_SCORE, MAX_CLASSES, count_scores
from widemargin.core.types import Floats, Integers, Matrix


@dataclass(frozen=True, eq=False)
class BoostedModel:
    ensemble: Any
    """A `TreeEnsemble` or a `VotingEnsemble`."""
    present_classes: Integers
    n_classes: int
    is_real: bool

    def __post_init__(self) -> None:
        if (
            not isinstance(self.ensemble, TreeEnsemble | VotingEnsemble)
            or not 2 <= self.n_classes <= MAX_CLASSES
        ):
            raise ValueError("a boosted model needs an ensemble and its classes")
        is_subset = np.array_equal(
            self.present_classes, np.intersect1d(self.present_classes, range(self.n_classes))
        )
        if (
            not is_subset
            or self.present_classes.size < 2
            or self.ensemble.n_scores != count_scores(self.present_classes.size)
        ):
            raise ValueError("the ensemble does not match the classes")

    @property
    def n_features(self) -> int:
        return int(self.ensemble.n_features)

    @property
    def n_scores(self) -> int:
        return count_scores(self.n_classes)

    def scores(self, X: Matrix) -> Floats:
        """Return Σ α·G for two classes, and otherwise each class's total vote."""
        return self.spread(self.ensemble.scores(X))

    def spread(self, scores: Floats) -> Floats:
        """Give the ensemble's scores their places among all the classes."""
        if len(self.present_classes) == self.n_classes:
            return scores
        spread = np.full((len(scores), self.n_classes), ABSENT_CLASS_SCORE)
        spread[:, self.present_classes] = scores * [-1, 1] if scores.shape[1] == 1 else scores
        return spread
