"""The fitted linear model."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Floats, Matrix

_BLOCK_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class LinearModel:
    """One plane for each score: a single one for two classes, else one for each class.

    >>> LinearModel(np.array([[0.5, 0.5]]), np.array([-2.0])).scores(np.array([[3.0, 3.0]]))
    array([[1.]])
    """

    weights: Floats
    intercepts: Floats

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or self.intercepts.shape != self.weights.shape[:1]:
            raise ValueError("a linear model needs one intercept for each line of weights")
        if not (np.isfinite(self.weights).all() and np.isfinite(self.intercepts).all()):
            raise ValueError("a linear model's weights must be finite")

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    @property
    def n_scores(self) -> int:
        return len(self.intercepts)

    def scores(self, X: Matrix) -> Floats:
        """Return a line of scores for each row. Columns that training never saw add nothing."""
        if X.shape[1] > self.width:
            X = X[:, : self.width]
        scores = np.empty((X.shape[0], self.n_scores))
        if isinstance(X, np.ndarray):
            # In blocks, since the product widens float32 rows to float64 in a copy.
            height = 1 + _BLOCK_CELLS // self.width
            for start in range(0, len(X), height):
                block = slice(start, start + height)
                np.matmul(X[block], self.weights.T, out=scores[block])
        else:
            # A product with all the planes at once would first copy them into column order.
            wide = X.astype(np.float64, copy=False)
            for k, plane in enumerate(self.weights):
                scores[:, k] = wide @ plane
        scores += self.intercepts
        return scores
