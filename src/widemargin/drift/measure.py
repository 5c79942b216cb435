"""Count new rows in a model's training bins, and give the population stability indices."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from widemargin.core.types import Floats
from widemargin.drift.columns import CategoryBins, ColumnBins
from widemargin.drift.intervals import N_BINS
from widemargin.drift.reference import DriftReference
from widemargin.metrics.stability import chance_limit, shares, stability_index
from widemargin.preprocessing.table import TableEncoder
from widemargin.tasks.base import Task
from widemargin.tasks.batch import ScoredBatch

_MAX_DETAILED_COLUMNS = 40


@dataclass(frozen=True)
class BinShares:
    """A bin's share of the training rows, and of the new ones."""

    bin: str
    expected: float
    actual: float


@dataclass(frozen=True)
class Drift:
    """Population stability indices of some rows, against those of training."""

    rows: int
    score_psi: float | None
    """None if the model has no bins of its score."""
    psi: dict[str, float]
    """That of each column, the largest first."""
    score_chance_psi: float | None
    """The index of the score that chance alone exceeds once in 100, with this many rows."""
    chance_psi: dict[str, float]
    """The same for each column."""
    score_bins: tuple[BinShares, ...]
    bins: dict[str, tuple[BinShares, ...]]
    """Those of the first 40 columns of ``psi``."""


class DriftCounter:
    """Adds up the counts of batches as they pass, in constant memory."""

    def __init__(self, reference: DriftReference | None, encoder: object, task: Task) -> None:
        table = encoder if isinstance(encoder, TableEncoder) else None
        if reference is None and table:
            reference = DriftReference.from_encoder(table)
        self._task = task
        self._score = reference.score if reference else None
        self._columns: list[ColumnBins] = []
        if reference and reference.numbers:
            self._columns.append(reference.numbers)
        if table and len(table.categories):
            self._columns.append(CategoryBins(table.categories))
        self._columns += reference.texts if reference else ()
        self._n_rows = 0
        self._counts = [np.zeros_like(bins.expected) for bins in self._columns]
        self._score_counts = np.zeros(self._score.expected.shape[1] if self._score else 0)

    @property
    def has_bins(self) -> bool:
        """Whether there is anything to compare new rows with."""
        return bool(self._score or self._columns)

    def collect(self, batches: Iterable[ScoredBatch]) -> Iterator[ScoredBatch]:
        """Yield the batches unchanged, counting their rows."""
        for batch in batches:
            self.add(batch)
            yield batch

    def add(self, batch: ScoredBatch) -> None:
        self._n_rows += len(batch.scores)
        for bins, counts in zip(self._columns, self._counts, strict=True):
            counts += bins.count(batch.inputs)
        if self._score:
            self._score_counts += self._score.count(self._task, batch.scores)

    def result(self) -> Drift:
        """Return the indices of the rows so far."""
        found = []
        for bins, counted in zip(self._columns, self._counts, strict=True):
            counts = bins.allow_for_new(counted) if isinstance(bins, CategoryBins) else counted
            indices = stability_index(bins.expected, counts).tolist()
            found += [(psi, bins, at, counts[at]) for at, psi in enumerate(indices)]
        found.sort(key=lambda entry: -entry[0])
        score_psi, score_chance_psi, score_bins = self._compare_scores()
        return Drift(
            rows=self._n_rows,
            score_psi=score_psi,
            psi={bins.names[at]: psi for psi, bins, at, _ in found},
            score_chance_psi=score_chance_psi,
            chance_psi={
                bins.names[at]: self._chance_limit(bins.expected[at], counts)
                for _, bins, at, counts in found
            },
            score_bins=score_bins,
            bins={
                bins.names[at]: _occupied(bins.name_bins(at), bins.expected[at], counts)
                for _, bins, at, counts in found[:_MAX_DETAILED_COLUMNS]
            },
        )

    def _compare_scores(self) -> tuple[float | None, float | None, tuple[BinShares, ...]]:
        """Return the score's index, its limit by chance, and its bins."""
        if self._score is None:
            return None, None, ()
        expected = self._score.nearest(self._score_counts)
        names = self._score.name_bins(self._task)
        index = float(stability_index(expected, self._score_counts))
        limit = self._chance_limit(expected, self._score_counts)
        return index, limit, _occupied(names, expected, self._score_counts)

    def _chance_limit(self, expected: Floats, actual: Floats) -> float:
        """Return the limit for as many bins as training filled, or for ten if that is higher."""
        sizes = float(self._score.expected[0].sum()) if self._score else np.inf, self._n_rows
        n_bins = max(int(np.count_nonzero(expected)), N_BINS)
        counts_per_row = float(actual.sum()) / self._n_rows  # a text has one for each word
        return max(chance_limit(n_bins, *sizes) / counts_per_row, chance_limit(N_BINS, *sizes))


def _occupied(names: list[str], expected: Floats, actual: Floats) -> tuple[BinShares, ...]:
    bins = map(BinShares, names, shares(expected).tolist(), shares(actual).tolist())
    return tuple(one for one in bins if one.expected or one.actual)
