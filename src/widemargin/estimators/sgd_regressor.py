"""The `SGDRegressor` estimator."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from widemargin.core.types import Floats
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.sgd import BaseSGD
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.model import LinearModel
from widemargin.numerics import losses
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import EpochSettings
from widemargin.online.sgd_fit import baseline_loss
from widemargin.online.training_set import TrainingSet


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
        The initial learning rate. None chooses it by trial on up to 1,000 rows, as does 0 under
        "optimal".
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
