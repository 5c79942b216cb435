"""Score one row without Polars, whose calls are slow for so little and hang after a fork.

Every table here is derived from the encoder and the predictor, and is never changed afterwards, so
threads may share it. `tests/inference/test_one_row.py` holds the scores to those of a batch.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.model import Model
from widemargin.core.types import Floats, Integers, Matrix
from widemargin.io.row import Cell, Row, RowReader
from widemargin.io.schema import Schema
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.numerics.threads import default_n_jobs
from widemargin.preprocessing.row_terms import Curve, Indicators, Weight, as_weights
from widemargin.preprocessing.sparse import csr_from_rows
from widemargin.preprocessing.table import TableEncoder

if TYPE_CHECKING:  # it imports the compiler
    from widemargin.preprocessing.hashing import HashEncoder

RowEncoder: TypeAlias = "TableEncoder | HashEncoder"


class RowScorer:
    """Scores a row by any predictor, from the row's features."""

    def __init__(
        self, schema: Schema, encoder: RowEncoder, predictor: Model, n_jobs: int | None
    ) -> None:
        self._reader = RowReader(schema, encoder.columns)
        self._positions = {name: at for at, name in enumerate(self._reader.names)}
        self._encoder = encoder
        self._predictor = predictor
        self._n_jobs = n_jobs
        self._table = table = encoder if isinstance(encoder, TableEncoder) else None
        self._hashed = encoder.hashed if isinstance(encoder, TableEncoder) else encoder
        has_indicators = table and table.n_tabular > len(table.numbers)
        self._indicators = Indicators(table, self._positions) if table and has_indicators else None
        self._texts = [
            (self._positions[text.name], features.start, text.encoder.lookup())
            for text, features in (table.text_features() if table else ())
        ]

    def scores(self, row: Row) -> Weight:
        """Return the row's score as a float, or an array if it has several."""
        features = self._features(self._reader.read(row))
        with default_n_jobs(self._n_jobs):
            return as_weights(self._predictor.scores(features))[0]

    def _features(self, cells: list[Cell]) -> Matrix:
        """Return one row of the matrix that the encoder gives."""
        parts = [(start + indices, values) for start, indices, values in self._sparse_parts(cells)]
        dtype: type[np.floating[Any]] = np.float32
        if table := self._table:
            dtype = table.numbers.dtype
            dense = np.zeros((1, table.starts[table.n_tabular]), dtype)
            if len(numbers := table.numbers):
                amounts = [[cells[self._positions[name]]] for name in numbers.names]
                numbers.fill_from(np.array(amounts, float), dense[:, : numbers.n_features])
            if self._indicators:
                dense[0, self._indicators(cells)] = 1
            if not table.is_sparse:
                return dense
            (stored,) = dense[0].nonzero()
            parts.append((stored, dense[0, stored]))
        indices, values = map(np.concatenate, zip(*parts, strict=True))
        order = indices.argsort(kind="stable")
        length = np.array([len(order)])
        return csr_from_rows(
            values[order].astype(dtype), indices[order], length, self._encoder.n_features
        )

    def _sparse_parts(self, cells: list[Cell]) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Yield for each text or hashed column an offset, its features from there, and values."""
        for at, start, lookup in self._texts:
            indices, values = lookup.encode(cells[at] or "")
            yield start, indices, values
        if hashed := self._hashed:
            start = self._encoder.n_features - hashed.n_features
            for block in hashed.hash_row(dict(zip(self._positions, cells, strict=True))):
                yield start, block.indices, block.data


class LinearRowScorer(RowScorer):
    """Scores a row by a linear model, with one look-up for each term in place of its features."""

    def __init__(
        self, schema: Schema, encoder: RowEncoder, predictor: LinearModel | CompactLinearModel
    ) -> None:
        super().__init__(schema, encoder, predictor, None)
        self._stored_features = None
        if isinstance(predictor, CompactLinearModel):
            self._stored_features = np.append(predictor.features, predictor.n_features)
            stored = predictor.stored
            predictor = LinearModel(np.pad(stored.coef, [(0, 0), (0, 1)]), stored.intercept)
        self._coef = predictor.coef
        (self._intercept,) = as_weights(predictor.intercept[None])
        self._curves = []
        self._weights = []
        if table := self._table:
            weights = self._coef_of(np.arange(table.starts[table.n_tabular])).T
            self._curves = [
                (self._positions[name], Curve(table.numbers[at], weights[table.features_of(at)]))
                for at, name in enumerate(table.numbers.names)
            ]
            self._weights = as_weights(weights)

    def scores(self, row: Row) -> Weight:
        cells = self._reader.read(row)
        score = self._intercept
        for at, curve in self._curves:
            score = score + curve(cells[at])
        if self._indicators:
            score = sum(map(self._weights.__getitem__, self._indicators(cells)), score)
        for start, indices, values in self._sparse_parts(cells):
            part = self._coef_of(indices + start if start else indices).dot(values)
            score = score + (part.item() if len(part) == 1 else part)
        return score

    def _coef_of(self, features: Integers) -> Floats:
        """Return some features' columns. Those that a compact model lacks take its last, of 0."""
        if (stored := self._stored_features) is not None:
            places = stored.searchsorted(features)
            features = np.where(stored[places] == features, places, -1)
        coef = self._coef
        # Indexing is slower, but `take` would first copy a matrix that is not in C order.
        return coef.take(features, axis=1) if coef.flags.c_contiguous else coef[:, features]


def row_scorer(
    schema: Schema, encoder: RowEncoder, predictor: Model, n_jobs: int | None
) -> RowScorer:
    """Return the quickest scorer for a model."""
    is_raw = isinstance(encoder, TableEncoder) and encoder.numbers.is_raw
    if isinstance(predictor, LinearModel | CompactLinearModel) and not is_raw:
        return LinearRowScorer(schema, encoder, predictor)
    return RowScorer(schema, encoder, predictor, n_jobs)
