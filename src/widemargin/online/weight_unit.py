"""The unit of a stream's row weights, so that weights in the thousands do not overshoot."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.types import Floats

_N_ROWS = 1000


@dataclass(frozen=True)
class WeightUnit:
    """The mean of a stream's first 1,000 weights, or until then of those so far."""

    total: float = 0.0
    count: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.count <= _N_ROWS and (self.total > 0 if self.count else self.total == 0)):
            raise ValueError("the unit of the row weights is out of range")

    def divide(self, weights: Floats) -> tuple[Floats, "WeightUnit"]:
        """Return the next positive weights in this unit, and the unit after them.

        >>> WeightUnit().divide(np.array([100.0, 300.0]))
        (array([1. , 1.5]), WeightUnit(total=400.0, count=2))
        """
        totals = np.append(self.total, weights[: _N_ROWS - self.count]).cumsum()
        n_added = np.arange(1, len(weights) + 1).clip(max=len(totals) - 1)
        means = totals[n_added] / (self.count + n_added)
        return weights / means, WeightUnit(float(totals[-1]), self.count + len(totals) - 1)
