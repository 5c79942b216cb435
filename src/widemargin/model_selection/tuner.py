"""The tuner: it compares parameter settings by their cross-validated loss, and keeps the best.

A classifier's loss is the log loss of its calibrated held-out scores. That is smoother than the
error rate, so fewer rows tell two settings apart, and it rewards ranking as well as deciding. A
regressor's loss is its mean squared, or absolute, error.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from widemargin.core.types import Floats
from widemargin.inference.records import Trial
from widemargin.metrics.intervals import SampleDesign
from widemargin.tasks.base import Targets, Task

Params: TypeAlias = dict[str, Any]
"""Values of the parameters that are tuned."""

HeldOutScorer: TypeAlias = Callable[[Sequence[Params]], Iterable[Floats]]
"""Takes a grid of settings, and yields for each the scores of all the held-out rows."""

_MIN_IMPROVEMENT = 1e-3  # a smaller gain does not justify a more flexible model


@dataclass(frozen=True)
class CrossValidation:
    """One learner on one set of folds, wherever the rows are stored."""

    y: Targets
    """The targets of the held-out rows, in the order of their scores."""
    design: SampleDesign
    """The weights and groups under which their metrics are estimated."""
    class_weight: Floats | None
    """A further factor for each class, in calibrating and in comparing settings."""
    score: HeldOutScorer

    @property
    def sample_weight(self) -> Floats:
        factors = 1.0 if self.class_weight is None else self.class_weight[self.y]
        return self.design.weights * factors


@dataclass(frozen=True)
class Candidate:
    """A setting that was tried."""

    trial: Trial
    task: Task
    """The task, calibrated on ``scores``."""
    scores: Floats
    """The scores of the held-out rows."""


class Tuner:
    """Evaluates the settings that a search proposes. Of two equally good, the earlier is kept."""

    def __init__(self, task: Task, cv: CrossValidation, on_trial: Callable[[Trial], None]) -> None:
        self.task = task
        self.cv = cv
        self.trials: list[Trial] = []
        self._on_trial = on_trial
        self._best: Candidate | None = None

    @property
    def best(self) -> Candidate:
        assert self._best is not None, "no setting has been evaluated"
        return self._best

    @property
    def last_loss_ratio(self) -> float:
        """The loss of the latest setting, over that of the best."""
        return self.trials[-1].loss / self.best.trial.loss

    @property
    def trials_since_best(self) -> int:
        return next(k for k, trial in enumerate(self.trials[::-1]) if trial is self.best.trial)

    def evaluate(self, *grid: Params, min_errors: float = 0.0) -> None:
        """Cross-validate some settings. A learner may share work among those of one call.

        To become the best, a setting must also win by ``min_errors`` standard errors.
        """
        for params, scores in zip(grid, self.cv.score(grid), strict=True):
            task, loss = self.task.calibrated(scores, self.cv.y, self.cv.sample_weight)
            trial = Trial(params, loss)
            self.trials.append(trial)
            candidate = Candidate(trial, task, scores)
            if self._best is None or self._wins(candidate, min_errors):
                self._best = candidate
            self._on_trial(trial)

    def _wins(self, candidate: Candidate, min_errors: float) -> bool:
        best = self.best
        if not candidate.trial.loss < (1 - _MIN_IMPROVEMENT) * best.trial.loss:
            return False
        if not min_errors:
            return True
        old, new = (c.task.losses(c.scores, self.cv.y) for c in (best, candidate))
        error = paired_error(old - new, replace(self.cv.design, weights=self.cv.sample_weight))
        return best.trial.loss - candidate.trial.loss > min_errors * error


def paired_error(differences: Floats, design: SampleDesign) -> float:
    """Return the standard error of the mean difference of two models' losses on the same rows."""
    paired = replace(design, inflation=1.0)
    return math.sqrt(paired.variance(differences - design.mean(differences)))
