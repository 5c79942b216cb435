"""The base class of the classifiers that predict from a fitted model's scores."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from widemargin.core.labels import count_scores, decide
from widemargin.core.model import Model
from widemargin.core.types import Floats
from widemargin.estimators import validation
from widemargin.estimators.base import CertifiedEstimator
from widemargin.estimators.validation import MatrixLike


class Classifier(ClassifierMixin, CertifiedEstimator):  # type: ignore[misc]
    """A classifier that predicts the class with the highest score."""

    model_: Model
    classes_: NDArray[Any]

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a score for each row and class; for two classes, that of the second alone."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return a label for each row."""
        codes = decide(self._scores(X))
        return self.classes_.take(codes, mode="clip")  # partial_fit may have seen only one class

    def check_state(self) -> None:
        """Raise ValueError if the attributes that were loaded from a file disagree."""
        super().check_state()
        if (
            self.classes_.ndim != 1
            or self.model_.n_scores != self._n_scores()
            or self.model_.n_features != self.n_features_in_
        ):
            raise ValueError("the model does not match the classes or the features")

    def _scores(self, X: MatrixLike) -> Floats:
        """Validate X, and return the model's scores, of shape (n_samples, n_scores)."""
        return validation.predict_scores(self, X)

    def _n_scores(self) -> int:
        """Return the number of scores that a model of ``classes_`` must have."""
        return count_scores(len(self.classes_))
