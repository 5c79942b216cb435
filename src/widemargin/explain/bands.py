"""Count the training rows in each band of a scorecard.

A band is one line of the scorecard: a number from one knot up to the next or in one interval of
stumps, a special code, a missing value, a category, or a cell of a pair. Bands are numbered term by
term, each term's in the order in which the scorecard lists them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.explain.ablation import Ablation
from widemargin.explain.band_counts import BandCounts
from widemargin.explain.protocols import ExplainableModel
from widemargin.preprocessing.ragged import run_starts
from widemargin.preprocessing.stacking import blocks
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.terms import get_numbers
from widemargin.tasks.base import Targets
from widemargin.tasks.classification import Classification


@dataclass(frozen=True, eq=False)
class Bands:
    """Finds the band of each of a row's values."""

    table: TableEncoder
    positive: int | None
    edges: list[Floats]
    """For each number, the lowest value of each of its intervals."""
    has_stumps: bool

    @classmethod
    def of(cls, model: ExplainableModel) -> Self | None:
        """Return the bands of a model, or None unless it is an additive one of a table."""
        ablation = Ablation(model)
        table = ablation.table
        if table is None or not table.n_tabular or not ablation.is_additive:
            return None
        positive = model.task.positive if isinstance(model.task, Classification) else None
        terms = range(len(table.numbers))
        if (stumps := ablation.stumps) is None:
            return cls(table, positive, [table.numbers.knots_of(term) for term in terms], False)
        bounds = np.split(stumps.upper_bounds, stumps.starts[1:-1])
        edges = {
            feature: np.append(-np.inf, np.nextafter(own[:-2], np.inf))
            for feature, own in zip(stumps.features.tolist(), bounds, strict=False)
        }
        unsplit = np.empty(0)  # it has one line, for missing values too
        return cls(table, positive, [edges.get(table.starts[t], unsplit) for t in terms], True)

    def count(self, frame: pl.DataFrame, y: Targets, weights: Floats | None) -> BandCounts:
        """Return the sums over some training rows."""
        weights = np.ones(frame.height) if weights is None else weights
        events = 0 * weights if self.positive is None else weights * (y == self.positive)
        parts = []
        for bands, fractions, n_bands in self._locate(frame):
            # A value in no band is −1, and is counted in a first bin that is dropped.
            bins = (bands + 1).ravel()
            summed = np.broadcast_arrays(1.0, weights, events, weights * fractions, bands)[:-1]
            parts.append([np.bincount(bins, each.ravel(), n_bands + 1)[1:] for each in summed])
        return BandCounts(*np.hstack(parts).astype(np.float64))

    def no_rows(self) -> BandCounts:
        """Return sums of zero."""
        schema = dict.fromkeys(self.table.columns, pl.Float64)
        return self.count(pl.DataFrame(schema=schema), np.empty(0), None)

    def _locate(
        self, frame: pl.DataFrame
    ) -> Iterator[tuple[NDArray[np.integer], Floats | float, int]]:
        """Yield for a few terms at a time a row of bands for each, fractions, and the bands."""
        for block in blocks(len(self.edges), frame.height):
            yield self._locate_numbers(frame, block)
        for terms in (self.table.categories, self.table.pairs):
            if len(terms):
                yield terms.codes(frame), 0.0, terms.n_features

    def _locate_numbers(self, frame: pl.DataFrame, block: slice) -> tuple[Integers, Floats, int]:
        numbers = self.table.numbers
        edges = self.edges[block]
        values = get_numbers(frame, numbers.names[block])
        special = numbers.special[block]
        codes = special.find(values)
        n_edges = np.array([len(own) for own in edges])
        has_missing = numbers.has_missing[block] | self.has_stumps
        starts = run_starts(n_edges + special.n_codes + has_missing)

        found = [own.searchsorted(row, "right") for own, row in zip(edges, values, strict=True)]
        intervals = (np.array(found) - 1).clip(min=0)
        fractions = np.zeros(values.shape)
        if not self.has_stumps:
            knots = np.concatenate(edges)
            lower = intervals + run_starts(n_edges)[:-1, None]
            is_inside = (codes < 0) & (intervals < n_edges[:, None] - 1)
            widths = np.diff(knots, append=0.0)[lower]
            np.divide((values - knots[lower]).clip(min=0), widths, fractions, where=is_inside)
        # Stumps list the missing values before the codes, and curves after them.
        first_code = n_edges + self.has_stumps
        missing = n_edges + (0 if self.has_stumps else special.n_codes)
        bands = np.where(codes >= 0, first_code[:, None] + codes, intervals)
        bands = np.where(np.isnan(values), missing[:, None], bands)
        return starts[:-1, None] + bands, fractions, int(starts[-1])
