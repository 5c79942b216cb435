"""Accuracy against coverage: what is gained by leaving the least sure rows without a prediction."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.types import Floats
from widemargin.metrics.intervals import Interval, Mask, SampleDesign

_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)


@dataclass(frozen=True)
class CoverageLevel:
    """The rows whose predicted label has at least some probability."""

    min_probability: float
    rows: int
    coverage: float
    """Their share of all the rows, by weight."""
    accuracy: float
    accuracy_interval: Interval


def coverage_levels(
    confidences: Floats, is_right: Mask, design: SampleDesign
) -> tuple[CoverageLevel, ...]:
    """Return a level for each round threshold that keeps some rows, but fewer than the one before.

    >>> confidences, is_right = np.array([0.55, 0.9, 0.9, 0.96]), np.array([0, 1, 0, 1]) > 0
    >>> levels = coverage_levels(confidences, is_right, SampleDesign.independent(4))
    >>> [(level.min_probability, level.coverage, round(level.accuracy, 2)) for level in levels]
    [(0.0, 1.0, 0.5), (0.6, 0.75, 0.67), (0.95, 0.25, 1.0)]
    """
    levels: list[CoverageLevel] = []
    for threshold in _THRESHOLDS:
        rows = np.flatnonzero(confidences >= threshold)
        if not len(rows) or (levels and len(rows) == levels[-1].rows):
            continue
        kept = design[rows]
        accuracy = kept.mean_and_interval(is_right[rows].astype(np.float64))
        levels.append(CoverageLevel(threshold, len(rows), kept.total / design.total, *accuracy))
    return tuple(levels)
