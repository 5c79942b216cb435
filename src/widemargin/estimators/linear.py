"""The linear estimators that are solved to a certified optimum.

`LinearEstimator` turns parameters into an `Objective` and solver settings, hands the data to a
fitter (in memory, or over a Dask array), and stores the `LinearFit` that comes back.
`LinearClassifier` adds classes and labels. Each public estimator adds its parameters and its loss.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import RegressorMixin, clone
from sklearn.utils import Tags

from widemargin.core.certificates import GapCertificate
from widemargin.core.exceptions import InputError
from widemargin.core.labels import decide
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import CertifiedEstimator, warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.fit import LinearFit, LinearFitter, Objective
from widemargin.linear.model import LinearModel
from widemargin.linear.outputs import for_classes, for_multilabel, for_regression
from widemargin.linear.problem import PrimalDual
from widemargin.linear.sharded.newton import check_objective, needs_memory
from widemargin.linear.solver_selection import Solver, SolverSettings
from widemargin.numerics import losses
from widemargin.numerics.overflow import refusing_overflow
from widemargin.numerics.rows import Rows
from widemargin.numerics.threads import thread_pool
from widemargin.numerics.validation import as_rows

if TYPE_CHECKING:
    from widemargin.estimators.dask_arrays import DaskFitter

_Scales: TypeAlias = NDArray[np.float32] | None

_SOLVERS: tuple[Solver | Literal["auto"], ...] = ("auto", *get_args(Solver))
_FIRST_SOLVER_BY_DUAL: dict[object, Solver | None] = {
    "auto": None,
    True: "dual_cd",
    False: "newton",
}
_L1_RATIO_BY_PENALTY = {"l2": 0.0, "l1": 1.0}
_SVM_LOSSES = {
    name: loss for name, loss in losses.CLASSIFICATION_LOSSES.items() if loss != losses.LOG_LOSS
}


class LinearEstimator(CertifiedEstimator, ABC):
    """An estimator that minimises a regularised risk, and stops on the duality gap."""

    model_: LinearModel
    certificate_: GapCertificate

    _warm_starts: Mapping[int, PrimalDual] = MappingProxyType({})
    """The primal and dual solutions of the last fit, if ``warm_start`` was set for it."""

    @abstractmethod
    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""

    @abstractmethod
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""

    def fit_path(
        self, X: MatrixLike, y: ArrayLike, Cs: Floats, sample_weight: ArrayLike | None = None
    ) -> Iterator[Self]:
        """Yield one clone of this estimator, refitted at each of the increasing ``Cs`` in turn.

        Each fit is warm-started by extrapolating the previous two solutions in log C.
        """
        estimator: Self = clone(self).set_params(warm_start=True)
        log_steps = np.diff(np.log(Cs))
        previous = estimator._warm_starts
        for k, C in enumerate(Cs):
            latest = estimator._warm_starts
            if k >= 2 and log_steps[k - 2] > 0:
                fraction = min(1.0, log_steps[k - 1] / log_steps[k - 2])
                estimator._warm_starts = {
                    key: point.extrapolate(previous[key], fraction) for key, point in latest.items()
                }
            previous = latest
            yield estimator.set_params(C=C).fit(X, y, sample_weight)

    def is_multinomial(self, n_classes: int) -> bool:
        """Return whether this many classes are fitted as one problem, and not one-vs-rest."""
        return False

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        self.objective()
        self._solver_settings()
        parameters.limits(self)
        parameters.check_n_jobs(self.n_jobs)
        parameters.boolean("warm_start", self.warm_start)

    def check_sharded(self) -> None:
        """Raise InputError, naming the parameter, if one rules out fitting over blocks of rows."""
        check_objective(self.objective(), self.is_multinomial(2))
        if self.solver not in ("auto", "newton"):
            raise needs_memory(f"solver={self.solver!r}")
        if self._first_solver() == "dual_cd":
            raise needs_memory("dual=True")

    def _first_solver(self) -> Solver | None:
        """Return the solver with which ``solver="auto"`` must start, if the user chose one."""
        return None

    def _solver_settings(self) -> SolverSettings:
        return SolverSettings(
            solver=parameters.one_of("solver", self.solver, _SOLVERS),
            first=self._first_solver(),
            tol=parameters.positive("tol", self.tol),
            seed=parameters.seed(self.random_state),
        )

    def _fit_in_memory(self, X: Matrix, fit: Callable[[LinearFitter, Rows], LinearFit]) -> None:
        with (
            refusing_overflow("Bring C, the weights and the data nearer to 1."),
            thread_pool(parameters.check_n_jobs(self.n_jobs)) as pool,
        ):
            fitter = LinearFitter(
                self.objective(),
                self._solver_settings(),
                parameters.limits(self),
                pool,
                self._warm_starts if self.warm_start else None,
            )
            self._store(fit(fitter, as_rows(X, pool)))

    def _dask_fitter(self) -> "DaskFitter":
        from widemargin.estimators.dask_arrays import DaskFitter  # Dask is optional

        self.check_sharded()
        last_model = getattr(self, "model_", None)  # as in scikit-learn, absent until fitted
        return DaskFitter(
            self.objective(),
            self._solver_settings().tol,
            parameters.limits(self),
            last_model if self.warm_start else None,
        )

    def _store(self, fit: LinearFit) -> None:
        self.model_ = fit.model
        self.certificate_ = fit.certificate
        self.history_ = fit.history
        self._warm_starts = fit.warm_starts

    def _store_dask_fit(self, fit: LinearFit) -> None:
        """Also set the attributes that scikit-learn's validation sets for other input."""
        self._store(fit)
        self.n_features_in_ = fit.model.n_features
        self.__dict__.pop("feature_names_in_", None)


