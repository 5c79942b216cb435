"""The base class of the estimators that have ``partial_fit``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from widemargin.core.certificates import ASSIGNED, StopReason, StreamCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import undo_on_failure
from widemargin.estimators.coefficients import EstimatorWithCoefficients
from widemargin.linear.model import LinearModel
from widemargin.model_selection.splits import validation_split
from widemargin.numerics.overflow import refusing_overflow
from widemargin.numerics.shuffle import shuffle
from widemargin.numerics.threads import ThreadPool, thread_pool
from widemargin.numerics.validation import as_rows
from widemargin.online.epochs import EpochSettings, EpochStatus, run_epochs
from widemargin.online.model import OVERFLOW_ADVICE, OnlineModel, overflow_error
from widemargin.online.snapshot import snapshot
from widemargin.online.training_set import TrainingSet
from widemargin.online.weights import UpdateRule

# n_iter_no_change="auto" waits for about this many steps, since an epoch over few rows says little.
_AUTO_PATIENCE_STEPS = 100_000
_MIN_AUTO_PATIENCE = 5
_MAX_AUTO_PATIENCE = 200


class OnlineEstimator(EstimatorWithCoefficients, ABC):
    """A linear estimator that can continue training, also after it has been saved and loaded."""

    # The parameters that every subclass has.
    shuffle: bool | str
    tol: float | None
    n_iter_no_change: int | str
    early_stopping: bool
    validation_fraction: float
    warm_start: bool
    n_jobs: int | None
    random_state: parameters.RandomState

    online_model_: OnlineModel
    linear_model_: LinearModel | None
    """The weights that predict. `partial_fit` sets None, and they are then computed on demand."""
    n_iter_: int

    @property
    def n_updates_(self) -> int:
        return self.online_model_.n_updates

    @property
    def t_(self) -> float:
        return 1.0 + self.online_model_.n_steps

    @abstractmethod
    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""

    @abstractmethod
    def update_rule(self, squared_norm: float, n_features: int, n_samples: int) -> UpdateRule:
        """Return the rule for `learn`, after ``n_samples`` rows of this mean squared norm."""

    @abstractmethod
    def _select_rule(self, data: TrainingSet, n_samples: int | None) -> UpdateRule:
        """Return the update rule for these rows. ``n_samples`` is None if more may follow."""

    @abstractmethod
    def _continued_rule(self) -> UpdateRule:
        """Return the fitted rule, with any parameters that have been set since."""

    @abstractmethod
    def _run_epochs(self, data: TrainingSet, settings: EpochSettings, pool: ThreadPool) -> None:
        """Train ``online_model_``, and set the other fitted attributes."""

    def _intercept_shifts(self, rule: UpdateRule, data: TrainingSet) -> Floats:
        """Return what a fit from scratch adds to each output's initial intercept."""
        return np.zeros(data.n_outputs)

    @property
    def _has_started(self) -> bool:
        """Whether `fit` or `partial_fit` has made a training state."""
        return "online_model_" in vars(self)

    @property
    def _linear_model(self) -> LinearModel:
        # Computed lazily, or `partial_fit` on one sparse row would cost O(n_features).
        if self.linear_model_ is None:
            self.linear_model_ = self.online_model_.to_linear_model()
        return self.linear_model_

    @property
    def _has_weights(self) -> bool:
        """Whether there are weights. They may have been assigned before any training."""
        return "linear_model_" in vars(self)

    @property
    def _can_warm_start(self) -> bool:
        """Whether there are weights from which a fit can usefully start."""
        return self._has_weights

    def _adopt(self, model: LinearModel) -> None:
        if self._has_started:
            trained = self.online_model_
            self.online_model_ = OnlineModel.warm_start(trained.rule, model, trained.n_steps)
        self.linear_model_ = model
        self.certificate_ = ASSIGNED

    def _fit(
        self,
        X: Matrix,
        y_for_output: Callable[[int], Floats],
        n_outputs: int,
        sample_weight: Floats,
        *,
        strata: Integers,
        coef_init: ArrayLike | None,
        intercept_init: ArrayLike | None,
    ) -> None:
        """Fit to validated data. ``strata`` stratifies the validation split."""
        validation_weight = None
        if parameters.boolean("early_stopping", self.early_stopping):
            fraction = parameters.fraction("validation_fraction", self.validation_fraction)
            sample_weight, validation_weight = validation_split(
                sample_weight, strata, fraction, parameters.seed(self.random_state)
            )
        n_samples = int(np.count_nonzero(sample_weight))
        # A mean weight of 1 makes the learning rate independent of the weights' unit.
        sample_weight = sample_weight * (n_samples / sample_weight.sum())
        with self._using_n_jobs(), refusing_overflow(OVERFLOW_ADVICE), thread_pool(None) as pool:
            data = TrainingSet(as_rows(X, pool), y_for_output, n_outputs, sample_weight)
            rule = self._select_rule(data, n_samples)
            self.online_model_ = self._initial_model(rule, data, coef_init, intercept_init)
            self._run_epochs(data, self._epoch_settings(n_samples, validation_weight), pool)
        self._is_sparsified = False

    def _run_trainers(
        self, trainers: Iterable[Iterator[list[EpochStatus]]], pool: ThreadPool
    ) -> StopReason:
        """Run each output's trainer, set ``history_`` and ``n_iter_``, and say why they stopped."""
        outcome = run_epochs(trainers, self.online_model_.n_outputs, parameters.limits(self), pool)
        self.history_ = outcome.history
        self.n_iter_ = max(status.n_epochs for status in outcome.state)
        return outcome.stop_reason

    def _initial_model(
        self,
        rule: UpdateRule,
        data: TrainingSet,
        coef_init: ArrayLike | None,
        intercept_init: ArrayLike | None,
    ) -> OnlineModel:
        """Start from the given weights, or else the previous fit's, or else the rule's own."""
        shape = (data.n_outputs, data.rows.n_features)
        is_warm = parameters.boolean("warm_start", self.warm_start) and self._can_warm_start
        if coef_init is None and is_warm and self._linear_model.coef.shape == shape:
            coef_init = self._linear_model.coef
            if intercept_init is None:
                intercept_init = self._linear_model.intercept

        untrained = OnlineModel.start(rule, *shape)
        shifts = self._intercept_shifts(rule, data)
        if coef_init is None and intercept_init is None and not shifts.any():
            return untrained
        default = untrained.to_linear_model()
        if coef_init is None:
            coef = default.coef
            intercept = default.intercept + shifts
        else:
            coef = validation.check_shape("coef_init", coef_init, shape)
            intercept = default.intercept
        if intercept_init is not None:
            intercept = validation.check_shape("intercept_init", intercept_init, shape[:1])
        return OnlineModel.warm_start(rule, LinearModel(coef, intercept))

    def _epoch_settings(
        self, n_samples: int, validation_weight: Floats | None = None
    ) -> EpochSettings:
        """Validate and collect the parameters that order the rows and stop the fit."""
        if self.n_iter_no_change == "auto":
            n_epochs = _AUTO_PATIENCE_STEPS // n_samples
            patience = min(max(n_epochs, _MIN_AUTO_PATIENCE), _MAX_AUTO_PATIENCE)
            short_patience = _MIN_AUTO_PATIENCE
        else:
            patience = parameters.integer("n_iter_no_change", self.n_iter_no_change)
            short_patience = patience
        return EpochSettings(
            shuffle=self.shuffle,
            seed=parameters.seed(self.random_state),
            tol=None if self.tol is None else parameters.non_negative("tol", self.tol),
            patience=patience,
            short_patience=short_patience,
            max_epochs=parameters.limits(self).max_iter,
            validation_weight=validation_weight,
        )

    def _check_partial_fit_params(self) -> None:
        """Refuse also the parameters that need all the rows at once."""
        self.check_params()
        reason = "partial_fit holds out no rows."
        parameters.one_of("early_stopping", self.early_stopping, [False], reason)

    def _partial_fit(
        self,
        X: Matrix,
        y_for_output: Callable[[int], Floats],
        n_outputs: int,
        sample_weight: Floats,
    ) -> None:
        """Run one epoch over a validated batch."""
        order = np.flatnonzero(sample_weight > 0)
        with thread_pool(parameters.check_n_jobs(self.n_jobs) if n_outputs > 1 else 1) as pool:
            data = TrainingSet(as_rows(X, pool), y_for_output, n_outputs, sample_weight)
            if not self._has_started:
                self.online_model_ = self._first_batch_model(data)
                self.history_ = []
            else:
                self._apply_changed_params(n_outputs)
                undo_on_failure(snapshot(self.online_model_, data.rows))
            if self.shuffle:  # with a new seed for each batch, which survives saving and loading
                shuffle(order, (parameters.seed(self.random_state) + int(self.t_)) % 2**63)
            if not np.isfinite(self.online_model_.learn(data, order, pool)).all():
                raise overflow_error()
        self.linear_model_ = None
        self.n_iter_ = 1
        self.certificate_ = StreamCertificate(self.online_model_.n_steps, self.n_updates_)

    def _first_batch_model(self, data: TrainingSet) -> OnlineModel:
        """Start from any weights that were assigned, or else the rule's own."""
        rule = self._select_rule(data, None)
        shape = (data.n_outputs, data.rows.n_features)
        if not self._has_weights:
            return OnlineModel.start(rule, *shape)
        validation.check_shape("coef_", self._linear_model.coef, shape)
        return OnlineModel.warm_start(rule, self._linear_model)

    def _apply_changed_params(self, n_outputs: int) -> None:
        """Let parameters that were set between batches take effect, as in scikit-learn."""
        if n_outputs != self.online_model_.n_outputs:
            raise InputError("partial_fit cannot change multi_class. Set it back, or call fit.")
        rule = self._continued_rule()
        if rule == self.online_model_.rule:
            return
        try:
            self.online_model_ = OnlineModel(rule, self.online_model_.weight_vectors)
        except ValueError:
            raise InputError(
                "partial_fit cannot turn an L1 penalty or averaging on or off. "
                "Set penalty and average back, or call fit."
            ) from None

    def _check_weights_shape(self, n_outputs: int) -> None:
        """Raise ValueError unless both sets of weights have shape (n_outputs, n_features_in_)."""
        expected = (n_outputs, self.n_features_in_)
        trained = (self.online_model_.n_outputs, self.online_model_.n_features)
        if trained != expected or self._linear_model.coef.shape != expected:
            raise ValueError("the weights do not match the outputs or the features")
