"""What every fitted model offers. Saving and predicting see nothing else of a learner."""

from typing import Protocol, runtime_checkable

from widemargin.core.types import Floats, Matrix


@runtime_checkable
class Model(Protocol):
    """A frozen dataclass of arrays, which checks itself when it is made."""

    @property
    def n_features(self) -> int:
        """The number of columns in training."""

    @property
    def n_scores(self) -> int:
        """The number of scores for each row: one for two classes, else one for each class."""

    def scores(self, X: Matrix) -> Floats:
        """Return a line of scores for each row. Sparse rows may be wider than in training."""
