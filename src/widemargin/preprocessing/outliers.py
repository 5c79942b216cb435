"""Compress the tails of a column, so that outliers cannot flatten the rest when it is scaled.

The bulk of the values keeps its distances. Beyond it, distances shrink by one factor, until the
longer tail is a quarter as wide as the bulk. Unlike clipping, this keeps the values in order.
"""

from typing import NamedTuple

from widemargin.core.types import Floats
from widemargin.preprocessing.column_stats import is_rounding_noise

# Tukey's fences: the share of values cut from each end, and the multiple of the remaining range at
# which outliers begin. The second pair catches a code such as 9999999 in up to a quarter of rows.
_FENCES = ((0.05, 1), (0.25, 20))
_MAX_TAIL_WIDTH = 0.25


class Tails(NamedTuple):
    """The ends of the bulk, and the factor on distances beyond them."""

    low: float
    high: float
    slope: float


def compress(
    values: Floats, low: float | Floats, high: float | Floats, slope: float | Floats
) -> Floats:
    """Return values with their distances below ``low`` and above ``high`` multiplied by a slope."""
    bulk = values.clip(low, high)
    compressed: Floats = bulk + slope * (values - bulk)
    return compressed


def fit_tails(sorted_values: Floats) -> Tails | None:
    """Return the compression for a column, or None if its tails are short enough as they are.

    >>> import numpy as np
    >>> fit_tails(np.append(np.arange(101.0), 1100))
    Tails(low=0.0, high=100.0, slope=0.025)
    """
    median = sorted_values[len(sorted_values) // 2]
    fences = _fences(sorted_values, median)
    if not fences:  # nearly all values are the same, so the others set the scale
        others = sorted_values[~is_rounding_noise(sorted_values, median)]
        fences = _fences(others, median) if len(others) else []
    if not fences:
        return None
    lower, upper = zip(*fences, strict=True)
    bulk = sorted_values[(sorted_values >= max(lower)) & (sorted_values <= min(upper))]
    low = float(bulk[0])
    high = float(bulk[-1])
    tail = float(max(low - sorted_values[0], sorted_values[-1] - high))
    allowed = _MAX_TAIL_WIDTH * (high - low)
    return Tails(low, high, allowed / tail) if tail > allowed and allowed / tail > 0 else None


def _fences(sorted_values: Floats, median: float) -> list[tuple[float, float]]:
    fences = []
    for share, multiple in _FENCES:
        n_cut = int(share * len(sorted_values) + 0.5)
        low = float(min(sorted_values[n_cut], median))
        high = float(max(sorted_values[-1 - n_cut], median))
        if not is_rounding_noise(low, high):
            fences.append((low - multiple * (high - low), high + multiple * (high - low)))
    return fences
