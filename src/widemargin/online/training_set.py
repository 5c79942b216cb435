"""The rows, targets and sample weights from which an online learner trains."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.rows import Rows
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.validation import take_rows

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

    def radius(self, fit_intercept: bool) -> float:
        """Return R, the largest norm of a row of positive weight, with any constant 1 appended."""
        return math.sqrt(self._max_squared_norm + fit_intercept)

    @cached_property
    def _max_squared_norm(self) -> float:
        return float(self.rows.squared_norms[self.sample_weight > 0].max())

    def trial_sample(self, seed: int) -> tuple["TrainingSet", Integers]:
        """Return a set, and a random sample of its rows of positive weight, for trying rates.

        It is this set, unless clearing the weights for a trial would take longer than the trial.
        Then it is a copy of the sample, without the sparse columns that the sample does not use.
        """
        rows = self.rows
        indices = np.flatnonzero(self.sample_weight > 0)
        if len(indices) > _MAX_TRIAL_SAMPLES:
            indices = np.random.default_rng(seed).choice(indices, _MAX_TRIAL_SAMPLES, replace=False)
        else:  # making NumPy's generator takes as long as several trials
            shuffle(indices, seed)
        size = len(indices)
        if rows.n_features * rows.n_samples <= size * rows.values.size:
            return self, indices
        sample = TrainingSet(
            take_rows(rows, indices),
            lambda output: self.y_for_output(output)[indices],
            self.n_outputs,
            self.sample_weight[indices],
        )
        return sample, np.arange(size)
