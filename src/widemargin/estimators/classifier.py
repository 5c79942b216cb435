"""What all classifiers share once they are fitted."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from widemargin.core.labels import count_scores, decide
from widemargin.core.model import Model
from widemargin.core.types import Floats
from widemargin.estimators import validation
from widemargin.estimators.base import CertifiedEstimator


class Classifier(ClassifierMixin, CertifiedEstimator):  # type: ignore[misc]
    """A classifier that predicts the class with the highest score."""

    model_: Model
    classes_: NDArray[Any]

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each row and class; for two classes, that of the second alone."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row."""
        codes = decide(self._scores(X))
        return self.classes_.take(codes, mode="clip")  # a stream may have shown only one class

    def _scores(self, X: Any) -> Floats:
        matrix = validation.check_predict_input(self, X)
        return self.model_.scores(matrix)

    def _count_scores(self) -> int:
        return count_scores(len(self.classes_))

    def check_state(self) -> None:
        super().check_state()
        shape = self.classes_.ndim, self._count_scores(), self.n_features_in_
        if shape != (1, self.model_.n_scores, self.model_.n_features):
            raise ValueError("the model does not match the classes or the features")
