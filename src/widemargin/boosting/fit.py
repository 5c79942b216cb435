"""Fit AdaBoost: run the rounds, stop early on held-out rows, and certify the result."""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from widemargin.boosting.ensemble_builder import append_rounds, empty_ensemble
from widemargin.boosting.model import Ensemble
from widemargin.boosting.rounds import Round, boost
from widemargin.boosting.weak_learners import WeakLearner, WeightedSamples
from widemargin.boosting.weights import log_loss_terms
from widemargin.core.certificates import BoostingCertificate, StopReason
from widemargin.core.driver import Record, Step
from widemargin.core.types import Floats

_MAX_LOG_TERM = 600  # so that the sum of the loss's terms stays finite


class _HeldOutError:
    """The error on held-out rows, updated one round at a time."""

    def __init__(self, samples: WeightedSamples, initial: Ensemble) -> None:
        self._samples = samples
        self._scores = initial.scores(samples.X)
        self._empty = empty_ensemble(type(initial), initial.n_features, samples.classes)
        self._least = np.inf

    def update(self, round_: Round) -> tuple[float, bool]:
        """Add a round, and return the error and whether it is the lowest so far."""
        (votes,) = append_rounds(self._empty, [round_]).contributions(self._samples.X)
        self._scores = self._scores + votes
        error = self._samples.error(self._scores)
        is_best = error < self._least
        self._least = min(self._least, error)
        return error, is_best


@dataclass(frozen=True)
class Booster:
    """The data and settings of one fit, which do not depend on the weak learner."""

    training: WeightedSamples
    learning_rate: float
    is_real: bool
    """True for AdaBoost.MH, and False for SAMME."""
    held_out: WeightedSamples | None
    """The rows for early stopping."""
    n_iter_no_change: int

    def steps(
        self, initial: Ensemble, learner: WeakLearner, max_rounds: int
    ) -> Generator[Step[list[Round]], None, None]:
        """Yield a step for each new round, whose state is the rounds to add to ``initial``.

        With held-out rows, those are the rounds up to the lowest held-out error.
        """
        training = self.training
        held_out_error = _HeldOutError(self.held_out, initial) if self.held_out else None
        if len(initial):
            scores = initial.scores(training.X)
        else:
            scores = np.zeros((len(training.sample_weight), initial.n_scores))
        rounds = boost(
            learner,
            scores,
            training.classes,
            training.sample_weight,
            self.learning_rate,
            self.is_real,
        )
        kept: list[Round] = []
        since_best: list[Round] = []
        for n_rounds, round_ in enumerate(rounds, 1):
            record: Record = {
                "error": round_.error,
                "weight": round_.estimator_weight,
                "Z": round_.normaliser,
            }
            if not round_.is_discarded:
                since_best.append(round_)
                is_best = True
                if held_out_error:
                    record["held_out_error"], is_best = held_out_error.update(round_)
                if is_best:
                    kept += since_best
                    since_best.clear()
            stop_reason = round_.stop_reason
            if len(since_best) >= self.n_iter_no_change:
                stop_reason = "validation"
            elif stop_reason is None and n_rounds == max_rounds:
                stop_reason = "max_rounds"
            yield Step(kept, record, n_rounds / max_rounds, stop_reason)

    def finish(
        self, ensemble: Ensemble, stop_reason: StopReason
    ) -> tuple[Ensemble, BoostingCertificate, Floats]:
        """Return the final ensemble, its certificate, and its scores on the training rows.

        An ensemble of no rounds is made to predict the class with the most weight. The error bound
        ΠZ equals the mean exponential loss, and is computed as that, from the final scores.
        """
        classes = self.training.classes
        sample_weight = self.training.sample_weight
        if not len(ensemble):
            priors = classes.total_weights(sample_weight) / sample_weight.sum()
            intercept = np.diff(priors) if classes.count == 2 else priors
            ensemble = replace(ensemble, intercept=intercept)
        scores = ensemble.scores(self.training.X)
        error = self.training.error(scores)

        error_bound = None
        if self.is_real or classes.count == 2:
            log_terms = log_loss_terms(scores, classes, sample_weight, self.is_real)
            error_bound = float(np.exp(np.minimum(log_terms, _MAX_LOG_TERM)).sum())
        hamming_loss = error
        if classes.count > 2:
            is_wrong = (scores > 0) != (classes.codes[:, None] == np.arange(classes.count))
            hamming_loss = float(np.average(is_wrong.mean(axis=1), weights=sample_weight))
        certificate = BoostingCertificate(
            error == 0, stop_reason, len(ensemble), error, hamming_loss, error_bound
        )
        return ensemble, certificate, scores
