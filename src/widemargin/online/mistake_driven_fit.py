"""Fit one output with the perceptron or Winnow, and choose which weights to return.

The rows are visited in a fixed cycle until a whole epoch makes no mistake. If they are not linearly
separable that never happens, and the fit ends when a decaying learning rate has almost vanished,
when the training or the validation error stops improving, or at a limit on epochs or updates.
"""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.types import Floats, Integers
from widemargin.numerics.matmul import matmul
from widemargin.numerics.matvec import pass_cost, score
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.online.epochs import EpochSettings, EpochStatus, StoppingRule, epochs_per_step
from widemargin.online.mistake_driven import ADDITIVE, Epochs, MistakeRule, StallTest
from widemargin.online.model import interruptible_chunks
from widemargin.online.threshold import best_threshold
from widemargin.online.training_set import MIN_TRIAL_SAMPLES, Targets, TrainingSet
from widemargin.online.weights import NO_SCORES, Hyperplane, WeightVector

Keep: TypeAlias = Literal["auto", "last", "pocket", "average"]

_MANY_MISTAKES = 100.0  # in one epoch: the perceptron is not about to converge
_SMALL_MARGIN = 0.005  # relative to the radius: Novikoff's bound is then 40,000 updates
_FEW_MISTAKES = 0.01  # of the rows, in one epoch: the average may be near to separating them
_MAX_CORRECTIONS = 10  # rounds in which the average may be made to separate the rows
_CALL_OVERHEAD = 20_000  # the cost of a call from Python, in the units of `pass_cost`
_MIN_MATMUL_HYPERPLANES = 4  # fewer are sooner evaluated one by one

_RATE_RATIO = 4  # between successive candidates for Winnow's learning rate
_NEARLY_ADDITIVE = 0.25  # rate × row norm, below which balanced Winnow acts like the perceptron
_MAX_CANDIDATES = 32


def select_winnow_rate(rule: MistakeRule, data: TrainingSet, seed: int) -> float:
    """Return a learning rate for balanced Winnow, at most ``rule.rate``, by trial on a sample.

    No fixed rate suits all data. A high one finds a few relevant features among many in very few
    mistakes. But on noisy or large-valued rows the exponents wander by several units, so the
    weights swing by orders of magnitude and their average is dominated by a few steps. At a low
    rate, 2ᵉ − 2⁻ᵉ is nearly linear in e, and Winnow is as stable as the averaged perceptron.

    Each candidate trains for one epoch on the sample. The lowest is returned unless another makes
    clearly fewer mistakes.
    """
    data, order = data.trial_sample(seed)
    if len(order) < MIN_TRIAL_SAMPLES:
        return rule.rate
    rows = data.rows
    row_norm = math.sqrt(rows.squared_norms[order].mean())
    rates = [rule.rate]
    while rates[-1] * row_norm > _NEARLY_ADDITIVE and len(rates) < _MAX_CANDIDATES:
        rates.append(rates[-1] / _RATE_RATIO)

    candidates = [replace(rule, rate=rate, averaged=False) for rate in rates]
    mistakes = np.zeros(len(rates))
    for output in range(data.n_outputs):
        targets = data.targets(output)
        for k, candidate in enumerate(candidates):
            weights = candidate.initial_weights(rows.n_features)
            mistakes[k] += candidate.train(weights, rows, targets, order, NO_SCORES)

    best = int(mistakes.argmin())
    standard_error = math.sqrt(mistakes[-1])  # of a Poisson count
    return rates[best] if mistakes[best] < mistakes[-1] - standard_error else rates[-1]


@dataclass(frozen=True)
class MistakeFitSettings:
    """The settings of a fit that only the mistake-driven learners have."""

    keep: Keep = "auto"
    max_updates: int | None = None
    on_update: Callable[[int, Hyperplane], None] | None = None
    """Called after each update, with the row's index and the new weights."""

    @property
    def inspects_updates(self) -> bool:
        """Whether training must pause after each update."""
        return self.keep == "pocket" or self.on_update is not None


