"""What all estimators share."""

import warnings
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that a model file can hold: `save` writes the attributes annotated here."""

    n_features_in_: int
    feature_names_in_: NDArray[Any]

    def _check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None and names.shape != (self.n_features_in_,):
            raise ValueError("the number of feature names is wrong")


def warn_unless_converged(estimator: Any) -> None:
    """Tell the caller of ``fit`` that the certificate falls short of ``tol``."""
    certificate = estimator.certificate_
    if not certificate.converged:
        message = f"{type(estimator).__name__}: {certificate}. {certificate.advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
