"""The base classes of all estimators."""

import warnings
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from widemargin.core.certificates import Certificate
from widemargin.core.driver import Record
from widemargin.core.model import Model


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that `save` can write to a model file.

    As in scikit-learn, a fitted attribute does not exist until ``fit`` sets it.
    """

    n_features_in_: int
    feature_names_in_: NDArray[Any]

    @property
    def _fitted_n_features(self) -> int | None:
        """The number of features of the fitted model, or None if there is none.

        It differs from ``n_features_in_`` after a refit that failed once it had validated X.
        """
        model: Model | None = getattr(self, "model_", None)
        return None if model is None else model.n_features

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None and names.shape != (self.n_features_in_,):
            raise ValueError("the number of feature names is wrong")


class CertifiedEstimator(Estimator):
    """A supervised estimator that takes dense or sparse rows, and certifies its fit."""

    certificate_: Certificate
    history_: list[Record]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def warn_unless_converged(estimator: Estimator, certificate: Certificate | None = None) -> None:
    """Warn the caller of ``fit`` if the estimator's fit, or the one given, stopped early."""
    certificate = certificate or estimator.certificate_
    if certificate.advice:
        message = f"{type(estimator).__name__}: {certificate}. {certificate.advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
