"""The population stability index, which compares two samples' counts in the same bins."""

import numpy as np

from widemargin.core.types import Floats

MODERATE_SHIFT = 0.1
MAJOR_SHIFT = 0.25
"""The customary limits (Siddiqi, Credit Risk Scorecards, 2006)."""


def stability_index(expected: Floats, actual: Floats) -> Floats:
    """Return Σ (a − e)·ln(a/e) over the shares of the counts along the last axis.

    A bin that is empty on one side would make it infinite. That side is given half a count, or the
    other side's share if that is less, so that a rare bin which a small sample misses adds nothing.

    >>> stability_index(np.array([50.0, 50, 0]), np.array([75.0, 25, 0])).round(4).item()
    0.2747
    """
    e = _floored_shares(expected, actual)
    a = _floored_shares(actual, expected)
    ratios = np.divide(a, e, out=np.ones_like(a), where=e > 0)
    return np.asarray(((a - e) * np.log(ratios)).sum(axis=-1))


def chance_index(n_bins: int, n_expected: float, n_actual: float) -> float:
    """Return the mean index of two samples of one population (Yurdakul and Naranjo, 2020)."""
    return (n_bins - 1) * (1 / n_expected + 1 / n_actual)


def chance_limit(n_bins: int, n_expected: float, n_actual: float) -> float:
    """Return the index that two samples of one population exceed once in 100."""
    from scipy.special import chdtri  # the inverse of the chi-squared survival function

    return float(chdtri(n_bins - 1, 0.01)) * chance_index(2, n_expected, n_actual)


def shares(counts: Floats) -> Floats:
    """Return counts as fractions of their sum along the last axis."""
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True, dtype=np.float64))


def _floored_shares(counts: Floats, other: Floats) -> Floats:
    floors = np.minimum(0.5 / counts.sum(axis=-1, keepdims=True), shares(other))
    return np.where(counts > 0, shares(counts), floors)
