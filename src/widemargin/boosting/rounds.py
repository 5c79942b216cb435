"""The rounds of AdaBoost, as stagewise descent on the exponential loss.

SAMME (Zhu, Zou, Rosset and Hastie, 2009). A weak hypothesis with weighted error e among K classes
gets the estimator weight learning_rate·(ln((1 − e)/e) + ln(K − 1)), and the weights of the rows
that it misclassifies are multiplied by the exponential of that. With two classes this is Freund and
Schapire's AdaBoost, and the estimator weight is 2α.

AdaBoost.MH with real-valued predictions (Schapire and Singer, 1999). Each pair of a row and a class
has a weight, and each leaf gives each class the vote ½·ln(W₊/W₋). With two classes this is Real
AdaBoost.

In both, the weights are a function of the training scores, from which a warm start recovers them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from widemargin.boosting.trees import Node
from widemargin.boosting.weak_learners import WeakHypothesis, WeakLearner
from widemargin.boosting.weights import initial_distribution, reweight
from widemargin.core.certificates import StopReason
from widemargin.core.labels import Classes
from widemargin.core.model import Model
from widemargin.core.types import Floats, Integers

_NEGLIGIBLE = 1e-12
_MAX_REAL_VOTE = 100
_MAX_EXPONENT = 700  # exp overflows just above 709


@dataclass(frozen=True)
class Round:
    """The result of one round of boosting."""

    model: list[Node] | Model
    """The nodes of a built-in tree, or a fitted classifier."""
    votes: Floats
    """What each leaf adds to each score. Empty if the round is discarded."""
    estimator_weight: float
    error: float
    """The weighted error."""
    normaliser: float
    """Z, the factor by which the round multiplies the exponential loss."""
    is_real: bool = False
    stop_reason: StopReason | None = None
    """Set if no further round can help."""

    @property
    def is_discarded(self) -> bool:
        return not len(self.votes)


def boost(
    learner: WeakLearner,
    scores: Floats,
    classes: Classes,
    sample_weight: Floats,
    learning_rate: float,
    is_real: bool,
) -> Iterator[Round]:
    """Yield rounds without end, going on from the given training scores.

    The caller must stop at the first round that has a ``stop_reason``.
    """
    weights = initial_distribution(scores, classes, sample_weight, is_real)
    class_sums = np.append(
        classes.total_weights(weights.true_class), weights.other_classes.sum(axis=0)
    )
    max_growth = 1.0
    # Sample weights count as repeats, unless their mean is below 1.
    effective_n_samples = sample_weight.sum() / min(sample_weight.mean(), 1)
    smoothing = 0.5 / (effective_n_samples * max(weights.other_classes.shape[1], 1))
    margin_bound = 2 * float(np.abs(scores).max())
    while True:
        hypothesis = learner.fit(weights, class_sums, max_growth)
        if is_real:
            round_, factors = _real_round(hypothesis, learning_rate, smoothing)
        else:
            round_, factors = _samme_round(hypothesis, classes.codes, learning_rate, margin_bound)
        yield round_
        margin_bound += 2 * round_.estimator_weight
        max_growth = float(factors.max())
        class_sums = np.zeros_like(class_sums)
        reweight(weights, hypothesis.leaves, factors, class_sums)


def _samme_round(
    hypothesis: WeakHypothesis, y: Integers, learning_rate: float, margin_bound: float
) -> tuple[Round, Floats]:
    """Return the round, and each leaf's factors for `reweight`.

    ``margin_bound`` is at least the lead that earlier rounds give any class over another.
    """
    model, leaf_sums, leaves, leaf_classes = hypothesis
    n_classes = leaf_sums.shape[1]
    if leaf_classes is None:
        leaf_classes = leaf_sums.argmax(axis=1)
    is_correct = leaf_classes[:, None] == np.arange(n_classes)
    error = float(leaf_sums[~is_correct].sum() / leaf_sums.sum())
    if error >= 1 - 1 / n_classes - _NEGLIGIBLE:
        return _discarded_round(hypothesis, error, "useless_learner")

    stop_reason: StopReason | None = None
    if error > _NEGLIGIBLE:
        weight = learning_rate * math.log((n_classes - 1) * (1 - error) / error)
    elif (leaf_classes[leaves] == y).all():
        weight = 2 * margin_bound + 1  # a perfect hypothesis outvotes all the others together
        stop_reason = "converged"
    else:
        return _discarded_round(hypothesis, error, "weights_vanished")

    votes = np.where(is_correct, weight, -weight / (n_classes - 1))
    if n_classes == 2:
        votes = votes[:, 1:] / 2
    # Shrinking the correct rows, rather than growing the others, cannot overflow.
    factors = np.where(is_correct, math.exp(-weight), 1.0)
    remaining_weight = error + (1 - error) * math.exp(-weight)
    normaliser = math.exp(min(weight / 2, _MAX_EXPONENT)) * remaining_weight
    round_ = Round(model, votes, weight, error, normaliser, stop_reason=stop_reason)
    return round_, factors / (remaining_weight * leaf_sums.sum() or 1.0)


def _real_round(
    hypothesis: WeakHypothesis, learning_rate: float, smoothing: float
) -> tuple[Round, Floats]:
    """Return a round of AdaBoost.MH, and each leaf's factors for `reweight`.

    ``smoothing``, half of a row's initial weight, keeps the vote of a pure leaf finite.
    """
    leaf_sums = hypothesis.leaf_sums
    n_scores = leaf_sums.shape[1] // 2
    first_half = leaf_sums[:, :n_scores]
    second_half = leaf_sums[:, n_scores:]
    is_binary = n_scores == 1  # the one score is then that of the second class
    positive = second_half if is_binary else first_half
    negative = first_half if is_binary else second_half

    votes = 0.5 * learning_rate * np.log((positive + smoothing) / (negative + smoothing))
    votes = votes.clip(-_MAX_REAL_VOTE, _MAX_REAL_VOTE)
    factors = np.exp(np.hstack([votes, -votes] if is_binary else [-votes, votes]))
    normaliser = float(np.vdot(factors, leaf_sums))
    error = float(np.minimum(positive, negative).sum())
    if abs(normaliser - 1) < _NEGLIGIBLE:
        return _discarded_round(hypothesis, error, "useless_learner")
    stop_reason: StopReason | None = None if error else "converged"
    round_ = Round(
        hypothesis.model,
        votes,
        learning_rate,
        error,
        normaliser,
        is_real=True,
        stop_reason=stop_reason,
    )
    return round_, factors / normaliser


def _discarded_round(
    hypothesis: WeakHypothesis, error: float, stop_reason: StopReason
) -> tuple[Round, Floats]:
    round_ = Round(hypothesis.model, np.empty(0), 0.0, error, 1.0, stop_reason=stop_reason)
    return round_, np.ones_like(hypothesis.leaf_sums)
