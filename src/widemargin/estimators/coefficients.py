"""The attributes ``coef_`` and ``intercept_`` of the estimators that have a linear model."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.estimators import validation
from widemargin.estimators.base import CertifiedEstimator
from widemargin.estimators.validation import MatrixLike
from widemargin.linear.model import LinearModel


class EstimatorWithCoefficients(CertifiedEstimator):
    """An estimator whose ``coef_`` and ``intercept_`` are those of a `LinearModel`.

    Assigning either one replaces the model, and voids the certificate. They may be assigned before
    any fit, in either order: until ``coef_`` is, the model has no features.
    """

    _is_sparsified = False

    @property
    @abstractmethod
    def _linear_model(self) -> LinearModel:
        """The model that holds the coefficients. Raises AttributeError if there is none."""

    @abstractmethod
    def _adopt(self, model: LinearModel) -> None:
        """Predict, and continue training, from a model that the user has assigned."""

    @property
    def coef_(self) -> Any:
        coef = self._linear_model.coef
        if self._is_sparsified:
            return validation.as_sparse_result(coef)
        return coef[0] if self._has_vector_coef() else coef

    @coef_.setter
    def coef_(self, value: MatrixLike) -> None:
        dense = csr_array(value).toarray() if issparse(value) else np.asarray(value)
        coef = check_array(np.atleast_2d(dense), dtype=np.float64, order="C", input_name="coef_")
        model = getattr(self, "_linear_model", None)
        self._assign(coef.copy(), 0.0 if model is None else model.intercept)
        self._is_sparsified = issparse(value)
        if coef.shape[1] != getattr(self, "n_features_in_", coef.shape[1]):
            self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = coef.shape[1]

    @property
    def intercept_(self) -> Any:
        return self._shaped_intercept(self._linear_model.intercept)

    @intercept_.setter
    def intercept_(self, value: ArrayLike) -> None:
        intercept = check_array(np.ravel(value), ensure_2d=False, input_name="intercept_")
        model = getattr(self, "_linear_model", None)
        coef = model.coef if model and model.n_features else np.empty((len(intercept), 0))
        self._assign(coef, intercept)

    def sparsify(self) -> Self:
        """Make ``coef_`` a sparse matrix, until `densify` or the next ``fit``."""
        validation.check_fitted(self)
        self._is_sparsified = True
        return self

    def densify(self) -> Self:
        """Make ``coef_`` a dense array, as it is after ``fit``."""
        validation.check_fitted(self)
        self._is_sparsified = False
        return self

    def _has_vector_coef(self) -> bool:
        """Return whether ``coef_`` has one dimension, as for a regressor with one target."""
        return self._linear_model.n_scores == 1 and isinstance(self, RegressorMixin)

    def _shaped_intercept(self, intercept: Floats) -> Floats | float:
        """Return the intercepts, of shape (n_outputs,), as ``intercept_`` gives them."""
        return intercept

    def _assign(self, coef: Floats, intercept: Floats | float) -> None:
        if np.size(intercept) not in (1, len(coef)):
            raise InputError(
                f"intercept_ would have {np.size(intercept)} values, and coef_ the shape "
                f"{coef.shape}. Each row of coef_ needs one intercept. "
                "To change their number, assign both to a new estimator."
            )
        self._adopt(LinearModel(coef, np.full(len(coef), intercept, np.float64)))
