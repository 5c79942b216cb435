"""Kernel regression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import RegressorMixin

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import Estimator
from widemargin.model_selection.splits import sample_rows
from widemargin.neighbors.kernel_regression import (
    MAX_TREE_WIDTH,
    KernelRegressionModel,
    choose_bandwidth,
)
from widemargin.numerics.threads import thread_pool
from widemargin.numerics.validation import check_matrix

_TREE_ROWS = 5000
_LEFT_OUT = 4000


class KernelRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Predicts a mean of all the targets, a row at distance d weighing exp(−d²/(2·bandwidth²)).

    Parameters
    ----------
    bandwidth : float or "auto"
        "auto" chooses it by leaving one out, each row together with its exact copies.
    algorithm : "auto", "brute" or "kd_tree"
        "auto" takes the tree for over 5,000 dense rows of up to six columns.
    tol : float
        The tree's predictions are off by less than this times the range of y.
    n_jobs : int or None
    random_state : int, RandomState or None
        Picks the 4,000 rows to leave out, if there are more.

    Attributes
    ----------
    bandwidth_ : float
    error_bound_ : float
        The most that a prediction can differ from the exact one. 0 unless the tree is used.

    Examples
    --------
    >>> smooth = KernelRegressor(bandwidth=0.5**0.5).fit([[0], [1], [2]], [0, 1, 4])
    >>> smooth.predict([[0.5]]).round(7).tolist()
    [0.7218263]
    """

    model_: KernelRegressionModel

    def __init__(
        self,
        bandwidth: float | str = "auto",
        *,
        algorithm: str = "auto",
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def bandwidth_(self) -> float:
        return self.model_.bandwidth

    @property
    def error_bound_(self) -> float:
        return self.model_.tol * float(np.ptp(self.model_.targets))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self.check_params()
        X, targets = validation.check_regression(self, X, y)
        X = check_matrix(X if isinstance(X, np.ndarray) else csr_array(X), allow_missing=False)
        weights, is_dense = (
            validation.check_nonzero_weights(sample_weight, len(targets)),
            isinstance(X, np.ndarray),
        )
        if not weights.all():
            X, targets, weights = (
                X[np.flatnonzero(weights)],
                targets[weights > 0],
                weights[weights > 0],
            )
        if self.algorithm == "kd_tree" and not (is_dense and X.shape[1] <= 64):
            raise InputError(
                "algorithm='kd_tree' needs dense rows of up to 64 columns. Use 'brute'."
            )
        suits_tree = is_dense and X.shape[1] <= MAX_TREE_WIDTH and len(targets) > _TREE_ROWS
        tol = (
            float(self.tol)
            if self.algorithm == "kd_tree" or (self.algorithm == "auto" and suits_tree)
            else 0.0
        )
        is_open = self.bandwidth == "auto"
        self.model_ = KernelRegressionModel(
            X, targets, weights, 1.0 if is_open else float(self.bandwidth), tol
        )
        if is_open:
            sample = sample_rows(len(targets), parameters.seed(self.random_state), _LEFT_OUT)
            with thread_pool(parameters.jobs(self.n_jobs)) as pool:
                self.model_ = replace(
                    self.model_, bandwidth=choose_bandwidth(self.model_, sample, pool)
                )
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        matrix = validation.check_predict_input(self, X)
        with thread_pool(parameters.jobs(self.n_jobs)) as pool:
            return self.model_.predict(matrix, np.array([self.bandwidth_]), pool)[:, 0]

    def check_params(self) -> None:
        parameters.one_of("algorithm", self.algorithm, ["auto", "brute", "kd_tree"])
        parameters.positive("tol", self.tol), parameters.fraction("tol", self.tol)
        if (
            self.bandwidth != "auto"
            and not 1e-150 < parameters.positive("bandwidth", self.bandwidth) < 1e150
        ):
            raise InputError(f"bandwidth={self.bandwidth} is too extreme to compute with.")

    def check_state(self) -> None:
        super().check_state()
        if self.model_.n_features != self.n_features_in_:
            raise ValueError("the rows do not match the features")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.algorithm != "kd_tree"
        return tags
