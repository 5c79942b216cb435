"""The mistake-driven classifiers, `Perceptron` and `Winnow`, and their base class."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import Classes, binary_code, count_scores
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters
from widemargin.estimators.online import OnlineClassifier
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import EpochSettings, run_epochs
from widemargin.online.mistake_bound import mistake_certificate
from widemargin.online.mistake_driven import ADDITIVE, BALANCED, POSITIVE, MistakeRule
from widemargin.online.mistake_driven_fit import (
    Keep,
    MistakeDrivenTrainer,
    MistakeFitSettings,
    select_winnow_rate,
)
from widemargin.online.model import to_linear_model
from widemargin.online.training_set import TrainingSet
from widemargin.online.weights import Hyperplane, UpdateRule

_TEXTBOOK_ALPHA = 2.0


class MistakeDrivenClassifier(OnlineClassifier):
    """The base of the classifiers that change their weights only on a mistake."""

    # The parameters that both subclasses have.
    keep: str
    margin: float
    learning_rate: str
    eta0: float
    t0: float | None
    max_updates: int | None
    record: bool

    updates_: list[dict[str, Any]]

    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""
        parameters.one_of("keep", self.keep, get_args(Keep))
        parameters.one_of("shuffle", self.shuffle, [True, False, "mistakes"])
        parameters.one_of("learning_rate", self.learning_rate, ["constant", "falling"])
        if (self.t0 is None) == (self.learning_rate == "falling"):
            raise InputError(
                "t0 and learning_rate='falling' go together: the rate is eta0/(t + t0)."
            )
        parameters.boolean("record", self.record)
        if self.max_updates is not None:
            parameters.integer("max_updates", self.max_updates)
        # Building these validates the parameters that they read.
        self._base_rule()
        self._epoch_settings(n_samples=1)

    def update_rule(self, squared_norm: float, n_features: int, n_samples: int) -> MistakeRule:
        """Return the rule for `learn`: that of the fit, or else that of the parameters."""
        return self._fitted_rule if self._has_started else self._rule_from_params(n_features)

    @abstractmethod
    def _rule_from_params(self, n_features: int) -> MistakeRule:
        """Return the update rule as far as it can be known without seeing any rows."""

    def _base_rule(self) -> MistakeRule:
        """Return a perceptron's rule with the parameters that both subclasses have."""
        return MistakeRule(
            kind=ADDITIVE,
            rate=parameters.scale("eta0", self.eta0),
            t0=parameters.scale("t0", self.t0) if self.learning_rate == "falling" else 0.0,
            margin=parameters.scale("margin", self.margin, zero=True),
            averaged=self.keep in ("auto", "average"),
        )

    @property
    def _fitted_rule(self) -> MistakeRule:
        rule = self.online_model_.rule
        assert isinstance(rule, MistakeRule)
        return rule

    def _select_rule(self, data: TrainingSet, n_samples: int | None) -> MistakeRule:
        return self._rule_from_params(data.rows.n_features)

    def _continued_rule(self) -> MistakeRule:
        rule = self._rule_from_params(self.online_model_.n_features)
        fitted = self._fitted_rule
        if (rule.kind, rule.initial_intercept) != (fitted.kind, fitted.initial_intercept):
            raise InputError("partial_fit cannot change balanced or threshold. Call fit.")
        return replace(rule, averaged=fitted.averaged)

    def _intercept_shifts(self, rule: UpdateRule, data: TrainingSet) -> Floats:
        """Scale the shifts to one step, since the size of the scores follows the learning rate."""
        assert isinstance(rule, MistakeRule)
        if rule.kind == POSITIVE:  # its threshold changes by factors, and must stay positive
            return np.zeros(data.n_outputs)
        return rule.rate * super()._intercept_shifts(rule, data)

    def _run_epochs(self, data: TrainingSet, settings: EpochSettings, pool: ThreadPool) -> None:
        rule = self._fitted_rule
        weight_vectors = self.online_model_.weight_vectors
        started_at_zero = all(weights.is_zero for weights in weight_vectors)
        inner_pool = pool if data.n_outputs == 1 else pool.serial()  # else a thread per output
        self.updates_ = []

        trainers = []
        for output, weights in enumerate(weight_vectors):
            on_update = partial(self._record_update, output) if self.record else None
            fit_settings = MistakeFitSettings(cast(Keep, self.keep), self.max_updates, on_update)
            trainers.append(
                MistakeDrivenTrainer(
                    rule, weights, data, output, settings, fit_settings, inner_pool
                )
            )
        epochs = (trainer.epochs() for trainer in trainers)
        outcome = run_epochs(epochs, data.n_outputs, parameters.limits(self), pool)

        hyperplanes = [trainer.result() for trainer in trainers]
        self.updates_.sort(key=lambda update: update["output"])  # threads interleave the outputs
        self.linear_model_ = to_linear_model(hyperplanes)
        self.history_ = outcome.history
        self.n_iter_ = max(status.n_epochs for status in outcome.state)
        self.certificate_ = mistake_certificate(
            rule,
            data,
            hyperplanes,
            pool,
            n_updates=self.n_updates_,
            stop_reason=outcome.stop_reason,
            started_at_zero=started_at_zero,
        )

    def _record_update(self, output: int, row: int, hyperplane: Hyperplane) -> None:
        coef, intercept = hyperplane
        self.updates_.append({"output": output, "row": row, "coef": coef, "intercept": intercept})

    def _check_partial_fit_params(self) -> None:
        reason = "partial_fit never has all the rows at once."
        parameters.one_of("keep", self.keep, ["auto", "last", "average"], reason)
        parameters.one_of("shuffle", self.shuffle, [True, False], reason)
        parameters.one_of("max_updates", self.max_updates, [None], "It applies only to fit.")
        parameters.one_of("record", self.record, [False], "Read coef_ after each row instead.")
        super()._check_partial_fit_params()

    def _partial_fit(
        self,
        X: Matrix,
        y_for_output: Callable[[int], Floats],
        n_outputs: int,
        sample_weight: Floats,
    ) -> None:
        super()._partial_fit(X, y_for_output, n_outputs, sample_weight)
        self.updates_ = []