class MistakeDrivenTrainer:
    """Trains one output, and keeps the best weights so far, as in the pocket algorithm."""

    def __init__(
        self,
        rule: MistakeRule,
        weights: WeightVector,
        data: TrainingSet,
        output: int,
        epoch_settings: EpochSettings,
        fit_settings: MistakeFitSettings,
        pool: ThreadPool,
    ) -> None:
        self._rule = rule
        self._weights = weights
        self._data = data
        self._output = output
        self._epoch_settings = epoch_settings
        self._fit_settings = fit_settings
        self._pool = pool
        self._pocket: Hyperplane | None = None
        self._pocket_error = math.inf
        self._has_converged = False
        self._stopping = StoppingRule(epoch_settings)
        self._error = math.nan
        self._stall = _stall_test(rule, data)
        # The perceptron's average improves steadily, so it need not be evaluated after each epoch.
        self._evaluates_lazily = (
            rule.kind == ADDITIVE
            and fit_settings.keep == "auto"
            and epoch_settings.validation_weight is None
        )
        self._average_error = math.inf
        self._corrected_average: Hyperplane | None = None

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._epoch_settings.seed)

    def result(self, *, refit_intercept: bool) -> Hyperplane:
        """Return the weights that ``keep`` selects, if the fit were to end now.

        ``refit_intercept`` applies to the average that "auto" selects.
        """
        keep = self._fit_settings.keep
        if keep == "last" or (self._has_converged and keep != "average"):
            return self._corrected_average or self._weights.current()
        coef, intercept = self._pocket or self._weights.average()
        if refit_intercept and keep == "auto":
            data = self._data
            scores = score(data.rows, coef, 0.0, self._pool)
            targets = data.targets(self._output)
            intercept = -best_threshold(scores, targets, is_only_output=data.n_outputs == 1)
        return Hyperplane(coef, intercept)

    def epochs(self) -> Iterator[list[EpochStatus]]:
        """Yield after some epochs, and also during a long one so that limits can be checked."""
        # These arrays have length n_samples. As locals, they exist only while this output trains.
        targets = self._data.targets(self._output)
        order = np.flatnonzero(targets.sample_weight > 0)
        if self._epoch_settings.shuffle:
            shuffle(order, self._epoch_settings.seed)
        if self._fit_settings.keep == "pocket":
            self._update_pocket(targets)
        prefers_average = self._prefers_average(len(order))
        few_mistakes = int(_FEW_MISTAKES * len(order)) if prefers_average else 0

        while True:
            n_updates = self._weights.n_updates
            if self._can_batch_epochs():
                epochs = self._run_batch(targets, order, few_mistakes)
            else:
                epochs = yield from self._run_epoch(targets, order)
            *mistakes, last_mistakes = epochs.n_mistakes.tolist()
            *errors, self._error = self._evaluate(epochs, targets, len(order)).tolist()
            statuses = []
            for n_mistakes, error in zip(mistakes, errors, strict=True):
                n_updates += int(n_mistakes)
                self._stopping.end_epoch(error)
                statuses.append(EpochStatus(self._stopping.n_epochs, n_updates, error))
            if prefers_average and last_mistakes <= few_mistakes:
                self._corrected_average = self._correct_average(targets, order, last_mistakes > 0)
                few_mistakes = 0  # if that failed, it is tried again only on convergence
            statuses.append(self._end_last_epoch(last_mistakes, targets))
            yield statuses

    def _prefers_average(self, n_samples: int) -> bool:
        """Return whether the last weights are a poor choice, even if they separate the rows.

        With more features than rows, nearly any labels are separable. Each output's last intercept
        is then off by up to a whole step, which upsets the comparison of their scores.
        """
        is_wide = self._data.rows.n_features > n_samples
        return self._evaluates_lazily and is_wide and self._data.n_outputs > 1

    def _correct_average(
        self, targets: Targets, order: Integers, is_early: bool
    ) -> Hyperplane | None:
        """Train the average, at its own intercept, until it separates the rows. None if it fails.

        Only rows that it has misclassified are visited, between checks of all. An early attempt,
        before the perceptron has converged, ends as soon as it fails to separate those.
        """
        rows = self._data.rows
        rule = replace(self._rule, t0=0.0, fit_intercept=False, averaged=False)
        weights = rule.warm_start(self._weights.average())
        is_active = np.zeros(rows.n_samples, bool)
        for _ in range(_MAX_CORRECTIONS):
            scores = score(rows, *weights.current(), self._pool)
            is_mistake = rule.is_mistake(targets.y, scores)
            if not is_mistake[order].any():
                return weights.current()
            is_active |= is_mistake
            active = order[is_active[order]]
            n_epochs = len(order) // len(active)  # the work of one pass
            epochs = rule.train_epochs(
                weights, rows, targets, active, StallTest(), (1, n_epochs), with_averages=False
            )
            if is_early and epochs.n_mistakes[-1]:
                return None
        return None

    def _end_last_epoch(self, n_mistakes: float, targets: Targets) -> EpochStatus:
        """Apply the stopping rules to the last epoch of a batch, the only one that may be final."""
        stopping = self._stopping
        self._has_converged = n_mistakes == 0 or self._corrected_average is not None
        is_stalled = self._stall.holds(self._weights, n_mistakes)
        may_give_up = self._epoch_settings.tol is not None and not self._has_converged
        if self._evaluates_lazily and may_give_up:
            is_last_chance = stopping.epochs_until_stop(2, short_patience=is_stalled) == 1
            if is_last_chance or not stopping.n_epochs:
                self._average_error = self._error_rate(self._weights.average(), targets)
                self._error = min(self._error, self._average_error)
        reason = stopping.end_epoch(self._error, short_patience=is_stalled)
        reason = self._stop_reason() or reason
        return EpochStatus(stopping.n_epochs, self._weights.n_updates, self._error, reason)

    def _can_batch_epochs(self) -> bool:
        """Return whether epochs are short, and nothing needs to look at single updates."""
        return epochs_per_step(self._data.rows) > 1 and not (
            self._fit_settings.inspects_updates
            or self._fit_settings.max_updates
            or self._rule.t0
            or self._epoch_settings.shuffle == "mistakes"
        )

    def _run_batch(self, targets: Targets, order: Integers, few_mistakes: int) -> Epochs:
        """Run epochs up to the first after which the fit may stop, whatever their errors."""
        rows = self._data.rows
        is_lazy = self._evaluates_lazily
        n_at_most = 1 if is_lazy and not self._stopping.n_epochs else epochs_per_step(rows)
        n_at_most = self._stopping.epochs_until_stop(n_at_most)
        n_epochs = self._stopping.epochs_until_stop(n_at_most, short_patience=True), n_at_most
        return self._rule.train_epochs(
            self._weights, rows, targets, order, self._stall, n_epochs, not is_lazy, few_mistakes
        )

    def _run_epoch(
        self, targets: Targets, order: Integers
    ) -> Generator[list[EpochStatus], None, Epochs]:
        """Run one epoch, and yield the status now and then if it is long."""
        picks_mistakes = self._epoch_settings.shuffle == "mistakes"
        run_epoch = self._random_mistakes_epoch if picks_mistakes else self._cyclic_epoch
        updates_before = self._weights.n_updates
        work_since_yield = 0
        for work in run_epoch(targets, order):
            work_since_yield += work
            if work_since_yield > WORK_PER_CALL:
                work_since_yield = 0
                yield [EpochStatus(self._stopping.n_epochs, self._weights.n_updates, self._error)]
        n_mistakes = float(self._weights.n_updates - updates_before)
        coef, intercept = self._weights.average()
        return Epochs(np.array([n_mistakes]), coef[None], np.array([intercept]))

    def _cyclic_epoch(self, targets: Targets, order: Integers) -> Iterator[int]:
        """Visit each row once. Yield the work done, in the units of `pass_cost`."""
        rows = self._data.rows
        inspects_updates = self._fit_settings.inspects_updates
        for chunk in interruptible_chunks(rows, len(order), self._pool):
            remaining = order[chunk]
            while len(remaining) and self._updates_left():
                max_updates = 1 if inspects_updates else self._updates_left()
                n_visited = self._train(targets, remaining, max_updates)
                remaining = remaining[n_visited:]
                if inspects_updates:
                    yield pass_cost(rows) + _CALL_OVERHEAD
            if chunk.stop < len(order):
                yield WORK_PER_CALL

    def _random_mistakes_epoch(self, targets: Targets, order: Integers) -> Iterator[int]:
        """Update on a random misclassified row, as often as there are rows. Yield the work done."""
        rows = self._data.rows
        for _ in range(min(len(order), self._updates_left())):
            scores = score(rows, *self._weights.current(), self._pool)
            is_mistake = self._rule.is_mistake(targets.y, scores) & (targets.sample_weight > 0)
            mistakes = np.flatnonzero(is_mistake)
            if not len(mistakes):
                return
            chosen = mistakes[self._rng.integers(len(mistakes), size=1)]
            self._train(targets, chosen, max_updates=1)
            yield 2 * pass_cost(rows) + _CALL_OVERHEAD

    def _train(self, targets: Targets, order: Integers, max_updates: int) -> int:
        """Train until ``max_updates`` updates are made, and return the number of rows visited."""
        updates_before = self._weights.n_updates
        n_visited = self._rule.train_until(
            self._weights, self._data.rows, targets, order, NO_SCORES, max_updates
        )
        if self._weights.n_updates > updates_before:
            if self._fit_settings.keep == "pocket":
                self._update_pocket(targets)
            if self._fit_settings.on_update:
                self._fit_settings.on_update(int(order[n_visited - 1]), self._weights.current())
        return n_visited

    def _updates_left(self) -> int:
        return (self._fit_settings.max_updates or 2**62) - self._weights.n_updates

    def _evaluate(self, epochs: Epochs, targets: Targets, n_samples: int) -> Floats:
        """Return the errors that the stopping rule monitors. "auto" also updates the pocket."""
        keep = self._fit_settings.keep
        if keep == "pocket":
            return np.array([self._pocket_error])
        mistake_rates = epochs.n_mistakes / n_samples
        if self._epoch_settings.tol is None:  # only the history reads them, so spare the evaluation
            return mistake_rates
        if self._evaluates_lazily:
            return np.minimum(self._average_error, mistake_rates)
        errors = self._error_rates(epochs.coefs, epochs.intercepts, targets)
        if keep != "auto":
            return errors
        best = errors.argmin()
        candidate = Hyperplane(epochs.coefs[best].copy(), float(epochs.intercepts[best]))
        self._keep_if_best(candidate, errors[best])
        if self._epoch_settings.validation_weight is not None:
            return errors
        # The current weights are noisy, but their mistakes show progress towards convergence.
        return np.minimum(errors, mistake_rates)

    def _update_pocket(self, targets: Targets) -> None:
        """Keep the current weights if they have the lowest error so far."""
        candidate = self._weights.current()
        self._keep_if_best(candidate, self._error_rate(candidate, targets))

    def _keep_if_best(self, candidate: Hyperplane, error: float) -> None:
        if error < self._pocket_error:
            self._pocket = candidate
            self._pocket_error = error

    def _error_rate(self, hyperplane: Hyperplane, targets: Targets) -> float:
        return float(self._errors_of(score(self._data.rows, *hyperplane, self._pool), targets))

    def _error_rates(self, coefs: Floats, intercepts: Floats, targets: Targets) -> Floats:
        if len(coefs) >= _MIN_MATMUL_HYPERPLANES:
            return self._errors_of(matmul(self._data.rows, coefs.T, intercepts).T, targets)
        return np.array([self._error_rate(h, targets) for h in map(Hyperplane, coefs, intercepts)])

    def _errors_of(self, scores: Floats, targets: Targets) -> Floats:
        """Return the weighted error rate on the validation or else the training rows."""
        sample_weight = self._epoch_settings.validation_weight
        if sample_weight is None:
            sample_weight = targets.sample_weight
        is_wrong = (scores > 0) != (targets.y > 0)
        return np.asarray(is_wrong @ sample_weight / sample_weight.sum())

    def _stop_reason(self) -> StopReason | None:
        """Check the stopping rules that SGD does not have."""
        if self._has_converged:
            return "converged"
        if not self._updates_left():
            return "max_updates"
        t0 = self._rule.t0
        tol = self._epoch_settings.tol
        if t0 and tol and t0 <= tol * (self._weights.n_updates + t0):
            return "rate_vanished"
        return None


def _stall_test(rule: MistakeRule, data: TrainingSet) -> StallTest:
    """Return the test after which the short patience applies."""
    if rule.kind != ADDITIVE:  # Winnow's average improves irregularly
        return StallTest()
    least_weight = float(data.sample_weight[data.sample_weight > 0].min())
    least_rate = 0.0 if rule.t0 else rule.rate * least_weight
    return StallTest(_MANY_MISTAKES, least_rate * _SMALL_MARGIN * data.radius(rule.fit_intercept))
