"""The `SGDClassifier` estimator."""

from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.utils.metaestimators import available_if

from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.online_classifier import OnlineClassifier
from widemargin.estimators.sgd import BaseSGD
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.outputs import lossless_margin
from widemargin.numerics import losses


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
        The initial learning rate. None chooses it by trial on up to 1,000 rows, as does 0 under
        "optimal".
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

    def _one_class_margin(self) -> float | None:
        return lossless_margin(self._losses[self.loss]) if self.fit_intercept else None
