"""The rows that a model got most wrong, with its reasons."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from widemargin.explain.output import BASE, INTERACTIONS, OTHERS, format_values
from widemargin.explain.reasons import Explainer
from widemargin.inference.model import TrainedModel
from widemargin.tasks.batch import ScoredBatch

_COUNT, _REASONS = 12, 4
_LONGEST_CELL = 400


@dataclass(frozen=True)
class Mistake:
    row: int
    truth: str
    prediction: str
    cells: list[tuple[str, str]]
    reasons: list[tuple[str, str, float]]


class WorstRows:
    """Watches batches go by, since a pipe can be read only once."""

    def __init__(self, trained: TrainedModel, renamed: Mapping[str, str]) -> None:
        self._trained, self._renamed = trained, renamed
        self._worst: list[tuple[float, ScoredBatch]] = []

    def watch(self, batches: Iterable[ScoredBatch]) -> Iterator[ScoredBatch]:
        for batch in batches:
            if batch.labels is not None:
                found = self._trained.task.compare(batch.scores, batch.labels, self._renamed)
                rows, blunders = np.flatnonzero(found.kept), found.outcomes["blunder"].to_numpy()
                self._worst += [
                    (blunders[at], batch[int(rows[at]) : int(rows[at]) + 1])
                    for at in np.argsort(-blunders, kind="stable")[:_COUNT]
                    if blunders[at] > 0
                ]
                self._worst = sorted(self._worst, key=lambda pair: -pair[0])[:_COUNT]
            yield batch

    def describe(self) -> list[Mistake]:
        explainer = Explainer(self._trained, _REASONS)
        return [self._describe(row, explainer) for _, row in self._worst]

    def _describe(self, row: ScoredBatch, explainer: Explainer) -> Mistake:
        assert row.labels is not None
        table = self._trained.task.table(row.scores)
        prediction = table["prediction"][0]
        if isinstance(prediction, float):
            prediction = f"{prediction:.6g}"
        elif f"probability_{prediction}" in table:
            prediction += f" (probability {table[f'probability_{prediction}'][0]:.3f})"
        cells = list(row.inputs) if isinstance(row.inputs, pl.DataFrame) else []
        reasons = next(explainer.explain(row)).filter(
            ~pl.col("column").is_in([BASE, OTHERS, INTERACTIONS])
        )
        return Mistake(
            row.start + 1,
            format_values(row.labels.cast(pl.String))[0],
            prediction or "none",
            [(column.name, _shorten(format_values(column)[0])) for column in cells],
            reasons.select("column", "value", "points").head(_REASONS).rows(),
        )


def _shorten(cell: str) -> str:
    return cell if len(cell) <= _LONGEST_CELL else cell[:_LONGEST_CELL] + "…"
