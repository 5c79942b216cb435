"""A linear model that stores the weights of only some of its features."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.linear.model import LinearModel


@dataclass(frozen=True, eq=False)
class CompactLinearModel:
    """A linear model whose weights are zero outside ``features``.

    >>> stored = LinearModel(np.array([[2.0]]), np.array([1.0]))
    >>> CompactLinearModel(stored, np.array([2]), 3).scores(np.array([[5.0, 5.0, 3.0]]))
    array([[7.]])
    """

    stored: LinearModel
    """Has a column for each of ``features``."""
    features: Integers
    """In increasing order."""
    n_features: int

    def __post_init__(self) -> None:
        if (
            self.features.shape != (self.stored.n_features,)
            or (np.diff(self.features, prepend=-1, append=self.n_features) <= 0).any()
        ):
            raise ValueError("a compact linear model needs one feature, in order, for each weight")

    @classmethod
    def of(cls, model: LinearModel) -> "CompactLinearModel":
        """Return a linear model without the features that it does not use."""
        features = model.used_features
        stored = LinearModel(model.coef[:, features], model.intercept)
        return cls(stored, features, model.n_features)

    @property
    def n_scores(self) -> int:
        return self.stored.n_scores

    @property
    def used_features(self) -> Integers:
        """The features that have a weight other than zero."""
        return self.features[self.stored.used_features]

    def scores(self, X: Matrix) -> Floats:
        """Return X·coefᵀ + intercept."""
        return self.stored.scores(X[:, self.features])
