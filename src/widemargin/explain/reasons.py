"""Each row's reasons: lines of points that add up to its score."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.explain.ablation import BASE, Ablation
from widemargin.explain.entries import name_entries, show
from widemargin.explain.influential_examples import find_precedents
from widemargin.inference.model import TrainedModel, append_columns
from widemargin.preprocessing.table import TextColumn
from widemargin.tasks.base import ExplainedOutputs
from widemargin.tasks.batch import ScoredBatch

OTHERS, TOGETHER = "(all others)", "(columns together)"

_PRECEDENTS = 10
_CELLS = 2**22
_LINE = {"claim": pl.Int64, "column": pl.String, "value": pl.String, "points": pl.Float64}


class Explainer:
    def __init__(self, trained: TrainedModel, top: int | None) -> None:
        check_top(top)
        self._trained, self._top, self._probe = trained, top, Ablation(trained)
        self._rows_kept: int = getattr(trained.predictor, "rows_kept", 0)

    def explain(self, batch: ScoredBatch) -> Iterator[pl.DataFrame]:
        """Yield the reasons for a bounded run of rows at a time."""
        entries = 1 + batch.features.size // len(batch.scores)
        cells = self._trained.predictor.n_scores + (0 if self._probe.is_additive else entries)
        height = 1 + _CELLS // (self._rows_kept or entries * (8 + cells))
        for start in range(0, len(batch.scores), height):
            yield self._explain(batch[start : start + height])

    def _explain(self, batch: ScoredBatch) -> pl.DataFrame:
        outputs = self._trained.task.outputs(batch.scores)
        numbers = np.arange(len(outputs.rows))
        scores = outputs.weigh(batch.scores[outputs.rows], numbers) + outputs.offsets
        if self._rows_kept:
            lines = find_precedents(
                self._trained, batch.features, outputs, self._top or _PRECEDENTS
            )
        else:
            lines = self._shorten(pl.concat(self._lines(batch, outputs)))
        lines = lines.with_columns(pl.col("column").fill_null(OTHERS))
        rest = scores - np.bincount(lines["claim"], lines["points"], len(scores))
        ends = {BASE: rest}
        if not self._rows_kept:
            base = outputs.weigh(self._probe.base[0 * numbers], numbers) + outputs.offsets
            ends = {BASE: base} | ({} if self._probe.is_additive else {TOGETHER: rest - base})
        closing = (
            pl.DataFrame({"claim": numbers, "column": n, "points": ends[n]}) for n in reversed(ends)
        )
        lines = pl.concat([lines, *closing], how="diagonal").sort("claim", maintain_order=True)
        heads = outputs.names.insert_column(0, pl.Series("row", batch.start + outputs.rows + 1))
        table = heads.with_columns(score=scores)[lines["claim"]].hstack(lines.drop("claim"))
        if batch.copied.width:
            return append_columns(table, batch.copied[outputs.rows[lines["claim"].to_numpy()]])
        return table

    def _lines(self, batch: ScoredBatch, outputs: ExplainedOutputs) -> Iterator[pl.DataFrame]:
        probe, X, numbers = self._probe, batch.features, np.arange(len(outputs.rows))
        for column, span in probe.table.spans if probe.table else ():
            if not isinstance(column, TextColumn):
                effects = -probe.swap(X, span, probe.typical[:, span])[outputs.rows]
                values = show(batch.inputs[column.name]).gather(outputs.rows)
                line = (
                    numbers,
                    [column.name] * len(numbers),
                    values,
                    outputs.weigh(effects, numbers),
                )
                yield pl.DataFrame(line, _LINE, orient="col")
        askers = pl.DataFrame({"row": outputs.rows, "claim": numbers})
        for entries in name_entries(self._trained, batch):
            features, sizes, rows = (entries[name].to_numpy() for name in ("feature", "x", "row"))
            effects = probe.worth(features, sizes, X, rows)
            uses = entries.with_row_index("entry").join(askers, "row", maintain_order="left")
            points = outputs.weigh(effects[uses["entry"].to_numpy()], uses["claim"].to_numpy())
            by_name = uses.with_columns(points=points).group_by(
                list(_LINE)[:3], maintain_order=True
            )
            yield by_name.agg(pl.col("points").sum())

    def _shorten(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Put the strongest first, for or against, and sum those beyond the top."""
        lines = lines.with_columns(pl.col("points") + 0.0)  # never −0
        lines = lines.sort("claim", -pl.col("points").abs(), maintain_order=True)
        if self._top is None:
            return lines
        is_shown = pl.int_range(pl.len()).over("claim") < self._top
        others = lines.filter(~is_shown).group_by("claim").agg(pl.col("points").sum())
        return pl.concat([lines.filter(is_shown), others], how="diagonal")


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise InputError(f"--top must be at least 1, not {top}.")
