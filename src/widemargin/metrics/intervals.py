"""95% confidence intervals, for rows that may have weights and may be correlated within groups."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers

Interval: TypeAlias = tuple[float, float]
Mask: TypeAlias = NDArray[np.bool_]

Z = 1.959963984540054
"""The 97.5% quantile of the normal distribution."""

_KOLMOGOROV = 1.3580986393225505  # the 95% quantile of that distribution
_MIN_ROWS_FOR_DELONG = 30


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """How some evaluated rows were sampled. Groups are independent, and their rows may not be."""

    weights: Floats
    groups: Integers | None = None
    """A code for each row. None if every row is its own group."""
    inflation: float = 1.0
    """The factor by which variances exceed those of a fixed model's metrics."""

    @classmethod
    def independent(cls, n_samples: int) -> Self:
        return cls(np.ones(n_samples))

    def __getitem__(self, rows: Mask | Integers) -> "SampleDesign":
        groups = None if self.groups is None else self.groups[rows]
        return SampleDesign(self.weights[rows], groups, self.inflation)

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size, if the rows of a group were independent."""
        return _kish(self.weights)

    @property
    def effective_groups(self) -> float:
        """Kish's effective sample size, if the rows of a group were all alike."""
        return _kish(self._by_group(self.weights))

    def mean(self, values: Floats | Integers | Mask) -> float:
        return float(self.weights @ values) / self.total

    def variance(self, influences: Floats) -> float:
        """Return the cluster-robust variance of an estimate whose error is their weighted mean."""
        sums = self._by_group(self.weights / self.total * influences)
        degrees = max(self.effective_groups - 1, 1)
        variance = float(sums @ sums) * (degrees + 1) / degrees
        if self.groups is not None:  # few groups need Student's quantile, of which this is a series
            variance *= (1 + (Z * Z + 1) / (4 * degrees) + 1.5 / degrees**2) ** 2
        return self.inflation * variance

    def effective_trials(self, is_hit: Mask) -> float:
        """Return how many independent trials would estimate a proportion as precisely."""
        proportion = self.mean(is_hit)
        if self.groups is None or is_hit.all() or not is_hit.any():
            return self.effective_groups / self.inflation
        variance = self.variance(is_hit.astype(np.float64) - proportion)
        trials = proportion * (1 - proportion) / variance if variance else math.inf
        return min(trials, self.effective_rows / self.inflation)

    def mean_and_interval(self, losses: Floats) -> tuple[float, Interval]:
        """Return the mean loss, with Wilson's interval for 0-1 losses and else the normal one."""
        mean = self.mean(losses)
        if ((losses == 0) | (losses == 1)).all():
            mean = min(mean, 1.0)
            return mean, wilson_interval(mean, self.effective_trials(losses == 1))
        scale = float(losses.max())  # squares of squared errors could overflow
        low, high = normal_interval(mean / scale, self.variance((losses - mean) / scale))
        return mean, (low * scale, high * scale)

    def _by_group(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self._codes, values).astype(float)

    @cached_property
    def _codes(self) -> Integers:
        assert self.groups is not None
        return np.unique(self.groups, return_inverse=True)[1]


def wilson_interval(proportion: float, n_trials: float) -> Interval:
    """Return Wilson's interval for a proportion.

    >>> [round(end, 4) for end in wilson_interval(0.9, 10)]
    [0.5958, 0.9821]
    """
    z2_n = Z * Z / n_trials
    centre = proportion + z2_n / 2
    half_width = math.sqrt(z2_n * (proportion * (1 - proportion) + z2_n / 4))
    low = (centre - half_width) / (1 + z2_n)
    high = (centre + half_width) / (1 + z2_n)
    return min(max(low, 0.0), proportion), max(min(high, 1.0), proportion)


def normal_interval(estimate: float, variance: float, upper_bound: float = math.inf) -> Interval:
    """Return the interval of an estimate that cannot be negative."""
    half_width = Z * math.sqrt(variance)
    return max(0.0, estimate - half_width), min(upper_bound, estimate + half_width)


def weights_by_score(
    is_positive: Mask, y_score: Floats, design: SampleDesign
) -> tuple[Integers, Floats, Floats]:
    """Return each row's rank among the distinct scores, and each class's weight at each rank."""
    levels = np.unique(y_score, return_inverse=True)[1]
    positives = np.bincount(levels, design.weights * is_positive).astype(np.float64)
    negatives = np.bincount(levels, design.weights * ~is_positive).astype(np.float64)
    return levels, positives, negatives


def auc_and_variance(
    is_positive: Mask, y_score: Floats, design: SampleDesign
) -> tuple[float, float]:
    """Return the ROC AUC, and DeLong's variance in Obuchowski's form for grouped rows.

    >>> is_positive = np.array([False, False, True, True])
    >>> auc_and_variance(is_positive, np.array([1.0, 3, 3, 4]), SampleDesign.independent(4))[0]
    0.875
    """
    levels, positives, negatives = weights_by_score(is_positive, y_score, design)
    negatives_below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    positives_above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    auc = min(float(positives @ negatives_below / positives.sum()), 1.0)
    influences = design.total * np.where(
        is_positive,
        (negatives_below[levels] - auc) / positives.sum(),
        (positives_above[levels] - auc) / negatives.sum(),
    )
    return auc, design.variance(influences)


def auc_interval(auc: float, variance: float, n_rarest: float) -> Interval:
    """Return the interval of an AUC, whose rarest class has ``n_rarest`` independent rows.

    DeLong's variance cannot be trusted if those are few, and is zero for a perfect ranking. The
    interval then also covers Wilson's, with as many trials as give the variance of a random
    ranking, 1/(12·n), or for a perfect one the largest possible variance.
    """
    if variance < 1e-24:
        return wilson_interval(auc, n_rarest)
    low, high = normal_interval(auc, variance, upper_bound=1.0)
    if n_rarest >= _MIN_ROWS_FOR_DELONG:
        return low, high
    wide_low, wide_high = wilson_interval(auc, 3 * n_rarest)
    return min(low, wide_low), max(high, wide_high)


def ks_and_interval(
    is_positive: Mask, y_score: Floats, design: SampleDesign
) -> tuple[float, Interval]:
    """Return the Kolmogorov–Smirnov distance between two classes' scores, and its interval.

    Its half-width is the critical value of the two-sample test. That bounds the error at every
    cut-off at once, so it allows for the choice of the best one, and is conservative.
    """
    _, positives, negatives = weights_by_score(is_positive, y_score, design)
    gaps = positives.cumsum() / positives.sum() - negatives.cumsum() / negatives.sum()
    distance = min(float(np.abs(gaps).max()), 1.0)
    inverse_size = sum(1 / design[rows].effective_groups for rows in (is_positive, ~is_positive))
    half_width = _KOLMOGOROV * math.sqrt(design.inflation * inverse_size)
    return distance, (max(distance - half_width, 0.0), min(distance + half_width, 1.0))


def _kish(weights: Floats) -> float:
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / (relative @ relative))
