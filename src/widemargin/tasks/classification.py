"""Classification: each row has exactly one of several labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import count_scores
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.metrics.intervals import SampleDesign
from widemargin.metrics.scores import Metrics, classification_metrics
from widemargin.tasks.base import (
    EVEN_ODDS,
    POINTS,
    Comparison,
    ExplainedOutputs,
    Targets,
    Task,
    TaskName,
)
from widemargin.tasks.calibration import UNCALIBRATED, Calibration, calibrate
from widemargin.tasks.decision import (
    DecisionRule,
    FalsePositiveRate,
    fit_limit,
    log_odds_vs_runner_up,
    parse_limit,
)
from widemargin.tasks.labels import MISSING, UNKNOWN, Labels
from widemargin.tasks.points import PointsScale

MAX_RANKED = 32
"""With more classes there is no ROC AUC, which needs every probability of every row at once."""


@dataclass(frozen=True)
class Classification:
    """The labels, the calibration of their scores, and the rule that decides among them."""

    name: ClassVar[TaskName] = "classification"

    labels: Labels
    calibration: Calibration = UNCALIBRATED
    decision: DecisionRule = field(default_factory=DecisionRule)
    positive: int | None = None
    """The code of the event, the second label unless given. None unless there are two labels."""
    points: PointsScale | None = None
    """The user's scale, whose points are against the event. Without one they are towards it."""

    def __post_init__(self) -> None:
        is_binary = len(self.labels.names) == 2
        if is_binary and self.positive is None:
            object.__setattr__(self, "positive", 1)
        if self.positive not in ((0, 1) if is_binary else (None,)):
            raise ValueError("the event must be one of two labels")
        if self.points and not is_binary:
            raise ValueError("a scale of points needs two labels")
        false_positive_limit = self.decision.false_positive_limit
        if false_positive_limit and (
            false_positive_limit.label not in self.labels.names or len(self.labels.names) < 2
        ):
            raise ValueError("the false-positive limit is for a label that the model lacks")

    @property
    def n_scores(self) -> int:
        return count_scores(len(self.labels.names))

    @property
    def event(self) -> str | None:
        """The label whose code is `positive`."""
        return None if self.positive is None else self.labels.names[self.positive]

    def describe(self) -> str:
        event = "" if self.event is None else f"; the event is {self.event}"
        return f"classification into {self.labels.describe('class', 'classes')}{event}"

    def describe_points(self) -> str:
        """Return a sentence that says what a score means."""
        if self.points:
            return (
                f"A score of {self.points.score:g} is odds of {self.points.odds:g} to 1 against "
                f"the event ({self.event}), and each {self.points.to_double:g} more double them."
            )
        towards = "" if self.event is None else f" Points are towards the event ({self.event})."
        return f"A score of {EVEN_ODDS}.{towards}"

    def encode(self, column: pl.Series) -> tuple[Targets, NDArray[np.bool_]]:
        codes = self.labels.encode(column, {})
        return codes[codes != MISSING], codes != MISSING

    def strata(self, y: Targets) -> Integers:
        if np.count_nonzero(np.bincount(y) > 1) < 2:
            raise InputError(
                "There are too few rows: choosing a model and its probabilities needs two classes "
                "with at least two rows each."
            )
        return y

    def calibrated(self, scores: Floats, y: Targets, weights: Floats) -> tuple[Self, float]:
        calibration, loss = calibrate(scores, y, weights)
        return replace(self, calibration=calibration), loss

    def with_limit(
        self, rate: FalsePositiveRate, scores: Floats, y: Targets, design: SampleDesign
    ) -> Self:
        """Return the task with a false-positive limit, whose threshold held-out scores set."""
        label, share = parse_limit(rate, self.labels, self.event)
        code = self.labels.names.index(label)
        negatives = log_odds_vs_runner_up(self.log_probabilities(scores[y != code]), code)
        limit = fit_limit(label, share, negatives, design[y != code])
        return replace(self, decision=replace(self.decision, false_positive_limit=limit))

    def losses(self, scores: Floats, y: Targets) -> Floats:
        return np.asarray(-self.log_probabilities(scores)[np.arange(len(y)), y])

    def log_probabilities(self, scores: Floats) -> Floats:
        """Return the logarithms of the probabilities."""
        if len(self.labels.names) == 1:  # all that a stream has shown so far
            return np.zeros((len(scores), 1))
        return self.calibration.log_probabilities(scores)

    def decide(self, scores: Floats) -> Integers:
        return self.decision.decide(self.log_probabilities(scores), self.labels)

    def decide_with_probability(self, scores: Floats) -> tuple[Integers, Floats]:
        """Return each row's predicted class, and the probability of that class."""
        logs = self.log_probabilities(scores)
        codes = self.decision.decide(logs, self.labels)
        return codes, np.exp(logs[np.arange(len(codes)), codes])

    def predict(self, scores: Floats) -> NDArray[Any]:
        return self.labels.values.take(self.decide(scores))

    def probabilities(self, scores: Floats) -> Floats:
        return np.exp(self.log_probabilities(scores))

    def score(self, scores: Floats) -> Floats:
        """Return each row's score in points, given two labels.

        It falls as the event grows likelier if there is a scale of `points`, and otherwise rises.
        """
        _, scale, offset = self.units()
        return scale * scores[:, 0] + offset

    def table(self, scores: Floats) -> pl.DataFrame:
        logs = self.log_probabilities(scores)
        predictions = self.labels.names_of(self.decision.decide(logs, self.labels))
        table = self.labels.table(predictions, np.exp(logs))
        return table.with_columns(score=self.score(scores)) if self.points else table

    def outcomes(self, scores: Floats, y: Targets) -> pl.DataFrame:
        logs = self.log_probabilities(scores)
        rows = np.arange(len(y))
        predicted = self.decision.decide(logs, self.labels)
        probabilities = np.exp(logs)
        brier = np.einsum("ij,ij->i", probabilities, probabilities) + 1
        brier -= 2 * np.where(y >= 0, probabilities[rows, y.clip(min=0)], 0.0)
        columns = {
            "truth": y,
            "predicted": predicted,
            "confidence": probabilities[rows, predicted],
            "brier": brier.clip(min=0) / (2 if logs.shape[1] == 2 else 1),
            "log_loss": -logs[rows, y.clip(min=0)],
            "severity": brier * (predicted != y),
        }
        if logs.shape[1] <= MAX_RANKED:
            columns["ranking_scores"] = np.diff(logs) if logs.shape[1] == 2 else logs
        return pl.DataFrame(columns)

    def compare(
        self, scores: Floats, column: pl.Series, map_label: Mapping[str, str]
    ) -> Comparison:
        codes = self.labels.encode(column, map_label, by_value=True)
        kept = codes != MISSING
        unknown = column.filter(codes == UNKNOWN).cast(pl.String)
        return Comparison(kept, self.outcomes(scores, codes).filter(kept), unknown)

    def check_unknown(self, counts: Mapping[str, int], outcomes: pl.DataFrame, source: str) -> None:
        self.labels.check_unknown(counts, len(outcomes), source)

    def metrics(self, outcomes: pl.DataFrame, design: SampleDesign) -> Metrics:
        names = ("truth", "predicted", "brier", "log_loss")
        codes, predicted, brier, log_losses = (outcomes[name].to_numpy() for name in names)
        y_score = outcomes["ranking_scores"].to_numpy() if "ranking_scores" in outcomes else None
        costs = self.decision.class_costs(self.labels) if self.decision.costs else None
        return classification_metrics(
            self.labels.names, codes, predicted, brier, log_losses, y_score, costs, design
        )

    def outputs(self, scores: Floats) -> ExplainedOutputs:
        _, scale, offset = self.units()
        logs = self.log_probabilities(scores)
        rows = np.arange(len(scores))
        predicted = self.decision.decide(logs, self.labels)
        names = self.labels.names_of(predicted).to_frame("prediction")
        ones = np.ones(len(rows))
        if self.n_scores == 1:
            return ExplainedOutputs(rows, 0 * rows, None, scale * ones, offset * ones, names)
        logs[rows, predicted] = -np.inf
        runners_up = logs.argmax(axis=1)
        names = names.with_columns(against=self.labels.names_of(runners_up))
        return ExplainedOutputs(rows, predicted, runners_up, scale * ones, 0 * ones, names)

    def units(self) -> tuple[list[str | None], float, float]:
        slope = self.calibration.slope
        if self.positive is None:
            return [*self.labels.names], POINTS * slope, POINTS * self.calibration.offset
        favoured = 1 - self.positive if self.points else self.positive
        factor, offset = (self.points.factor, self.points.offset) if self.points else (POINTS, 0.0)
        factor *= 1 if favoured else -1  # the predictor's score is that of the second label
        offset += factor * self.calibration.offset
        return [self.labels.names[favoured]], factor * slope, offset


def rarer_of_two(counts: Sequence[float]) -> int:
    """Return the code of the label with the smaller count, or in a tie the second."""
    return int(counts[1] <= counts[0])


def require_classification(task: Task, name: str) -> Classification:
    """Return the task, or refuse the option ``name``, which only classification takes."""
    if not isinstance(task, Classification):
        raise InputError(f"{option(name)} is for classification, and this task is {task.name}.")
    return task


def require_two_classes(task: Task, name: str, remedy: str | None = None) -> Classification:
    """Return the task, or refuse the option ``name``, which needs an event."""
    task = require_classification(task, name)
    if task.positive is None:
        remedy = remedy or f"Leave it out, or join the classes into two with {option('map_label')}."
        classes = task.labels.describe("class", "classes")
        raise InputError(f"{option(name)} is for two classes, not {classes}. {remedy}")
    return task
