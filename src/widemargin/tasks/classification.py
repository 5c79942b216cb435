"""Classification: each row has exactly one of several labels."""

from collections.abc import Mapping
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
from widemargin.tasks.base import POINTS, Comparison, ExplainedOutputs, Targets, Task, TaskName
from widemargin.tasks.calibration import UNCALIBRATED, Calibration, calibrate
from widemargin.tasks.decision import (
    DecisionRule,
    FalsePositiveRate,
    fit_limit,
    log_odds_vs_runner_up,
    parse_limit,
)
from widemargin.tasks.labels import MISSING, UNKNOWN, Labels

MAX_RANKED = 32
"""With more classes there is no ROC AUC, which needs every probability of every row at once."""


@dataclass(frozen=True)
class Classification:
    """The labels, the calibration of their scores, and the rule that decides among them."""

    name: ClassVar[TaskName] = "classification"

    labels: Labels
    calibration: Calibration = UNCALIBRATED
    decision: DecisionRule = field(default_factory=DecisionRule)

    def __post_init__(self) -> None:
        false_positive_limit = self.decision.false_positive_limit
        if false_positive_limit and (
            false_positive_limit.label not in self.labels.names or len(self.labels.names) < 2
        ):
            raise ValueError("the false-positive limit is for a label that the model lacks")

    @property
    def n_scores(self) -> int:
        return count_scores(len(self.labels.names))

    def describe(self) -> str:
        return f"classification into {self.labels.describe('classes')}"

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
        label, share = parse_limit(rate, self.labels, y)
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

    def predict(self, scores: Floats) -> NDArray[Any]:
        return self.labels.values.take(self.decide(scores))

    def probabilities(self, scores: Floats) -> Floats:
        return np.exp(self.log_probabilities(scores))

    def table(self, scores: Floats) -> pl.DataFrame:
        logs = self.log_probabilities(scores)
        predictions = self.labels.names_of(self.decision.decide(logs, self.labels))
        return self.labels.table(predictions, np.exp(logs))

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
            "severity": brier * (predicted != y),
        }
        if logs.shape[1] <= MAX_RANKED:
            columns["ranking_scores"] = np.diff(logs) if logs.shape[1] == 2 else logs
        return pl.DataFrame(columns)

    def compare(
        self, scores: Floats, column: pl.Series, map_label: Mapping[str, str]
    ) -> Comparison:
        codes = self.labels.encode(column, map_label)
        kept = codes != MISSING
        unknown = column.filter(codes == UNKNOWN).cast(pl.String)
        return Comparison(kept, self.outcomes(scores, codes).filter(kept), unknown)

    def check_unknown(self, counts: Mapping[str, int], outcomes: pl.DataFrame, source: str) -> None:
        self.labels.check_unknown(counts, len(outcomes), source)

    def metrics(self, outcomes: pl.DataFrame, design: SampleDesign) -> Metrics:
        codes, predicted, brier = (outcomes[c].to_numpy() for c in ("truth", "predicted", "brier"))
        y_score = outcomes["ranking_scores"].to_numpy() if "ranking_scores" in outcomes else None
        costs = self.decision.class_costs(self.labels) if self.decision.costs else None
        return classification_metrics(
            self.labels.names, codes, predicted, brier, y_score, costs, design
        )

    def outputs(self, scores: Floats) -> ExplainedOutputs:
        _, scale, offset = self.units()
        logs = self.log_probabilities(scores)
        rows = np.arange(len(scores))
        predicted = self.decision.decide(logs, self.labels)
        names = self.labels.names_of(predicted).to_frame("prediction")
        if self.n_scores == 1:
            signs = 2.0 * predicted - 1
            return ExplainedOutputs(
                rows, np.zeros_like(rows), None, signs * scale, signs * offset, names
            )
        logs[rows, predicted] = -np.inf
        runners_up = logs.argmax(axis=1)
        ones = np.ones(len(rows))
        names = names.with_columns(against=self.labels.names_of(runners_up))
        return ExplainedOutputs(rows, predicted, runners_up, scale * ones, 0 * ones, names)

    def units(self) -> tuple[list[str | None], float, float]:
        labels: list[str | None] = [*self.labels.names[-self.n_scores :]]
        return labels, POINTS * self.calibration.slope, POINTS * self.calibration.offset


def require_classification(task: Task, name: str) -> Classification:
    """Return the task, or refuse the option ``name``, which only classification takes."""
    if not isinstance(task, Classification):
        raise InputError(f"{option(name)} is for classification, and this task is {task.name}.")
    return task
