"""The `Winnow` estimator."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.mistake_driven import MistakeDrivenClassifier
from widemargin.online.mistake_driven import BALANCED, POSITIVE, MistakeRule
from widemargin.online.mistake_driven_fit import select_winnow_rate
from widemargin.online.training_set import TrainingSet

_TEXTBOOK_ALPHA = 2.0


class Winnow(MistakeDrivenClassifier):
    """Winnow: on each mistake, wⱼ ← wⱼ·α^(η·y·xⱼ). It predicts the second class where w·x > θ.

    Its mistakes grow only with the logarithm of the number of irrelevant features. It suits values
    of about ±1, such as words that are present or absent.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The update factor α, above 1. "auto" is 2, except in `fit` with ``balanced=True`` and
        ``keep="auto"``, which chooses among 2, 2^(1/4), 2^(1/16) and so on by trial on up to 1,000
        rows. A large factor suits few relevant features, and a small one noisy or large values.
    balanced : bool, default=True
        Learn on the doubled row (x, −x), so that a feature can count against a class. Otherwise all
        weights are positive. They start at 1 either way.
    threshold : float, "learn" or None, default=None
        A number fixes θ. "learn" updates it like a weight, from 0 if ``balanced`` and otherwise
        from n_features. None is "learn" if ``balanced``, and otherwise fixes it at n_features.
    keep : {"auto", "last", "pocket", "average"}, default="auto"
        Which weights to return. "pocket" keeps those with the fewest errors after any update, which
        costs a pass over the rows for each update. "average" is the mean over all steps. "auto" is
        the last weights if they separate the rows, and otherwise the best of the averages at the
        end of each epoch.
    shuffle : bool or "mistakes", default=True
        Cycle through the rows in one random order, or in the given order. "mistakes" picks a random
        misclassified row for each update, as the textbook pocket algorithm does.
    margin : float, default=0.0
        A row with y·score up to this value also counts as a mistake.
    learning_rate : {"constant", "falling"}, default="constant"
        η is ``eta0``, or ``eta0 / (t + t0)`` after t updates. A falling rate ends the fit when it
        is down to ``tol`` times its first value.
    eta0 : float, default=1.0
        The learning rate, or the numerator of a falling one.
    t0 : float or None, default=None
        The offset of a falling rate. Required with ``learning_rate="falling"``, and only then.
    tol : float or None, default=1e-3
        The least decrease in the error rate that counts as an improvement. None trains until an
        epoch has no mistake or a limit is reached.
    n_iter_no_change : int or "auto", default="auto"
        Stop after this many epochs without an improvement. "auto" is 5, or up to 200 on few rows.
    early_stopping : bool, default=False
        Measure the error rate on validation rows, which are held out of training.
    validation_fraction : float, default=0.1
        The share of the rows that ``early_stopping`` holds out.
    max_iter : int or None, default=1000
        The maximum number of epochs.
    max_updates : int or None, default=None
        The maximum number of updates for each output.
    max_time : float or None, default=None
        Stop after about this many seconds.
    record : bool, default=False
        Store every update in ``updates_``.
    class_weight : dict, "balanced" or None, default=None
        A factor for the sample weights of each class. "balanced" gives all classes the same total.
    warm_start : bool, default=False
        Start `fit` from the weights of the previous fit.
    n_jobs : int or None, default=None
        The number of threads. None uses all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows, the validation split and the sample for ``alpha``.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The weights. Two classes have one output, which scores the second.
    intercept_ : ndarray of shape (n_outputs,)
        The negated thresholds, −θ.
    doubled_coef_ : ndarray of shape (n_outputs, 2 * n_features)
        The smallest non-negative weights that give the same scores on the doubled row.
    alpha_ : float
        The update factor in use.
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
    updates_ : list of dict
        With ``record=True``, for each update: the index of the "output" and of the "row",
        and the "coef" and "intercept" after it.
    certificate_ : MistakeCertificate
        The training errors and the margin. After `partial_fit`, a StreamCertificate.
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
    >>> X = [[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 1], [0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 0, 0]]
    >>> winnow = Winnow(balanced=False, shuffle=False).fit(X, [row[0] for row in X])
    >>> winnow.coef_.tolist(), winnow.n_updates_
    ([[8.0, 1.0, 0.5, 1.0]], 4)
    """

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        balanced: bool = True,
        threshold: float | str | None = None,
        keep: str = "auto",
        shuffle: bool | str = True,
        margin: float = 0.0,
        learning_rate: str = "constant",
        eta0: float = 1.0,
        t0: float | None = None,
        tol: float | None = 1e-3,
        n_iter_no_change: int | str = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        max_iter: int | None = 1000,
        max_updates: int | None = None,
        max_time: float | None = None,
        record: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.balanced = balanced
        self.threshold = threshold
        self.keep = keep
        self.shuffle = shuffle
        self.margin = margin
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.t0 = t0
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.max_updates = max_updates
        self.max_time = max_time
        self.record = record
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def alpha_(self) -> float:
        return math.exp2(self._fitted_rule.rate / self.eta0)

    @property
    def doubled_coef_(self) -> Floats:
        coef = self._linear_model.coef
        return np.hstack([coef, -coef]).clip(min=0)

    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""
        super().check_params()
        parameters.boolean("balanced", self.balanced)
        if isinstance(self.alpha, str):
            parameters.one_of("alpha", self.alpha, ["auto"], "A number above 1 will do too.")
        elif parameters.scale("alpha", self.alpha) <= 1:
            raise InputError(f"alpha must be above 1, not {self.alpha!r}.")
        if isinstance(self.threshold, str):
            parameters.one_of("threshold", self.threshold, ["learn"], "A number will do too.")
        elif self.threshold is not None:
            parameters.finite("threshold", self.threshold)

    def _rule_from_params(self, n_features: int) -> MistakeRule:
        if self.threshold is None or self.threshold == "learn":
            threshold = 0.0 if self.balanced else float(n_features)
            learns_threshold = self.threshold == "learn" or bool(self.balanced)
        else:
            threshold = float(self.threshold)
            learns_threshold = False
        alpha = _TEXTBOOK_ALPHA if self.alpha == "auto" else float(self.alpha)
        rule = self._base_rule()
        return replace(
            rule,
            kind=BALANCED if self.balanced else POSITIVE,
            rate=math.log2(alpha) * rule.rate,
            initial_intercept=0.0 - threshold,  # not −threshold, which would give −0.0
            fit_intercept=learns_threshold,
        )

    def _continued_rule(self) -> MistakeRule:
        rule = super()._continued_rule()
        return replace(rule, rate=self._fitted_rule.rate) if self.alpha == "auto" else rule

    def _select_rule(self, data: TrainingSet, n_samples: int | None) -> MistakeRule:
        rule = super()._select_rule(data, n_samples)
        has_all_rows = n_samples is not None
        if has_all_rows and self.alpha == "auto" and self.balanced and self.keep == "auto":
            seed = parameters.seed(self.random_state)
            return replace(rule, rate=select_winnow_rate(rule, data, seed))
        return rule
