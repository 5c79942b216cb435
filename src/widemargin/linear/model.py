"""The fitted linear model. It predicts with NumPy alone, so that scoring never loads Numba."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.numerics.dense_matmul import dense_matmul


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A weight vector and an intercept for each output.

    Two classes, or a regression target, have one output. More classes, or labels, have one each.

    >>> LinearModel(np.array([[0.5, 0.5]]), np.array([-2.0])).scores(np.array([[3.0, 3.0]]))
    array([[1.]])
    """

    coef: Floats
    """Of shape (n_scores, n_features)."""
    intercept: Floats
    """Of shape (n_scores,)."""

    def __post_init__(self) -> None:
        if self.coef.ndim != 2 or self.intercept.shape != self.coef.shape[:1]:
            raise ValueError("a linear model needs one intercept for each row of coefficients")
        if not (np.isfinite(self.coef).all() and np.isfinite(self.intercept).all()):
            raise ValueError("a linear model's coefficients must be finite")

    @classmethod
    def stack(cls, models: Sequence["LinearModel"]) -> Self:
        """Return a model with the outputs of all the given ones."""
        coef = np.vstack([model.coef for model in models])
        return cls(coef, np.concatenate([model.intercept for model in models]))

    @property
    def n_features(self) -> int:
        return int(self.coef.shape[1])

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    @property
    def used_features(self) -> Integers:
        """The features that have a weight other than zero."""
        return np.flatnonzero(self.coef.any(axis=0))

    def scores(self, X: Matrix) -> Floats:
        """Return X·coefᵀ + intercept. Features beyond those seen in training are ignored."""
        if X.shape[1] > self.n_features:
            X = X[:, : self.n_features]
        if isinstance(X, np.ndarray):
            scores = dense_matmul(X, self.coef.T)
        else:
            # One output at a time, since SciPy would first copy all of coef into column order.
            scores = np.empty((X.shape[0], self.n_scores))
            for k, coef in enumerate(self.coef):
                scores[:, k] = X @ coef
        scores += self.intercept
        return scores
