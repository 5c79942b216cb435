"""Probabilities from an SVM's decision values, as in LIBSVM.

Each pair of classes has a sigmoid (Platt, 1999), and the pairs' estimates are coupled by the second
method of Wu, Lin and Weng (2004). A decision value is positive for the first class of its pair.
"""

import math
import sys
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit
from widemargin.svm.multiclass import count_classes, pair_index

_MIN_PROBABILITY = 1e-7
_BATCH_VALUES = 2**20
_ABSENT_LOG_ODDS = 100.0  # against a class that had no weight

_MAX_NEWTON_STEPS = 100
_NEWTON_TOL = 1e-10  # the decrease in the mean log loss that a step still promises
_RIDGE = 1e-12
_MIN_STD = 1e-12  # decision values that vary less differ only by rounding
_MIN_SLOPE = 1e-6  # for each standard deviation of the decision values


@dataclass(frozen=True, eq=False)
class Sigmoids:
    """For each pair of classes, the first has probability 1 / (1 + exp(A·f + B))."""

    A: Floats
    B: Floats

    def __post_init__(self) -> None:
        is_paired = self.A.shape == self.B.shape == (math.comb(self.n_classes, 2),)
        if not (is_paired and np.isfinite(self.A).all() and np.isfinite(self.B).all()):
            raise ValueError("each pair of classes needs a finite A and B")

    @property
    def n_classes(self) -> int:
        return count_classes(self.A.size)

    def probabilities(self, decisions: Floats) -> Floats:
        """Return each class's probability, given a column of decision values for each pair.

        >>> Sigmoids(np.full(3, -1.0), np.zeros(3)).probabilities(np.log([[2, 2, 1]]))
        array([[0.5 , 0.25, 0.25]])
        """
        first = expit(-self.A * decisions - self.B)
        first = np.minimum(np.maximum(first, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
        if self.n_classes == 2:
            return np.hstack([first, 1 - first])
        size = 1 + _BATCH_VALUES // self.n_classes**2
        batches = (first[start : start + size] for start in range(0, len(first), size))
        return np.concatenate([_couple(batch, self.n_classes) for batch in batches])


def _couple(first: Floats, n_classes: int) -> Floats:
    """Return the p that minimises Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)² = pᵀQp, subject to Σ pᵢ = 1.

    Q may be singular. Adding 1 to each entry mends that, and adds only a constant.
    """
    Q = np.ones((len(first), n_classes, n_classes))
    _add_pairs(np.ascontiguousarray(first), Q)
    p = np.linalg.solve(Q, np.ones((len(first), n_classes, 1)))[:, :, 0]
    p = np.maximum(p, sys.float_info.epsilon)  # only rounding takes it lower
    return np.asarray(p / p.sum(axis=1, keepdims=True))


@jit
def _add_pairs(first: Floats, Q: Floats) -> None:
    """Add each pair's term to each row's Q, given rᵢⱼ for i < j."""
    n_classes = Q.shape[1]
    for row in range(len(first)):
        pair = 0
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                r = first[row, pair]
                Q[row, i, i] += (1 - r) * (1 - r)
                Q[row, j, j] += r * r
                Q[row, i, j] -= r * (1 - r)
                Q[row, j, i] -= r * (1 - r)
                pair += 1


def fit_sigmoids(own_decisions: Floats, codes: Integers, sample_weight: Floats) -> Sigmoids:
    """Return the sigmoids that best fit decision values from `against_other_classes`."""
    n_classes = own_decisions.shape[1] + 1
    members = [np.flatnonzero((codes == k) & (sample_weight > 0)) for k in range(n_classes)]
    parameters = []
    for i, j in combinations(range(n_classes), 2):
        first, second = members[i], members[j]
        if len(first) and len(second):
            decisions = np.concatenate([own_decisions[first, j - 1], own_decisions[second, i]])
            weights = sample_weight[np.concatenate([first, second])]
            parameters.append(_fit_sigmoid(decisions, weights, len(first)))
        else:
            parameters.append((0.0, -_ABSENT_LOG_ODDS if len(first) else _ABSENT_LOG_ODDS))
    return Sigmoids(*np.array(parameters).T.copy())


def against_other_classes(decisions: Floats, codes: Integers, n_classes: int) -> Floats:
    """Return each row's decision values in the pairs that its own class is in."""
    own = codes[:, None]
    others = np.arange(n_classes - 1) + (np.arange(n_classes - 1) >= own)
    first, second = np.minimum(own, others), np.maximum(own, others)
    return np.take_along_axis(decisions, pair_index(first, second, n_classes), axis=1)


@jit
def _fit_sigmoid(decisions: Floats, weights: Floats, n_first: int) -> tuple[float, float]:
    """Return A and B by Newton's method. The first ``n_first`` rows are of the first class.

    Platt's targets keep A finite for separable rows. It is also kept negative, so that a higher
    decision value never gives a lower probability. Both arrays are rescaled in place.
    """
    mean, std = _standardise(decisions, weights)
    share = 0.0
    for i in range(n_first):
        share += weights[i]
    first_count = share * len(weights)
    targets = (first_count + 1) / (first_count + 2), 1 / (len(weights) - first_count + 2)
    prior = share * targets[0] + (1 - share) * targets[1]
    prior_log_odds = math.log(prior / (1 - prior))

    slope, offset = _MIN_SLOPE, prior_log_odds
    best_loss = math.inf
    slope_step = offset_step = decrement = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        trial = slope - slope_step, offset - offset_step
        loss, newton = _loss_and_step(decisions, weights, n_first, targets, *trial)
        if loss < best_loss:
            best_loss = loss
            slope, offset = trial
            slope_step, offset_step, decrement = newton
        else:
            slope_step, offset_step, decrement = slope_step / 2, offset_step / 2, decrement / 2
        if decrement <= _NEWTON_TOL:
            break
    if slope < _MIN_SLOPE:
        slope, offset = _MIN_SLOPE, prior_log_odds
    return -slope / std, slope * mean / std - offset


@inline
def _standardise(values: Floats, weights: Floats) -> tuple[float, float]:
    """Scale the weights to a sum of 1, and standardise the values. Return their mean and scale."""
    total = mean = variance = 0.0
    for i in range(len(values)):
        total += weights[i]
    for i in range(len(values)):
        weights[i] /= total
        mean += weights[i] * values[i]
    for i in range(len(values)):
        variance += weights[i] * (values[i] - mean) ** 2
    std = math.sqrt(variance) if variance > _MIN_STD**2 else 1.0
    for i in range(len(values)):
        values[i] = (values[i] - mean) / std
    return mean, std


@inline
def _loss_and_step(
    x: Floats,
    weights: Floats,
    n_first: int,
    targets: tuple[float, float],
    slope: float,
    offset: float,
) -> tuple[float, tuple[float, float, float]]:
    """Return the mean log loss, and Newton's step in the slope and offset with its decrement."""
    loss = g_slope = g_offset = h_cross = 0.0
    h_slope = h_offset = _RIDGE
    for i in range(len(x)):
        target = targets[0] if i < n_first else targets[1]
        log_odds = slope * x[i] + offset
        odds = math.exp(-abs(log_odds))
        fitted = (1.0 if log_odds > 0 else odds) / (1 + odds)
        loss += weights[i] * (max(log_odds, 0.0) + math.log1p(odds) - target * log_odds)
        error = weights[i] * (fitted - target)
        curvature = weights[i] * fitted * (1 - fitted)
        g_slope += error * x[i]
        g_offset += error
        h_slope += curvature * x[i] * x[i]
        h_cross += curvature * x[i]
        h_offset += curvature
    determinant = h_slope * h_offset - h_cross * h_cross
    slope_step = (h_offset * g_slope - h_cross * g_offset) / determinant
    offset_step = (h_slope * g_offset - h_cross * g_slope) / determinant
    return loss, (slope_step, offset_step, g_slope * slope_step + g_offset * offset_step)
