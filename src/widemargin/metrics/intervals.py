"""95% confidence intervals."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats

Interval: TypeAlias = tuple[float, float]

Z = 1.959963984540054
"""The 97.5% quantile of the normal distribution."""


def wilson_interval(share: float, count: float) -> Interval:
    """Return Wilson's interval for a share of ``count`` trials.

    >>> [round(end, 4) for end in wilson_interval(0.9, 10)]
    [0.5958, 0.9821]
    """
    z2_n = Z * Z / count
    centre = share + z2_n / 2
    half_width = math.sqrt(z2_n * (share * (1 - share) + z2_n / 4))
    low = (centre - half_width) / (1 + z2_n)
    high = (centre + half_width) / (1 + z2_n)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def normal_interval(estimate: float, variance: float, most: float = math.inf) -> Interval:
    """Return the interval of an estimate that cannot be negative."""
    half_width = Z * math.sqrt(variance)
    return max(0.0, estimate - half_width), min(most, estimate + half_width)


def mean_and_interval(losses: Floats, weights: Floats | None = None) -> tuple[float, Interval]:
    """Return the mean loss, with Wilson's interval for 0-1 losses and otherwise the normal one."""
    mean = float(np.average(losses, weights=weights))
    count = len(losses) if weights is None else float(weights.sum() ** 2 / (weights @ weights))
    if ((losses == 0) | (losses == 1)).all():
        return mean, wilson_interval(mean, count)
    scale = float(losses.max())  # squares of squared errors could overflow
    variance = float(np.average(((losses - mean) / scale) ** 2, weights=weights))
    low, high = normal_interval(mean / scale, variance / max(count - 1, 1))
    return mean, (low * scale, high * scale)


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
