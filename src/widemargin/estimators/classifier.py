"""What all classifiers share once they are fitted."""

from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from widemargin.core.arrays import Floats
from widemargin.core.classes import count_scores, decide
from widemargin.core.model import Model
from widemargin.estimators import inputs
from widemargin.estimators.base import Learner


class Classifier(ClassifierMixin, Learner):  # type: ignore[misc]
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
        matrix = inputs.queries(self, X)
        return self.model_.scores(matrix)

    def _count_scores(self) -> int:
        return count_scores(len(self.classes_))

    def _check_state(self) -> None:
        super()._check_state()
        shape = self.classes_.ndim, self._count_scores(), self.n_features_in_
        if shape != (1, self.model_.n_scores, self.model_.width):
            raise ValueError("the model does not match the classes or the features")
