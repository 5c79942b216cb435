"""Logistic regression."""

import math
from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.estimators import parameters, validation
from widemargin.estimators.linear import LinearClassifier
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.fit import Objective
from widemargin.numerics import losses


class LogisticRegression(LinearClassifier):
    """Logistic regression that stops on the duality gap.

    Minimises C·Σ sᵢ·log loss + r·‖w‖₁ + (1 − r)·½‖w‖², where sᵢ is the sample weight times the
    class weight. The intercept b is not penalised. More than two classes are fitted as a
    multinomial model. Several labels are fitted independently.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet"} or None, default="auto"
        "auto" and "elasticnet" take r from ``l1_ratio``, so the default is L2. "l2" means r = 0 and
        "l1" means r = 1, with a warning if ``l1_ratio`` is set to something else.
        None fits no penalty, whatever ``C`` is.
    C : float, default=1.0
        The weight of the loss against the penalty. A smaller C regularises more.
        ``float("inf")`` means no penalty. Separable classes then have no optimum, and the fit ends
        at a model that separates them, with a warning.
    alpha : float or None, default=None
        The weight of the penalty against the loss, which is 1/C. Set it or ``C``, not both.
    l1_ratio : float, default=0.0
        The r of the penalty, from 0 (L2) to 1 (L1). Any L1 gives coefficients of exactly zero.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    solver : str, default="auto"
        "auto", "dual_cd", "newton" or "gradient". A multinomial model takes only "newton".
        All minimise the same objective. "auto" switches to another solver when one stalls.
        scikit-learn's names, such as "lbfgs", "liblinear" and "saga", all mean "auto".
    dual : "auto" or bool, default="auto"
        The solver with which ``solver="auto"`` starts: "dual_cd" if True, and "newton" if False.
    multi_class : "auto", default="auto"
        Accepted as up to scikit-learn 1.7. More than two classes always give a multinomial model.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    intercept_scaling : float, default=1
        Accepted as in scikit-learn. As b is not penalised, every value gives the same model.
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

    _solver_aliases = (
        *("lbfgs", "liblinear", "sag", "saga"),
        *("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"),
    )

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        solver: str = "auto",
        dual: bool | str = "auto",
        multi_class: str = "auto",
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
        self.alpha = alpha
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
        fit_intercept = parameters.boolean("fit_intercept", self.fit_intercept)
        C = self._given_C()
        if self.penalty is None:
            return Objective(losses.LOG_LOSS, math.inf, fit_intercept)
        return Objective(losses.LOG_LOSS, C, fit_intercept, self._effective_l1_ratio())

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        super().check_params()
        multi_class = parameters.unless_deprecated(self.multi_class, "auto")
        reason = "It is multinomial for more than two classes. For 'ovr', use OneVsRestClassifier."
        parameters.one_of("multi_class", multi_class, ["auto"], reason)

    def _overruled(self) -> str | None:
        if self.penalty is not None:
            return super()._overruled()
        if self._given_C() in (1, math.inf) and not self.l1_ratio:
            return None
        return "Setting penalty=None will ignore the C, alpha and l1_ratio that were given."

    def _given_C(self) -> float:
        """Return ``C``, or else the inverse of ``alpha``."""
        C = parameters.scale("C", parameters.unless_deprecated(self.C, 1.0), infinite=True)
        if self.alpha is None:
            return C
        alpha = parameters.scale("alpha", self.alpha, zero=True)
        if C == 1:
            return 1 / alpha if alpha else math.inf
        if alpha != 1:  # which is scikit-learn's default
            raise InputError(f"alpha={alpha:g} and C={C:g} are both set. alpha is 1/C, so set one.")
        return C
