"""A target that lists any number of topics, such as ``grain,wheat``. An empty cell lists none."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.arrays import Floats, Integers
from widemargin.workflow.calibration import UNCALIBRATED, Calibration, calibrate
from widemargin.workflow.labels import UNKNOWN, Labels
from widemargin.workflow.metrics import Metrics, measure_topics
from widemargin.workflow.tasks.task import TaskName

SEPARATORS = ",;|"

_FAR = 1e6  # a score beyond this is that of a topic that a fold never saw, or saw in every row


def split_topics(column: pl.Series, separator: str) -> pl.DataFrame:
    """Return a line for each topic of each cell: the "row", and the "topic"."""
    lists = column.cast(pl.String).str.split(separator)
    pairs = (
        pl.DataFrame({"topic": lists}).with_row_index("row").explode("topic", empty_as_null=False)
    )
    return pairs.with_columns(pl.col("topic").str.strip_chars()).filter(pl.col("topic") != "")


@dataclass(frozen=True)
class Multilabel:
    """All topics share one calibration, since a rare one has too few rows for its own."""

    name: ClassVar[TaskName] = "multilabel"

    labels: Labels
    separator: str
    at_least_one: bool
    """Whether every training row had a topic. If so, every row gets at least its likeliest."""
    calibration: Calibration = UNCALIBRATED

    def __post_init__(self) -> None:
        if len(self.separator) != 1:
            raise ValueError("topics are separated by one character")

    @property
    def n_scores(self) -> int:
        return len(self.labels.names)

    def describe(self) -> str:
        least = "one" if self.at_least_one else "none"
        return f"multilabel, {least} or more of {self.labels.describe('topics')}"

    def encode(self, column: pl.Series) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._indicate(column, {})[0], np.ones(len(column), bool)

    def strata(self, y: NDArray[Any]) -> Integers:
        return np.zeros(len(y), np.int64)

    def calibrated(self, scores: Floats, y: NDArray[Any], weights: Floats) -> tuple[Self, float]:
        learnt = np.abs(scores) < _FAR
        weights = np.broadcast_to(weights[:, None], y.shape)[learnt]
        calibration, loss = calibrate(scores[learnt][:, None], y[learnt].astype(np.int64), weights)
        return replace(self, calibration=calibration), loss

    def predict(self, scores: Floats) -> NDArray[Any]:
        values = self.labels.values.tolist()
        return np.fromiter((list(compress(values, row)) for row in self._decide(scores)), object)

    def probabilities(self, scores: Floats) -> Floats:
        return self.calibration.probabilities(scores.reshape(-1, 1))[:, 1].reshape(scores.shape)

    def table(self, scores: Floats) -> pl.DataFrame:
        cells = [
            self.separator.join(compress(self.labels.names, row)) for row in self._decide(scores)
        ]
        return self.labels.table(pl.Series(cells).replace("", None), self.probabilities(scores))

    def measure(self, scores: Floats, y: NDArray[Any]) -> Metrics:
        return measure_topics(y, self._decide(scores), np.zeros(len(y), np.int64))

    def evaluate(
        self, batches: Iterable[tuple[Floats, pl.Series]], renamed: Mapping[str, str], source: str
    ) -> Metrics | None:
        parts, unknown = [], Counter[str]()
        for scores, column in batches:
            y, strangers = self._indicate(column, renamed)
            unknown.update(strangers["topic"])
            parts.append((y, self._decide(scores), np.bincount(strangers["row"], minlength=len(y))))
        if not (unknown or any(y.any() for y, _, _ in parts)):
            return None
        y, predicted, missed = map(np.concatenate, zip(*parts, strict=True))
        if unknown:
            self.labels.check_unknown(
                dict(unknown.most_common()), int(y.sum() + missed.sum()), source
            )
        return measure_topics(y, predicted, missed)

    def _indicate(
        self, column: pl.Series, renamed: Mapping[str, str]
    ) -> tuple[NDArray[Any], pl.DataFrame]:
        """Return whether each row has each topic, and the topics that training never saw."""
        pairs = split_topics(column, self.separator)
        codes, y = (
            self.labels.encode(pairs["topic"], renamed),
            np.zeros((len(column), self.n_scores), bool),
        )
        y[pairs["row"].to_numpy()[codes >= 0], codes[codes >= 0]] = True
        return y, pairs.filter(codes == UNKNOWN)

    def _decide(self, scores: Floats) -> NDArray[np.bool_]:
        chosen = self.probabilities(scores) > 0.5
        chosen[np.arange(len(scores)), scores.argmax(axis=1)] |= self.at_least_one
        return chosen
