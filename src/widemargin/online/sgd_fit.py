"""Fit one plane by SGD: find its rate by trial, make passes, and certify the result."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from widemargin.core.types import Floats
from widemargin.linear.fit import Objective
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
from widemargin.numerics.validation import take_rows
from widemargin.online.epochs import Patience, Progress, Schedule
from widemargin.online.model import NO_SCORES, bounded_runs, overflow
from widemargin.online.sgd import SgdRule
from widemargin.online.weights import UPDATES, Targets, WeightVector

_TRIAL_ROWS, _FEWEST_TRIAL_ROWS = 1000, 20
_TRIAL_RATES = 2.0 ** np.arange(-8, 6)  # times the rate at which a typical row moves its score by 1
_GENTLE = 0.03  # exact weights should be nudged by new rows, not shaken
_PASSES_TO_HALVE, _STREAM_ROWS_TO_HALVE = 3, 100_000


def with_gain(rule: SgdRule, squared_length: float) -> SgdRule:
    """Let the intercept count as a tenth of a row. More is noise, since every row moves it."""
    gain = 0.1 * squared_length or 1.0
    if rule.loss in losses.REGRESSION_LOSSES.values():  # where it may have far to go
        gain = max(gain, min(squared_length, 1.0))
    return replace(rule, intercept_rate_ratio=rule.intercept_rate_ratio * gain)


def usual_rate(rule: SgdRule, squared_length: float) -> float:
    """Return the rate at which a step moves the score of a row this long by its pull."""
    rate = 1 / (squared_length + rule.intercept_rate_ratio or 1.0)
    return min(rate, _highest_rate(rule))


def find_rate(rule: SgdRule, rows: Rows, lesson: Targets, seed: int) -> float:
    """Return the rate at which a pass over a sample meets the least loss, each row being new."""
    counted = np.flatnonzero(lesson.weights > 0)
    sample = np.random.default_rng(seed).choice(
        counted, min(len(counted), _TRIAL_ROWS), replace=False
    )
    usual = usual_rate(rule, float(rows.squared_norms[sample].mean()))
    if len(sample) < _FEWEST_TRIAL_ROWS:
        return usual
    some = take_rows(rows, sample)
    lesson, order = Targets(*(part[sample] for part in lesson)), np.arange(len(sample))

    @cache
    def loss_met(rate: float) -> float:
        trial = replace(rule, rate=rate, power_t=0.0, average_from=0, clip_steps=False)
        met = trial.train(trial.start(some.n_features), some, lesson, order, NO_SCORES)
        return met if math.isfinite(met) else math.inf

    # A loss with a bounded slope needs steps in the units of the targets.
    reach = (
        1.0
        if losses.is_smooth(rule.loss)
        else float(np.abs(lesson.targets - rule.initial_intercept).mean()) or 1.0
    )
    rates = np.unique(np.minimum(usual * reach * _TRIAL_RATES, _highest_rate(rule))).tolist()

    def is_past_the_best(k: int) -> bool:
        return loss_met(rates[k]) <= loss_met(rates[k + 1])

    return float(rates[bisect_left(range(len(rates) - 1), True, key=is_past_the_best)])


def find_delay(rule: SgdRule, height: float | None) -> float:
    """Return t₀. In theory the rate tends to 1/(l2·t), but it must fall under any penalty."""
    latest = _PASSES_TO_HALVE * height if height else _STREAM_ROWS_TO_HALVE
    return min(1 / (rule.l2 * rule.rate) if rule.l2 else math.inf, latest)


def continuation_rule(objective: Objective, squared_length: float, height: int) -> SgdRule:
    """Return the rule that goes on from the exact optimum of an objective over so many rows.

    It averages, and `Plane.age` lets the optimum count for those rows.
    """
    alpha, ratio = 1 / (objective.C * height), objective.l1_ratio
    l1, l2, gain = alpha * ratio, alpha * (1 - ratio), float(objective.fit_intercept)
    rule = with_gain(
        SgdRule(objective.loss, l1, l2, 1.0, 1.0, average_from=1, intercept_rate_ratio=gain),
        squared_length,
    )
    rule = replace(rule, rate=_GENTLE * usual_rate(rule, squared_length))
    return replace(rule, t0=find_delay(rule, height))


def constant_fit(rule: SgdRule, lesson: Targets) -> tuple[float, float]:
    """Return the mean of a quantity, and the mean loss of always predicting it."""
    mean = float(np.average(lesson.targets, weights=lesson.weights))
    zeros = np.zeros(len(lesson.targets))
    return mean, sum_terms(_terms(rule, lesson), zeros + mean, zeros)[0]


def _highest_rate(rule: SgdRule) -> float:
    return 0.5 / rule.l2 if rule.l2 else math.inf


def descend(
    rule: SgdRule,
    plane: WeightVector,
    rows: Rows,
    lesson: Targets,
    schedule: Schedule,
    pool: ThreadPool,
) -> Iterator[Progress]:
    """Yield after each pass. The error is the mean loss met on it, or the held-out loss."""
    order, seed = np.flatnonzero(lesson.weights > 0), schedule.seed
    patience, mass = Patience(schedule), float(lesson.weights.sum())
    while True:
        if schedule.shuffle:
            seed = shuffle(order, seed)
        runs = bounded_runs(rows, len(order), pool)
        error = sum(rule.train(plane, rows, lesson, order[run], NO_SCORES) for run in runs) / mass
        if not math.isfinite(error):
            raise overflow()
        if schedule.held_out is not None:
            terms = _terms(rule, Targets(lesson.targets, schedule.held_out))
            error = sum_terms(
                terms, score(rows, *rule.read(plane), pool), np.zeros(rows.n_samples)
            )[0]
        reason = patience.verdict(error)
        yield Progress(patience.passes, int(plane.scalars[UPDATES]), error, reason)


def bracket(
    rule: SgdRule, line: tuple[Floats, float], rows: Rows, lesson: Targets, pool: ThreadPool
) -> Iterate:
    """Return the objective at some weights, and the bound that their pulls give as multipliers."""
    problem = Problem(rows, _terms(rule, lesson), rule.fit_intercept, rule.l1, rule.l2)
    scores = score(rows, *line, pool)
    return problem.assess_scored(
        PrimalDual(*line, negative_gradients(problem.terms, scores)), scores, pool
    )


def _terms(rule: SgdRule, lesson: Targets) -> LossTerms:
    return LossTerms(
        rule.loss, lesson.targets, lesson.weights * (rule.loss_factor / lesson.weights.sum())
    )
