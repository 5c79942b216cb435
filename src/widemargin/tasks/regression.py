"""Regression: the target is a number."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.io.units import has_unit
from widemargin.metrics.intervals import SampleDesign
from widemargin.metrics.scores import Metrics, regression_metrics
from widemargin.tasks.base import Comparison, ExplainedOutputs, Targets, TaskName
from widemargin.tasks.labels import map_labels

_LARGEST = 1e100


@dataclass(frozen=True)
class Regression:
    """Scores are the predictions, so there is nothing to calibrate."""

    name: ClassVar[TaskName] = "regression"

    label_map: dict[str, str]
    is_robust: bool = False
    """Whether settings are compared by the absolute error, not the squared."""

    @property
    def n_scores(self) -> int:
        return 1

    def describe(self) -> str:
        return "regression"

    def encode(self, column: pl.Series) -> tuple[Targets, NDArray[np.bool_]]:
        numbers = _to_numbers(map_labels(column, self.label_map) if self.label_map else column)
        return numbers.drop_nulls().to_numpy(), numbers.is_not_null().to_numpy()

    def strata(self, y: Targets) -> Integers:
        if len(y) < 3:
            raise InputError("There are too few rows: choosing a model needs at least three.")
        return np.zeros(len(y), np.int64)

    def calibrated(self, scores: Floats, y: Targets, weights: Floats) -> tuple[Self, float]:
        return self, max(float(np.average(self.losses(scores, y), weights=weights)), 1e-300)

    def losses(self, scores: Floats, y: Targets) -> Floats:
        return np.asarray(np.abs(scores[:, 0] - y) ** (1 if self.is_robust else 2))

    def predict(self, scores: Floats) -> NDArray[Any]:
        return scores[:, 0]

    def probabilities(self, scores: Floats) -> Floats:
        raise InputError("This is a regression model, so it has no probabilities.")

    def table(self, scores: Floats) -> pl.DataFrame:
        return pl.DataFrame({"prediction": scores[:, 0]})

    def outcomes(self, scores: Floats, y: Targets) -> pl.DataFrame:
        predicted = scores[:, 0]
        return pl.DataFrame({"truth": y, "predicted": predicted, "severity": np.abs(predicted - y)})

    def compare(
        self, scores: Floats, column: pl.Series, map_label: Mapping[str, str]
    ) -> Comparison:
        y, kept = Regression(self.label_map | dict(map_label)).encode(column)
        return Comparison(kept, self.outcomes(scores[kept], y), pl.Series())

    def check_unknown(self, counts: Mapping[str, int], outcomes: pl.DataFrame, source: str) -> None:
        """Any number is a target, and `compare` refuses anything else."""

    def metrics(self, outcomes: pl.DataFrame, design: SampleDesign) -> Metrics:
        return regression_metrics(
            outcomes["truth"].to_numpy(), outcomes["predicted"].to_numpy(), design
        )

    def outputs(self, scores: Floats) -> ExplainedOutputs:
        rows = np.arange(len(scores))
        ones = np.ones(len(scores))
        return ExplainedOutputs(rows, np.zeros_like(rows), None, ones, 0 * ones, self.table(scores))

    def units(self) -> tuple[list[str | None], float, float]:
        return [None], 1.0, 0.0


def _to_numbers(column: pl.Series) -> pl.Series:
    """Return a target as floats, or refuse its first cell that is not one."""
    numbers = column.cast(pl.Float64, strict=False)
    faults = column.is_not_null() & ~(numbers.abs() <= _LARGEST).fill_null(False)
    for row in faults.arg_true().head(1):
        cell = str(column[row])[:40]
        if has_unit(cell):
            raise InputError(
                f"The target {column.name!r} holds {cell!r}, whose unit or currency is not that of "
                "training. Convert such cells, or leave them empty."
            )
        limit = "" if numbers[row] is None else f" up to {_LARGEST:g}"
        raise InputError(
            f"The target {column.name!r} should hold numbers{limit}, but holds {cell!r}. "
            "Correct it, or leave it empty."
        )
    return numbers
