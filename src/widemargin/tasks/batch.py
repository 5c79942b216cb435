"""Rows of new data, with their features and scores."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from widemargin.core.types import Floats
from widemargin.io.table import name_columns


@dataclass(frozen=True)
class ScoredBatch:
    """Consecutive rows of a source, at each stage of prediction."""

    start: int
    """The number of rows before these."""
    inputs: Any
    """As in `Batch`."""
    features: Any
    """None if a linear model was scored without them, by `TableEncoder.linear_scores`."""
    scores: Floats
    labels: pl.Series | None
    extras: pl.DataFrame
    """The columns that were asked for besides the model's own."""
    names: pl.Series | None
    """What identifies each row, in a format that has such a thing, as mail does."""
    weight: pl.Series | None = None
    """The sample weights, if they were asked for."""

    @property
    def copied(self) -> pl.DataFrame:
        """The columns that are copied from the source to the output."""
        if self.names is None or self.names.name in self.extras:
            return self.extras
        return pl.DataFrame([*self.extras, self.names])

    def __getitem__(self, rows: slice) -> "ScoredBatch":
        return ScoredBatch(
            self.start + rows.start,
            self.inputs[rows],
            None if self.features is None else self.features[rows],
            self.scores[rows],
            None if self.labels is None else self.labels[rows],
            self.extras[rows],
            None if self.names is None else self.names[rows],
            None if self.weight is None else self.weight[rows],
        )


def append_columns(table: pl.DataFrame, extras: pl.DataFrame) -> pl.DataFrame:
    """Append the user's columns to an output table, renaming any whose name is taken."""
    names = name_columns([*table.columns, *extras.columns])[table.width :]
    return table.hstack([column.alias(name) for column, name in zip(extras, names, strict=True)])
