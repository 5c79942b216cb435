"""The linear support vector classifier."""

from dataclasses import replace
from typing import Any, Self, get_args

from widemargin.compute.admit import as_rows
from widemargin.compute.losses import LOSSES
from widemargin.compute.threads import assemble
from widemargin.core.arrays import Floats
from widemargin.core.certificates import GapCertificate
from widemargin.estimators import inputs, parameters
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.classifier import Classifier
from widemargin.linear.classifier import Objective, fit_classifier
from widemargin.linear.model import LinearModel
from widemargin.linear.problem import Point
from widemargin.linear.route import Settings, Solver
from widemargin.online.sgd import SgdRule
from widemargin.online.sgd_fit import find_delay, usual_rate

_GENTLE = 0.1  # exact weights should be nudged by new rows, not shaken


class LinearSVC(Classifier):
    """A linear support vector machine that stops on the duality gap.

    Minimises ½‖w‖² + C·Σ sᵢ·loss(yᵢ, w·xᵢ + b), where sᵢ is the row's weight times its class's.
    The intercept b is not penalised. With more than two classes, each is fitted against the rest.

    Parameters
    ----------
    penalty : "l2"
    loss : "squared_hinge" or "hinge"
    C : float
        The cost of a unit of loss. ``float("inf")`` asks for a hard margin, and raises
        `NotSeparableError` if no plane separates the classes.
    tol : float
        The fit ends when its objective is proved to be within this share of the optimum.
    solver : "auto", "dual_cd", "newton" or "interior_point"
        All solve the same problem. "auto" changes solver when one stalls.
    dual : "auto" or bool
        Where ``solver="auto"`` starts: True with "dual_cd", False with "newton".
    multi_class : "ovr"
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

    model_: LinearModel
    certificate_: GapCertificate

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        objective, settings, limits = self._objective(), self._settings(), parameters.limits(self)
        starts: dict[int, Point] | None = None
        if parameters.flag("warm_start", self.warm_start):
            starts = getattr(self, "_points", {})
        X, labels, classes = inputs.classified(self, X, y)
        weights = inputs.classified_weights(self, sample_weight, labels, classes)
        with assemble(parameters.jobs(self.n_jobs)) as team:
            rows = as_rows(X, team)
            fit = fit_classifier(rows, classes, weights, objective, settings, limits, team, starts)
        self.classes_, self.model_, self._points = labels, fit.model, fit.points
        self.certificate_, self.history_ = fit.certificate, fit.history
        warn_unless_converged(self)
        return self

    @property
    def coef_(self) -> Floats:
        return self.model_.weights

    @property
    def intercept_(self) -> Floats:
        return self.model_.intercepts

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    def _check_parameters(self) -> None:
        self._objective(), self._settings(), parameters.limits(self), parameters.jobs(self.n_jobs)

    def _rule_for_stream(self, squared_length: float, width: int, height: int) -> SgdRule:
        """Return the stochastic rule for the same objective over so many rows."""
        objective = self._objective()
        rule = SgdRule(
            objective.loss, 0.0, 1 / (objective.C * height), 1.0, 1.0, 1.0, objective.fit_intercept
        )
        rule = replace(rule, rate=_GENTLE * usual_rate(rule, squared_length))
        return replace(rule, delay=find_delay(rule, height))

    def _objective(self) -> Objective:
        parameters.one_of("penalty", self.penalty, ["l2"])
        parameters.one_of("multi_class", self.multi_class, ["ovr"])
        reason = "The intercept is never penalised, so it needs no scaling."
        parameters.one_of("intercept_scaling", self.intercept_scaling, [1], reason)
        return Objective(
            LOSSES[parameters.one_of("loss", self.loss, ["hinge", "squared_hinge"])],
            parameters.positive("C", self.C, infinite=True),
            parameters.flag("fit_intercept", self.fit_intercept),
        )

    def _settings(self) -> Settings:
        solver: Any = parameters.one_of("solver", self.solver, ("auto", *get_args(Solver)))
        firsts: dict[object, Solver | None] = {"auto": None, True: "dual_cd", False: "newton"}
        first = firsts[parameters.one_of("dual", self.dual, firsts)]
        if solver not in ("auto", first):
            parameters.one_of("dual", self.dual, ["auto"], f"solver={solver!r} already decides.")
        tol = parameters.positive("tol", self.tol)
        return Settings(solver, first, tol, parameters.seed(self.random_state))
