"""A fitted weighted vote of arbitrary classifiers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from widemargin.core.labels import count_scores, decide, score_ranges
from widemargin.core.model import Model
from widemargin.core.types import Floats, Matrix


@dataclass(frozen=True, eq=False)
class VotingEnsemble:
    """An intercept plus, for each estimator, the votes of the class that it predicts."""

    n_features: int
    intercept: Floats
    estimators: tuple[Model, ...]
    votes: Floats
    """What each prediction adds to each score, of shape (n_estimators, n_classes, n_scores)."""

    def __post_init__(self) -> None:
        shape = self.votes.shape
        if len(shape) != 3 or (shape[0], shape[2]) != (len(self), *self.intercept.shape):
            raise ValueError("a voting ensemble needs votes for each estimator")
        expected = (self.n_features, count_scores(shape[1]))
        if any((model.n_features, model.n_scores) != expected for model in self.estimators):
            raise ValueError("an ensemble's estimators must agree on the features and the classes")

    def __len__(self) -> int:
        return len(self.estimators)

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    def scores(self, X: Matrix) -> Floats:
        """Return the scores of each row."""
        return sum(self.contributions(X), np.tile(self.intercept, (X.shape[0], 1)))

    def contributions(self, X: Matrix) -> Iterator[Floats]:
        """Yield what each estimator adds to the scores of each row."""
        for estimator, votes in zip(self.estimators, self.votes, strict=True):
            yield votes[decide(estimator.scores(X))]

    def max_margin(self) -> float:
        """Return the most by which the votes could put one class ahead, to normalise margins."""
        return float(score_ranges(self.votes[:, 0]).sum()) or 1.0


class SupportsPredict(Protocol):
    """A fitted classifier with scikit-learn's interface."""

    def predict(self, X: Matrix) -> ArrayLike: ...


@dataclass(frozen=True, eq=False)
class ExternalClassifier:
    """Adapts another library's classifier, fitted to class codes, to the `Model` protocol."""

    estimator: SupportsPredict
    n_features: int
    n_classes: int

    @property
    def n_scores(self) -> int:
        return count_scores(self.n_classes)

    def scores(self, X: Matrix) -> Floats:
        """Return +1 for the predicted class and −1 for the others."""
        is_predicted = np.asarray(self.estimator.predict(X))[:, None] == np.arange(self.n_classes)
        return np.where(is_predicted, 1.0, -1.0)[:, -self.n_scores :]
