"""The `Task` protocol: all that training, prediction and evaluation know about a target."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import SampleDesign
from widemargin.metrics.scores import Metrics

TaskName: TypeAlias = Literal["classification", "multilabel", "regression"]

Targets: TypeAlias = NDArray[Any]
"""An estimator's y: class codes, a Boolean matrix of labels, or numbers."""

POINTS = 20 / math.log(2)
"""Log-odds as a scorecard's points, of which 20 double the odds."""
EVEN_ODDS = "0 is even odds, and each 20 points double them"


class ExplainedOutputs(NamedTuple):
    """The outputs that are to be explained: one for each row, or for each of its predicted labels.

    An output is scale × (the row's ``first`` score − its ``second``) + offset.
    """

    rows: Integers
    first: Integers
    second: Integers | None
    scales: Floats
    offsets: Floats
    names: pl.DataFrame
    """The "prediction", and for several classes the runner-up that it is "against"."""

    def combine(self, scores: Floats, outputs: Integers) -> Floats:
        """Return some of the outputs without their offsets, from one row of scores for each."""
        rows = np.arange(len(outputs))
        second = 0.0 if self.second is None else scores[rows, self.second[outputs]]
        return np.asarray(self.scales[outputs] * (scores[rows, self.first[outputs]] - second))


class Comparison(NamedTuple):
    """Predictions compared with the true targets of new rows."""

    kept: NDArray[np.bool_]
    """The rows that have a target."""
    outcomes: pl.DataFrame
    unknown: pl.Series
    """Each use of a label that training never saw."""


@runtime_checkable
class Task(Protocol):
    """A frozen dataclass that turns a column into an estimator's y, and scores into predictions."""

    name: ClassVar[TaskName]

    @property
    def n_scores(self) -> int: ...

    def describe(self) -> str: ...

    def encode(self, column: pl.Series) -> tuple[Targets, NDArray[np.bool_]]:
        """Return y for the training rows that have a target, and which rows those are."""

    def strata(self, y: Targets) -> Integers:
        """Return each row's stratum for the folds, or raise if the rows are too few to split."""

    def calibrated(self, scores: Floats, y: Targets, weights: Floats) -> tuple[Self, float]:
        """Return the task calibrated on held-out scores, and its loss on them."""

    def losses(self, scores: Floats, y: Targets) -> Floats:
        """Return each row's loss."""

    def predict(self, scores: Floats) -> NDArray[Any]: ...

    def probabilities(self, scores: Floats) -> Floats: ...

    def table(self, scores: Floats) -> pl.DataFrame:
        """Return the column "prediction" as the user spells it, then any probabilities or score."""

    def outcomes(self, scores: Floats, y: Targets) -> pl.DataFrame:
        """Return what `metrics` needs of each row, and its "severity" as a mistake: 0 if right."""

    def compare(
        self, scores: Floats, column: pl.Series, map_label: Mapping[str, str]
    ) -> Comparison:
        """Return the outcomes for new targets."""

    def check_unknown(self, counts: Mapping[str, int], outcomes: pl.DataFrame, source: str) -> None:
        """Refuse labels that training never saw, unless they are plainly rare and new."""

    def metrics(self, outcomes: pl.DataFrame, design: SampleDesign) -> Metrics: ...

    def outputs(self, scores: Floats) -> ExplainedOutputs:
        """Return what was predicted, as points or in the target's units."""

    def units(self) -> tuple[list[str | None], float, float]:
        """Return the label that each score's points favour, and their scale and offset."""
