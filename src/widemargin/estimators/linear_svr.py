"""Linear support vector regression."""

from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.linear import first_solver
from widemargin.estimators.regressor import BaseLinearRegressor
from widemargin.linear.fit import Objective
from widemargin.linear.solver_selection import Solver
from widemargin.numerics import losses

_LOSSES = {
    "epsilon_insensitive": losses.ABSOLUTE_ERROR,
    "squared_epsilon_insensitive": losses.SQUARED_ERROR,
}


class LinearSVR(BaseLinearRegressor):
    """Linear support vector regression that stops on the duality gap.

    Minimises C·Σ sᵢ·loss(yᵢ, w·xᵢ + b) + ½‖w‖², where sᵢ is the sample weight. The intercept b is
    not penalised.

    Parameters
    ----------
    epsilon : float, default=0.0
        The size of error that costs nothing, in the units of y.
    C : float, default=1.0
        The weight of the loss against the penalty. A smaller C regularises more.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        max(0, |y − score| − epsilon), or its square.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    solver : str, default="auto"
        "auto", "dual_cd", "lbfgs", "newton", "interior_point" or "gradient".
        All minimise the same objective. "auto" switches to another solver when one stalls.
    dual : "auto" or bool, default="auto"
        The solver with which ``solver="auto"`` starts: "dual_cd" if True, and "newton" if False.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    intercept_scaling : float, default=1
        Accepted as in scikit-learn. As b is not penalised, every value gives the same model.
    warm_start : bool, default=False
        Whether to start from the previous fit, which saves time after a small change of C.
    max_iter : int or None, default=None
        The most steps to take. A step is an entry of ``history_``, and may be several epochs.
    max_time : float or None, default=None
        Stop after the step that passes this many seconds.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows in coordinate descent.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : ndarray of shape (1,)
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
    >>> svr = LinearSVR(epsilon=1, C=100, tol=1e-9).fit([[0], [1], [2]], [0, 2, 4])
    >>> svr.coef_.round(3), svr.intercept_.round(3)
    (array([1.]), array([1.]))
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        tol: float = 1e-4,
        solver: str = "auto",
        dual: bool | str = "auto",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        warm_start: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.epsilon = epsilon
        self.C = C
        self.loss = loss
        self.tol = tol
        self.solver = solver
        self.dual = dual
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""
        return Objective(
            _LOSSES[parameters.one_of("loss", self.loss, _LOSSES)],
            parameters.scale("C", self.C),
            parameters.boolean("fit_intercept", self.fit_intercept),
            epsilon=parameters.scale("epsilon", self.epsilon, zero=True),
        )

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        super().check_params()
        self._check_dual_and_scaling()

    def _first_solver(self) -> Solver | None:
        return first_solver(self.dual)

    def _shaped_intercept(self, intercept: Floats) -> Floats:
        return intercept
