"""What the exactly solved linear estimators share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import RegressorMixin

from widemargin.core.certificates import GapCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import CertifiedEstimator, warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.linear.fit import LinearFit, LinearFitter, Objective
from widemargin.linear.model import LinearModel
from widemargin.linear.outputs import for_classes, for_multilabel, for_regression
from widemargin.linear.sharded.newton import check_objective
from widemargin.linear.solver_selection import Solver, SolverSettings
from widemargin.numerics.losses import (
    CLASSIFICATION_LOSSES,
    HINGE,
    LOG_LOSS,
    REGRESSION_LOSSES,
    has_margin,
)
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import thread_pool
from widemargin.numerics.validation import as_rows
from widemargin.online.sgd import SgdRule
from widemargin.online.sgd_fit import continuation_rule


class LinearEstimator(CertifiedEstimator, ABC):
    """An estimator that minimises a regularised risk, and stops on the duality gap."""

    model_: LinearModel
    certificate_: GapCertificate

    @property
    def coef_(self) -> Floats:
        return self.model_.coef

    @property
    def intercept_(self) -> Any:
        return self.model_.intercept

    @property
    def n_iter_(self) -> Any:
        return len(self.history_)

    @abstractmethod
    def objective(self) -> Objective: ...

    def _fit(self, X: Matrix, solve: Callable[[LinearFitter, Rows], LinearFit]) -> None:
        starts = getattr(self, "_points", {}) if self.warm_start else None
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            fitter = LinearFitter(
                self.objective(), self._settings(), parameters.limits(self), pool, starts
            )
            fit = solve(fitter, as_rows(X, pool))
        self.model_, self._points = fit.model, fit.points
        self.certificate_, self.history_ = fit.certificate, fit.history

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> None:
        from widemargin.estimators.dask_arrays import fit_dask

        fit_dask(self, X, y, sample_weight)

    def is_multinomial(self, count: int) -> bool:
        """Say whether so many classes are one problem."""
        return False

    def check_sharded(self) -> None:
        """Refuse by name what cannot be solved out of core or on a cluster."""
        check_objective(self.objective(), self.is_multinomial(2))
        if self.solver not in ("auto", "newton") or getattr(self, "dual", None) is True:
            setting = "dual=True" if self.solver == "auto" else f"solver={self.solver!r}"
            raise InputError(f"{setting} needs all the rows in memory, on one machine.")

    def check_params(self) -> None:
        self.objective(), self._settings(), parameters.limits(self), parameters.jobs(self.n_jobs)
        parameters.flag("warm_start", self.warm_start)

    def _settings(self) -> SolverSettings:
        solver: Any = parameters.one_of("solver", self.solver, ("auto", *get_args(Solver)))
        firsts: dict[object, Solver | None] = {"auto": None, True: "dual_cd", False: "newton"}
        dual = getattr(self, "dual", "auto")
        first = firsts[parameters.one_of("dual", dual, firsts)]
        if solver not in ("auto", first):
            parameters.one_of("dual", dual, ["auto"], f"solver={solver!r} already decides.")
        tol = parameters.positive("tol", self.tol)
        return SolverSettings(solver, first, tol, parameters.seed(self.random_state))


class LinearClassifier(LinearEstimator, Classifier):  # type: ignore[misc]
    """Takes a label for each row, or a matrix of 0 and 1 with a column for each label."""

    multilabel_: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.check_params()
        if validation.is_dask(X):
            self._fit_dask(X, y, sample_weight)
        elif validation.is_indicator(y):
            self._fit_labels(X, y, sample_weight)
        else:
            self._fit_classes(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    @validation.lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Return a score for each row and class; for two classes, that of the second alone."""
        return super().decision_function(X)

    @validation.lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row, or a line of 0 and 1 if there are several labels."""
        if getattr(self, "multilabel_", False):
            return (self._scores(X) > 0).astype(np.int64)
        return super().predict(X)

    def _fit_classes(self, X: Any, y: Any, sample_weight: Any) -> None:
        X, labels, classes = validation.check_classification(self, X, y)
        weights = validation.combined_weights(self, sample_weight, labels, classes)
        if self.is_multinomial(classes.count):
            self._fit(X, lambda fitter, rows: fitter.fit_multinomial(rows, classes, weights))
        else:
            self._fit(
                X, lambda fitter, rows: fitter.fit_one_vs_rest(rows, for_classes(classes, weights))
            )
        self.classes_, self.multilabel_ = labels, False

    def _fit_labels(self, X: Any, y: Any, sample_weight: Any) -> None:
        if self.is_multinomial(2):
            raise InputError("multi_class='crammer_singer' needs exactly one label for each row.")
        X, indicator = validation.check_multilabel(self, X, y)
        balanced = parameters.one_of(
            "class_weight", self.class_weight, [None, "balanced"], "y has several labels."
        )
        outputs = for_multilabel(
            indicator,
            validation.check_sample_weight(sample_weight, len(indicator)),
            balanced=bool(balanced),
        )
        self._fit(X, lambda fitter, rows: fitter.fit_one_vs_rest(rows, outputs))
        self.classes_, self.multilabel_ = np.arange(outputs.count), True

    def _count_scores(self) -> int:
        return len(self.classes_) if self.multilabel_ else super()._count_scores()

    def _l1_ratio(self, unset: float | None) -> float:
        """Read ``penalty`` and ``l1_ratio``, of which either is enough."""
        named = {"l2": 0.0, "l1": 1.0, "elasticnet": None}
        ratio = named[parameters.one_of("penalty", self.penalty, named)]
        if self.l1_ratio == unset and ratio is not None:
            return ratio
        if self.penalty == "l1":
            parameters.one_of("l1_ratio", self.l1_ratio, [1], "penalty='l1' already decides.")
        return parameters.fraction("l1_ratio", self.l1_ratio)

    def check_params(self) -> None:
        super().check_params()
        reason = "The intercept is never penalised, so it needs no scaling."
        parameters.one_of("intercept_scaling", self.intercept_scaling, [1], reason)

    def update_rule(self, squared_length: float, width: int, height: int) -> SgdRule:
        return continuation_rule(self.objective(), squared_length, height)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self.is_multinomial(2)
        return tags


class LinearSVC(LinearClassifier):
    """A linear support vector machine that stops on the duality gap.

    Minimises C·Σ sᵢ·loss(yᵢ, w·xᵢ + b) + penalty(w), where sᵢ is the row's weight times its
    class's. The intercept b is not penalised. y may also be a matrix of 0 and 1, for several
    labels.

    Parameters
    ----------
    penalty : "l2", "l1" or "elasticnet"
    l1_ratio : float or None
        The penalty is r·‖w‖₁ + (1 − r)·½‖w‖², with this r. L1 gives exact zeros.
    loss : "squared_hinge" or "hinge"
    C : float
        The cost of a unit of loss. ``float("inf")`` asks for a hard margin, and raises
        `NotSeparableError` if no plane separates the classes.
    tol : float
        The fit ends when its objective is proved to be within this share of the optimum.
    solver : "auto", "dual_cd", "newton", "interior_point", "linear_programme" or "gradient"
        All solve the same problem. "auto" changes solver when one stalls.
    dual : "auto" or bool
        Where ``solver="auto"`` starts: True with "dual_cd", False with "newton".
    multi_class : "ovr" or "crammer_singer"
        Each class against the rest, or all jointly, under a hinge of their own and the L2 penalty.
    fit_intercept : bool
    intercept_scaling : 1
    class_weight : None, "balanced" or dict
    warm_start : bool
        Start from the last fit, which saves time after a small change of C.
    max_iter, max_time : int, float or None
        Stop after this many steps, or after the step that passes this many seconds.
    n_jobs : int or None
        Threads. None means all the cores that the process may use.
    random_state : int, RandomState or None
        Seeds the order of the rows. The same seed and ``n_jobs`` give the same bits.
    verbose : bool
        Show a progress bar on standard error.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    certificate_ : GapCertificate
        The objective, a lower bound on the optimum, and the gap between them.
    history_ : list of dict
        For each step: the seconds so far, the solver, the objective, the bound and the gap.
    model_ : LinearModel

    Examples
    --------
    >>> svm = LinearSVC(C=float("inf"), tol=1e-9).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> svm.coef_.round(3), svm.intercept_.round(3), svm.certificate_.converged
    (array([[0.5, 0.5]]), array([-2.]), True)
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
        l1_ratio: float | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        dual: bool | str = "auto",
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.solver = solver
        self.dual = dual
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def is_multinomial(self, count: int) -> bool:
        return bool(self.multi_class == "crammer_singer")

    def objective(self) -> Objective:
        parameters.one_of("multi_class", self.multi_class, ["ovr", "crammer_singer"])
        names = [name for name, loss in CLASSIFICATION_LOSSES.items() if loss != LOG_LOSS]
        loss = CLASSIFICATION_LOSSES[parameters.one_of("loss", self.loss, names)]
        C, ratio = parameters.positive("C", self.C, infinite=True), self._l1_ratio(unset=None)
        if math.isinf(C) and (ratio or self.is_multinomial(2) or not has_margin(loss)):
            raise InputError("C=inf needs a hinge, the L2 penalty and multi_class='ovr'.")
        if ratio and self.is_multinomial(2):
            raise InputError("multi_class='crammer_singer' takes only the L2 penalty.")
        free = parameters.flag("fit_intercept", self.fit_intercept)
        return Objective(HINGE if self.is_multinomial(2) else loss, C, free, ratio)


