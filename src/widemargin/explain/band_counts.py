"""What a model records of the training rows in each band of its scorecard."""

from typing import NamedTuple

import numpy as np

from widemargin.core.exceptions import ModelFileError
from widemargin.core.types import Floats, Integers


class BandCounts(NamedTuple):
    """Sums over the training rows, for each band. Those of separate blocks add up."""

    rows: Floats
    weights: Floats
    events: Floats
    """The weight of the rows that have the event, if the task has one."""
    progress: Floats
    """The sum of each row's weight times the fraction of its way to the next knot."""

    @property
    def event_rates(self) -> Floats:
        """NaN for an empty band."""
        return self.events / np.where(self.weights > 0, self.weights, np.nan)

    @property
    def point_weights(self) -> Floats:
        """The weight that each line's points have in the mean points of the training rows."""
        return self.weights - self.progress + np.roll(self.progress, 1)

    def reordered(self, terms: Integers) -> "BandCounts":
        """Return the counts for a listing of the bands whose terms are in another order."""
        if any(sums.shape != terms.shape for sums in self):
            raise ModelFileError("The model's counts of training rows do not match its bands.")
        order = terms.argsort(kind="stable").argsort()
        return BandCounts(*(sums[order] for sums in self))
