"""How well a stream's rows were predicted, each before it was learnt."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats


@dataclass(frozen=True)
class ProgressiveScore:
    """The labelled rows of one run, each of which was predicted before it was learnt."""

    rows: int = 0
    mistakes: int = 0
    total_weight: float = 0.0
    total_loss: float = 0.0
    """The weighted sum of the mistakes, or of the squared errors."""
    is_regression: bool = False

    @property
    def accuracy(self) -> float:
        """The share of the rows' weight that was predicted rightly. NaN in a regression."""
        return math.nan if self.is_regression else 1 - self.error

    @property
    def rmse(self) -> float:
        """The root of the weighted mean squared error. NaN for classes."""
        return self.error if self.is_regression else math.nan

    @property
    def error(self) -> float:
        """The weighted share of mistakes, or the root mean squared error."""
        return self.error_since(ProgressiveScore())

    def error_since(self, earlier: "ProgressiveScore") -> float:
        """Return the `error` of the rows after an earlier score."""
        weight = self.total_weight - earlier.total_weight
        mean = (self.total_loss - earlier.total_loss) / weight if weight else 0.0
        return math.sqrt(mean) if self.is_regression else mean

    def including(self, losses: NDArray[np.bool_] | Floats, weights: Floats) -> "ProgressiveScore":
        """Return the score after some more rows, given their mistakes or squared errors."""
        return ProgressiveScore(
            self.rows + len(losses),
            self.mistakes + (0 if self.is_regression else int(losses.sum())),
            self.total_weight + float(weights.sum()),
            self.total_loss + float((weights * losses).sum()),
            self.is_regression,
        )
