"""Fit one output with the perceptron or Winnow, and choose which weights to return.

The rows are visited in a fixed cycle until a whole epoch makes no mistake. If they are not linearly
separable that never happens, and the fit ends when a decaying learning rate has almost vanished,
when the training or the validation error stops improving, or at a limit on epochs or updates.
"""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from widemargin.core.certificates import StopReason
from widemargin.core.types import Floats, Integers
from widemargin.numerics.matmul import matmul
from widemargin.numerics.matvec import pass_cost, score
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import WORK_PER_CALL, ThreadPool
from widemargin.numerics.validation import take_rows
from widemargin.online.epochs import EpochSettings, EpochStatus, StoppingRule, epochs_per_step
from widemargin.online.mistake_driven import ADDITIVE, Epochs, MistakeRule
from widemargin.online.model import interruptible_chunks
from widemargin.online.training_set import MIN_TRIAL_SAMPLES, Targets, TrainingSet
from widemargin.online.weights import NO_SCORES, Hyperplane, WeightVector

Keep: TypeAlias = Literal["auto", "last", "pocket", "average"]

_MANY_MISTAKES = 100  # in one epoch: the perceptron is not about to converge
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
    indices = data.trial_indices(seed)
    if len(indices) < MIN_TRIAL_SAMPLES:
        return rule.rate
    rows = take_rows(data.rows, indices)
    row_norm = math.sqrt(rows.squared_norms.mean())
    rates = [rule.rate]
    while rates[-1] * row_norm > _NEARLY_ADDITIVE and len(rates) < _MAX_CANDIDATES:
        rates.append(rates[-1] / _RATE_RATIO)

    candidates = [replace(rule, rate=rate, averaged=False) for rate in rates]
    order = np.arange(len(indices))
    mistakes = np.zeros(len(rates))
    for output in range(data.n_outputs):
        targets = data.targets(output).take(indices)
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
        self._rng = np.random.default_rng(epoch_settings.seed)
        self._pocket: Hyperplane | None = None
        self._pocket_error = math.inf
        self._has_converged = False
        self._stopping = StoppingRule(epoch_settings)
        self._error = math.nan
        # Winnow's average improves irregularly, so it always gets the full patience.
        self._many_mistakes = _MANY_MISTAKES if rule.kind == ADDITIVE else math.inf

    def result(self) -> Hyperplane:
        """Return the weights that ``keep`` selects, if the fit were to end now."""
        keep = self._fit_settings.keep
        if keep == "last" or (self._has_converged and keep != "average"):
            return self._weights.current()
        return self._pocket or self._weights.average()

    def epochs(self) -> Iterator[list[EpochStatus]]:
        """Yield after some epochs, and also during a long one so that limits can be checked."""
        # These arrays have length n_samples. As locals, they exist only while this output trains.
        targets = self._data.targets(self._output)
        order = np.flatnonzero(targets.sample_weight > 0)
        if self._epoch_settings.shuffle:
            shuffle(order, self._epoch_settings.seed)
        if self._fit_settings.keep == "pocket":
            self._update_pocket(targets)

        while True:
            n_updates = self._weights.n_updates
            if self._can_batch_epochs():
                epochs = self._run_batch(targets, order)
            else:
                epochs = yield from self._run_epoch(targets, order)
            errors = self._evaluate(epochs, targets, epochs.n_mistakes / len(order))
            statuses = []
            for n_mistakes, error in zip(epochs.n_mistakes.tolist(), errors.tolist(), strict=True):
                n_updates += int(n_mistakes)
                short_patience = n_mistakes >= self._many_mistakes
                reason = self._stopping.end_epoch(error, short_patience=short_patience)
                statuses.append(EpochStatus(self._stopping.n_epochs, n_updates, error))
            self._error = error
            self._has_converged = n_mistakes == 0
            statuses[-1] = statuses[-1]._replace(stop_reason=self._stop_reason() or reason)
            yield statuses

    def _can_batch_epochs(self) -> bool:
        """Return whether epochs are short, and nothing needs to look at single updates."""
        return epochs_per_step(self._data.rows) > 1 and not (
            self._fit_settings.inspects_updates
            or self._fit_settings.max_updates
            or self._rule.t0
            or self._epoch_settings.shuffle == "mistakes"
        )

    def _run_batch(self, targets: Targets, order: Integers) -> Epochs:
        """Run epochs up to the first after which the fit may stop, whatever their errors."""
        rows = self._data.rows
        n_epochs = self._stopping.epochs_until_stop(epochs_per_step(rows))
        n_short = self._stopping.epochs_until_stop(n_epochs, short_patience=True)
        max_mistakes = np.full(n_epochs, self._many_mistakes, np.float64)
        max_mistakes[: n_short - 1] = math.inf
        return self._rule.train_epochs(self._weights, rows, targets, order, max_mistakes)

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

    def _evaluate(self, epochs: Epochs, targets: Targets, mistake_rates: Floats) -> Floats:
        """Return the errors that the stopping rule monitors. "auto" also updates the pocket."""
        keep = self._fit_settings.keep
        if keep == "pocket":
            return np.array([self._pocket_error])
        if self._epoch_settings.tol is None:  # only the history reads them, so spare the evaluation
            return mistake_rates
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
        coef, intercept = candidate = self._weights.current()
        (error,) = self._error_rates(coef[None], np.array([intercept]), targets)
        self._keep_if_best(candidate, error)

    def _keep_if_best(self, candidate: Hyperplane, error: float) -> None:
        if error < self._pocket_error:
            self._pocket = candidate
            self._pocket_error = error

    def _error_rates(self, coefs: Floats, intercepts: Floats, targets: Targets) -> Floats:
        """Return hyperplanes' weighted error rates on the validation or else the training rows."""
        sample_weight = self._epoch_settings.validation_weight
        if sample_weight is None:
            sample_weight = targets.sample_weight
        rows = self._data.rows
        if len(coefs) >= _MIN_MATMUL_HYPERPLANES:
            is_positive = (matmul(rows, coefs.T, intercepts) > 0).T
        else:
            hyperplanes = zip(coefs, intercepts, strict=True)
            is_positive = np.array([score(rows, w, b, self._pool) > 0 for w, b in hyperplanes])
        is_wrong = is_positive != (targets.y > 0)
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
