"""The steps of the confidence-weighted learner.

Each weight is a mean with a variance. As in diagonal AROW (Crammer, Kulesza and Dredze, 2009), a
step moves each weight in proportion to its variance, and then lowers that variance. So rare and new
features move fast, and well-known ones stay.

Classes have the logistic loss in place of AROW's squared hinge, so that scores remain log-odds. The
gradient is taken after the step (an implicit update), which therefore cannot overshoot. The
constants were chosen on validation splits of texts and tables.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline, jit

UNSET = -1.0
"""The variance of a feature that has had no step. Its first step gives it the prior's."""

# Indices into `Weights.scalars`.
INTERCEPT_VARIANCE = 0
MEAN_ERROR = 1  # in a regression, the mean absolute error of recent rows
N_UPDATES = 2
RUN_CLASS = 3  # that of the latest step
RUN_CHANCE = 4  # of so many steps in a row on that class, given its share of all

_CLASS_PRECISION = 0.02
_LARGE_STEP_PRECISION = 7.0  # times as much again, for a step of the largest usual gain
_REGRESSION_PRECISION = 0.3
_NEGLIGIBLE_ODDS = 0.02  # of a mistake, relative to the share of the other classes
_MIN_RIVAL_ODDS = 0.2  # against the likeliest wrong class
_MIN_RUN_CHANCE = 1e-6
_ONE_SIDED_MARGIN = 1.0
_COMMON_SHARE = 0.8
_MAX_GAIN = 5.0  # in log-odds, of one step
_N_BISECTIONS = 16
_MAX_ERROR = 10.0  # in mean absolute errors
_ERROR_WINDOW = 100
_DECAY_GROWTH = 1.05  # of every class's count, between decays of the frozen weights


class Weights(NamedTuple):
    """The arrays that a step changes."""

    slots: NDArray[np.int32]
    """The row of ``table`` for each feature. Row 0 stands for all that have had no step."""
    table: NDArray[np.floating[Any]]
    """A row has a feature's variance, and then its weight for each output."""
    intercept: Floats
    class_counts: Floats
    """Empty in a regression."""
    counts_at_decay: Floats
    """The class counts for which the frozen weights were last scaled. Empty if none is frozen."""
    scalars: Floats


class Steps(NamedTuple):
    """A CSR matrix with its targets, and the order in which to visit its rows."""

    indptr: NDArray[np.integer[Any]]
    indices: NDArray[np.integer[Any]]
    values: NDArray[np.floating[Any]]
    y: Floats
    """Class codes, or numbers."""
    sample_weight: Floats
    order: Integers
    ends_replay: NDArray[np.bool_]
    """For each step, whether it replays a row of the same class as the latest new one."""


class Settings(NamedTuple):
    """The prior, and the calibration under which the log-odds are slope × score + offset."""

    prior_variance: float
    """That of the score of a row whose features are all new."""
    squared_norm: float
    """That of a typical row, or 0 to take each row's own."""
    slope: float
    offset: float


def precision_per_row(n_classes: int) -> float:
    """Return about what a step adds to 1/variance, for a feature of 1. Regression has 0 classes."""
    return 2 * _CLASS_PRECISION / max(n_classes - 1, 1) if n_classes else _REGRESSION_PRECISION


@jit
def take_steps(
    weights: Weights,
    steps: Steps,
    settings: Settings,
    precision: float,
    start: int,
    n_slots: int,
    scores: Floats,
    direction: Floats,
) -> tuple[int, int]:
    """Take the steps from ``start`` on, and write each row's scores from before its step.

    It stops early at a row that might not fit in the table. Return the position reached, and the
    number of the table's rows in use. ``direction`` is working memory, with a cell for each output.
    """
    for position in range(start, len(steps.order)):
        i = steps.order[position]
        if n_slots + steps.indptr[i + 1] - steps.indptr[i] > len(weights.table):
            return position, n_slots
        variance, prior = _score(weights, steps, i, settings, scores[position])
        y = steps.y[i]
        weight = steps.sample_weight[i]
        if weight == 0 or (steps.ends_replay[position] and not _is_common(weights, int(y))):
            continue
        if len(weights.class_counts):
            size, gain = _class_step(
                weights, int(y), weight, settings, scores[position], variance, direction
            )
        else:
            size = _regression_step(weights, y - scores[position, 0], weight, variance)
            direction[0] = 1.0
            gain = 0.0
        if size:
            weight *= 1 + _LARGE_STEP_PRECISION * (gain / _MAX_GAIN) ** 2  # as in AdaGrad
            n_slots = _update(
                weights, steps, i, size, direction, weight * precision, prior, n_slots
            )
        _decay_frozen(weights, n_slots)
    return len(steps.order), n_slots


