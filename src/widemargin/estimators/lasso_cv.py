"""The lasso, with its alpha chosen by cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from widemargin.core.deadline import time_limit
from widemargin.core.exceptions import InputError
from widemargin.core.progress import progress_bar
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters
from widemargin.estimators.base import collecting_certificates, warn_of_inner_fits
from widemargin.estimators.lasso import BaseElasticNet
from widemargin.estimators.linear_regressor import LinearRegressor
from widemargin.linear.fit import LinearFit, LinearFitter, Objective
from widemargin.linear.lasso_path import CentredData
from widemargin.linear.model import LinearModel
from widemargin.model_selection.splits import folds_from_cv
from widemargin.numerics.columns import as_matrix
from widemargin.numerics.rows import Rows

_N_ALPHAS = 100
_MIN_ALPHA = 1e-15  # the largest alpha, when X or y is constant
_MAX_FOLD_TOL = 0.1


class LassoCV(BaseElasticNet):
    """The `Lasso`, at the alpha that has the least squared error on held-out rows.

    Each fold is fitted along the path from the largest alpha to the smallest, every fit starting
    from the last. The certificate is that of the final fit to all the rows.

    Parameters
    ----------
    alphas : int or array-like, default=100
        The values of alpha, or how many to space logarithmically, down from the least that makes
        all coefficients zero. If no column is correlated with y, they start from the largest
        standard deviation of a column times that of y.
    n_alphas : int, default=100
        The older name for that number. It counts if ``alphas`` is None or left at its default.
    eps : float, default=1e-3
        The smallest of the values that are spaced so, over the largest.
    cv : int, cross-validation splitter, iterable or None, default=None
        As in scikit-learn. None means five folds.
    fit_intercept : bool, default=True
        Whether to fit the intercept b.
    tol : float, default=1e-4
        The final fit ends when the relative duality gap is at most this. A fold's fit ends, as in
        scikit-learn, when the gap is at most this times the variance of y.
    precompute : "auto", bool or array-like, default="auto"
        Accepted as in scikit-learn. The solver decides whether to form a Gram matrix.
    selection : {"cyclic", "random"}, default="cyclic"
        Accepted as in scikit-learn. The solver orders the coordinates, and the optimum is the same.
    copy_X : bool, default=True
        Accepted as in scikit-learn. X is never changed, whichever it is.
    positive : bool, default=False
        Must be False: coefficients cannot be constrained in sign.
    max_iter : int or None, default=None
        The most steps that one fit may take. A solve from a Gram matrix counts as one.
    max_time : float or None, default=None
        Stop each fit after the step that passes this many seconds. There is a fit for each fold
        and alpha, so the whole search may take far longer.
    n_jobs : int or None, default=None
        The number of threads. None means all the cores that the process may use.
    random_state : int, RandomState or None, default=0
        Seeds the order of the rows in coordinate descent.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    alpha_ : float
        The chosen alpha.
    alphas_ : ndarray of shape (n_alphas,)
        Those that were tried, in decreasing order.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The mean squared error of each on each fold's held-out rows.
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    sparse_coef_ : sparse matrix of shape (1, n_features)
        The coefficients, without their zeros.
    dual_gap_ : float
        The objective less the lower bound.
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
    >>> from sklearn.datasets import load_diabetes
    >>> model = LassoCV(alphas=[0.01, 1, 100]).fit(*load_diabetes(return_X_y=True))
    >>> model.alpha_, model.mse_path_.shape
    (0.01, (3, 5))
    """

    _takes_several_targets = False
    warm_start = False

    alpha_: float
    alphas_: Floats
    mse_path_: Floats

    def __init__(
        self,
        *,
        alphas: ArrayLike | None = 100,
        n_alphas: int = 100,
        eps: float = 1e-3,
        cv: object = None,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        precompute: object = "auto",
        selection: str = "cyclic",
        copy_X: bool = True,
        positive: bool = False,
        max_iter: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
        verbose: bool = False,
    ) -> None:
        self.alphas = alphas
        self.n_alphas = n_alphas
        self.eps = eps
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.precompute = precompute
        self.selection = selection
        self.copy_X = copy_X
        self.positive = positive
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def objective(self) -> Objective:
        """Return the objective of `Lasso` at the chosen alpha, or before a fit at 1."""
        return self._objective_at(getattr(self, "alpha_", 1.0), 1.0)

    def _solve(
        self, fitter: LinearFitter, rows: Rows, targets: Floats, weights: Floats
    ) -> LinearFit:
        def centre(weights: Floats) -> CentredData:
            return CentredData(rows, targets, weights, fitter.objective.fit_intercept, fitter.pool)

        X = as_matrix(rows)
        self.alphas_ = alphas = self._grid(lambda: centre(weights).max_alpha)
        folds = folds_from_cv(self.cv, X, targets, weights, classifier=False, keep_total=False)
        errors = []
        with (
            progress_bar("Folds", bool(self.verbose)) as show_progress,
            collecting_certificates() as certificates,
        ):
            for k, fold in enumerate(folds):
                show_progress(k / len(folds), f"fold {k + 1}")
                if not (fold.train_weight.any() and weights[fold.test].any()):
                    raise InputError(f"Fold {k} has no weight on one side. Use other folds.")
                data = centre(fold.train_weight)
                with time_limit(fitter.limits.max_time):
                    path = data.lasso_path(alphas, self.tol) if alphas[-1] > 0 else None
                path = path or self._warm_path(X, targets, fold.train_weight, data.variance)
                squares = (path.scores(X[fold.test]) - targets[fold.test, None]) ** 2
                errors.append(np.average(squares, axis=0, weights=weights[fold.test]))
        warn_of_inner_fits(self, certificates, stacklevel=7)  # the caller of fit
        self.mse_path_ = np.column_stack(errors)
        self.alpha_ = float(alphas[self.mse_path_.mean(axis=1).argmin()])
        return super()._solve(replace(fitter, objective=self.objective()), rows, targets, weights)

    def _grid(self, max_alpha: Callable[[], float]) -> Floats:
        """Return the values of alpha, in decreasing order."""
        eps = parameters.positive("eps", self.eps)
        name, given = self._given_alphas()
        if isinstance(given, Integral) or name == "n_alphas":
            count = parameters.integer(name, given)
            alphas = (max_alpha() or _MIN_ALPHA) * np.geomspace(1, eps, count)
        else:
            alphas = parameters.scales(name, given, zero=True)
        return np.sort(alphas)[::-1].copy()

    def _given_alphas(self) -> tuple[str, object]:
        """Return the name and the value of the parameter that sets the grid."""
        alphas = parameters.unless_warn(self.alphas)
        n_alphas = parameters.unless_deprecated(self.n_alphas, _N_ALPHAS)
        if parameters.is_default_grid(alphas, _N_ALPHAS):
            return "n_alphas", n_alphas
        if not parameters.is_default_grid(n_alphas, _N_ALPHAS):
            raise InputError("alphas and n_alphas are both set. Leave n_alphas out.")
        return "alphas", alphas

    def _warm_path(self, X: Matrix, y: Floats, weights: Floats, variance: float) -> LinearModel:
        """Return a model with an output for each alpha, from the general solvers."""
        shared = ("fit_intercept", "tol", "max_iter", "max_time", "n_jobs", "random_state")
        lasso = LinearRegressor(l1_ratio=1, **{name: getattr(self, name) for name in shared})
        Cs = 0.5 / np.maximum(self.alphas_, _MIN_ALPHA)
        models = []
        for fitted in lasso.fit_path(X, y, Cs, weights / weights.sum()):
            models.append(fitted.model_)
            # The objective falls along the path, so this bounds the next gap by tol·variance.
            objective = 0.5 * fitted.certificate_.objective / fitted.C
            fitted.tol = max(self.tol, min(self.tol * variance / (objective or 1), _MAX_FOLD_TOL))
        return LinearModel.stack(models)
