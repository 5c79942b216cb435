"""Linear regression under the squared or the absolute error."""

import numpy as np

from widemargin.estimators import parameters
from widemargin.estimators.regressor import BaseLinearRegressor
from widemargin.linear.fit import Objective
from widemargin.numerics import losses


class LinearRegressor(BaseLinearRegressor):
    """Ridge, lasso, elastic-net or median regression that stops on the duality gap.

    Minimises C·Σ sᵢ·loss(yᵢ, w·xᵢ + b) + r·‖w‖₁ + (1 − r)·½‖w‖², where sᵢ is the sample weight.
    The intercept b is not penalised. X may be a Dask array.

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
    >>> median.coef_.round(6).tolist(), median.intercept_.round(6).item()
    ([2.0], 1.0)
    """

    _takes_dask_arrays = True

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

    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""
        loss = parameters.one_of("loss", self.loss, losses.REGRESSION_LOSSES)
        return Objective(
            losses.REGRESSION_LOSSES[loss],
            parameters.scale("C", self.C),
            parameters.boolean("fit_intercept", self.fit_intercept),
            parameters.fraction("l1_ratio", self.l1_ratio),
        )
