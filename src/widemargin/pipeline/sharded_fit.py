"""Tune and fit a linear learner on blocks of features, with a checkpoint to resume from."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.linear import LinearEstimator
from widemargin.inference.records import Trial
from widemargin.linear.model import LinearModel
from widemargin.linear.sharded.newton import NewtonState, ShardedFit, ShardedFitter
from widemargin.model_selection.learner import FitResult, Learner
from widemargin.model_selection.splits import HashRange, no_folds_error
from widemargin.model_selection.tuner import CrossValidation, Params, Tuner
from widemargin.numerics.blocks import Blocks
from widemargin.pipeline.learners import LinearLearner
from widemargin.pipeline.sharded_folds import FoldHasher
from widemargin.preprocessing.table import TableEncoder
from widemargin.serialization.checkpoint import Checkpoint
from widemargin.tasks.base import Targets, Task

_NO_ROWS: HashRange = (0.0, 0.0)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardedFeatures:
    """The `Features` of a sharded data set."""

    blocks: Blocks
    hasher: FoldHasher
    class_weights: Floats | None
    task: Task
    encoder: TableEncoder | None
    n_samples: int
    n_features: int
    first_feature: int
    """The columns before this one are empty, as index 0 is in most LIBSVM files."""
    mean_squared_norm: float
    checkpoint: Checkpoint
    scaling: None = None

    @property
    def validation(self) -> str:
        return self.hasher.validation

    def tune(self, learner: Learner, on_trial: Callable[[Trial], None]) -> Tuner:
        assert isinstance(learner, LinearLearner)
        folds = self.hasher.folds
        all_folds = self._fitter(learner.estimator, (0.0, folds[-1][1]))
        held_out = all_folds.score_held_out(self._origin())
        y: Targets = held_out.targets.astype(
            np.float64 if self.task.name == "regression" else np.int64
        )
        if len(np.unique(y)) < (1 if self.task.name == "regression" else 2):
            raise no_folds_error(by_time=self.hasher.cutoff is not None)
        factors = self.class_weights
        sample_weight = held_out.weights / (1.0 if factors is None else factors[y])
        design = self.hasher.metadata(held_out.fold_hash, y, sample_weight).design(len(y))
        progress = self.checkpoint.progress
        fitted_now = set[str]()

        def score(grid: Sequence[Params]) -> Iterator[Floats]:
            for params in grid:
                if (key := repr(params)) not in progress.scores:
                    by_fold = [self._score(learner, params, fold) for fold in folds]
                    progress.scores[key] = np.vstack(by_fold)
                    fitted_now.add(key)
                yield progress.scores[key]

        def after_trial(trial: Trial) -> None:
            if trial is tuner.best.trial and repr(trial.parameters) in fitted_now:
                # The final fit is warm-started from the best setting's first fold.
                self.checkpoint.note(repr(_NO_ROWS), progress.states[repr(folds[0])])
            _log.info("%s", trial)
            on_trial(trial)

        tuner = Tuner(self.task, CrossValidation(y, design, factors, score), after_trial)
        with self._saving_on_error():
            learner.search(tuner, self)
        return tuner

    def fit(self, learner: Learner, params: Params, *, verbose: bool) -> FitResult:
        assert isinstance(learner, LinearLearner)
        estimator = learner.with_params({**params, "verbose": verbose})
        with self._saving_on_error():
            fit = self._fit(estimator, _NO_ROWS)
        self.checkpoint.remove()
        warn_unless_converged(estimator, fit.certificate)
        model = fit.state.model()
        model = LinearModel(model.coef[:, self.first_feature :].copy(), model.intercept)
        return FitResult(model, fit.certificate, fit.history)

    def _score(self, learner: LinearLearner, params: Params, fold: HashRange) -> Floats:
        # C is scaled up for the rows held out, so that it regularises as in the final fit.
        C = learner.with_params(params).C / (1 - fold[1] + fold[0])
        estimator = learner.with_params({"C": C, "tol": learner.tuning_tol})
        fit = self._fit(estimator, fold)
        self.checkpoint.note(repr(fold), fit.state)
        return self._fitter(estimator, fold).score_held_out(fit.state).scores

    def _fit(self, estimator: LinearEstimator, fold: HashRange) -> ShardedFit:
        """Fit without a fold's rows, starting where that fold's last fit stopped."""
        start = self.checkpoint.progress.states.get(repr(fold)) or self._origin()
        on_step = partial(self.checkpoint.note, repr(fold))
        limits = parameters.limits(estimator)
        return self._fitter(estimator, fold).fit(start, estimator.tol, limits, on_step)

    def _fitter(self, estimator: LinearEstimator, fold: HashRange) -> ShardedFitter:
        multinomial = estimator.is_multinomial(self.task.n_scores)
        return ShardedFitter(self.blocks, estimator.objective(), multinomial, fold)

    def _origin(self) -> NewtonState:
        return NewtonState.origin(self.n_features, self.task.n_scores)

    @contextmanager
    def _saving_on_error(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit, InputError):
            self.checkpoint.save()
            raise
