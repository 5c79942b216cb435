"""Compress the tails of a column, so that outliers cannot flatten the rest when it is scaled.

The bulk of the values keeps its distances. Beyond it, distances shrink by one factor, until the
longer tail is a quarter as wide as the bulk. Unlike clipping, this keeps the values in order.

The *tails* of some columns are an array of shape (3, n_columns): the lower and the upper end of the
bulk, and the factor, or slope, beyond them. A column with short tails has its range, and slope 1.
"""

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.column_stats import is_rounding_noise
from widemargin.preprocessing.ragged import run_starts, run_sums

# Tukey's fences: the share of values cut from each end, and the multiple of the remaining range at
# which outliers begin. The second pair catches a code such as 9999999 in up to a quarter of rows.
_FENCES = ((0.05, 1), (0.25, 20))
_MAX_TAIL_WIDTH = 0.25


def compress(
    values: Floats, low: float | Floats, high: float | Floats, slope: float | Floats
) -> Floats:
    """Return values with their distances below ``low`` and above ``high`` multiplied by a slope."""
    bulk = values.clip(low, high)
    compressed: Floats = bulk + slope * (values - bulk)
    return compressed


def fit_tails(values: Floats, lengths: Integers, counts: Integers | None = None) -> Floats:
    """Return the tails of columns whose sorted values are the runs of a ragged array.

    ``counts`` says how often each value occurs, by default once.

    >>> fit_tails(np.append(np.arange(101.0), [1100, 1, 2]), np.array([102, 2])).T.tolist()
    [[0.0, 100.0, 0.025], [1.0, 2.0, 1.0]]
    """
    starts = run_starts(lengths)
    if counts is None:
        counts = np.ones(len(values), np.int64)
    ranked = _RankedValues(values, starts, counts)
    medians = ranked.at(ranked.sizes // 2)
    lower, upper = _fences(ranked, medians)
    is_flat = np.isnan(lower)
    if is_flat.any():  # nearly all values are the same: the others set the scale
        is_other = ~is_rounding_noise(values, medians.repeat(lengths))
        fences = _fences(_RankedValues(values, starts, counts * is_other), medians)
        lower, upper = np.where(is_flat, fences, [lower, upper])

    minima = values[starts[:-1]]
    maxima = values[starts[1:] - 1]
    low = values[starts[:-1] + run_sums(values < lower.repeat(lengths), starts)]
    high = values[starts[1:] - 1 - run_sums(values > upper.repeat(lengths), starts)]
    with np.errstate(all="ignore"):
        slopes = _MAX_TAIL_WIDTH * (high - low) / np.maximum(low - minima, maxima - high)
    is_long = (slopes > 0) & (slopes < 1)
    return np.where(is_long, [low, high, slopes], [minima, maxima, np.ones(len(lengths))])


class _RankedValues:
    """The order statistics of columns, from their sorted values and how often each occurs."""

    def __init__(self, values: Floats, starts: Integers, counts: Integers) -> None:
        self._values = values
        self._n_before = run_starts(counts)
        self._offsets = self._n_before[starts[:-1]]
        self.sizes = np.diff(self._n_before[starts])

    def at(self, ranks: Integers) -> Floats:
        """Return each column's value of some rank, from 0, or NaN if the column is empty."""
        positions = self._n_before.searchsorted(self._offsets + ranks, "right") - 1
        return np.where(self.sizes > 0, self._values.take(positions, mode="clip"), np.nan)


def _fences(ranked: _RankedValues, medians: Floats) -> tuple[Floats, Floats]:
    """Return the tightest fences of each column, or NaN where its quantiles do not differ."""
    lower = np.full(len(medians), np.nan)
    upper = lower.copy()
    for share, multiple in _FENCES:
        n_cut = (share * ranked.sizes + 0.5).astype(np.int64)
        low = np.minimum(ranked.at(n_cut), medians)
        high = np.maximum(ranked.at(ranked.sizes - 1 - n_cut), medians)
        with np.errstate(over="ignore"):
            margin = np.where(is_rounding_noise(low, high), np.nan, multiple * (high - low))
            lower = np.fmax(lower, low - margin)
            upper = np.fmin(upper, high + margin)
    return lower, upper
