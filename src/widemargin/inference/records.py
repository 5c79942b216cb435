"""The record of how a model was made."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.core.certificates import Certificate
from widemargin.core.types import Integers
from widemargin.explain.band_counts import BandCounts
from widemargin.metrics.scores import Metrics


@dataclass(frozen=True)
class Trial:
    """One setting that cross-validation tried, and its loss on the rows held out."""

    parameters: dict[str, Any]
    loss: float

    def __str__(self) -> str:
        values = [
            f"{name} {value}" if isinstance(value, str) else f"{name} {value:.3g}"
            for name, value in self.parameters.items()
        ]
        return "  ".join([*values, f"held-out loss {self.loss:.4g}"])


@dataclass(frozen=True)
class RankedLearner:
    """One learner's result in a comparison on the same folds."""

    learner: str
    loss: float
    standard_error: float
    """That of the difference from the best learner's loss."""
    metrics: Metrics

    def is_close_to(self, best: "RankedLearner") -> bool:
        return self.loss - best.loss <= 2 * self.standard_error


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was tuned and fitted, and how good it is estimated to be."""

    learner: str
    rows: int
    parameters: dict[str, object]
    """Those that were set, and those that were tuned."""
    trials: tuple[Trial, ...]
    estimate: Metrics | None
    """From cross-validation on the training rows, if there was any."""
    certificate: Certificate | None
    """None for a learner that only keeps its rows, and so solves nothing."""
    history: tuple[dict[str, int | float | str], ...] = ()
    """Some steps of the final fit, without their times."""
    ranking: tuple[RankedLearner, ...] = ()
    """If learners were compared, the best first."""
    leaky_columns: tuple[str, ...] = ()
    """The columns that the check for target leakage flagged."""
    validation: str = ""
    """In words, how rows were held out for ``estimate``."""
    unlabelled: tuple[int, ...] = ()
    """The positions, from 0, of the source's rows that were left out, if the model keeps rows."""
    bands: BandCounts | None = field(default=None, repr=False, compare=False)
    """Those of the rows that `train` was given, if it made an additive model of a table."""
    text_means: tuple[float, ...] = field(default=(), repr=False)
    """With two classes, what each text adds to the mean score. Empty once `learn` has run."""

    @property
    def n_jobs(self) -> int | None:
        """The threads that the parameters allow, with which the model also predicts."""
        n_jobs = self.parameters.get("n_jobs")
        return int(n_jobs) if isinstance(n_jobs, int | np.integer) else None

    def row_numbers(self, rows: Integers) -> Integers:
        """Return the positions in the source, from 1, of some of the rows that were trained on.

        >>> record = TrainingRecord("knn", 3, {}, (), None, None, unlabelled=(0, 2, 3))
        >>> record.row_numbers(np.arange(3))
        array([2, 5, 6])
        """
        kept_before = np.array(self.unlabelled) - np.arange(len(self.unlabelled))
        return np.asarray(rows + 1 + kept_before.searchsorted(rows, "right"))
