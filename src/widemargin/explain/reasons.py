"""The reasons for each prediction: contributions, in points, that sum to its score.

An output is one thing that was predicted for a row: its class, its value, or one of its labels.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from widemargin.core.types import Floats
from widemargin.explain.ablation import Ablation
from widemargin.explain.entries import named_entries
from widemargin.explain.output import BASE, INTERACTIONS, OTHERS, check_top, format_columns
from widemargin.explain.protocols import ExplainableModel, n_stored_rows
from widemargin.tasks.base import ExplainedOutputs
from widemargin.tasks.batch import ScoredBatch, append_columns

_DEFAULT_N_EXAMPLES = 10
# About how many numbers are held at once.
_MAX_CELLS = 2**22
_REASON_SCHEMA = {"output": pl.Int64, "column": pl.String, "value": pl.String, "points": pl.Float64}


class Explainer:
    """Explains a model's predictions, by influential training rows or else by ablation.

    ``top`` is the number of reasons to list for an output. The others are summed into one.
    """

    def __init__(self, model: ExplainableModel, top: int | None) -> None:
        check_top(top)
        self._model = model
        self._top = top
        self._ablation = Ablation(model)
        self._n_stored_rows = n_stored_rows(model.predictor)

    def explain(self, batch: ScoredBatch) -> Iterator[pl.DataFrame]:
        """Yield tables of reasons, each for few enough consecutive rows to bound memory."""
        chunk_size = 1 + _MAX_CELLS // self._cells_per_row(batch)
        for start in range(0, len(batch.scores), chunk_size):
            yield self._explain_chunk(batch[start : start + chunk_size])

    def _cells_per_row(self, batch: ScoredBatch) -> int:
        if self._n_stored_rows:
            return self._n_stored_rows
        if batch.features is None:
            assert self._ablation.table is not None
            n_entries = self._ablation.table.n_tabular
        else:
            n_entries = 1 + int(batch.features.size) // len(batch.scores)
        # A model that is not additive scores a copy of the row for each entry.
        copy_size = 0 if self._ablation.is_additive else n_entries
        return n_entries * (8 + self._model.predictor.n_scores + copy_size)

    def _explain_chunk(self, batch: ScoredBatch) -> pl.DataFrame:
        outputs = self._model.task.outputs(batch.scores)
        index = np.arange(len(outputs.rows))
        scores = outputs.combine(batch.scores[outputs.rows], index) + outputs.offsets
        if self._n_stored_rows:
            # This import loads the compiler, which a linear model does not need.
            from widemargin.explain.influential_examples import influential_examples

            top = self._top or _DEFAULT_N_EXAMPLES
            reasons = influential_examples(self._model, batch.features, outputs, top)
        else:
            parts = [*self._term_reasons(batch, outputs), *self._entry_reasons(batch, outputs)]
            reasons = self._keep_strongest(pl.concat(parts))
        reasons = reasons.with_columns(pl.col("column").fill_null(OTHERS))
        unexplained = scores - np.bincount(reasons["output"], reasons["points"], len(scores))
        remainders = [
            pl.DataFrame({"output": index, "column": name, "points": points})
            for name, points in self._split_remainder(unexplained, outputs).items()
        ]
        reasons = pl.concat([reasons, *remainders], how="diagonal")
        reasons = reasons.sort("output", maintain_order=True)

        row_numbers = pl.Series("row", batch.start + outputs.rows + 1)
        predictions = outputs.names.insert_column(0, row_numbers).with_columns(score=scores)
        table = predictions[reasons["output"]].hstack(reasons.drop("output"))
        if batch.copied.width:
            return append_columns(table, batch.copied[outputs.rows[reasons["output"].to_numpy()]])
        return table

    def _split_remainder(self, unexplained: Floats, outputs: ExplainedOutputs) -> dict[str, Floats]:
        """Attribute the points that no reason accounts for to the base and to interactions."""
        if self._n_stored_rows:
            return {BASE: unexplained}
        index = np.arange(len(outputs.rows))
        reference_scores = self._ablation.reference_scores.repeat(len(index), axis=0)
        base = outputs.combine(reference_scores, index) + outputs.offsets
        if self._ablation.is_additive:
            return {BASE: base}
        return {INTERACTIONS: unexplained - base, BASE: base}

    def _term_reasons(
        self, batch: ScoredBatch, outputs: ExplainedOutputs
    ) -> Iterator[pl.DataFrame]:
        """Yield the points lost by giving each number and category its reference value."""
        table = self._ablation.table
        if table is None or not table.n_tabular:
            return
        names = table.names[: table.n_tabular]
        terms, index = np.indices((len(names), len(outputs.rows))).reshape(2, -1)
        rows = outputs.rows[index]
        values = format_columns(
            [own for kind in table.tabular_kinds for own in kind.values(batch.inputs)]
        )
        effects = self._ablation.term_contributions(batch)
        reasons = {
            "output": index,
            "column": pl.Series(names).gather(terms),
            "value": values.gather(terms * len(batch.scores) + rows),
            "points": outputs.combine(effects[rows, terms], index),
        }
        yield pl.DataFrame(reasons, _REASON_SCHEMA)

    def _entry_reasons(
        self, batch: ScoredBatch, outputs: ExplainedOutputs
    ) -> Iterator[pl.DataFrame]:
        """Yield for each token, hashed value or LIBSVM feature the points lost by removing it."""
        output_rows = pl.DataFrame({"row": outputs.rows, "output": np.arange(len(outputs.rows))})
        for entries in named_entries(self._model, batch):
            effects = self._ablation.removal_effects(
                batch.features,
                entries["row"].to_numpy(),
                entries["feature"].to_numpy(),
                entries["x"].to_numpy(),
            )
            pairs = entries.with_row_index("entry").join(output_rows, "row", maintain_order="left")
            points = outputs.combine(effects[pairs["entry"].to_numpy()], pairs["output"].to_numpy())
            # One hashed value may have several features.
            yield (
                pairs.with_columns(points=points)
                .group_by("output", "column", "value", maintain_order=True)
                .agg(pl.col("points").sum())
            )

    def _keep_strongest(self, reasons: pl.DataFrame) -> pl.DataFrame:
        """Sort each output's reasons by magnitude, and sum those beyond ``top`` into one."""
        reasons = reasons.with_columns(pl.col("points") + 0.0)  # turns −0 into 0
        reasons = reasons.sort("output", -pl.col("points").abs(), maintain_order=True)
        if self._top is None:
            return reasons
        is_shown = pl.int_range(pl.len()).over("output") < self._top
        others = reasons.filter(~is_shown).group_by("output").agg(pl.col("points").sum())
        return pl.concat([reasons.filter(is_shown), others], how="diagonal")
