"""AdaBoost as stagewise descent on the exponential loss.

SAMME (Zhu, Zou, Rosset and Hastie, 2009). A weak learner with weighted error e votes with the
weight rate·(ln((1 − e)/e) + ln(K − 1)), and the rows that it gets wrong gain that factor. With two
classes this is Freund and Schapire's AdaBoost, and the weight is 2α.

AdaBoost.MH with real votes (Schapire and Singer, 1999). Each pair of a row and a class has a
weight, and each leaf gives each class ½·ln(W₊/W₋). With two classes it is Real AdaBoost.

Either way the weights follow from the scores so far, which is how a warm start gets them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.boosting.splits import Weights, add_row
from widemargin.core.certificates import StopReason
from widemargin.core.labels import Classes
from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline_sum, jit

WeakLearner = Callable[
    [Weights, Floats, float], tuple[Any, Floats, NDArray[np.int32], Integers | None]
]
"""From the weights, their totals and how much one can have grown, it gives: the learner, the sums
of the weights in each of its leaves, each row's leaf, and each leaf's class if that is settled."""

_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Round:
    learner: Any
    votes: Floats
    """What each leaf adds to each score."""
    weight: float
    error: float
    normaliser: float
    """Z."""
    is_real: bool = False
    is_last: StopReason | None = None
    """Set if no further round can help. A useless learner has no votes and is not kept."""


def log_weights(scores: Floats, classes: Classes, row_weights: Floats, is_real: bool) -> Floats:
    """Return the logarithm of each term of the exponential loss, whose mean is 1 at scores of 0."""
    logs, count = np.log(row_weights / row_weights.sum())[:, None], classes.count
    if count == 2:
        return np.asarray(logs - classes.signs(1)[:, None] * scores)
    if is_real:
        return np.asarray(
            logs
            - math.log(count)
            + np.where(classes.codes[:, None] == np.arange(count), -scores, scores)
        )
    return np.asarray(
        logs - np.take_along_axis(scores, classes.codes[:, None], 1) * (count - 1) / count
    )


def boost(
    learn: WeakLearner,
    scores: Floats,
    classes: Classes,
    row_weights: Floats,
    rate: float,
    is_real: bool,
) -> Iterator[Round]:
    """Yield round after round, from the scores so far."""
    logs = log_weights(scores, classes, row_weights, is_real)
    table, rows, codes = (
        np.exp(logs - logs.max()),
        np.arange(len(logs)),
        classes.codes.astype(np.int16),
    )
    table /= table.sum()
    if table.shape[1] == 1:
        own = table.reshape(-1)
        weights = Weights(codes, own, own * (2 * codes - 1), np.empty((len(rows), 0)))
    else:
        weights = Weights(codes, table[rows, codes], np.empty(0), table)
        table[rows, codes] = 0
    totals, growth = np.append(classes.total_weights(weights.own), weights.others.sum(axis=0)), 1.0
    smoothing = 0.5 / (row_weights.sum() / min(row_weights.mean(), 1) * table.shape[1])
    so_far = 2 * float(np.abs(scores).max())
    while True:
        learner, sums, leaves, choices = learn(weights, totals, growth)
        if is_real:
            step, factors = _real_round(learner, sums, rate, smoothing)
        else:
            choices = sums.argmax(axis=1) if choices is None else choices
            step, factors = _discrete_round(
                learner, sums, choices, rate, partial(_is_perfect, choices, leaves, classes), so_far
            )
        yield step
        so_far += 2 * step.weight
        totals, growth = np.zeros_like(totals), float(factors.max())
        _reweigh(weights, leaves, factors, totals)


def _is_perfect(choices: Integers, leaves: NDArray[np.int32], classes: Classes) -> bool:
    return bool((choices[leaves] == classes.codes).all())


def _discrete_round(
    learner: Any,
    sums: Floats,
    choices: Integers,
    rate: float,
    is_perfect: Callable[[], Any],
    so_far: float,
) -> tuple[Round, Floats]:
    count, right = sums.shape[1], choices[:, None] == np.arange(sums.shape[1])
    error = float(sums[~right].sum() / sums.sum())
    reason: StopReason | None = None
    if error >= 1 - 1 / count - _NEGLIGIBLE:
        return Round(learner, np.empty(0), 0.0, error, 1.0, is_last="useless_learner"), sums
    if error > _NEGLIGIBLE:
        weight = rate * math.log((count - 1) * (1 - error) / error)
    elif is_perfect():  # it must outvote all the others together
        weight, reason = 2 * so_far + 1, "converged"
    else:
        return Round(learner, np.empty(0), 0.0, error, 1.0, is_last="weights_vanished"), sums
    votes = np.where(right, weight, -weight / (count - 1))
    factors = np.where(right, math.exp(-weight), 1.0)
    shrinkage = error + (1 - error) * math.exp(-weight)
    normaliser = math.exp(min(weight / 2, 700)) * shrinkage
    step = Round(
        learner,
        votes[:, 1:] / 2 if count == 2 else votes,
        weight,
        error,
        normaliser,
        is_last=reason,
    )
    return step, factors / (shrinkage * sums.sum() or 1.0)


def _real_round(learner: Any, sums: Floats, rate: float, smoothing: float) -> tuple[Round, Floats]:
    """Smoothing by half a row keeps the vote of a pure leaf finite."""
    count = sums.shape[1] // 2
    pro, con = (sums[:, 1:], sums[:, :1]) if count == 1 else (sums[:, :count], sums[:, count:])
    votes = (0.5 * rate * np.log((pro + smoothing) / (con + smoothing))).clip(-100, 100)
    factors = np.exp(np.hstack([votes, -votes] if count == 1 else [-votes, votes]))
    normaliser, error = float(np.vdot(factors, sums)), float(np.minimum(pro, con).sum())
    if abs(normaliser - 1) < _NEGLIGIBLE:
        return Round(learner, np.empty(0), 0.0, error, 1.0, is_last="useless_learner"), sums
    return Round(
        learner, votes, rate, error, normaliser, True, None if error else "converged"
    ), factors / normaliser


@jit
def _reweigh(weights: Weights, leaves: NDArray[np.int32], factors: Floats, totals: Floats) -> None:
    if len(totals) == 2:
        _reweigh_two_classes(weights, leaves, factors, totals)
        return
    for i in range(len(leaves)):
        line = factors[np.uint32(leaves[i])]
        weights.own[i] *= line[np.uint64(weights.codes[i])]
        _scale(weights.others[i], line[weights.others.shape[1] :])
        add_row(weights, i, totals)


@inline_sum
def _reweigh_two_classes(
    weights: Weights, leaves: NDArray[np.int32], factors: Floats, totals: Floats
) -> None:
    """Two sums can stay in registers."""
    codes, own, signed, _ = weights
    first = second = 0.0
    for i in range(len(leaves)):
        own[i] = weight = own[i] * factors[np.uint32(leaves[i]), np.uint64(codes[i])]
        signed[i] = weight * (2 * codes[i] - 1)
        first, second = first + weight * (1 - codes[i]), second + weight * codes[i]
    totals[0], totals[1] = first, second


@inline_sum
def _scale(values: Floats, factors: Floats) -> None:
    for c in range(len(values)):
        values[c] *= factors[c]
