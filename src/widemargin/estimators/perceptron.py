"""What `Perceptron` and `Winnow` share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import Classes, binary_code
from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.online import OnlineClassifier, TargetSource
from widemargin.linear.model import LinearModel
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import ThreadPool
from widemargin.online.epochs import Schedule, run_passes
from widemargin.online.mistake_bound import certify
from widemargin.online.mistake_driven import ADDITIVE, BALANCED, POSITIVE, MistakeRule
from widemargin.online.model import to_model
from widemargin.online.perceptron_fit import Keep, Line, Options, Trainer
from widemargin.online.weights import Targets


class MistakeDriven(OnlineClassifier):
    """A classifier that changes its weights only when it is wrong."""

    updates_: list[dict[str, Any]]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over a batch. A class that is new, in ``y`` or ``classes``, is added."""
        reason = "partial_fit never has all the rows at once."
        parameters.one_of("keep", self.keep, ["auto", "last", "average"], reason)
        parameters.one_of("shuffle", self.shuffle, [True, False], reason)
        parameters.one_of("max_updates", self.max_updates, [None], "It ends only fit.")
        parameters.one_of("record", self.record, [False], "Read coef_ after each row instead.")
        self.updates_ = []
        return super().partial_fit(X, y, classes, sample_weight)

    @abstractmethod
    def update_rule(self, squared_length: float, width: int, height: int) -> MistakeRule: ...

    def _make_rule(self, rows: Rows, lesson: Targets, height: float | None) -> MistakeRule:
        return self.update_rule(1.0, rows.n_features, rows.n_samples)

    def _leaning(self, rule: Any, lesson: Targets) -> float:
        return float(self.eta0) * super()._leaning(rule, lesson)

    def _rule_with(
        self, kind: int, unit: float, intercept: float, fit_intercept: bool
    ) -> MistakeRule:
        falls = self.learning_rate == "falling"
        return MistakeRule(
            kind=kind,
            rate=unit * parameters.positive("eta0", self.eta0),
            t0=parameters.positive("t0", self.t0) if falls else 0.0,
            margin=parameters.non_negative("margin", self.margin),
            initial_intercept=intercept,
            fit_intercept=fit_intercept,
            averaged=self.keep in ("auto", "average"),
        )

    def _run(
        self, rows: Rows, lesson: Callable[[int], Targets], schedule: Schedule, pool: ThreadPool
    ) -> None:
        rule, planes = self.online_model_.rule, self.online_model_.weight_vectors
        assert isinstance(rule, MistakeRule)
        from_zero = not any(plane.unscaled_coef.any() or plane.last()[1] for plane in planes)
        members = pool if len(planes) == 1 else pool.serial()
        self.updates_ = []

        def note(k: int, row: int, line: Line) -> None:
            self.updates_.append({"plane": k, "row": row, "coef": line[0], "intercept": line[1]})

        def trainer(k: int) -> Trainer:
            options = Options(
                self.keep, self.max_updates, partial(note, k) if self.record else None
            )
            return Trainer(rule, planes[k], rows, partial(lesson, k), schedule, options, members)

        trainers = list(map(trainer, range(len(planes))))
        limits = parameters.limits(self)
        outcome = run_passes((t.steps() for t in trainers), len(planes), limits, pool)
        lines, weights = [t.kept() for t in trainers], lesson(0).weights
        is_plain = (
            rule.kind == ADDITIVE
            and not rule.t0
            and weights.max() == 1 == weights[weights > 0].min()
        )
        self.updates_.sort(key=lambda update: update["plane"])
        self.linear_model_, self.history_ = to_model(lines), outcome.history
        self.n_iter_ = max(progress.passes for progress in outcome.state)
        lessons, reason = map(lesson, range(len(planes))), outcome.stop_reason
        self.certificate_ = certify(
            rule,
            rows,
            lines,
            lessons,
            self.n_updates_,
            reason,
            pool,
            is_textbook=from_zero and is_plain,
        )

    def check_params(self) -> None:
        parameters.one_of("keep", self.keep, get_args(Keep))
        parameters.one_of("shuffle", self.shuffle, [True, False, "mistakes"])
        parameters.one_of("learning_rate", self.learning_rate, ["constant", "falling"])
        if (self.t0 is None) == (self.learning_rate == "falling"):
            raise InputError(
                "t0 and learning_rate='falling' go together: the rate is eta0/(t + t0)."
            )
        parameters.flag("record", self.record)
        if self.max_updates is not None:
            parameters.whole("max_updates", self.max_updates)
        self._rule_with(ADDITIVE, 1.0, 0.0, True), self._schedule(1, None)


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

    def update_rule(self, squared_length: float, width: int, height: int) -> MistakeRule:
        return self._rule_with(ADDITIVE, 1.0, 0.0, bool(self.fit_intercept))

    def _targets(self, classes: Classes) -> tuple[TargetSource, int]:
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

    def check_params(self) -> None:
        super().check_params()
        parameters.one_of("multi_class", self.multi_class, ["ovr", "code"])
        parameters.flag("fit_intercept", self.fit_intercept)
        parameters.one_of("penalty", self.penalty, [None], "For a penalty, use SGDClassifier.")


class Winnow(MistakeDriven):
    """On each mistake, wⱼ ← wⱼ·α^(η·y·xⱼ). It predicts the second class where w·x > θ.

    Its mistakes grow only with the logarithm of the number of irrelevant columns. It suits values
    of about ±1, such as words that are present or absent.

    Parameters
    ----------
    alpha : float
        The factor, above 1.
    balanced : bool
        Learn on the doubled row (x, −x), so that a column can count against a class. Otherwise all
        weights are positive. They start at 1 either way.
    threshold : float, "learn" or None
        A number fixes θ. "learn" moves it like a weight, from 0 if ``balanced`` and otherwise from
        the number of columns. None is "learn" if ``balanced``, and otherwise that number, fixed.

    The other parameters and attributes are those of `Perceptron`. ``intercept_`` is −θ.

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
        alpha: float = 2.0,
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
        random_state: Any = 0,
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
    def doubled_coef_(self) -> Floats:
        """The least weights, none negative, that give the same scores on the doubled row."""
        return np.hstack([self.coef_, -self.coef_]).clip(min=0)

    def update_rule(self, squared_length: float, width: int, height: int) -> MistakeRule:
        kind, usual = (BALANCED, 0.0) if self.balanced else (POSITIVE, float(width))
        threshold = usual if self.threshold in (None, "learn") else float(self.threshold)
        learns = self.threshold == "learn" or (self.threshold is None and bool(self.balanced))
        return self._rule_with(kind, math.log2(self.alpha), 0.0 - threshold, learns)

    def _leaning(self, rule: Any, lesson: Targets) -> float:
        return super()._leaning(rule, lesson) if self.balanced else 0.0

    def check_params(self) -> None:
        super().check_params()
        parameters.flag("balanced", self.balanced)
        if parameters.positive("alpha", self.alpha) <= 1:
            raise InputError(f"alpha must be above 1, not {self.alpha!r}.")
        if isinstance(self.threshold, str):
            parameters.one_of("threshold", self.threshold, ["learn"], "A number will do too.")
        elif self.threshold is not None:
            parameters.finite("threshold", self.threshold)
