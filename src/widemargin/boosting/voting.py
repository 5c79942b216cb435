"""A fitted vote of any classifiers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.labels import count_scores, decide, score_ranges
from widemargin.core.model import Model
from widemargin.core.types import Floats, Matrix


@dataclass(frozen=True, eq=False)
class VotingEnsemble:
    n_features: int
    intercept: Floats
    estimators: tuple[Model, ...]
    votes: Floats
    """For each member, and each class that it may choose, what that adds to each score."""

    def __post_init__(self) -> None:
        shape = self.votes.shape
        if len(shape) != 3 or shape[::2] != (len(self.estimators), *self.intercept.shape):
            raise ValueError("a committee needs votes for each member")
        if any(
            (m.n_features, m.n_scores) != (self.n_features, count_scores(shape[1]))
            for m in self.estimators
        ):
            raise ValueError("a committee's members must agree on the columns and the classes")

    def __len__(self) -> int:
        return len(self.estimators)

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    def scores(self, X: Matrix) -> Floats:
        return sum(self.contributions(X), np.tile(self.intercept, (X.shape[0], 1)))

    def contributions(self, X: Matrix) -> Iterator[Floats]:
        """Yield what each member adds to the scores."""
        for member, votes in zip(self.estimators, self.votes, strict=True):
            yield votes[decide(member.scores(X))]

    def greatest_lead(self) -> float:
        """Return the most by which the votes could put one class ahead of another."""
        return float(score_ranges(self.votes[:, 0]).sum()) or 1.0


@dataclass(frozen=True, eq=False)
class ExternalClassifier:
    """Another library's classifier of codes, as a model."""

    estimator: Any
    n_features: int
    count: int

    @property
    def n_scores(self) -> int:
        return count_scores(self.count)

    def scores(self, X: Matrix) -> Floats:
        chosen = np.asarray(self.estimator.predict(X))[:, None] == np.arange(self.count)
        return np.where(chosen, 1.0, -1.0)[:, -self.n_scores :]
