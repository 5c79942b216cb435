"""Fit one output by SGD: choose the learning rate, run the epochs, and bound the optimum."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.problem import (
    Iterate,
    LossTerms,
    PrimalDual,
    Problem,
    negative_gradients,
    sum_terms,
)
from widemargin.numerics import losses
from widemargin.numerics.matvec import score
from widemargin.numerics.rows import Rows
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import EpochSettings, EpochStatus, StoppingRule, epochs_per_step
from widemargin.online.intercept import best_shift
from widemargin.online.model import interruptible_chunks, overflow_error
from widemargin.online.sgd import SgdRule
from widemargin.online.training_set import MIN_TRIAL_SAMPLES, Targets, TrainingSet
from widemargin.online.weights import WeightVector

_TRIAL_RATE_FACTORS = 2.0 ** np.arange(-8, 6)  # multiples of `default_rate`
_MIN_WIDE_RATE_FACTOR = 0.5  # the least multiple, unless there are more rows than features

# The learning rate has halved after at most this many epochs, or rows of a stream.
_MAX_EPOCHS_TO_HALVE = 3
_MAX_STREAM_ROWS_TO_HALVE = 100_000


def with_intercept_rate(rule: SgdRule, squared_norm: float) -> SgdRule:
    """Return the rule with the intercept's learning rate scaled to rows of this squared norm.

    The intercept acts as a constant feature that holds a tenth of a row's squared norm. More would
    make it noisy, since every row updates it.
    """
    ratio = 0.1 * squared_norm or 1.0
    if rule.loss in losses.REGRESSION_LOSSES.values():  # the optimal intercept may be far away
        ratio = max(ratio, min(squared_norm, 1.0))
    return replace(rule, intercept_rate_ratio=rule.intercept_rate_ratio * ratio)


def default_rate(rule: SgdRule, squared_norm: float) -> float:
    """Return the learning rate at which a unit gradient changes such a row's score by 1."""
    rate = 1 / (squared_norm + rule.intercept_rate_ratio or 1.0)
    return min(rate, _max_rate(rule))


def select_rate(rule: SgdRule, data: TrainingSet, seed: int) -> float:
    """Return the learning rate with the least progressive-validation loss on a sample of rows.

    Each candidate trains the first output for one epoch. The loss is assumed to be unimodal in the
    rate, so bisection needs to try only a few of them.

    With few rows for each feature, a step says little about the next row, and the trial may favour
    learning nothing. But a row's score then moves mainly by its own steps, which a low rate never
    adds up to a fit. So the least candidate grows with the number of features for each row.
    """
    features_per_row = data.rows.n_features / np.count_nonzero(data.sample_weight)
    factors = _TRIAL_RATE_FACTORS.clip(min=_MIN_WIDE_RATE_FACTOR * min(features_per_row, 1.0))
    data, order = data.trial_sample(seed)
    rows = data.rows
    base_rate = default_rate(rule, float(rows.squared_norms[order].sum()) / len(order))
    if len(order) < MIN_TRIAL_SAMPLES:
        return base_rate
    targets = data.targets(0)

    if not losses.is_smooth(rule.loss):
        # The gradient does not grow with the residual, so the rate must carry the units of y.
        base_rate *= float(np.abs(targets.y[order] - rule.initial_intercept).mean()) or 1.0
    rates = sorted(set(np.minimum(base_rate * factors, _max_rate(rule)).tolist()))
    trial = replace(rule, power_t=0.0, average_from=0, clip_steps=False)
    trial_loss = cache(trial.loss_by_rate(rows, targets, order))

    def next_is_no_better(k: int) -> bool:
        return trial_loss(rates[k]) <= trial_loss(rates[k + 1])

    return float(rates[bisect_left(range(len(rates) - 1), True, key=next_is_no_better)])


