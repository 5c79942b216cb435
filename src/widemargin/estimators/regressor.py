"""The base classes of the linear regressors."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from widemargin.core.types import Floats
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import warn_unless_converged
from widemargin.estimators.linear import LinearEstimator
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.fit import LinearFit, LinearFitter, Objective
from widemargin.linear.outputs import for_regression
from widemargin.numerics.losses import SQUARED_ERROR
from widemargin.numerics.rows import Rows


class BaseLinearRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """A linear estimator for regression targets."""

    _takes_several_targets: ClassVar[bool] = False
    _takes_dask_arrays: ClassVar[bool] = False

    _y_ndim: Literal[1, 2] = 1

    @property
    def y_ndim(self) -> Literal[1, 2]:
        """The dimensions of the y that was fitted, on which the shapes of results depend."""
        return self._y_ndim

    @y_ndim.setter
    def y_ndim(self, value: Literal[1, 2]) -> None:
        self._y_ndim = value

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. `LinearRegressor` and `Ridge` also take a Dask array.
        y : array-like of shape (n_samples,), or (n_samples, n_targets) if the class takes several
            The regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A weight of 3 is the same as three copies of the row.

        Returns
        -------
        self
        """
        self.check_params()
        self._fit(X, y, sample_weight)
        warn_unless_converged(self)
        return self

    @validation.lazy_on_dask
    def predict(self, X: MatrixLike) -> Floats:
        """Return the predicted target of each row, or a column of them for each target."""
        scores = validation.predict_scores(self, X)
        return scores[:, 0] if self._has_vector_coef() else scores

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        n_targets = self.model_.n_scores if self._takes_several_targets else 1
        if self.model_.coef.shape != (n_targets, self.n_features_in_):
            raise ValueError("the model does not match the features")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_several_targets
        return tags

    def _fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        several = self._takes_several_targets
        if not self._takes_dask_arrays:
            validation.refuse_dask(type(self).__name__, X)
        if validation.is_dask(X):
            self._store_dask_fit(self._solve_dask(X, y, sample_weight))
            self.y_ndim = 2 if several and np.ndim(y) == 2 else 1
            return
        matrix, targets = validation.check_regression(self, X, y, multi_output=several)
        weights = validation.check_nonzero_weights(sample_weight, len(targets))
        self._fit_in_memory(
            matrix, lambda fitter, rows: self._solve(fitter, rows, targets, weights)
        )
        self.y_ndim = 1 if targets.ndim == 1 else 2

    def _solve(
        self, fitter: LinearFitter, rows: Rows, targets: Floats, weights: Floats
    ) -> LinearFit:
        """Return the fit to validated data."""
        return fitter.fit_one_vs_rest(rows, for_regression(targets, weights))

    def _solve_dask(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> LinearFit:
        """Return the fit to a Dask array."""
        return self._dask_fitter().fit_regression(X, y, sample_weight)


class SquaredErrorRegressor(BaseLinearRegressor):
    """A regressor that weighs its penalty by an ``alpha``, as scikit-learn's do."""

    _takes_several_targets: ClassVar[bool] = True

    @abstractmethod
    def objective(self) -> Objective:
        """Return the objective that the parameters describe, up to a constant factor."""

    def check_params(self) -> None:
        """Raise InputError, naming the parameter, if one is invalid."""
        super().check_params()
        parameters.boolean("copy_X", self.copy_X)
        reason = "Coefficients cannot be constrained in sign."
        parameters.one_of("positive", self.positive, [False], reason)

    def _shaped_intercept(self, intercept: Floats) -> Floats | float:
        return intercept[0] if len(intercept) == self.y_ndim == 1 else intercept

    def _objective_at(self, alpha: float, l1_ratio: float) -> Objective:
        """Return Σ sᵢ(yᵢ − score)² plus 2·alpha times the penalty, over `error_weight`."""
        fit_intercept = parameters.boolean("fit_intercept", self.fit_intercept)
        return Objective(SQUARED_ERROR, 0.5 / alpha if alpha else math.inf, fit_intercept, l1_ratio)


def error_weight(objective: Objective) -> float:
    """Return the factor that gives the squared errors of an objective the weight 1."""
    return 1 / objective.C if objective.is_penalised else 1.0
