"""A target that lists any number of topics, such as ``grain,wheat``. An empty cell lists none."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.metrics.scores import Metrics, measure_multilabel
from widemargin.tasks.base import POINTS, Comparison, ExplainedOutputs, TaskName
from widemargin.tasks.calibration import UNCALIBRATED, Calibration, calibrate
from widemargin.tasks.labels import UNKNOWN, Labels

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

    def losses(self, scores: Floats, y: NDArray[Any]) -> Floats:
        logs = self.calibration.logs(scores.reshape(-1, 1))
        losses = -np.where(y.ravel(), logs[:, 1], logs[:, 0]).reshape(y.shape)
        return np.asarray(np.where(np.abs(scores) < _FAR, losses, 0.0).mean(axis=1))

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

    def outcomes(self, scores: Floats, y: NDArray[Any]) -> pl.DataFrame:
        predicted = self._decide(scores)
        blunders = (np.abs(self.probabilities(scores) - y) * (predicted != y)).sum(axis=1)
        columns = {"truth": y, "predicted": predicted, "blunder": blunders}
        return pl.DataFrame(columns).with_columns(missed=0)

    def compare(self, scores: Floats, column: pl.Series, renamed: Mapping[str, str]) -> Comparison:
        y, strangers = self._indicate(column, renamed)
        missed = np.bincount(strangers["row"], minlength=len(y))
        outcomes = self.outcomes(scores, y).with_columns(missed=missed)
        return Comparison(np.ones(len(y), bool), outcomes, strangers["topic"])

    def check_unknown(self, counts: Mapping[str, int], outcomes: pl.DataFrame, source: str) -> None:
        known = int(outcomes["truth"].to_numpy().sum())
        self.labels.check_unknown(counts, known + sum(counts.values()), source)

    def measure(self, outcomes: pl.DataFrame) -> Metrics:
        columns = (outcomes[name].to_numpy() for name in ("truth", "predicted", "missed"))
        return measure_multilabel(self.labels.names, *columns)

    def outputs(self, scores: Floats) -> ExplainedOutputs:
        """Each topic that a row was given; for a row with none, the one that came closest."""
        chosen, (_, scale, offset) = self._decide(scores), self.units()
        is_bare = chosen.sum(axis=1) == 0
        chosen[is_bare, scores[is_bare].argmax(axis=1)] = True
        rows, topics = np.nonzero(chosen)
        signs, names = np.where(is_bare[rows], -1.0, 1.0), self.labels.spell(topics)
        names = ("not " + names).zip_with(pl.Series(is_bare[rows]), names)
        return ExplainedOutputs(
            rows, topics, None, signs * scale, signs * offset, names.to_frame("prediction")
        )

    def units(self) -> tuple[list[str | None], float, float]:
        slope, offset = self.calibration.slope, self.calibration.offset
        return [*self.labels.names], POINTS * slope, POINTS * offset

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
