"""Ordinary least squares and ridge regression."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators import parameters
from widemargin.estimators.regressor import SquaredErrorRegressor, error_weight
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.fit import LinearFit, LinearFitter, Objective, join_fits
from widemargin.linear.least_squares import DirectSolver, direct_solver
from widemargin.linear.model import LinearModel
from widemargin.linear.outputs import for_regression
from widemargin.numerics.rows import Rows


class LinearRegression(SquaredErrorRegressor):
    """Ordinary least squares, with a certificate.

    Minimises Σ sᵢ(yᵢ − w·xᵢ − b)², where sᵢ is the sample weight. If columns depend on each other,
    or outnumber the rows, it returns the solution with the least ‖w‖.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    tol : float, default=1e-6
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    copy_X : bool, default=True
        Accepted as in scikit-learn. X is never changed, whichever it is.
    positive : bool, default=False
        Must be False: coefficients cannot be constrained in sign.
    max_iter : int or None, default=None
        The most steps to take. A step is an entry of ``history_``, and may be several epochs.
    max_time : float or None, default=None
        Stop after the step that passes this many seconds.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercepts.
    rank_ : int or None
        The rank of the centred X. It does not depend on the columns' scales.
    singular_ : ndarray of shape (min(n_samples, n_features),) or None
        Its singular values, exact to 1e-8 of the largest. Both are None if X was too large to
        factorise.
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
    >>> model = LinearRegression().fit([[0, 0], [1, 1], [2, 2], [3, 3]], [1, 4, 4, 7])
    >>> model.coef_.round(3), model.intercept_.round(3).item(), model.rank_
    (array([0.9, 0.9]), 1.3, 1)
    """

    solver = "auto"
    warm_start = False
    random_state = 0

    rank_: int | None
    singular_: Floats | None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        copy_X: bool = True,
        positive: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.copy_X = copy_X
        self.positive = positive
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def objective(self) -> Objective:
        """Return the objective that the parameters describe, or raise InputError."""
        return self._objective_at(0.0, 0.0)

    def _solve(
        self, fitter: LinearFitter, rows: Rows, targets: Floats, weights: Floats
    ) -> LinearFit:
        fit, solver = _fit_directly(fitter, rows, targets, weights)
        self.rank_ = self.singular_ = None
        if solver:
            values = solver.singular_values()
            self.rank_ = len(values)
            size = min(rows.n_samples, rows.n_features)
            self.singular_ = np.append(values, np.zeros(size))[:size]
        return fit

    def _adopt(self, model: LinearModel) -> None:
        super()._adopt(model)
        self.rank_ = self.singular_ = None

    def _has_vector_coef(self) -> bool:
        return super()._has_vector_coef() and self.y_ndim == 1


class Ridge(SquaredErrorRegressor):
    """Ridge regression, with a certificate.

    Minimises Σ sᵢ(yᵢ − w·xᵢ − b)² + alpha·‖w‖², where sᵢ is the sample weight. The intercept b is
    not penalised. The targets share one factorisation of X. With one target, X may be a Dask array.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The weight of the penalty, for all targets or for each. 0 gives `LinearRegression`.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    solver : str, default="auto"
        "auto" is exact if X can be factorised, and otherwise iterates. scikit-learn's names, such
        as "cholesky" and "lsqr", all mean "auto". "dual_cd", "newton" and "gradient" iterate.
    copy_X : bool, default=True
        Accepted as in scikit-learn. X is never changed, whichever it is.
    positive : bool, default=False
        Must be False: coefficients cannot be constrained in sign.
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
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercepts.
    solver_ : str
        The solver that took the last step.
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
    >>> Ridge(alpha=[0, 2]).fit([[-1], [1]], [[0, 0], [2, 2]]).coef_.round(3).tolist()
    [[1.0], [0.5]]
    """

    _solver_aliases = ("svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
    _takes_dask_arrays = True
    warm_start = False

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        solver: str = "auto",
        copy_X: bool = True,
        positive: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.solver = solver
        self.copy_X = copy_X
        self.positive = positive
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def solver_(self) -> str:
        # The steps on a Dask array name no solver, since there is only one.
        return str(self.history_[-1].get("solver", "newton")) if self.history_ else "none"

    def objective(self) -> Objective:
        """Return the first target's objective, up to a constant factor, or raise InputError."""
        return self._objective_at(self._alphas()[0], 0.0)

    def _alphas(self) -> list[float]:
        if np.isscalar(self.alpha):
            return [parameters.scale("alpha", self.alpha, zero=True)]
        return list(map(float, parameters.scales("alpha", self.alpha, zero=True)))

    def _solve(
        self, fitter: LinearFitter, rows: Rows, targets: Floats, weights: Floats
    ) -> LinearFit:
        alphas = self._alphas()
        if len(alphas) == 1:
            return _fit_directly(fitter, rows, targets, weights)[0]
        columns = targets.reshape(len(targets), -1).T
        self._check_n_alphas(len(columns))
        fitters = (replace(fitter, objective=self._objective_at(alpha, 0.0)) for alpha in alphas)
        return join_fits(
            [
                _fit_directly(own, rows, column, weights)[0]
                for own, column in zip(fitters, columns, strict=True)
            ]
        )

    def _solve_dask(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> LinearFit:
        self._check_n_alphas(n_targets=1)
        return super()._solve_dask(X, y, sample_weight).scaled(error_weight(self.objective()))

    def _check_n_alphas(self, n_targets: int) -> None:
        if (n_alphas := len(self._alphas())) not in (1, n_targets):
            raise InputError(
                f"alpha has {n_alphas} values, and the number of targets is {n_targets}. "
                "Give one alpha, or one for each target."
            )


def _fit_directly(
    fitter: LinearFitter, rows: Rows, targets: Floats, weights: Floats
) -> tuple[LinearFit, DirectSolver | None]:
    """Return the fit on scikit-learn's scale, and the factorisation if one was made."""
    outputs = for_regression(targets, weights)
    solver = None
    if fitter.settings.solver == "auto":
        problem = fitter.objective.problem(rows, *outputs.targets_and_weights(0))
        solver = direct_solver(problem, fitter.pool)
    fit = fitter.fit_one_vs_rest(rows, outputs, method=solver.run_solvers if solver else None)
    return fit.scaled(error_weight(fitter.objective)), solver
