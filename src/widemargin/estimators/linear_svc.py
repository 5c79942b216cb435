"""The linear support vector classifier."""

import math
from typing import Any

from widemargin.compute.losses import FOR_CLASSES, HINGE, LOG_LOSS, has_margin
from widemargin.core.errors import InputError
from widemargin.estimators import parameters
from widemargin.estimators.linear import LinearClassifier
from widemargin.linear.fit import Objective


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

    def _is_joint(self, count: int) -> bool:
        return bool(self.multi_class == "crammer_singer")

    def _objective(self) -> Objective:
        parameters.one_of("multi_class", self.multi_class, ["ovr", "crammer_singer"])
        names = [name for name, loss in FOR_CLASSES.items() if loss != LOG_LOSS]
        loss = FOR_CLASSES[parameters.one_of("loss", self.loss, names)]
        C, ratio = parameters.positive("C", self.C, infinite=True), self._l1_ratio(unset=None)
        if math.isinf(C) and (ratio or self._is_joint(2) or not has_margin(loss)):
            raise InputError("C=inf needs a hinge, the L2 penalty and multi_class='ovr'.")
        if ratio and self._is_joint(2):
            raise InputError("multi_class='crammer_singer' takes only the L2 penalty.")
        free = parameters.flag("fit_intercept", self.fit_intercept)
        return Objective(HINGE if self._is_joint(2) else loss, C, free, ratio)