class Perceptron(MistakeDrivenClassifier):
    """The perceptron: on each mistake, w ← w + η·y·x.

    A score of exactly 0 counts as a mistake. If the rows are linearly separable, the fit converges
    within Novikoff's bound on the updates. If not, it returns averaged weights by default.

    Parameters
    ----------
    keep : {"auto", "last", "pocket", "average"}, default="auto"
        Which weights to return. "pocket" keeps those with the fewest errors after any update, which
        costs a pass over the rows for each update. "average" is the mean over all steps. "auto" is
        the last weights if they separate the rows, and otherwise the average. For several outputs
        and more features than rows, it is the average, corrected until it separates the rows too.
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
        Stop after this many epochs without an improvement. "auto" is 5, or up to 200 on few rows
        while the fit may yet converge.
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
    multi_class : {"ovr", "code"}, default="ovr"
        One output for each class (one-vs-rest), or one for each binary digit of the class's index.
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    penalty : None, default=None
        Accepted for compatibility with scikit-learn. For a penalty, use `SGDClassifier`.
    alpha, l1_ratio : float, default=1e-4 and 0.15
        As in scikit-learn, they do not apply without a penalty.
    class_weight : dict, "balanced" or None, default=None
        A factor for the sample weights of each class. "balanced" gives all classes the same total.
    warm_start : bool, default=False
        Start `fit` from the weights of the previous fit.
    n_jobs : int or None, default=None
        The number of threads. None uses all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows and the validation split.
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
    updates_ : list of dict
        With ``record=True``, for each update: the index of the "output" and of the "row",
        and the "coef" and "intercept" after it.
    certificate_ : MistakeCertificate
        The training errors, margin and mistake bound. After `partial_fit`, a StreamCertificate.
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
    >>> X, y = [[1, 2], [-1, 2], [0, -1]], [1, -1, -1]
    >>> pla = Perceptron(shuffle=False, fit_intercept=False, record=True)
    >>> [u["coef"].round(1).tolist() for u in pla.fit(X, y, coef_init=[1, -0.8]).updates_]
    [[2.0, 1.2], [3.0, -0.8], [3.0, 0.2]]
    """

    def __init__(
        self,
        *,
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
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        penalty: None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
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
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def check_params(self) -> None:
        """Raise InputError if a parameter is invalid."""
        super().check_params()
        parameters.one_of("multi_class", self.multi_class, ["ovr", "code"])
        parameters.boolean("fit_intercept", self.fit_intercept)
        parameters.one_of("penalty", self.penalty, [None], "For a penalty, use SGDClassifier.")
        parameters.scale("alpha", self.alpha, zero=True)
        parameters.fraction("l1_ratio", self.l1_ratio)

    def _rule_from_params(self, n_features: int) -> MistakeRule:
        return replace(self._base_rule(), fit_intercept=bool(self.fit_intercept))

    def _uses_output_code(self, n_classes: int) -> bool:
        return self.multi_class == "code" and n_classes > 2

    def _count_outputs(self, n_classes: int) -> int:
        if self._uses_output_code(n_classes):
            return int(binary_code(n_classes).shape[1])
        return super()._count_outputs(n_classes)

    def _encode_targets(self, classes: Classes) -> Callable[[int], Floats]:
        if self._uses_output_code(classes.count):
            code_words = binary_code(classes.count)
            return lambda digit: code_words[classes.codes, digit]
        return super()._encode_targets(classes)

    def _class_scorer(self) -> LinearModel:
        """Under an output code, a class's score is its code word times the outputs' scores."""
        model = self._linear_model
        if model.n_scores < count_scores(len(self.classes_)):  # multi_class may have changed since
            code_words = binary_code(len(self.classes_))
            return LinearModel(code_words @ model.coef, code_words @ model.intercept)
        return model

    def _add_classes(self, labels: NDArray[Any]) -> None:
        if self.multi_class == "code":
            new_label = np.setdiff1d(labels, self.classes_).tolist()[0]
            raise InputError(
                f"A new class, {new_label!r}, would change every class's code. "
                "Give all the classes to the first partial_fit."
            )
        super()._add_classes(labels)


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
