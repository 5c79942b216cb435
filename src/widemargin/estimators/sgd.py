"""Linear models trained by stochastic gradient descent: `SGDClassifier` and `SGDRegressor`."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from widemargin.core.certificates import MAX_GAP, GapCertificate, relative_gap
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.online import OnlineClassifier, OnlineEstimator
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.model import LinearModel
from widemargin.linear.one_vs_rest import sum_bounds
from widemargin.linear.problem import Iterate
from widemargin.numerics import losses
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import EpochSettings, run_epochs
from widemargin.online.sgd import SgdRule
from widemargin.online.sgd_fit import (
    baseline_loss,
    default_rate,
    default_t0,
    finish_fit,
    select_rate,
    sgd_epochs,
    with_intercept_rate,
)
from widemargin.online.training_set import TrainingSet

_NORM_SAMPLES = 1000  # the rows from which the median squared norm is estimated
_DIVERGENCE = 100  # a fit has diverged if its objective is this many times that of no weights


class BaseSGD(OnlineEstimator):
    """The base of the estimators that train by stochastic gradient descent."""

    _losses: ClassVar[dict[str, int]]

    # The parameters that both subclasses have.
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    learning_rate: str
    eta0: float | None
    t0: float | None
    power_t: float
    average: bool | int

    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""
        # Building these validates the parameters that they read.
        self._rule_from_params()
        self._epoch_settings(n_samples=1)
        parameters.boolean("shuffle", self.shuffle)
        parameters.scale("epsilon", self.epsilon, zero=True)
        if self.t0 is not None and self.learning_rate == "constant":
            raise InputError("t0 has no meaning with learning_rate='constant'.")

    def update_rule(self, squared_norm: float, n_features: int, n_samples: int) -> SgdRule:
        """Return the rule for `learn`, after ``n_samples`` rows of this mean squared norm."""
        if self._has_started:
            # `learn` resumes at step n_samples. Give it there the rate that the fit had reached.
            rule = self._fitted_rule
            decay = (rule.t0 + n_samples) / (rule.t0 + self.t_)
            return replace(rule, rate=rule.rate * decay**rule.power_t)
        rule = self._rule_from_params()
        if self.eta0 is None:
            rule = replace(rule, rate=default_rate(rule, squared_norm))
        return self._with_default_t0(rule, None)

    def _rule_from_params(self) -> SgdRule:
        """Return the rule that the parameters give. An ``eta0`` or ``t0`` of None is 1 here."""
        loss = self._losses[parameters.one_of("loss", self.loss, self._losses)]
        is_unset = self.l1_ratio is None and self.penalty != "elasticnet"
        l1_ratios = {
            "l2": 0.0,
            "l1": 1.0,
            "elasticnet": 0.0 if is_unset else parameters.fraction("l1_ratio", self.l1_ratio),
            None: 0.0,
        }
        l1_ratio = l1_ratios[parameters.one_of("penalty", self.penalty, l1_ratios)]
        alpha = parameters.scale("alpha", self.alpha, zero=True)
        if self.penalty is None:
            alpha = 0.0
        powers = {
            "optimal": 1.0,
            "constant": 0.0,
            "invscaling": parameters.non_negative("power_t", self.power_t),
        }
        return SgdRule(
            loss=loss,
            l1=alpha * l1_ratio,
            l2=alpha * (1 - l1_ratio),
            rate=1.0 if self.eta0 is None else parameters.scale("eta0", self.eta0),
            t0=1.0 if self.t0 is None else parameters.scale("t0", self.t0),
            power_t=powers[parameters.one_of("learning_rate", self.learning_rate, powers)],
            intercept_rate_ratio=float(parameters.boolean("fit_intercept", self.fit_intercept)),
            clip_steps=self.eta0 is None,
            average_from=parameters.integer("average", self.average, 0),
        )

    @property
    def _fitted_rule(self) -> SgdRule:
        rule = self.online_model_.rule
        assert isinstance(rule, SgdRule)
        return rule

    def _select_rule(self, data: TrainingSet, n_samples: int | None) -> SgdRule:
        rule = self._rule_from_params()
        seed = parameters.seed(self.random_state)
        if self.eta0 is None:  # with a given eta0, the steps are exactly the textbook ones
            squared_norms = data.rows.squared_norms[data.sample_weight > 0][:_NORM_SAMPLES]
            rule = replace(rule, initial_intercept=self._initial_intercept(data))
            median = float(np.sort(squared_norms)[len(squared_norms) // 2])
            rule = with_intercept_rate(rule, median)
            rule = replace(rule, rate=select_rate(rule, data, seed))
        return self._with_default_t0(rule, n_samples)

    def _continued_rule(self) -> SgdRule:
        """Keep from the fitted rule what was chosen from the data."""
        fitted = self._fitted_rule
        rule = self._rule_from_params()
        is_t0_chosen = self.t0 is None and self.learning_rate == "optimal"
        has_same_intercept = rule.fit_intercept == fitted.fit_intercept
        return replace(
            rule,
            rate=fitted.rate if self.eta0 is None else rule.rate,
            t0=fitted.t0 if is_t0_chosen else rule.t0,
            initial_intercept=fitted.initial_intercept,
            intercept_rate_ratio=(fitted if has_same_intercept else rule).intercept_rate_ratio,
        )

    def _initial_intercept(self, data: TrainingSet) -> float:
        return 0.0

    def _with_default_t0(self, rule: SgdRule, n_samples: int | None) -> SgdRule:
        if self.t0 is None and self.learning_rate == "optimal":
            return replace(rule, t0=default_t0(rule, n_samples))
        return rule

    def _run_epochs(self, data: TrainingSet, settings: EpochSettings, pool: ThreadPool) -> None:
        rule = self._fitted_rule
        weight_vectors = self.online_model_.weight_vectors
        inner_pool = pool if data.n_outputs == 1 else pool.serial()  # else a thread per output
        trainers = (
            sgd_epochs(rule, weights, data.rows, data.targets(output), settings, inner_pool)
            for output, weights in enumerate(weight_vectors)
        )
        outcome = run_epochs(trainers, data.n_outputs, parameters.limits(self), pool)

        def finish(output: int) -> Iterate:
            targets = data.targets(output)
            return finish_fit(rule, weight_vectors[output], data.rows, targets, inner_pool)

        objective, lower_bound = sum_bounds(pool.map(finish, range(data.n_outputs)))
        self.linear_model_ = self.online_model_.to_linear_model()
        self.history_ = outcome.history
        self.n_iter_ = max(status.n_epochs for status in outcome.state)
        reason = outcome.stop_reason
        if self.eta0 is not None and not objective <= _DIVERGENCE * self._null_objective(data):
            reason = "diverged"
        gap = relative_gap(objective, lower_bound)
        self.certificate_ = GapCertificate(
            converged=reason in ("no_improvement", "validation") and gap <= MAX_GAP,
            stop_reason=reason,
            objective=objective,
            lower_bound=lower_bound,
            gap=gap,
        )

    def _null_objective(self, data: TrainingSet) -> float:
        """Return about the objective at weights of zero: the mean of y², or 1 for each output."""
        targets = data.targets(0)
        power = 2 if self._fitted_rule.loss == losses.SQUARED_ERROR else 1
        mean_loss = np.average(np.abs(targets.y) ** power, weights=targets.sample_weight)
        return data.n_outputs * float(mean_loss)


class SGDClassifier(BaseSGD, OnlineClassifier):
    """A linear classifier that minimises mean loss + alpha·penalty by stochastic gradient descent.

    A step costs only the row's non-zeros, with any penalty and with averaging too. More than two
    classes are one-vs-rest.

    Parameters
    ----------
    loss : {"hinge", "squared_hinge", "log_loss"}, default="hinge"
        The loss. Only "log_loss" gives `predict_proba`.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        ½‖w‖², ‖w‖₁, or a mix of the two. The intercept is not penalised.
    alpha : float, default=1e-4
        The weight of the penalty.
    l1_ratio : float or None, default=0.15
        The share of ‖w‖₁ in the "elasticnet" penalty. The other penalties do not use it.
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    epsilon : float, default=0.1
        As in scikit-learn, it applies to none of these losses.
    learning_rate : {"optimal", "constant", "invscaling"}, default="optimal"
        After t steps the rate is ``eta0 / (1 + t/t0)**p``, where p is 1, 0 or ``power_t``.
    eta0 : float or None, default=None
        The initial learning rate. None chooses it by trial on up to 1,000 rows.
    t0 : float or None, default=None
        The time scale of the rate's decay, in steps. None sets it from ``eta0`` and ``alpha`` under
        "optimal", and to 1 under "invscaling".
    power_t : float, default=0.5
        The exponent of "invscaling".
    average : bool or int, default=False
        Return the mean of the weights over all steps, or over those from this step on.
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    tol : float or None, default=1e-3
        The least decrease in the mean loss that counts as an improvement. None trains until a limit
        is reached.
    n_iter_no_change : int or "auto", default=5
        Stop after this many epochs without an improvement. "auto" is 5, or up to 200 on few rows.
    early_stopping : bool, default=False
        Measure the loss on validation rows, which are held out of training.
    validation_fraction : float, default=0.1
        The share of the rows that ``early_stopping`` holds out.
    max_iter : int or None, default=1000
        The maximum number of epochs.
    max_time : float or None, default=None
        Stop after about this many seconds.
    class_weight : dict, "balanced" or None, default=None
        A factor for the sample weights of each class. "balanced" gives all classes the same total.
    warm_start : bool, default=False
        Start `fit` from the weights of the previous fit.
    n_jobs : int or None, default=None
        The number of threads. None uses all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows, the validation split and the sample for ``eta0``.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The weights. Two classes have one output, which scores the second.
    intercept_ : ndarray of shape (n_outputs,)
        The intercepts.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_weight_sums_ : ndarray of shape (n_classes,)
        The total sample weight that each class has had.
    n_iter_ : int
        The number of epochs, for the output that ran longest.
    t_ : float
        The number of steps taken, plus 1.
    n_updates_ : int
        The number of steps at which a row changed the weights, summed over the outputs.
    certificate_ : GapCertificate
        ``gap`` bounds the distance from the optimum. ``converged`` means that the loss stopped
        improving at a gap of at most 1%. After `partial_fit`, a StreamCertificate.
    history_ : list of dict
        The progress of `fit`: the "passes" (epochs), "updates", "error" and "seconds" so far.
    online_model_ : OnlineModel
        The update rule and the training state, from which `partial_fit` continues.
    linear_model_ : LinearModel or None
        The store behind ``coef_`` and ``intercept_``. After `partial_fit`, None until one is read.
    model_ : LinearModel
        The model that predicts.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> sgd = SGDClassifier().partial_fit([[1, 0, 0]], ["ham"]).partial_fit([[0, 1, 0]], ["spam"])
    >>> sgd.partial_fit([[0, 0, 1]], ["eggs"]).classes_.tolist()
    ['eggs', 'ham', 'spam']
    """

    _losses = losses.CLASSIFICATION_LOSSES

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        epsilon: float = 0.1,
        learning_rate: str = "optimal",
        eta0: float | None = None,
        t0: float | None = None,
        power_t: float = 0.5,
        average: bool | int = False,
        shuffle: bool = True,
        tol: float | None = 1e-3,
        n_iter_no_change: int | str = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        max_iter: int | None = 1000,
        max_time: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.epsilon = epsilon
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.t0 = t0
        self.power_t = power_t
        self.average = average
        self.shuffle = shuffle
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.max_time = max_time
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @available_if(lambda self: self.loss == "log_loss")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the one-vs-rest probabilities of the classes, normalised to sum to 1 in each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.asarray(np.exp(self.predict_log_proba(X)))

    @available_if(lambda self: self.loss == "log_loss")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        scores = self._scores(X)
        if len(self.classes_) == 2:
            scores = np.hstack([-scores, scores])
        return log_softmax(log_expit(scores), axis=1)


class SGDRegressor(RegressorMixin, BaseSGD):  # type: ignore[misc]
    """A linear regressor that minimises mean loss + alpha·penalty by stochastic gradient descent.

    A step costs only the row's non-zeros, with any penalty and with averaging too.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error"}, default="squared_error"
        The loss. The squared error is halved, as in scikit-learn.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        ½‖w‖², ‖w‖₁, or a mix of the two. The intercept is not penalised.
    alpha : float, default=1e-4
        The weight of the penalty.
    l1_ratio : float or None, default=0.15
        The share of ‖w‖₁ in the "elasticnet" penalty. The other penalties do not use it.
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    epsilon : float, default=0.1
        As in scikit-learn, it applies to none of these losses.
    learning_rate : {"optimal", "constant", "invscaling"}, default="optimal"
        After t steps the rate is ``eta0 / (1 + t/t0)**p``, where p is 1, 0 or ``power_t``.
    eta0 : float or None, default=None
        The initial learning rate. None chooses it by trial on up to 1,000 rows.
    t0 : float or None, default=None
        The time scale of the rate's decay, in steps. None sets it from ``eta0`` and ``alpha`` under
        "optimal", and to 1 under "invscaling".
    power_t : float, default=0.25
        The exponent of "invscaling".
    average : bool or int, default=False
        Return the mean of the weights over all steps, or over those from this step on.
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    tol : float or None, default=1e-3
        The least decrease in the mean loss that counts as an improvement, relative to the loss of
        predicting the mean, so that it suits any unit of y. None trains until a limit is reached.
    n_iter_no_change : int or "auto", default=5
        Stop after this many epochs without an improvement. "auto" is 5, or up to 200 on few rows.
    early_stopping : bool, default=False
        Measure the loss on validation rows, which are held out of training.
    validation_fraction : float, default=0.1
        The share of the rows that ``early_stopping`` holds out.
    max_iter : int or None, default=1000
        The maximum number of epochs.
    max_time : float or None, default=None
        Stop after about this many seconds.
    warm_start : bool, default=False
        Start `fit` from the weights of the previous fit.
    n_jobs : int or None, default=None
        The number of threads. None uses all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows, the validation split and the sample for ``eta0``.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights.
    intercept_ : ndarray of shape (1,)
        The intercept.
    n_iter_ : int
        The number of epochs.
    t_ : float
        The number of steps taken, plus 1.
    n_updates_ : int
        The number of steps at which a row changed the weights.
    certificate_ : GapCertificate
        ``gap`` bounds the distance from the optimum. ``converged`` means that the loss stopped
        improving at a gap of at most 1%. After `partial_fit`, a StreamCertificate.
    history_ : list of dict
        The progress of `fit`: the "passes" (epochs), "updates", "error" and "seconds" so far.
    online_model_ : OnlineModel
        The update rule and the training state, from which `partial_fit` continues.
    linear_model_ : LinearModel or None
        The store behind ``coef_`` and ``intercept_``. After `partial_fit`, None until one is read.
    model_ : LinearModel
        The model that predicts.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> SGDRegressor().fit([[0], [1], [2], [3]], [100, 101, 102, 103]).predict([[4]]).round()
    array([104.])
    """

    _losses = losses.REGRESSION_LOSSES

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        epsilon: float = 0.1,
        learning_rate: str = "optimal",
        eta0: float | None = None,
        t0: float | None = None,
        power_t: float = 0.25,
        average: bool | int = False,
        shuffle: bool = True,
        tol: float | None = 1e-3,
        n_iter_no_change: int | str = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        max_iter: int | None = 1000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.epsilon = epsilon
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.t0 = t0
        self.power_t = power_t
        self.average = average
        self.shuffle = shuffle
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def model_(self) -> LinearModel:
        return self._linear_model

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Train for as many epochs as the stopping rules allow.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their regression targets.
        sample_weight : array-like of shape (n_samples,), optional
            Scales the step on each row. The weights are normalised to a mean of 1.
        coef_init : array-like of shape (n_features,), optional
            The initial weights.
        intercept_init : float, optional
            The initial intercept.

        Returns
        -------
        self
        """
        self.check_params()
        X, targets = validation.check_regression(self, X, y)
        self._fit(
            X,
            y_for_output=lambda _: targets,
            n_outputs=1,
            sample_weight=validation.check_nonzero_weights(sample_weight, len(targets)),
            strata=np.zeros(len(targets), int),
            coef_init=coef_init,
            intercept_init=intercept_init,
        )
        warn_unless_converged(self)
        return self

    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on a batch, continuing from the current weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows of the batch.
        y : array-like of shape (n_samples,)
            Their regression targets.
        sample_weight : array-like of shape (n_samples,), optional
            Scales the step on each row. Rows of weight zero change nothing.

        Returns
        -------
        self
        """
        self._check_partial_fit_params()
        X, targets = validation.check_regression(self, X, y, reset=not self._has_started)
        weights = validation.check_sample_weight(sample_weight, len(targets))
        if weights.any():
            self._partial_fit(X, lambda _: targets, n_outputs=1, sample_weight=weights)
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """Return the predicted target of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return validation.predict_scores(self, X)[:, 0]

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        self._check_weights_shape(n_outputs=1)

    def _initial_intercept(self, data: TrainingSet) -> float:
        return data.targets(0).mean() if self.fit_intercept else 0.0

    def _run_epochs(self, data: TrainingSet, settings: EpochSettings, pool: ThreadPool) -> None:
        if settings.tol is not None:
            scale = baseline_loss(self._fitted_rule, data.targets(0))
            settings = replace(settings, tol=settings.tol * scale)
        super()._run_epochs(data, settings, pool)
