"""The `Perceptron` estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import Classes, binary_code, count_scores
from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.mistake_driven import MistakeDrivenClassifier
from widemargin.linear.model import LinearModel
from widemargin.online.mistake_driven import MistakeRule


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
        On rows far from the origin, an average that "auto" selects gets its intercept refitted.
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

    def _one_class_margin(self) -> float | None:
        return 2 * float(self.margin) + 1 if self.fit_intercept else None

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
