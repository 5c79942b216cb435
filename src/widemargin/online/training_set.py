"""The rows, targets and sample weights from which an online learner trains."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.rows import Rows

_MAX_TRIAL_SAMPLES = 1000

MIN_TRIAL_SAMPLES = 20
"""With fewer rows than this, a comparison of learning rates would be mostly noise."""


class Targets(NamedTuple):
    """The target and the sample weight of each row, for one output."""

    y: Floats
    """±1 in classification."""
    sample_weight: Floats
    """Rows of weight zero are skipped."""

    def mean(self) -> float:
        """Return the weighted mean of y."""
        return float((self.y * self.sample_weight).sum() / self.sample_weight.sum())

    def take(self, indices: Integers) -> "Targets":
        """Return the targets of the given rows."""
        return Targets(self.y[indices], self.sample_weight[indices])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows with their targets for one or more outputs."""

    rows: Rows
    y_for_output: Callable[[int], Floats]
    """Computes an output's targets on demand, since those of all outputs may not fit in memory."""
    n_outputs: int
    sample_weight: Floats

    def targets(self, output: int) -> Targets:
        return Targets(self.y_for_output(output), self.sample_weight)

    def trial_indices(self, seed: int) -> Integers:
        """Return a random sample of the rows of positive weight, on which to try learning rates."""
        candidates = np.flatnonzero(self.sample_weight > 0)
        size = min(len(candidates), _MAX_TRIAL_SAMPLES)
        return np.random.default_rng(seed).choice(candidates, size, replace=False)
