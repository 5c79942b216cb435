"""The compiled steps of a Gaussian-weighted mean, which both kernel smoothers use.

A row at the squared distance d² has the weight exp(−γ·d²), where γ = 1/(2·bandwidth²). The nearest
row's d² is subtracted first. That changes no ratio of weights, and keeps them from all underflowing
to zero for a distant query.
"""

import numpy as np

from widemargin.core.types import Floats
from widemargin.numerics.jit import inline, inline_sum
from widemargin.numerics.simd import exp_negative

MAX_EXPONENT_ERROR = 1e-10
"""Distances from dot products are used only if they leave γ·d² this accurate."""


def mean_terms(targets: Floats, sample_weight: Floats) -> Floats:
    """Return w and w·y as two rows: each training row's terms in the two sums of the mean."""
    return np.array([sample_weight, sample_weight * targets])


@inline_sum
def min_squared_distance(squared_distances: Floats, leave_out_matches: bool) -> float:
    """Return the minimum. With ``leave_out_matches``, zeros are first overwritten with ∞."""
    minimum = np.inf
    for j in range(len(squared_distances)):
        is_left_out = leave_out_matches and squared_distances[j] == 0
        squared_distances[j] = np.inf if is_left_out else squared_distances[j]
        minimum = min(minimum, squared_distances[j])
    return minimum


@inline
def fill_weights(squared_distances: Floats, minimum: float, gamma: float, weights: Floats) -> None:
    """Write exp(−γ·(d² − minimum)). Fused with `weighted_sums`, this would not be vectorised."""
    for j in range(len(squared_distances)):
        weights[j] = exp_negative(gamma * (squared_distances[j] - minimum))


@inline_sum
def weighted_sums(
    weights: Floats, sample_weight: Floats, weighted_targets: Floats
) -> tuple[float, float]:
    """Return the denominator and the numerator of the mean, from the rows of `mean_terms`."""
    denominator = numerator = 0.0
    for j in range(len(weights)):
        denominator += weights[j] * sample_weight[j]
        numerator += weights[j] * weighted_targets[j]
    return denominator, numerator