class LinearClassifier(LinearEstimator, Classifier):  # type: ignore[misc]
    """A linear estimator for class labels, or for a label indicator matrix."""

    multilabel_: bool

    @property
    def coef_(self) -> Floats:
        return self.model_.coef

    @property
    def intercept_(self) -> Floats:
        return self.model_.intercept

    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a dense or sparse matrix of 0 and 1 with a column for each label.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 is the same as three copies of the row.

        Returns
        -------
        self
        """
        self.check_params()
        if validation.is_dask(X):
            self._fit_dask(X, cast(ArrayLike, y), sample_weight)
        else:
            self._fit_matrix(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    def fit_scaled(
        self, X: Matrix, y: MatrixLike, sample_weight: Floats | None, scales: NDArray[np.float32]
    ) -> Self:
        """Fit one-vs-rest to a sparse X, whose columns output k sees multiplied by ``scales[k]``.

        The scales are folded into ``coef_``, which therefore applies to X itself.
        """
        self.check_params()
        self._fit_matrix(X, y, sample_weight, scales)
        warn_unless_converged(self)
        return self

    @validation.lazy_on_dask
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a score for each row and class; for two classes, that of the second alone."""
        return super().decision_function(X)

    @validation.lazy_on_dask
    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return a class label for each row, or a label indicator matrix if y was one."""
        scores = self._scores(X)
        if self.multilabel_:
            return (scores > 0).astype(np.int64)
        return self.classes_.take(decide(scores))

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        super().check_params()
        if self.solver not in ("auto", self._first_solver()):
            reason = f"solver={self.solver!r} already decides."
            parameters.one_of("dual", self.dual, ["auto"], reason)
        reason = "The intercept is never penalised, so it needs no scaling."
        parameters.one_of("intercept_scaling", self.intercept_scaling, [1], reason)

    def check_sharded(self) -> None:
        """Raise InputError, naming the parameter, if one rules out fitting over blocks of rows."""
        super().check_sharded()
        self._warn_if_l1_ratio_is_overruled()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self.is_multinomial(2)
        return tags

    def _fit_matrix(
        self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None, scales: _Scales = None
    ) -> None:
        self._warn_if_l1_ratio_is_overruled()
        if validation.is_multilabel(y):
            self._fit_multilabel(X, y, sample_weight, scales)
        else:
            self._fit_classes(X, cast(ArrayLike, y), sample_weight, scales)

    def _fit_classes(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, scales: _Scales
    ) -> None:
        matrix, labels, classes = validation.check_classification(self, X, y)
        weights = validation.effective_sample_weight(self, sample_weight, labels, classes)

        def fit(fitter: LinearFitter, rows: Rows) -> LinearFit:
            if self.is_multinomial(classes.count):
                if scales is not None:
                    raise InputError("A multinomial model takes no scales. Use fit.")
                return fitter.fit_multinomial(rows, classes, weights)
            return fitter.fit_one_vs_rest(rows, for_classes(classes, weights), scales)

        self._fit_in_memory(matrix, fit)
        self.classes_ = labels
        self.multilabel_ = False

    def _fit_multilabel(
        self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None, scales: _Scales
    ) -> None:
        if self.is_multinomial(2):
            raise InputError("multi_class='crammer_singer' needs exactly one label for each row.")
        matrix, indicator = validation.check_multilabel(self, X, y)
        class_weight = parameters.one_of(
            "class_weight", self.class_weight, [None, "balanced"], "y has several labels."
        )
        weights = validation.check_sample_weight(sample_weight, len(indicator))
        outputs = for_multilabel(indicator, weights, balanced=class_weight == "balanced")
        self._fit_in_memory(
            matrix, lambda fitter, rows: fitter.fit_one_vs_rest(rows, outputs, scales)
        )
        self.classes_ = np.arange(outputs.n_outputs)
        self.multilabel_ = True

    def _fit_dask(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        fit, labels = self._dask_fitter().fit_classes(
            X, y, sample_weight, self.class_weight, self.is_multinomial
        )
        self._store_dask_fit(fit)
        self.classes_ = labels
        self.multilabel_ = False

    def _n_scores(self) -> int:
        return len(self.classes_) if self.multilabel_ else super()._n_scores()

    def _first_solver(self) -> Solver | None:
        return _FIRST_SOLVER_BY_DUAL[parameters.one_of("dual", self.dual, _FIRST_SOLVER_BY_DUAL)]

    def _warn_if_l1_ratio_is_overruled(self) -> None:
        if self.l1_ratio and self.l1_ratio != self._effective_l1_ratio():
            warnings.warn(
                f"Inconsistent values: penalty={self.penalty!r} with l1_ratio={self.l1_ratio}. "
                "The penalty decides. Leave it out to use l1_ratio.",
                UserWarning,
                stacklevel=4,
            )

    def _effective_l1_ratio(self) -> float:
        """Return the r of the penalty. As in scikit-learn, "l2" and "l1" overrule ``l1_ratio``."""
        penalty = parameters.one_of("penalty", self.penalty, ["auto", "l2", "l1", "elasticnet"])
        is_unset = self.l1_ratio is None and penalty != "elasticnet"
        l1_ratio = 0.0 if is_unset else parameters.fraction("l1_ratio", self.l1_ratio)
        return _L1_RATIO_BY_PENALTY.get(penalty, l1_ratio)


class LinearSVC(LinearClassifier):
    """A linear support vector classifier that stops on the duality gap.

    Minimises C·Σ sᵢ·loss(yᵢ, w·xᵢ + b) + r·‖w‖₁ + (1 − r)·½‖w‖², where sᵢ is the sample weight
    times the class weight. The intercept b is not penalised.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "auto" and "elasticnet" take r from ``l1_ratio``, so the default is L2. "l2" means r = 0 and
        "l1" means r = 1, with a warning if ``l1_ratio`` is set to something else.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The hinge is max(0, 1 − y·score).
    C : float, default=1.0
        The weight of the loss against the penalty. A smaller C regularises more.
        ``float("inf")`` asks for a hard margin, and raises `NotSeparableError` if no hyperplane
        separates the classes.
    l1_ratio : float or None, default=None
        The r of the penalty, from 0 (L2) to 1 (L1). Any L1 gives coefficients of exactly zero.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    solver : str, default="auto"
        "auto", "dual_cd", "lbfgs", "newton", "interior_point", "linear_programme" or "gradient".
        All minimise the same objective. "auto" switches to another solver when one stalls.
    dual : "auto" or bool, default="auto"
        The solver with which ``solver="auto"`` starts: "dual_cd" if True, and "newton" if False.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One-vs-rest, or one problem over all the classes, with Crammer and Singer's multiclass hinge
        in place of ``loss`` and with the L2 penalty.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    intercept_scaling : float, default=1
        Accepted for compatibility with scikit-learn. It must be 1, as b is not penalised.
    class_weight : dict, "balanced" or None, default=None
        A factor for the sample weights of each class. "balanced" gives all classes equal weight.
    warm_start : bool, default=False
        Whether to start from the previous fit, which saves time after a small change of C.
    max_iter : int or None, default=None
        The most steps to take. A step is an entry of ``history_``, and may be several epochs.
    max_time : float or None, default=None
        Stop after the step that passes this many seconds.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows in coordinate descent. The same seed and ``n_jobs`` give
        identical results on one machine.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The coefficients. There is one output for two classes, else one for each class or label.
    intercept_ : ndarray of shape (n_outputs,)
        The intercepts.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels, or for several labels the column numbers of y.
    multilabel_ : bool
        Whether y was a label indicator matrix.
    certificate_ : GapCertificate
        The objective, a lower bound on the optimum, and the duality gap between them.
    history_ : list of dict
        For each step: the seconds so far, the solver, the objective, the lower bound and the gap.
    model_ : LinearModel
        The coefficients and intercepts, as a model that predicts without scikit-learn.
    n_iter_ : int
        The number of steps taken.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only if X had column names that are all strings.

    Examples
    --------
    >>> svm = LinearSVC(C=float("inf"), tol=1e-9).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> svm.coef_.round(3), svm.intercept_.round(3), svm.certificate_.converged
    (array([[0.5, 0.5]]), array([-2.]), True)
    """

    def __init__(
        self,
        penalty: str = "auto",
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
        random_state: int | np.random.RandomState | None = 0,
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

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    def is_multinomial(self, n_classes: int) -> bool:
        """Return whether the classes are fitted as one problem, and not one-vs-rest."""
        return self.multi_class == "crammer_singer"

    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""
        multi_class = parameters.one_of("multi_class", self.multi_class, ["ovr", "crammer_singer"])
        loss = _SVM_LOSSES[parameters.one_of("loss", self.loss, _SVM_LOSSES)]
        C = parameters.scale("C", self.C, infinite=True)
        l1_ratio = self._effective_l1_ratio()
        if math.isinf(C) and (l1_ratio or multi_class != "ovr" or not losses.has_margin(loss)):
            raise InputError("C=inf needs a hinge, the L2 penalty and multi_class='ovr'.")
        if multi_class == "crammer_singer":
            if l1_ratio:
                raise InputError("multi_class='crammer_singer' takes only the L2 penalty.")
            loss = losses.HINGE
        return Objective(loss, C, parameters.boolean("fit_intercept", self.fit_intercept), l1_ratio)


class LogisticRegression(LinearClassifier):
    """Logistic regression that stops on the duality gap.

    Minimises C·Σ sᵢ·log loss + r·‖w‖₁ + (1 − r)·½‖w‖², where sᵢ is the sample weight times the
    class weight. The intercept b is not penalised. More than two classes are fitted as a
    multinomial model. Several labels are fitted independently.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "auto" and "elasticnet" take r from ``l1_ratio``, so the default is L2. "l2" means r = 0 and
        "l1" means r = 1, with a warning if ``l1_ratio`` is set to something else.
    C : float, default=1.0
        The weight of the loss against the penalty. A smaller C regularises more.
        It must be finite: with no penalty there is no lower bound to certify.
    l1_ratio : float, default=0.0
        The r of the penalty, from 0 (L2) to 1 (L1). Any L1 gives coefficients of exactly zero.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    solver : str, default="auto"
        "auto", "dual_cd", "lbfgs", "newton" or "gradient". A multinomial model takes only
        "newton", or under L2 on dense rows "lbfgs".
        All minimise the same objective. "auto" switches to another solver when one stalls.
    dual : "auto" or bool, default="auto"
        The solver with which ``solver="auto"`` starts: "dual_cd" if True, and "newton" if False.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    intercept_scaling : float, default=1
        Accepted for compatibility with scikit-learn. It must be 1, as b is not penalised.
    class_weight : dict, "balanced" or None, default=None
        A factor for the sample weights of each class. "balanced" gives all classes equal weight.
    warm_start : bool, default=False
        Whether to start from the previous fit, which saves time after a small change of C.
    max_iter : int or None, default=None
        The most steps to take. A step is an entry of ``history_``, and may be several epochs.
    max_time : float or None, default=None
        Stop after the step that passes this many seconds.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows in coordinate descent. The same seed and ``n_jobs`` give
        identical results on one machine.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The coefficients. There is one output for two classes, else one for each class or label.
    intercept_ : ndarray of shape (n_outputs,)
        The intercepts.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels, or for several labels the column numbers of y.
    multilabel_ : bool
        Whether y was a label indicator matrix.
    certificate_ : GapCertificate
        The objective, a lower bound on the optimum, and the duality gap between them.
    history_ : list of dict
        For each step: the seconds so far, the solver, the objective, the lower bound and the gap.
    model_ : LinearModel
        The coefficients and intercepts, as a model that predicts without scikit-learn.
    n_iter_ : ndarray of shape (1,)
        The number of steps taken.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only if X had column names that are all strings.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], ["no", "no", "yes", "yes"]
    >>> model = LogisticRegression(l1_ratio=1, C=3).fit(X, y)
    >>> (model.coef_ != 0).tolist(), model.predict_proba([[1.5, 0]]).round(2).tolist()
    ([[True, False]], [[0.5, 0.5]])
    """

    def __init__(
        self,
        penalty: str = "auto",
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
        random_state: int | np.random.RandomState | None = 0,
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

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return each row's probability for each class or label."""
        return np.exp(self.predict_log_proba(X))

    @validation.lazy_on_dask
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the natural logarithm of each row's probability for each class or label."""
        scores = self._scores(X)
        if self.multilabel_:
            return log_expit(scores)
        if scores.shape[1] == 1:
            return log_expit(scores * [-1, 1])
        return log_softmax(scores, axis=1)

    def is_multinomial(self, n_classes: int) -> bool:
        """Return whether this many classes are fitted as a multinomial model."""
        return n_classes > 2

    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""
        if self.penalty is None or math.inf == self.C:
            raise InputError(
                "With no penalty there is no bound to certify. Use a large C, such as 1e9."
            )
        return Objective(
            losses.LOG_LOSS,
            parameters.scale("C", self.C),
            parameters.boolean("fit_intercept", self.fit_intercept),
            self._effective_l1_ratio(),
        )


class LinearRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """Ridge, lasso, elastic-net or median regression that stops on the duality gap.

    Minimises C·Σ sᵢ·loss(yᵢ, w·xᵢ + b) + r·‖w‖₁ + (1 − r)·½‖w‖², where sᵢ is the sample weight.
    The intercept b is not penalised.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error"}, default="squared_error"
        (y − score)², or |y − score|.
    C : float, default=1.0
        The weight of the loss against the penalty. A smaller C regularises more.
    l1_ratio : float, default=0.0
        The r of the penalty, from 0 (L2) to 1 (L1). Any L1 gives coefficients of exactly zero.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    solver : str, default="auto"
        "auto", "dual_cd", "lbfgs", "newton", "interior_point", "linear_programme" or "gradient".
        All minimise the same objective. "auto" switches to another solver when one stalls.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    warm_start : bool, default=False
        Whether to start from the previous fit, which saves time after a small change of C.
    max_iter : int or None, default=None
        The most steps to take. A step is an entry of ``history_``, and may be several epochs.
    max_time : float or None, default=None
        Stop after the step that passes this many seconds.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows in coordinate descent. The same seed and ``n_jobs`` give
        identical results on one machine.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    certificate_ : GapCertificate
        The objective, a lower bound on the optimum, and the duality gap between them.
    history_ : list of dict
        For each step: the seconds so far, the solver, the objective, the lower bound and the gap.
    model_ : LinearModel
        The coefficients and intercepts, as a model that predicts without scikit-learn.
    n_iter_ : int
        The number of steps taken.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only if X had column names that are all strings.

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
        random_state: int | np.random.RandomState | None = 0,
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

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 is the same as three copies of the row.

        Returns
        -------
        self
        """
        self.check_params()
        if validation.is_dask(X):
            self._store_dask_fit(self._dask_fitter().fit_regression(X, y, sample_weight))
        else:
            matrix, targets = validation.check_regression(self, X, y)
            weights = validation.check_nonzero_weights(sample_weight, len(targets))
            outputs = for_regression(targets, weights)
            self._fit_in_memory(matrix, lambda fitter, rows: fitter.fit_one_vs_rest(rows, outputs))
        warn_unless_converged(self)
        return self

    @validation.lazy_on_dask
    def predict(self, X: MatrixLike) -> Floats:
        """Return the predicted target of each row."""
        return validation.predict_scores(self, X)[:, 0]

    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""
        loss = parameters.one_of("loss", self.loss, losses.REGRESSION_LOSSES)
        return Objective(
            losses.REGRESSION_LOSSES[loss],
            parameters.scale("C", self.C),
            parameters.boolean("fit_intercept", self.fit_intercept),
            parameters.fraction("l1_ratio", self.l1_ratio),
        )

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self.model_.coef.shape != (1, self.n_features_in_):
            raise ValueError("the model does not match the features")
