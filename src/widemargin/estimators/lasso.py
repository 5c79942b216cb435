"""The lasso and the elastic net."""

from typing import Self

from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

from widemargin.core.types import Floats
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.regressor import SquaredErrorRegressor, error_weight
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.fit import LinearFit, LinearFitter, Objective
from widemargin.numerics.rows import Rows


class BaseElasticNet(SquaredErrorRegressor):
    """A regressor that minimises half the mean squared error, plus alpha times the penalty."""

    solver = "auto"

    @property
    def sparse_coef_(self) -> sparray | spmatrix:
        return validation.as_sparse_result(self.model_.coef)

    @property
    def dual_gap_(self) -> float:
        return self.certificate_.objective - self.certificate_.lower_bound

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        super().check_params()
        parameters.one_of("selection", self.selection, ["cyclic", "random"])
        if not hasattr(self.precompute, "__len__") or isinstance(self.precompute, str):
            parameters.one_of("precompute", self.precompute, ["auto", True, False])

    def _solve(
        self, fitter: LinearFitter, rows: Rows, targets: Floats, weights: Floats
    ) -> LinearFit:
        fit = super()._solve(fitter, rows, targets, weights / weights.sum())
        return fit.scaled(0.5 * error_weight(fitter.objective))

    def _solve_dask(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> LinearFit:
        fit = self._dask_fitter().fit_regression(X, y, sample_weight, normalise_weights=True)
        return fit.scaled(0.5 * error_weight(self.objective()))


class ElasticNet(BaseElasticNet):
    """The elastic net, which stops on the duality gap.

    Minimises ½·mean((y − w·x − b)²) + alpha·(r·‖w‖₁ + (1 − r)·½‖w‖²), where the mean is weighted
    by the sample weights. The intercept b is not penalised. Targets are fitted independently.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of the penalty. With 0 there is none.
    l1_ratio : float, default=0.5
        The r of the penalty, from 0 (L2) to 1 (L1). Any L1 gives coefficients of exactly zero.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    precompute : "auto", bool or array-like, default=False
        Accepted as in scikit-learn. The solver decides whether to form a Gram matrix.
    selection : {"cyclic", "random"}, default="cyclic"
        Accepted as in scikit-learn. The solver orders the coordinates, and the optimum is the same.
    copy_X : bool, default=True
        Accepted as in scikit-learn. X is never changed, whichever it is.
    positive : bool, default=False
        Must be False: coefficients cannot be constrained in sign.
    warm_start : bool, default=False
        Whether to start from the previous fit, which saves time after a small change of alpha.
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
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
        The coefficients, without their zeros.
    dual_gap_ : float
        The objective less the lower bound, summed over the targets.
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
    >>> ElasticNet(alpha=0.5).fit([[-1, 1], [1, 1]], [0, 2]).coef_.round(3).tolist()
    [0.6, 0.0]
    """

    _takes_dask_arrays = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        precompute: object = False,
        selection: str = "cyclic",
        copy_X: bool = True,
        positive: bool = False,
        warm_start: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.precompute = precompute
        self.selection = selection
        self.copy_X = copy_X
        self.positive = positive
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. With one target and ``l1_ratio`` below 1, it may be a Dask array.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 is the same as three copies of the row.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked, in a pass that the fit needs.

        Returns
        -------
        self
        """
        self.check_params()
        self._fit(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    def objective(self) -> Objective:
        """Return the objective, up to a constant factor, for sample weights that sum to 1."""
        alpha = parameters.scale("alpha", self.alpha, zero=True)
        return self._objective_at(alpha, parameters.fraction("l1_ratio", self.l1_ratio))


class Lasso(ElasticNet):
    """The lasso, which stops on the duality gap.

    Minimises ½·mean((y − w·x − b)²) + alpha·‖w‖₁, where the mean is weighted by the sample
    weights. The intercept b is not penalised. Targets are fitted independently.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of the penalty. A larger one gives more coefficients of exactly zero.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    tol : float, default=1e-4
        The fit ends when the relative duality gap is at most this, which proves that the objective
        is within this fraction of the optimum.
    precompute : "auto", bool or array-like, default=False
        Accepted as in scikit-learn. The solver decides whether to form a Gram matrix.
    selection : {"cyclic", "random"}, default="cyclic"
        Accepted as in scikit-learn. The solver orders the coordinates, and the optimum is the same.
    copy_X : bool, default=True
        Accepted as in scikit-learn. X is never changed, whichever it is.
    positive : bool, default=False
        Must be False: coefficients cannot be constrained in sign.
    warm_start : bool, default=False
        Whether to start from the previous fit, which saves time after a small change of alpha.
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
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
        The coefficients, without their zeros.
    dual_gap_ : float
        The objective less the lower bound, summed over the targets.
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
    >>> Lasso(alpha=0.25).fit([[-1, 1], [1, 1]], [0, 2]).coef_.round(3).tolist()
    [0.75, 0.0]
    """

    _takes_dask_arrays = False
    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        precompute: object = False,
        selection: str = "cyclic",
        copy_X: bool = True,
        positive: bool = False,
        warm_start: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.precompute = precompute
        self.selection = selection
        self.copy_X = copy_X
        self.positive = positive
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
