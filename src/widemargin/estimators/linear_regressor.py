"""Regularised linear regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from widemargin.compute.losses import FOR_QUANTITIES
from widemargin.core.arrays import Floats
from widemargin.estimators import inputs, parameters
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.linear import LinearLearner
from widemargin.linear.fit import Objective
from widemargin.linear.outputs import for_quantity


class LinearRegressor(RegressorMixin, LinearLearner):  # type: ignore[misc]
    """Minimises C·Σ sᵢ·loss + r·‖w‖₁ + (1 − r)·½‖w‖², and stops on the duality gap.

    ``loss`` is "squared_error", (y − score)², or "absolute_error", |y − score|; r is ``l1_ratio``.
    That covers ridge, the lasso, the elastic net and median regression. The other parameters and
    attributes are those of `LinearSVC`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 500, 7, 9]
    >>> median = LinearRegressor("absolute_error", l1_ratio=1).fit(X, y)
    >>> median.coef_.round(6).tolist(), round(median.intercept_, 6)
    ([2.0], 1.0)
    """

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
        random_state: Any = 0,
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

    @property
    def coef_(self) -> Floats:
        return np.asarray(self.model_.weights[0])

    @property
    def intercept_(self) -> float:
        return float(self.model_.intercepts[0])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 3 on a row is the same as three copies of it."""
        self._check_parameters()
        if inputs.is_dask(X):
            self._fit_dask(X, y, sample_weight)
        else:
            X, targets = inputs.measured(self, X, y)
            outputs = for_quantity(targets, inputs.some_weights(sample_weight, len(targets)))
            self._fit(X, lambda fitter, rows: fitter.fit_planes(rows, outputs))
        warn_unless_converged(self)
        return self

    @inputs.lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        matrix = inputs.queries(self, X)
        return self.model_.scores(matrix)[:, 0]

    def _objective(self) -> Objective:
        return Objective(
            FOR_QUANTITIES[parameters.one_of("loss", self.loss, FOR_QUANTITIES)],
            parameters.positive("C", self.C),
            parameters.flag("fit_intercept", self.fit_intercept),
            parameters.fraction("l1_ratio", self.l1_ratio),
        )

    def _check_state(self) -> None:
        super()._check_state()
        if self.model_.weights.shape != (1, self.n_features_in_):
            raise ValueError("the model does not match the features")
