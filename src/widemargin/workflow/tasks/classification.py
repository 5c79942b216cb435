"""A target that is one of some classes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.arrays import Floats, Integers
from widemargin.core.classes import count_scores
from widemargin.core.errors import InputError
from widemargin.workflow.calibration import UNCALIBRATED, Calibration, calibrate
from widemargin.workflow.labels import MISSING, UNKNOWN, Labels, count_unlabelled
from widemargin.workflow.metrics import Metrics, measure_classes
from widemargin.workflow.tasks.task import TaskName


@dataclass(frozen=True)
class Classification:
    name: ClassVar[TaskName] = "classification"

    labels: Labels
    calibration: Calibration = UNCALIBRATED

    @property
    def n_scores(self) -> int:
        return count_scores(len(self.labels.names))

    def describe(self) -> str:
        return f"classification into {self.labels.describe('classes')}"

    def encode(self, column: pl.Series) -> tuple[NDArray[Any], NDArray[Any]]:
        codes = self.labels.encode(column, {})
        return codes[codes != MISSING], codes != MISSING

    def strata(self, y: NDArray[Any]) -> Integers:
        if np.count_nonzero(np.bincount(y) > 1) < 2:
            raise InputError(
                "There are too few rows: choosing a model and its probabilities needs two classes "
                "with at least two rows each."
            )
        return y

    def calibrated(self, scores: Floats, y: NDArray[Any], weights: Floats) -> tuple[Self, float]:
        calibration, loss = calibrate(scores, y, weights)
        return replace(self, calibration=calibration), loss

    def predict(self, scores: Floats) -> NDArray[Any]:
        return self.labels.values.take(self._decide(scores))

    def probabilities(self, scores: Floats) -> Floats:
        if len(self.labels.names) == 1:  # all that a stream has shown so far
            return np.ones((len(scores), 1))
        return self.calibration.probabilities(scores)

    def table(self, scores: Floats) -> pl.DataFrame:
        probabilities = self.probabilities(scores)
        predictions = pl.Series(self.labels.names).gather(probabilities.argmax(axis=1))
        return self.labels.table(predictions, probabilities)

    def measure(self, scores: Floats, y: NDArray[Any]) -> Metrics:
        return measure_classes(
            y, self._decide(scores), scores[:, 0] if self.n_scores == 1 else None
        )

    def evaluate(
        self, batches: Iterable[tuple[Floats, pl.Series]], renamed: Mapping[str, str], source: str
    ) -> Metrics | None:
        parts, unknown = [], Counter[str]()
        for scores, column in batches:
            codes = self.labels.encode(column, renamed)
            unknown.update(column.filter(codes == UNKNOWN).cast(pl.String))
            parts.append((codes, self._decide(scores), scores[:, 0].copy()))
        if not any((codes != MISSING).any() for codes, _, _ in parts):
            return None
        codes, predicted, ranking = map(np.concatenate, zip(*parts, strict=True))
        kept = codes != MISSING
        count_unlabelled(kept, source)
        if unknown:
            self.labels.check_unknown(dict(unknown.most_common()), int(kept.sum()), source)
        return measure_classes(
            codes[kept], predicted[kept], ranking[kept] if self.n_scores == 1 else None
        )

    def _decide(self, scores: Floats) -> Integers:
        return np.asarray(self.probabilities(scores).argmax(axis=1))
