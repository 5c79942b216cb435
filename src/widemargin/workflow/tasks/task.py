"""All that the rest of the workflow knows about a target."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, Protocol, Self, TypeAlias, runtime_checkable

import polars as pl
from numpy.typing import NDArray

from widemargin.core.arrays import Floats, Integers
from widemargin.workflow.metrics import Metrics

TaskName: TypeAlias = Literal["classification", "multilabel", "regression"]


@runtime_checkable
class Task(Protocol):
    """A frozen dataclass that turns a column into an estimator's y, and scores into answers."""

    name: ClassVar[TaskName]

    @property
    def n_scores(self) -> int: ...

    def describe(self) -> str: ...

    def encode(self, column: pl.Series) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return y for the training rows that have a target, and which rows those are."""

    def strata(self, y: NDArray[Any]) -> Integers:
        """Return the groups of which each fold should have its share."""

    def calibrated(self, scores: Floats, y: NDArray[Any], weights: Floats) -> tuple[Self, float]:
        """Return the task fitted to held-out scores, and its loss on them."""

    def predict(self, scores: Floats) -> NDArray[Any]: ...

    def probabilities(self, scores: Floats) -> Floats: ...

    def table(self, scores: Floats) -> pl.DataFrame:
        """Return the column "prediction" in the user's own spelling, then any probabilities."""

    def measure(self, scores: Floats, y: NDArray[Any]) -> Metrics: ...

    def evaluate(
        self, batches: Iterable[tuple[Floats, pl.Series]], renamed: Mapping[str, str], source: str
    ) -> Metrics | None:
        """Measure scores against new targets. Return None if no row has one."""
