"""What all estimators share."""

import warnings
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from widemargin.core.certificates import Certificate
from widemargin.core.driver import Record


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that a model file can hold: `save` writes the attributes annotated here."""

    n_features_in_: int
    feature_names_in_: NDArray[Any]

    @property
    def _width(self) -> int | None:
        """The fitted model's columns. A fit that failed may have changed ``n_features_in_``."""
        return getattr(getattr(self, "model_", None), "n_features", None)

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None and names.shape != (self.n_features_in_,):
            raise ValueError("the number of feature names is wrong")


class CertifiedEstimator(Estimator):
    """An estimator that takes dense or sparse rows and a target, and certifies its fit."""

    certificate_: Certificate
    history_: list[Record]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def warn_unless_converged(estimator: Any) -> None:
    """Tell the caller of ``fit`` that the certificate falls short of ``tol``."""
    certificate = estimator.certificate_
    if certificate.advice:
        message = f"{type(estimator).__name__}: {certificate}. {certificate.advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
