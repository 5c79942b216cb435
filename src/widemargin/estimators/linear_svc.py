"""The linear support vector classifier."""

import math
from typing import Any

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.estimators import parameters
from widemargin.estimators.linear import LinearClassifier
from widemargin.linear.fit import Objective
from widemargin.numerics import losses

_SVM_LOSSES = {
    name: loss for name, loss in losses.CLASSIFICATION_LOSSES.items() if loss != losses.LOG_LOSS
}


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
