"""Rows of new data, at each stage on their way through a model."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from widemargin.core.types import Floats


@dataclass(frozen=True)
class ScoredBatch:
    """Consecutive rows of a source."""

    start: int
    """How many came before."""
    inputs: Any
    """As in `Batch`."""
    features: Any
    scores: Floats
    labels: pl.Series | None
    extras: pl.DataFrame
    names: pl.Series | None

    @property
    def copied(self) -> pl.DataFrame:
        """The columns that output takes over from the source."""
        if self.names is None or self.names.name in self.extras:
            return self.extras
        return pl.DataFrame([*self.extras, self.names])

    def __getitem__(self, rows: slice) -> "ScoredBatch":
        return ScoredBatch(
            self.start + rows.start,
            self.inputs[rows],
            self.features[rows],
            self.scores[rows],
            None if self.labels is None else self.labels[rows],
            self.extras[rows],
            None if self.names is None else self.names[rows],
        )
