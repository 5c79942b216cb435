"""The kernel regression estimator."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import Estimator
from widemargin.estimators.validation import MatrixLike
from widemargin.model_selection.splits import sample_rows
from widemargin.neighbors.bandwidth import choose_bandwidth
from widemargin.neighbors.kernel_regression import (
    MAX_BANDWIDTH,
    MIN_BANDWIDTH,
    KernelRegressionModel,
)

_AUTO_TREE_MIN_SAMPLES = 5000
_AUTO_TREE_MAX_FEATURES = 6
_TREE_MAX_FEATURES = 64
_MAX_HELD_OUT = 4000


class KernelRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Nadaraya-Watson kernel regression with a Gaussian kernel.

    The prediction is the weighted mean of all training targets, where a row at the distance d from
    the query has the weight exp(−d²/(2·bandwidth²)). The estimator keeps X itself, not a copy, so
    do not change it after ``fit``.

    Parameters
    ----------
    bandwidth : float or "auto", default="auto"
        The kernel's standard deviation, in the units of X. "auto" chooses it by leave-one-out
        cross-validation, leaving out each row together with its exact duplicates.
    algorithm : {"auto", "brute", "kd_tree"}, default="auto"
        Brute force is exact. The kd-tree skips distant rows, and with one or two features
        interpolates over near ones. It needs dense rows of up to 64 features. "auto" takes the
        tree for over 5,000 dense rows of up to six features.
    tol : float, default=1e-6
        The kd-tree's predictions are off by less than this times the range of y.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" weighs every row on a GPU, through CuPy.
    n_jobs : int or None, default=None
        The number of threads. None and -1 mean all cores.
    random_state : int, RandomState or None, default=0
        Seeds the choice of the 4,000 rows on which "auto" compares bandwidths, if there are more.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    error_bound_ : float
        The most that a prediction can differ from the exact one. 0 unless the kd-tree is used.
    model_ : KernelRegressionModel
        The frozen model, which holds the training rows and predicts without scikit-learn.
    n_features_in_ : int
        The number of features in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if X had string column names.

    Examples
    --------
    >>> regressor = KernelRegressor(bandwidth=0.5**0.5).fit([[0], [1], [2]], [0, 1, 4])
    >>> regressor.predict([[0.5]]).round(7).tolist()
    [0.7218263]
    """

    model_: KernelRegressionModel

    def __init__(
        self,
        bandwidth: float | str = "auto",
        *,
        algorithm: str = "auto",
        tol: float = 1e-6,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: parameters.RandomState = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.tol = tol
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def bandwidth_(self) -> float:
        fitted = self.model_.bandwidth
        return fitted if self.bandwidth == "auto" else self._checked_bandwidth()

    @property
    def error_bound_(self) -> float:
        return self.model_.tol * float(np.ptp(self.model_.targets))

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Store dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.check_params()
        rows, targets = validation.check_regression(self, X, y)
        rows = validation.check_stored_rows(rows)
        weights = validation.check_nonzero_weights(sample_weight, len(targets))
        if not weights.all():
            kept = np.flatnonzero(weights)
            rows = rows[kept]
            targets = targets[kept]
            weights = weights[kept]
        tol = float(self.tol) if self._uses_tree(rows) else 0.0

        is_auto = self.bandwidth == "auto"
        bandwidth = 1.0 if is_auto else self._checked_bandwidth()
        model = KernelRegressionModel(rows, targets, weights, bandwidth, tol)
        if is_auto:
            held_out = sample_rows(len(targets), parameters.seed(self.random_state), _MAX_HELD_OUT)
            with self._computing() as pool:
                model = replace(model, bandwidth=choose_bandwidth(model, held_out, pool))
        self.model_ = model
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """Return a prediction for each row."""
        matrix = validation.check_predict_input(self, X)
        with self._computing() as pool:
            return self.model_.predict(matrix, np.array([self.bandwidth_]), pool)[:, 0]

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid or cannot be honoured."""
        parameters.one_of("algorithm", self.algorithm, ["auto", "brute", "kd_tree"])
        if parameters.device(self.device) == "cuda":
            reason = "device='cuda' weighs every row."
            parameters.one_of("algorithm", self.algorithm, ["auto", "brute"], reason)
        parameters.positive("tol", self.tol)
        parameters.fraction("tol", self.tol)
        if self.bandwidth != "auto":
            self._checked_bandwidth()

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if self.model_.n_features != self.n_features_in_:
            raise ValueError("the rows do not match the features")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.algorithm != "kd_tree"
        return tags

    def _checked_bandwidth(self) -> float:
        bandwidth = parameters.positive("bandwidth", self.bandwidth)
        if not MIN_BANDWIDTH < bandwidth < MAX_BANDWIDTH:
            raise InputError(
                f"bandwidth must be between {MIN_BANDWIDTH} and {MAX_BANDWIDTH}, not {bandwidth}."
            )
        return bandwidth

    def _uses_tree(self, X: Matrix) -> bool:
        """Return whether to use the kd-tree, or raise InputError if X cannot have one as asked."""
        n_samples, n_features = X.shape
        is_dense = isinstance(X, np.ndarray)
        if self.algorithm == "auto":
            is_large = n_samples > _AUTO_TREE_MIN_SAMPLES
            return is_dense and is_large and n_features <= _AUTO_TREE_MAX_FEATURES
        if self.algorithm == "kd_tree" and not (is_dense and n_features <= _TREE_MAX_FEATURES):
            raise InputError(
                f"algorithm='kd_tree' needs dense rows of up to {_TREE_MAX_FEATURES} features. "
                "Use 'brute'."
            )
        return self.algorithm == "kd_tree"
