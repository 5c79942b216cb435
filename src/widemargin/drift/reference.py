"""The bins of the training rows, which a model keeps so that new rows can be compared with them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from widemargin.drift.columns import NumberBins, WordBins
from widemargin.drift.scores import ScoreBins
from widemargin.io.schema import Inputs
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Task

# A sample of n rows adds about 9/n to an index.
_MIN_ROWS = 2000
_MAX_ROWS = 50_000
_SAMPLE_BYTES = 2**22


@dataclass(frozen=True, eq=False)
class DriftReference:
    """The bins of numbers, texts and the score. Those of categories come from the encoder."""

    numbers: NumberBins | None
    texts: tuple[WordBins, ...]
    score: ScoreBins | None
    """None once `learn` has changed the weights."""

    @classmethod
    def fit(cls, encoder: object, sample: Inputs, score: ScoreBins) -> Self:
        if not isinstance(encoder, TableEncoder):
            return cls(None, (), score)
        assert isinstance(sample, pl.DataFrame)
        numbers = NumberBins.fit(encoder.numbers, sample) if len(encoder.numbers) else None
        return cls(numbers, tuple(WordBins.fit(text, sample) for text in encoder.texts), score)

    @classmethod
    def from_encoder(cls, encoder: TableEncoder) -> Self:
        """Return what can be had for a model that was saved without its bins."""
        numbers = NumberBins.from_quantiles(encoder.numbers) if len(encoder.numbers) else None
        return cls(numbers, (), None)

    def check(self, encoder: object, task: Task) -> None:
        """Raise ValueError unless these bins are of a model's own columns and labels."""
        table = encoder if isinstance(encoder, TableEncoder) else None
        labels = self.score.labels if self.score else ()
        if not (
            (self.numbers.names if self.numbers else ()) == (table.numbers.names if table else ())
            and [bins.name for bins in self.texts]
            == [t.name for t in (table.texts if table else ())]
            and list(labels) == sorted(set(labels))
            and all(0 <= code < task.n_scores > 1 for code in labels)
        ):
            raise ValueError("the training bins are not of the model's columns and labels")


def draw_sample(inputs: Inputs, *, is_slow_to_score: bool) -> Inputs:
    """Return the training rows, or a random sample of them that is quick to bin and to score."""
    n_rows = inputs.shape[0]
    n_bytes = inputs.estimated_size() if isinstance(inputs, pl.DataFrame) else inputs.data.nbytes
    n_affordable = 0 if is_slow_to_score else int(n_rows * _SAMPLE_BYTES / max(n_bytes, 1))
    size = min(max(n_affordable, _MIN_ROWS), _MAX_ROWS)
    if n_rows <= size:
        return inputs
    return inputs[np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))]
