"""Encode and score batches of rows, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import polars as pl

from widemargin.core.model import Model
from widemargin.core.types import Floats, Matrix
from widemargin.io.schema import Batch
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import default_n_jobs
from widemargin.preprocessing.scaling import Scaling
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.unseen import Unseen
from widemargin.tasks.batch import ScoredBatch

_MAX_CELLS = 2**23  # features and scores that are held at once


@runtime_checkable
class Encoder(Protocol):
    """Turns a table into a feature matrix."""

    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def n_features(self) -> int: ...
    @property
    def is_sparse(self) -> bool: ...
    def transform(self, frame: pl.DataFrame) -> Matrix: ...
    def describe(self) -> list[str]: ...
    def count_unseen(self, frame: pl.DataFrame, features: Matrix) -> Counter[Unseen]: ...


@dataclass(frozen=True, eq=False)
class BatchScorer:
    """The parts of a trained model that turn rows into scores."""

    encoder: Encoder | None
    scaling: Scaling | None
    predictor: Model
    n_jobs: int | None

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of a table that it needs."""
        return self.encoder.columns if self.encoder else ()

    def score(self, batches: Iterable[Batch], unseen: Counter[Unseen]) -> Iterator[ScoredBatch]:
        """Yield the rows with their scores, and count the values unlike any in training."""
        n_rows = 1 + _MAX_CELLS // self._cells_per_row()
        done = 0
        for batch in batches:
            for start in range(0, batch.inputs.shape[0], n_rows):
                rows = slice(start, start + n_rows)
                inputs = batch.inputs[rows]
                features, scores = self._score(inputs, unseen)
                labels, names = (c if c is None else c[rows] for c in (batch.labels, batch.names))
                extras = pl.DataFrame() if batch.extras is None else batch.extras[rows]
                yield ScoredBatch(done, inputs, features, scores, labels, extras, names)
                done += len(scores)

    def _lookup(self) -> tuple[TableEncoder, LinearModel] | None:
        """Return the encoder and the predictor, if rows are to be scored without their features."""
        if isinstance(self.encoder, TableEncoder) and isinstance(self.predictor, LinearModel):
            return (self.encoder, self.predictor) if self.encoder.prefers_lookup else None
        return None

    def _cells_per_row(self) -> int:
        """Return about how many numbers scoring holds for each row, besides any tokens."""
        n_scores = self.predictor.n_scores
        if not isinstance(table := self.encoder, TableEncoder):
            return n_scores
        if self._lookup():
            return 4 * table.n_tabular * n_scores
        return n_scores + (table.numbers if table.is_sparse else table).n_features

    def _score(self, inputs: Any, unseen: Counter[Unseen]) -> tuple[Matrix | None, Floats]:
        """Return the features of some rows, if they are needed, and their scores."""
        if lookup := self._lookup():
            table, linear = lookup
            unseen.update(table.count_unseen(inputs, None))
            return None, table.linear_scores(inputs, linear.coef).sum(axis=0) + linear.intercept
        features = inputs
        if self.encoder:
            features = self.encoder.transform(inputs)
            unseen.update(self.encoder.count_unseen(inputs, features))
        elif self.scaling:
            features = self.scaling.transform(inputs)
        with default_n_jobs(self.n_jobs):
            return features, self.predictor.scores(features)
