"""Multilabel classification: a cell lists any number of labels, such as ``grain,wheat``."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.io.values import LABEL_SEPARATOR
from widemargin.metrics.intervals import SampleDesign
from widemargin.metrics.scores import Metrics, multilabel_metrics
from widemargin.tasks.base import POINTS, Comparison, ExplainedOutputs, Targets, TaskName
from widemargin.tasks.calibration import UNCALIBRATED, Calibration, calibrate
from widemargin.tasks.labels import UNKNOWN, Labels
from widemargin.tasks.thresholds import fit_thresholds

SEPARATORS = ",;|"

# A larger score is that of a label that a fold never saw, or saw in every row.
_CONSTANT_SCORE = 1e6
_THRESHOLD_FOLDS = 5


def is_learnt(scores: Floats) -> NDArray[np.bool_]:
    """Return whether each held-out score comes of a fit, and is not a constant."""
    return np.abs(scores) < _CONSTANT_SCORE


def split_labels(column: pl.Series, separator: str) -> pl.DataFrame:
    """Return one row for each label of each cell: the "row", and the "label"."""
    cells = column.cast(pl.String)
    is_listed = cells.str.contains(LABEL_SEPARATOR)
    lists = cells.str.split(LABEL_SEPARATOR).zip_with(is_listed, cells.str.split(separator))
    pairs = (
        pl.DataFrame({"label": lists}).with_row_index("row").explode("label", empty_as_null=False)
    )
    return pairs.with_columns(pl.col("label").str.strip_chars()).filter(pl.col("label") != "")


@dataclass(frozen=True)
class Multilabel:
    """All labels share one calibration, since a rare one has too few rows for its own."""

    name: ClassVar[TaskName] = "multilabel"

    labels: Labels
    separator: str
    at_least_one: bool
    """Whether every training row had a label. If so, every row gets at least its likeliest."""
    calibration: Calibration = UNCALIBRATED
    thresholds: tuple[float, ...] = ()
    """The probability above which each label is predicted. If empty, it is ½ for all."""

    def __post_init__(self) -> None:
        if len(self.separator) != 1:
            raise ValueError("labels are separated by one character")
        if len(self.thresholds) not in (0, self.n_scores) or not all(
            0 < threshold < 1 for threshold in self.thresholds
        ):
            raise ValueError("each label needs a threshold between 0 and 1")

    @property
    def n_scores(self) -> int:
        return len(self.labels.names)

    def describe(self) -> str:
        least = "one" if self.at_least_one else "zero"
        return f"multilabel, {least} or more of {self.labels.describe('label', 'labels')}"

    def encode(self, column: pl.Series) -> tuple[Targets, NDArray[np.bool_]]:
        return self._indicator(column, {})[0], np.ones(len(column), bool)

    def strata(self, y: Targets) -> Integers:
        return np.zeros(len(y), np.int64)

    def calibrated(self, scores: Floats, y: Targets, weights: Floats) -> tuple[Self, float]:
        learnt = is_learnt(scores)
        weights = np.broadcast_to(weights[:, None], y.shape)[learnt]
        calibration, loss = calibrate(scores[learnt][:, None], y[learnt].astype(np.int64), weights)
        return replace(self, calibration=calibration), loss

    def with_thresholds(self, scores: Floats, y: Targets, weights: Floats) -> Self:
        """Return the task with a threshold for each label, which held-out scores set."""
        thresholds = fit_thresholds(self._thresholded_values(scores), y, weights)
        return replace(self, thresholds=tuple(thresholds.tolist()))

    def cross_validated_metrics(self, scores: Floats, y: Targets, design: SampleDesign) -> Metrics:
        """Return the metrics of held-out scores, with thresholds cross-validated among them.

        On the rows that they were fitted to, thresholds would flatter the model.
        """
        groups = np.arange(len(y)) if design.groups is None else design.groups
        folds = np.unique(groups, return_inverse=True)[1] % _THRESHOLD_FOLDS
        predicted = np.empty(y.shape, bool)
        for fold in np.unique(folds):
            is_test = folds == fold
            task = self.with_thresholds(scores[~is_test], y[~is_test], design.weights[~is_test])
            predicted[is_test] = task.decide(scores[is_test])
        n_unknown = np.zeros(len(y), np.int64)
        return multilabel_metrics(self.labels.names, y, predicted, n_unknown, design)

    def losses(self, scores: Floats, y: Targets) -> Floats:
        logs = self.calibration.log_probabilities(scores.reshape(-1, 1))
        losses = -np.where(y.ravel(), logs[:, 1], logs[:, 0]).reshape(y.shape)
        return np.asarray(np.where(is_learnt(scores), losses, 0.0).mean(axis=1))

    def decide(self, scores: Floats) -> NDArray[np.bool_]:
        """Return whether each row is given each label."""
        return self._thresholded_values(scores) > np.array(self.thresholds or 0.5)

    def as_lists(self, chosen: NDArray[np.bool_]) -> NDArray[Any]:
        """Return each row's chosen labels as a list."""
        values = self.labels.values.tolist()
        return np.fromiter((list(compress(values, row)) for row in chosen), object)

    def join(self, chosen: NDArray[np.bool_]) -> pl.Series:
        """Return each row's chosen labels as one cell, which is null if there are none."""
        cells = [self.separator.join(compress(self.labels.names, row)) for row in chosen]
        return pl.Series(cells, dtype=pl.String).replace("", None)

    def predict(self, scores: Floats) -> NDArray[Any]:
        return self.as_lists(self.decide(scores))

    def probabilities(self, scores: Floats) -> Floats:
        return self.calibration.probabilities(scores.reshape(-1, 1))[:, 1].reshape(scores.shape)

    def table(self, scores: Floats) -> pl.DataFrame:
        return self.labels.table(self.join(self.decide(scores)), self.probabilities(scores))

    def outcomes(self, scores: Floats, y: Targets) -> pl.DataFrame:
        predicted = self.decide(scores)
        severity = (np.abs(self.probabilities(scores) - y) * (predicted != y)).sum(axis=1)
        columns = {"truth": y, "predicted": predicted, "severity": severity}
        return pl.DataFrame(columns).with_columns(missed=0)

    def compare(
        self, scores: Floats, column: pl.Series, map_label: Mapping[str, str]
    ) -> Comparison:
        y, unseen = self._indicator(column, map_label)
        missed = np.bincount(unseen["row"], minlength=len(y))
        outcomes = self.outcomes(scores, y).with_columns(missed=missed)
        return Comparison(np.ones(len(y), bool), outcomes, unseen["label"])

    def check_unknown(self, counts: Mapping[str, int], outcomes: pl.DataFrame, source: str) -> None:
        known = int(outcomes["truth"].to_numpy().sum())
        self.labels.check_unknown(counts, known + sum(counts.values()), source)

    def metrics(self, outcomes: pl.DataFrame, design: SampleDesign) -> Metrics:
        y_true, y_pred, missed = (outcomes[c].to_numpy() for c in ("truth", "predicted", "missed"))
        return multilabel_metrics(self.labels.names, y_true, y_pred, missed, design)

    def outputs(self, scores: Floats) -> ExplainedOutputs:
        """Each label that a row was given; for a row with none, its likeliest."""
        chosen = self.decide(scores)
        _, scale, offset = self.units()
        has_none = chosen.sum(axis=1) == 0
        chosen[has_none, scores[has_none].argmax(axis=1)] = True
        rows, codes = np.nonzero(chosen)
        signs = np.where(has_none[rows], -1.0, 1.0)
        names = self.labels.names_of(codes)
        names = ("not " + names).zip_with(pl.Series(has_none[rows]), names)
        return ExplainedOutputs(
            rows, codes, None, signs * scale, signs * offset, names.to_frame("prediction")
        )

    def units(self) -> tuple[list[str | None], float, float]:
        slope, offset = self.calibration.slope, self.calibration.offset
        return [*self.labels.names], POINTS * slope, POINTS * offset

    def _thresholded_values(self, scores: Floats) -> Floats:
        """Return the probabilities, with 1 for a row's likeliest label if it must have one."""
        probabilities = self.probabilities(scores)
        if self.at_least_one:
            probabilities[np.arange(len(scores)), scores.argmax(axis=1)] = 1.0
        return probabilities

    def _indicator(
        self, column: pl.Series, map_label: Mapping[str, str]
    ) -> tuple[NDArray[Any], pl.DataFrame]:
        """Return whether each row has each label, and the labels that training never saw."""
        pairs = split_labels(column, self.separator)
        codes = self.labels.encode(pairs["label"], map_label, by_value=True)
        y = np.zeros((len(column), self.n_scores), bool)
        y[pairs["row"].to_numpy()[codes >= 0], codes[codes >= 0]] = True
        return y, pairs.filter(codes == UNKNOWN)
