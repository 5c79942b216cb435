"""Probabilities from an SVM's decision values, as in LIBSVM.

Each pair of classes has a sigmoid (Platt, 1999), and the pairs' estimates are coupled by the second
method of Wu, Lin and Weng (2004). A decision value is positive for the first class of its pair.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from widemargin.core.types import Floats, Integers
from widemargin.svm.multiclass import pair_index

_MIN_PROBABILITY = 1e-7
_BATCH_VALUES = 2**20
_ABSENT_LOG_ODDS = 100.0  # against a class that had no weight

_MAX_NEWTON_STEPS = 100
_NEWTON_TOL = 1e-10  # the decrease in the mean log loss that a step still promises
_RIDGE = 1e-12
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
        return 1 + math.isqrt(2 * self.A.size)

    def probabilities(self, decisions: Floats) -> Floats:
        """Return each class's probability, given a column of decision values for each pair.

        >>> Sigmoids(np.full(3, -1.0), np.zeros(3)).probabilities(np.log([[2, 2, 1]]))
        array([[0.5 , 0.25, 0.25]])
        """
        first = expit(-(self.A * decisions + self.B)).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        if self.n_classes == 2:
            return np.hstack([first, 1 - first])
        n_batches = 1 + len(first) * self.n_classes**2 // _BATCH_VALUES
        return np.concatenate(
            [_couple(batch, self.n_classes) for batch in np.array_split(first, n_batches)]
        )


def _couple(first: Floats, n_classes: int) -> Floats:
    """Return the p that minimises Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)² = pᵀQp, subject to Σ pᵢ = 1.

    Q may be singular. Adding 1 to each entry mends that, and adds only a constant.
    """
    i, j = np.triu_indices(n_classes, 1)
    pairwise = np.zeros((len(first), n_classes, n_classes))
    pairwise[:, i, j] = first
    pairwise[:, j, i] = 1 - first
    Q = 1 - pairwise * pairwise.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    Q[:, diagonal, diagonal] += np.einsum("nji,nji->ni", pairwise, pairwise)
    p = np.linalg.solve(Q, np.ones((len(first), n_classes, 1)))[:, :, 0]
    p = p.clip(min=np.finfo(np.float64).eps)  # only rounding takes it lower
    return np.asarray(p / p.sum(axis=1, keepdims=True))


def fit_sigmoids(own_decisions: Floats, codes: Integers, sample_weight: Floats) -> Sigmoids:
    """Return the sigmoids that best fit decision values from `against_other_classes`."""
    n_classes = own_decisions.shape[1] + 1
    members = [np.flatnonzero((codes == k) & (sample_weight > 0)) for k in range(n_classes)]
    parameters = []
    for i, j in zip(*np.triu_indices(n_classes, 1), strict=True):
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


def _fit_sigmoid(decisions: Floats, weights: Floats, n_first: int) -> tuple[float, float]:
    """Return A and B by Newton's method. The first ``n_first`` rows are of the first class.

    Platt's targets keep A finite for separable rows. It is also kept negative, so that a higher
    decision value never gives a lower probability.
    """
    counts = np.array([n_first, len(decisions) - n_first])
    shares = np.add.reduceat(weights, [0, n_first]) / weights.sum()
    first_count, second_count = shares * len(decisions)
    targets = np.repeat([(first_count + 1) / (first_count + 2), 1 / (second_count + 2)], counts)
    weights = weights / weights.sum()
    mean, std = float(weights @ decisions), float(decisions.std()) or 1.0
    design = np.stack([(decisions - mean) / std, np.ones(len(decisions))])

    def loss(parameters: Floats) -> float:
        log_odds = parameters @ design
        return float(weights @ (np.logaddexp(0, log_odds) - targets * log_odds))

    prior = float(weights @ targets)
    parameters = constant = np.array([_MIN_SLOPE, math.log(prior / (1 - prior))])
    current = loss(parameters)
    for _ in range(_MAX_NEWTON_STEPS):
        fitted = expit(parameters @ design)
        gradient = design @ (weights * (fitted - targets))
        hessian = (design * (weights * fitted * (1 - fitted))) @ design.T + _RIDGE * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        while gradient @ step > _NEWTON_TOL and (trial := loss(parameters - step)) > current:
            step /= 2
        if gradient @ step <= _NEWTON_TOL:
            break
        parameters, current = parameters - step, trial
    slope, offset = parameters if parameters[0] > _MIN_SLOPE else constant
    return -slope / std, slope * mean / std - offset
