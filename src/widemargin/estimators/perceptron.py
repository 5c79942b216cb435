"""The perceptron."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.core.classes import Classes, binary_code
from widemargin.core.errors import InputError
from widemargin.estimators import parameters
from widemargin.estimators.mistake_driven import MistakeDriven
from widemargin.estimators.online import Targets
from widemargin.linear.model import LinearModel
from widemargin.online.mistakes import ADDITIVE, MistakeRule


class Perceptron(MistakeDriven):
    """On each mistake, w ← w + η·y·x. A score of exactly 0 is a mistake.

    Parameters
    ----------
    keep : "auto", "last", "pocket" or "average"
        The weights to return. "pocket" keeps those with the fewest errors after any update, which
        costs a pass for each update. "average" is their mean over all steps. "auto" is the last if
        they separate the rows, and otherwise the best of the means at the end of each pass.
    shuffle : bool or "mistakes"
        Cycle through the rows in one random order, or in their own. "mistakes" picks a random wrong
        row for each update, as the textbook's pocket algorithm does.
    margin : float
        A row with y·score up to this is a mistake too.
    learning_rate : "constant" or "falling"
        η is ``eta0``, or ``eta0 / (t + t0)`` after t updates. A falling rate ends the fit when it
        is down to ``tol`` of its first value.
    tol, n_iter_no_change
        End the fit when the error rate has not fallen by ``tol`` in so many passes. "auto" is 5,
        or up to 200 for few rows and mistakes. ``tol=None`` goes on to a clean cycle or a cap.
    early_stopping, validation_fraction
        Measure that error rate on rows held out of training.
    max_iter, max_updates, max_time
        Caps on passes, on each plane's updates, and on seconds.
    record : bool
        Keep each update in ``updates_``.
    multi_class : "ovr" or "code"
        A plane for each class, or one for each binary digit of the class's number.
    fit_intercept, class_weight, warm_start, n_jobs, random_state, verbose
        As for `LinearSVC`.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, t_
        As in scikit-learn.
    n_updates_ : int
    updates_ : list of dict
        For each update: the "plane", the "row", and the "coef" and "intercept" after it.
    certificate_ : MistakeCertificate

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
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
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
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _rule_for_stream(self, squared_length: float, width: int, height: int) -> MistakeRule:
        return self._rule_with(ADDITIVE, 1.0, 0.0, bool(self.fit_intercept))

    def _targets(self, classes: Classes) -> tuple[Targets, int]:
        if self.multi_class != "code" or classes.count <= 2:
            return super()._targets(classes)
        code = binary_code(classes.count)
        return lambda digit: code[classes.codes, digit], code.shape[1]

    def _class_planes(self) -> LinearModel:
        """A class's score is how well its code fits the neurons' scores."""
        if self.multi_class != "code" or len(self.classes_) <= 2:
            return self._planes
        code = binary_code(len(self.classes_))
        return LinearModel(code @ self.coef_, code @ self.intercept_)

    def _add_classes(self, labels: NDArray[Any]) -> None:
        if self.multi_class == "code":
            raise InputError(
                f"A new class, {np.setdiff1d(labels, self.classes_).tolist()[0]!r}, would change "
                "every class's code. Give all the classes to the first partial_fit."
            )
        super()._add_classes(labels)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.one_of("multi_class", self.multi_class, ["ovr", "code"])
        parameters.flag("fit_intercept", self.fit_intercept)
        parameters.one_of("penalty", self.penalty, [None], "For a penalty, use SGDClassifier.")
