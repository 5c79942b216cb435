"""What all estimators share."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that a model file can hold: `save` writes the attributes annotated here."""

    n_features_in_: int
    feature_names_in_: NDArray[Any]

    def _check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None and names.shape != (self.n_features_in_,):
            raise ValueError("the number of feature names is wrong")
