"""The fitted linear model."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.types import Floats, Matrix

_BLOCK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class LinearModel:
    """One plane for each score: a single one for two classes, else one for each class.

    >>> LinearModel(np.array([[0.5, 0.5]]), np.array([-2.0])).scores(np.array([[3.0, 3.0]]))
    array([[1.]])
    """

    coef: Floats
    intercept: Floats

    def __post_init__(self) -> None:
        if self.coef.ndim != 2 or self.intercept.shape != self.coef.shape[:1]:
            raise ValueError("a linear model needs one intercept for each line of weights")
        if not (np.isfinite(self.coef).all() and np.isfinite(self.intercept).all()):
            raise ValueError("a linear model's weights must be finite")

    @property
    def n_features(self) -> int:
        return int(self.coef.shape[1])

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    def scores(self, X: Matrix) -> Floats:
        """Return a line of scores for each row. Columns that training never saw add nothing."""
        if X.shape[1] > self.n_features:
            X = X[:, : self.n_features]
        scores = np.empty((X.shape[0], self.n_scores))
        if isinstance(X, np.ndarray):
            # In blocks, since the product widens float32 rows to float64 in a copy.
            height = 1 + _BLOCK_CELLS // self.n_features
            for start in range(0, len(X), height):
                block = slice(start, start + height)
                np.matmul(X[block], self.coef.T, out=scores[block])
        else:
            # A product with all the planes at once would first copy them into column order.
            wide = X.astype(np.float64, copy=False)
            for k, plane in enumerate(self.coef):
                scores[:, k] = wide @ plane
        scores += self.intercept
        return scores
