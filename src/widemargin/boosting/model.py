"""The fitted AdaBoost model."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from widemargin.boosting.tree_ensemble import TreeEnsemble
from widemargin.boosting.voting import VotingEnsemble
from widemargin.core.labels import ABSENT_CLASS_SCORE, MAX_CLASSES, count_scores
from widemargin.core.types import Floats, Integers, Matrix

Ensemble: TypeAlias = TreeEnsemble | VotingEnsemble


@dataclass(frozen=True, eq=False)
class BoostedModel:
    """An ensemble over the classes that had weight in training, scored among all the classes."""

    ensemble: Ensemble
    present_classes: Integers
    """The codes of the classes that had weight, in ascending order."""
    n_classes: int
    is_real: bool
    """True for AdaBoost.MH, and False for SAMME."""

    def __post_init__(self) -> None:
        if not isinstance(self.ensemble, Ensemble) or not 2 <= self.n_classes <= MAX_CLASSES:
            raise ValueError("a boosted model needs an ensemble and its classes")
        present = self.present_classes
        is_subset = np.array_equal(present, np.intersect1d(present, range(self.n_classes)))
        if (
            not is_subset
            or present.size < 2
            or self.ensemble.n_scores != count_scores(present.size)
        ):
            raise ValueError("the ensemble does not match the classes")

    @property
    def n_features(self) -> int:
        return int(self.ensemble.n_features)

    @property
    def n_scores(self) -> int:
        return count_scores(self.n_classes)

    def scores(self, X: Matrix) -> Floats:
        """Return Σ αₜ·hₜ(x) for two classes, and otherwise each class's total vote."""
        return self.with_absent_classes(self.ensemble.scores(X))

    def with_absent_classes(self, scores: Floats) -> Floats:
        """Return the ensemble's scores with a column added for each class that had no weight."""
        if len(self.present_classes) == self.n_classes:
            return scores
        padded = np.full((len(scores), self.n_classes), ABSENT_CLASS_SCORE)
        padded[:, self.present_classes] = scores * [-1, 1] if scores.shape[1] == 1 else scores
        return padded
