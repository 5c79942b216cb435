"""A new intercept for a mistake-driven learner's averaged weights, on rows far from the origin.

There each update moves all the scores together, by far more than they differ. The weights swing
between useful ones and ones that give every row the same class. Their average has a good direction,
but its scores are all off by a part of that swing.
"""

import numpy as np

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import jit
from widemargin.numerics.rows import Rows, add_scaled, dot
from widemargin.online.training_set import Targets, TrainingSet

_N_SAMPLED_ROWS = 64
_FAR = 0.9  # the share of the rows' mean squared norm that is due to their mean


def is_far_from_origin(data: TrainingSet) -> bool:
    """Return whether the rows' mean is much longer than their distances from it."""
    used = np.flatnonzero(data.sample_weight > 0)
    sample = used[:: 1 + len(used) // _N_SAMPLED_ROWS].copy()
    return _share_of_mean(data.rows, sample, np.zeros(data.rows.n_features)) > _FAR


def best_threshold(scores: Floats, targets: Targets, *, is_only_output: bool) -> float:
    """Return the score above which a row should count as positive.

    For a single output, it has the least weighted error. Among several, that might be above all the
    scores, which would leave them incomparable. So it makes the two kinds of error equal instead,
    as the updates do in the long run.
    """
    order = np.flatnonzero(targets.sample_weight > 0)
    order = order[scores[order].argsort()]
    scores, weights, is_positive = scores[order], targets.sample_weight[order], targets.y[order] > 0
    # Threshold k has k rows below it. None can lie between equal scores.
    spread = np.ptp(scores) / len(scores) or 1.0
    bounds = np.r_[scores[0] - spread, scores, scores[-1] + spread]
    missed = np.r_[0.0, (weights * is_positive).cumsum()]
    rejected = np.r_[0.0, (weights * ~is_positive).cumsum()]
    false_alarms = rejected[-1] - rejected
    costs = missed + false_alarms if is_only_output else np.abs(missed - false_alarms)
    costs[1:-1][scores[1:] == scores[:-1]] = np.inf
    k = costs.argmin()
    return float(bounds[k] + bounds[k + 1]) / 2


@jit
def _share_of_mean(rows: Rows, sample: Integers, total: Floats) -> float:
    """Return the sample's ‖mean‖² over its mean squared norm. ``total`` must start at zero."""
    squared_norms = 0.0
    for i in sample:
        add_scaled(rows, i, 1.0, total)
        squared_norms += rows.squared_norms[i]
    squared_total = 0.0
    for i in sample:
        squared_total += dot(rows, i, total)
    return squared_total / (len(sample) * squared_norms) if squared_norms else 0.0
