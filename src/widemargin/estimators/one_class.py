"""The one-class SVM, which detects outliers."""

import warnings
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.exceptions import ConvergenceWarning

from widemargin.core.types import Floats, Integers, Matrix
from widemargin.estimators import validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.svm import Formulate, SingleOutputSVM
from widemargin.estimators.validation import MatrixLike
from widemargin.kernels.precomputed import KernelCallable
from widemargin.svm import formulations


class OneClassSVM(OutlierMixin, SingleOutputSVM):  # type: ignore[misc]
    """Unsupervised outlier detection by a one-class SVM, certified in float64.

    It minimises ½‖w‖² + Σ sᵢ·(max(0, ρ − w·φ(xᵢ)) − nu·ρ), over ρ too, where sᵢ is the row's sample
    weight. A row is an inlier if w·φ(x) is above ρ.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of training rows with a negative decision value, and a lower
        bound on the share of support vectors. It must be above 0, and at most 1.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, warm_start, max_iter, max_time
        As in `SVC`.
    device, n_jobs, verbose
        As in `SVC`.

    Attributes
    ----------
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        αᵢ for each support vector. They add up to nu times the total weight.
    offset_ : ndarray of shape (1,)
        ρ, which `decision_function` subtracts from `score_samples`. ``intercept_`` is −ρ.
    certificate_ : KernelCertificate
        Bounds on the optimum of the problem above, which is negative, and why the fit stopped.
    support_, support_vectors_, n_support_, intercept_, coef_, n_iter_, fit_status_
        As in `SVR`.
    history_, model_, n_features_in_, feature_names_in_
        As in `SVR`.

    Examples
    --------
    >>> svm = OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3], [4]])
    >>> svm.predict([[2], [10]]).tolist()
    [1, -1]
    """

    _has_free_origin = False

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelCallable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        warm_start: bool = False,
        max_iter: int | None = -1,
        max_time: float | None = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.max_time = max_time
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def offset_(self) -> Floats:
        return -self.intercept_

    def fit(
        self, X: MatrixLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model. Warn with ConvergenceWarning if the fit stops short of ``tol``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their Gram matrix if ``kernel="precomputed"``.
        y : None
            Not used.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss. A weight of 3 is equivalent to three copies of the row.

        Returns
        -------
        self
        """
        self.fit_with_details(X, (), sample_weight)
        # Any margin from the origin makes the objective negative.
        if self.certificate_.stop_reason == "precision" and self.certificate_.objective >= 0:
            warnings.warn(
                "OneClassSVM: the rows surround the origin under this kernel, so w is 0 and the "
                "model cannot tell outliers. Use kernel='rbf', or do not centre the columns.",
                ConvergenceWarning,
                stacklevel=3,  # past fit's wrapper
            )
        else:
            warn_unless_converged(self)
        return self

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the decision value of each row of X: positive for an inlier."""
        return self._map_decisions(X, lambda decisions: decisions[:, 0])

    def score_samples(self, X: MatrixLike) -> Floats:
        """Return the decision values before ``offset_`` is subtracted."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: MatrixLike) -> Integers:
        """Return 1 for each row of X that is an inlier, and −1 for each outlier."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _check_training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, Formulate]:
        matrix = validation.check_unlabelled(self, X)
        return matrix, partial(formulations.one_class, nu=self._checked_nu())
