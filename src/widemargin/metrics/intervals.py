"""Estimates with their 95% intervals."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats

Interval: TypeAlias = tuple[float, float]

Z = 1.959963984540054
"""The standard errors on each side."""


def wilson_interval(share: float, count: float) -> Interval:
    """Return Wilson's interval for a share of ``count`` trials.

    >>> [round(end, 4) for end in wilson_interval(0.9, 10)]
    [0.5958, 0.9821]
    """
    pull = Z * Z / count
    centre, reach = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def normal_interval(estimate: float, variance: float, most: float = math.inf) -> Interval:
    """Return the interval of an estimate that cannot be negative."""
    reach = Z * math.sqrt(variance)
    return max(0.0, estimate - reach), min(most, estimate + reach)


def mean_and_interval(losses: Floats, weights: Floats | None = None) -> tuple[float, Interval]:
    """Use Wilson's interval for losses of 0 and 1, and otherwise the normal one."""
    mean = float(np.average(losses, weights=weights))
    count = len(losses) if weights is None else float(weights.sum() ** 2 / (weights @ weights))
    if ((losses == 0) | (losses == 1)).all():
        return mean, wilson_interval(mean, count)
    size = float(losses.max())  # squares of squared errors could overflow
    spread = float(np.average(((losses - mean) / size) ** 2, weights=weights))
    low, high = normal_interval(mean / size, spread / max(count - 1, 1))
    return mean, (low * size, high * size)


def auc_and_variance(is_positive: NDArray[Any], scores: Floats) -> tuple[float, float]:
    """Return the area under the ROC curve, and DeLong's estimate of its variance.

    >>> auc_and_variance(np.array([False, False, True, True]), np.array([1.0, 3, 3, 4]))
    (0.875, 0.03125)
    """
    sides = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    placements = [
        (other.searchsorted(own, "left") + other.searchsorted(own, "right")) / (2 * len(other))
        for own, other in (sides, sides[::-1])
    ]
    variance = sum(side.var() / max(len(side) - 1, 1) for side in placements)
    return float(placements[0].mean()), float(variance)