@inline
def _decay_frozen(weights: Weights, n_slots: int) -> None:
    """Keep the frozen weights scaled by the square root of their rows' share of all rows.

    They were fitted to those rows alone, and their errors would otherwise never be outweighed. The
    share is that in the class with the least growth, so rows of one class alone erase nothing.
    """
    counts = weights.counts_at_decay
    if not len(counts):
        return
    for k in range(len(counts)):
        if weights.class_counts[k] < _DECAY_GROWTH * counts[k]:
            return
    for k in range(len(counts)):
        counts[k] *= _DECAY_GROWTH
    table = weights.table
    for slot in range(n_slots):
        if table[slot, 0] == 0:
            for k in range(1, table.shape[1]):
                table[slot, k] *= _DECAY_GROWTH**-0.5


@inline
def _is_common(weights: Weights, code: int) -> bool:
    """Return whether a class has long runs without being sorted.

    The other classes' replays then come on top of their new rows, and its own restore the balance.
    """
    return bool(weights.class_counts[code] > _COMMON_SHARE * weights.class_counts.sum())


@inline
def _score(
    weights: Weights, steps: Steps, i: int, settings: Settings, scores: Floats
) -> tuple[float, float]:
    """Write row i's scores. Return their variance, and the prior variance of its new features."""
    table = weights.table
    first_score = variance = new_norm = squared_norm = 0.0
    for k in range(len(scores)):
        scores[k] = weights.intercept[k]
    for entry in range(np.uint64(steps.indptr[i]), np.uint64(steps.indptr[i + 1])):
        slot = np.uint64(weights.slots[np.uint64(steps.indices[entry])])
        x = np.float64(steps.values[entry])
        squared_norm += x * x
        new_norm += x * x * (table[slot, 0] == UNSET)
        variance += x * x * max(table[slot, 0], 0.0)
        first_score += x * table[slot, 1]  # in a register, since it is often the only one
        for k in range(1, len(scores)):
            scores[k] += x * table[slot, k + 1]
    scores[0] += first_score
    prior = settings.prior_variance / (settings.squared_norm or squared_norm or 1.0)
    return variance + prior * new_norm + weights.scalars[INTERCEPT_VARIANCE], prior


@inline
def _class_step(
    weights: Weights,
    code: int,
    weight: float,
    settings: Settings,
    scores: Floats,
    variance: float,
    direction: Floats,
) -> tuple[float, float]:
    """Write the direction of a row's step. Return its size, or 0, and its gain in log-odds."""
    counts = weights.class_counts
    counts[code] += weight
    if len(counts) == 1:
        return 0.0, 0.0
    total = counts.sum()
    is_one_sided = _extend_run(weights.scalars, code, counts[code] / total)
    if len(counts) == 2:  # the one output is the difference between two classes' scores
        sign = 2.0 * code - 1
        margin = sign * (settings.slope * scores[0] + settings.offset)
        direction[0] = 2 * sign
        variance *= 2
    else:
        margin = _margin_over_rivals(scores, code, settings.slope, direction)
        norm = 0.0
        for k in range(len(counts)):
            # A class with few rows is less certain. But a single row may be mislabelled.
            uncertainty = max(min(total / len(counts) / (counts[k] + 1), counts[k]), 1.0)
            uncertainty = 1.0 if is_one_sided else uncertainty
            norm += uncertainty * direction[k] ** 2
            direction[k] *= uncertainty
        variance *= norm
    if is_one_sided and margin > _ONE_SIDED_MARGIN:
        return 0.0, 0.0
    if math.exp(-margin) < _NEGLIGIBLE_ODDS * (1 - counts[code] / total):
        return 0.0, 0.0
    # A label that the model firmly disputes may be wrong, so it takes up to three rows to prevail.
    max_gain = max(weight, 1.0) * max(_MAX_GAIN, -2 / 3 * margin)
    size = min(_implicit_step(margin, variance, weight), max_gain / variance)
    return size / settings.slope, size * variance


