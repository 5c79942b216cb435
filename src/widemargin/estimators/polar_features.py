"""The scikit-learn face of polar coordinates."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.compute.admit import tidy
from widemargin.core.arrays import Floats
from widemargin.estimators import inputs, parameters
from widemargin.estimators.base import Estimator
from widemargin.features.polar import from_polar, to_polar


class PolarFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """Turn each row into its radius and angles, so that a plane can part rings and shells.

    Parameters
    ----------
    center : None, "mean" or array
        The pole: the origin, the mean of the training rows, or a given point.

    Examples
    --------
    >>> PolarFeatures().fit_transform([[0, 2], [-3, 0]]).round(2).tolist()
    [[2.0, 1.57], [3.0, 3.14]]
    """

    center_: Floats

    def __init__(self, center: Any = None) -> None:
        self.center = center

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._checked(X, reset=True)
        if isinstance(self.center, str):
            parameters.one_of("center", self.center, ["mean"], "None or a point will do too.")
            self.center_ = X.mean(axis=0)
        else:
            point = np.zeros(X.shape[1]) if self.center is None else self.center
            self.center_ = inputs.shaped("center", point, X.shape[1:])
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return to_polar(self._checked(X, reset=False) - self.center_)

    def inverse_transform(self, X: Any) -> Floats:
        """Return the rows that have these coordinates. On a line, it is the one above the pole."""
        check_is_fitted(self)
        polar = check_array(X, dtype=np.float64)
        return from_polar(inputs.shaped("X", polar, (len(polar), len(self.center_)))) + self.center_

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        count = len(OneToOneFeatureMixin.get_feature_names_out(self, input_features))
        return np.array(["radius", *(f"angle {k}" for k in range(1, count))], dtype=object)

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = validate_data(self, X, dtype=np.float64, reset=reset, ensure_all_finite=False)
        return tidy(X, allow_missing=False)

    def _check_state(self) -> None:
        super()._check_state()
        if self.center_.shape != (self.n_features_in_,):
            raise ValueError("the centre does not match the features")
