"""The protocol of a fitted model. Saving and predicting use nothing else of a learner."""

from typing import Protocol, runtime_checkable

from widemargin.core.types import Floats, Matrix


@runtime_checkable
class Model(Protocol):
    """A frozen dataclass of arrays, which validates itself on construction."""

    @property
    def n_features(self) -> int:
        """The number of features seen in training."""

    @property
    def n_scores(self) -> int:
        """The number of scores for each row: one for two classes, else one for each class."""

    def scores(self, X: Matrix) -> Floats:
        """Return scores of shape (n_samples, n_scores). A sparse X may have extra columns."""