@inline
def _extend_run(scalars: Floats, code: int, share: float) -> bool:
    """Count a step, and return whether its class has now run for longer than chance explains.

    Such rows, as reports of spam are, have nothing to balance them. So only mistakes and near
    misses are learnt.
    """
    scalars[RUN_CHANCE] = share * scalars[RUN_CHANCE] if scalars[RUN_CLASS] == code else 1.0
    scalars[RUN_CLASS] = code
    return bool(scalars[RUN_CHANCE] < _MIN_RUN_CHANCE)


@inline
def _margin_over_rivals(scores: Floats, code: int, slope: float, direction: Floats) -> float:
    """Return a class's log-odds. Write their gradient, in which unlikely classes have no part."""
    best = -math.inf
    for k in range(len(scores)):
        if k != code:
            best = max(best, scores[k])
    total = kept = 0.0
    for k in range(len(scores)):
        odds = 0.0 if k == code else math.exp(slope * (scores[k] - best))
        direction[k] = odds if odds >= _MIN_RIVAL_ODDS else 0.0
        total += odds
        kept += direction[k]
    for k in range(len(scores)):
        direction[k] /= -kept
    direction[code] = 1.0
    return float(slope * (scores[code] - best) - math.log(total))


@inline
def _implicit_step(margin: float, variance: float, weight: float) -> float:
    """Solve size = weight × sigmoid(−(margin + size × variance)) by bisection."""
    low = 0.0
    # The second bound keeps the result accurate if the variance is huge.
    high = min(weight / (1 + math.exp(margin)), (abs(margin) + 40) / variance)
    for _ in range(_N_BISECTIONS):
        size = (low + high) / 2
        if size * (1 + math.exp(margin + size * variance)) < weight:
            low = size
        else:
            high = size
    return (low + high) / 2


@inline
def _regression_step(weights: Weights, error: float, weight: float, variance: float) -> float:
    """Return the size of a Kalman filter's step. Variances are in units of that of the noise."""
    scalars = weights.scalars
    if scalars[N_UPDATES] == 0 and scalars[INTERCEPT_VARIANCE]:  # it starts at the first target
        weights.intercept[0] += error
        scalars[N_UPDATES] = 1
        return 0.0
    # An error far beyond the usual is clipped, as under Huber's loss.
    limit = _MAX_ERROR * scalars[MEAN_ERROR] or math.inf
    error = max(-limit, min(error, limit))
    if error:
        n_errors = min(max(scalars[N_UPDATES], 1), _ERROR_WINDOW)
        scalars[MEAN_ERROR] += (abs(error) - scalars[MEAN_ERROR]) / n_errors
    return error / (variance + 1 / weight)


@inline
def _update(
    weights: Weights,
    steps: Steps,
    i: int,
    size: float,
    direction: Floats,
    precision: float,
    prior: float,
    n_slots: int,
) -> int:
    """Move row i's weights and lower their variances. Return the number of slots in use."""
    table = weights.table
    for entry in range(steps.indptr[i], steps.indptr[i + 1]):
        feature = steps.indices[entry]
        x = np.float64(steps.values[entry])
        if weights.slots[feature] == 0:
            weights.slots[feature] = n_slots
            n_slots += 1
        slot = weights.slots[feature]
        variance = prior if table[slot, 0] == UNSET else table[slot, 0]
        for k in range(len(direction)):
            table[slot, k + 1] += size * variance * x * direction[k]
        table[slot, 0] = variance / (1 + precision * variance * x * x)
    variance = weights.scalars[INTERCEPT_VARIANCE]
    for k in range(len(direction)):
        weights.intercept[k] += size * variance * direction[k]
    weights.scalars[INTERCEPT_VARIANCE] = variance / (1 + precision * variance)
    weights.scalars[N_UPDATES] += 1
    return n_slots