def default_t0(rule: SgdRule, n_samples: int | None) -> float:
    """Return the number of steps after which the rate has halved. A stream has no ``n_samples``.

    Theory asks for a rate that tends to 1/(l2·t), which gives t0 = 1/(l2·rate). That is capped, so
    that the rate also decays under a weak L2 penalty or none.
    """
    cap = _MAX_EPOCHS_TO_HALVE * n_samples if n_samples else _MAX_STREAM_ROWS_TO_HALVE
    return min(1 / (rule.l2 * rule.rate) if rule.l2 else math.inf, cap)


def baseline_loss(rule: SgdRule, targets: Targets) -> float:
    """Return the mean loss of always predicting the mean of a regression target."""
    return _mean_loss(rule, targets, np.full(len(targets.y), targets.mean()))


def sgd_epochs(
    rule: SgdRule,
    weights: WeightVector,
    rows: Rows,
    targets: Targets,
    settings: EpochSettings,
    pool: ThreadPool,
) -> Iterator[list[EpochStatus]]:
    """Train one output, and yield the status after each epoch, some short epochs at a time.

    The error is the mean loss on the validation rows if there are any, and otherwise that of the
    training rows, each just before its step.
    """
    order = np.flatnonzero(targets.sample_weight > 0)
    total_weight = float(targets.sample_weight.sum())
    stopping = StoppingRule(settings)
    seed = settings.seed
    batch_size = epochs_per_step(rows)
    train = rule.bind(weights, rows, targets)
    chunks = [order[chunk] for chunk in interruptible_chunks(rows, len(order), pool)]  # views
    statuses = []
    while True:
        if settings.shuffle:
            seed = shuffle(order, seed)
        total_loss = 0.0
        for chunk in chunks:
            pool.raise_if_cancelled()
            total_loss += train(chunk)
        error = total_loss / total_weight
        if not math.isfinite(error):
            raise overflow_error()
        if settings.validation_weight is not None:
            scores = score(rows, *rule.hyperplane(weights), pool)
            error = _mean_loss(rule, Targets(targets.y, settings.validation_weight), scores)
        stop_reason = stopping.end_epoch(error)
        statuses.append(EpochStatus(stopping.n_epochs, weights.n_updates, error, stop_reason))
        if stop_reason or len(statuses) == batch_size:
            yield statuses
            statuses = []


def finish_fit(
    rule: SgdRule, weights: WeightVector, rows: Rows, targets: Targets, pool: ThreadPool
) -> Iterate:
    """Return the final weights with their objective, and a lower bound on the optimum.

    Unless the steps are the textbook's, the intercept first moves to the best for the other
    weights. Every row updates it and no penalty damps it, so it is the noisiest of them.

    The bound is the dual objective, with the negative gradients of the loss as dual variables.
    """
    problem = Problem(rows, _loss_terms(rule, targets), rule.fit_intercept, rule.l1, rule.l2)
    hyperplane = rule.hyperplane(weights)
    scores = score(rows, *hyperplane, pool)
    if rule.clip_steps and rule.fit_intercept:
        shift = best_shift(problem.terms, scores)
        scores += shift
        weights.shift_intercept(shift)
        hyperplane = rule.hyperplane(weights)
    point = PrimalDual(*hyperplane, negative_gradients(problem.terms, scores))
    return problem.assess_scored(point, scores, pool)


def _max_rate(rule: SgdRule) -> float:
    """Return the learning rate at which one step of weight decay halves the weights."""
    return 0.5 / rule.l2 if rule.l2 else math.inf


def _mean_loss(rule: SgdRule, targets: Targets, scores: Floats) -> float:
    return sum_terms(_loss_terms(rule, targets), scores, np.zeros(len(scores)))[0]


def _loss_terms(rule: SgdRule, targets: Targets) -> LossTerms:
    """Return the terms whose sum is the weighted mean loss."""
    y, sample_weight = targets
    return LossTerms(rule.loss, y, sample_weight * (rule.loss_factor / sample_weight.sum()))
