"""The rows with a model's largest errors, and the reasons for its predictions of them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from widemargin.explain.output import BASE, INTERACTIONS, OTHERS, format_values
from widemargin.explain.reasons import Explainer
from widemargin.inference.model import TrainedModel
from widemargin.preprocessing.column_names import has_id_word
from widemargin.preprocessing.table import TableEncoder
from widemargin.report.summary import truncate
from widemargin.tasks.batch import ScoredBatch

_N_MISTAKES = 12
_N_REASONS = 4
_MAX_CELL_LENGTH = 400


@dataclass(frozen=True)
class Mistake:
    """A wrongly predicted row, formatted for the report."""

    row: int
    """Its position in the source, from 1."""
    name: tuple[str, str] | None
    """The column that identifies it, and its value there."""
    truth: str
    prediction: str
    cells: list[tuple[str, str]]
    """The name and value of each input column."""
    reasons: list[tuple[str, str, float]]
    """The column, value and points of each of the strongest reasons."""


class WorstMistakes:
    """Collects the worst mistakes while batches are evaluated, since a pipe is read only once."""

    def __init__(self, model: TrainedModel, label_map: Mapping[str, str]) -> None:
        self._model = model
        self._label_map = label_map
        self._worst: list[tuple[float, ScoredBatch]] = []  # each error, and its batch of one row

    def collect(self, batches: Iterable[ScoredBatch]) -> Iterator[ScoredBatch]:
        """Yield the batches unchanged, keeping the worst rows seen so far."""
        for batch in batches:
            candidates = [*self._worst, *self._worst_of(batch)]
            self._worst = sorted(candidates, key=lambda pair: -pair[0])[:_N_MISTAKES]
            yield batch

    def describe(self) -> list[Mistake]:
        """Return the mistakes collected, the worst first."""
        explainer = Explainer(self._model, _N_REASONS)
        return [self._describe(row, explainer) for _, row in self._worst]

    def _worst_of(self, batch: ScoredBatch) -> Iterator[tuple[float, ScoredBatch]]:
        if batch.labels is None:
            return
        comparison = self._model.task.compare(batch.scores, batch.labels, self._label_map)
        labelled_rows = np.flatnonzero(comparison.kept)
        errors = comparison.outcomes["severity"].to_numpy()
        if batch.weight is not None:  # a row of weight zero is left out, as it is of the metrics
            errors = errors * (batch.weight.to_numpy()[labelled_rows] > 0)
        for index in np.argsort(-errors, kind="stable")[:_N_MISTAKES]:
            if errors[index] > 0:
                row = int(labelled_rows[index])
                yield errors[index], batch[row : row + 1]

    def _describe(self, row: ScoredBatch, explainer: Explainer) -> Mistake:
        assert row.labels is not None
        table = self._model.task.table(row.scores)
        prediction = table["prediction"][0]
        if isinstance(prediction, float):
            prediction = f"{prediction:.6g}"
        elif (probability_column := f"probability_{prediction}") in table:
            prediction += f" (probability {table[probability_column][0]:.3f})"
        columns = row.inputs.get_columns() if isinstance(row.inputs, pl.DataFrame) else []
        reasons = next(explainer.explain(row))
        reasons = reasons.filter(~pl.col("column").is_in([BASE, OTHERS, INTERACTIONS]))
        names = row.names
        return Mistake(
            row=row.start + 1,
            name=None if names is None or names.has_nulls() else (names.name, _first_cell(names)),
            truth=format_values(row.labels.cast(pl.String))[0],
            prediction=prediction or "none",
            cells=[(column.name, _first_cell(column)) for column in columns],
            reasons=reasons.select("column", "value", "points").head(_N_REASONS).rows(),
        )


def find_identifier(model: TrainedModel) -> str | None:
    """Return the column of training, outside the model, that is likeliest to identify a row."""
    schema = model.schema
    used = {schema.target, *(column.name for column in schema.select(model.columns))}
    unused = [name for name in schema.positions if name not in used]
    found = model.encoder.identifiers if isinstance(model.encoder, TableEncoder) else ()
    candidates = [*filter(has_id_word, found), *filter(has_id_word, unused), *found, schema.group]
    return next((name for name in candidates if name in unused), None)


def _first_cell(column: pl.Series) -> str:
    return truncate(format_values(column)[0], _MAX_CELL_LENGTH)