class LogisticRegression(LinearClassifier):
    """Minimises C·Σ sᵢ·log loss + r·‖w‖₁ + (1 − r)·½‖w‖², and stops on the duality gap.

    r is ``l1_ratio``. More than two classes are fitted jointly, as a multinomial model, and several
    labels each on its own. The other parameters and attributes are those of `LinearSVC`.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], ["no", "no", "yes", "yes"]
    >>> model = LogisticRegression(l1_ratio=1, C=3).fit(X, y)
    >>> (model.coef_ != 0).tolist(), model.predict_proba([[1.5, 0]]).round(2).tolist()
    ([[True, False]], [[0.5, 0.5]])
    """

    def __init__(
        self,
        penalty: str = "l2",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        solver: str = "auto",
        dual: bool | str = "auto",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.solver = solver
        self.dual = dual
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def n_iter_(self) -> Integers:
        return np.array([len(self.history_)])

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probability for each class or label."""
        return np.exp(self.predict_log_proba(X))

    @validation.lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        scores = self._scores(X)
        if self.multilabel_:
            return log_expit(scores)
        return log_expit(scores * [-1, 1]) if scores.shape[1] == 1 else log_softmax(scores, axis=1)

    def is_multinomial(self, count: int) -> bool:
        return count > 2

    def objective(self) -> Objective:
        if self.penalty is None or math.inf == self.C:
            raise InputError(
                "With no penalty there is no bound to certify. Use a large C, such as 1e9."
            )
        C, free = (
            parameters.positive("C", self.C),
            parameters.flag("fit_intercept", self.fit_intercept),
        )
        return Objective(LOG_LOSS, C, free, self._l1_ratio(unset=0.0))


class LinearRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """Minimises C·Σ sᵢ·loss + r·‖w‖₁ + (1 − r)·½‖w‖², and stops on the duality gap.

    ``loss`` is "squared_error", (y − score)², or "absolute_error", |y − score|; r is ``l1_ratio``.
    That covers ridge, the lasso, the elastic net and median regression. The other parameters and
    attributes are those of `LinearSVC`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 500, 7, 9]
    >>> median = LinearRegressor("absolute_error", l1_ratio=1).fit(X, y)
    >>> median.coef_.round(6).tolist(), round(median.intercept_, 6)
    ([2.0], 1.0)
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        solver: str = "auto",
        fit_intercept: bool = True,
        warm_start: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def coef_(self) -> Floats:
        return np.asarray(self.model_.coef[0])

    @property
    def intercept_(self) -> float:
        return float(self.model_.intercept[0])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.check_params()
        if validation.is_dask(X):
            self._fit_dask(X, y, sample_weight)
        else:
            X, targets = validation.check_regression(self, X, y)
            outputs = for_regression(
                targets, validation.check_nonzero_weights(sample_weight, len(targets))
            )
            self._fit(X, lambda fitter, rows: fitter.fit_one_vs_rest(rows, outputs))
        warn_unless_converged(self)
        return self

    @validation.lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        matrix = validation.check_predict_input(self, X)
        return self.model_.scores(matrix)[:, 0]

    def objective(self) -> Objective:
        return Objective(
            REGRESSION_LOSSES[parameters.one_of("loss", self.loss, REGRESSION_LOSSES)],
            parameters.positive("C", self.C),
            parameters.flag("fit_intercept", self.fit_intercept),
            parameters.fraction("l1_ratio", self.l1_ratio),
        )

    def check_state(self) -> None:
        super().check_state()
        if self.model_.coef.shape != (1, self.n_features_in_):
            raise ValueError("the model does not match the features")
