"""The axes of a two-way table: a column's values, divided into numbered bands.

An axis holds its column's own term, and so reads a value by the same rules.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import polars as pl

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.categorical import CategoricalTerms
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.terms import get_numbers, spell_number


@dataclass(frozen=True, eq=False)
class NumberAxis:
    """The intervals between some cut points. A cut point belongs to the interval above it.

    One band for all the special codes follows, and then one for missing values, each only if
    training had any. One that training never had counts as the median.
    """

    term: NumericTerms
    """Of one column."""
    cuts: Floats

    def __post_init__(self) -> None:
        is_increasing = self.cuts.ndim == 1 and (self.cuts[:-1] < self.cuts[1:]).all()
        if not (len(self.term) == 1 and is_increasing and np.isfinite(self.cuts).all()):
            raise ValueError(f"column {self.column!r} needs finite, increasing cut points")

    @property
    def column(self) -> str:
        return self.term.names[0]

    @property
    def n_intervals(self) -> int:
        return len(self.cuts) + 1

    @property
    def n_bands(self) -> int:
        return self.n_intervals + bool(len(self._codes)) + int(self.term.has_missing[0])

    @property
    def reference_band(self) -> int:
        """The band of the median."""
        return int(self.cuts.searchsorted(self.term.medians[0], "right"))

    def labels(self) -> list[str]:
        """Return a phrase for each band."""
        cuts = list(map(spell_number, self.cuts))
        labels = [f"{low} to under {high}" for low, high in pairwise(cuts)]
        labels = [f"under {cuts[0]}", *labels, f"{cuts[-1]} or more"] if cuts else ["any number"]
        if len(self._codes):
            codes = " or ".join(map(spell_number, self._codes))
            labels.append(f"special code {codes}")
        return [*labels, "missing"] if self.term.has_missing[0] else labels

    def bands(self, frame: pl.DataFrame) -> Integers:
        """Return the band of each row."""
        return self.bands_of(get_numbers(frame, self.term.names)[0])

    def bands_of(self, values: Floats) -> Integers:
        """Return the band of each value. NaN is a missing one."""
        bands: Integers = self.cuts.searchsorted(values, "right")
        missing_band = self.n_bands - 1 if self.term.has_missing[0] else self.reference_band
        bands[np.isnan(values)] = missing_band
        for code in self.term.special.codes_of(0):
            bands[values == code] = self.n_intervals if code in self._codes else self.reference_band
        return bands

    @property
    def _codes(self) -> Floats:
        """The special codes that training had."""
        return self.term.special.codes[self.term.special.rates > 0]


@dataclass(frozen=True, eq=False)
class CategoryAxis:
    """Groups of a category's levels. A level that training never had is in no band."""

    term: CategoricalTerms
    """Of one column."""
    groups: Integers
    """The band of each of the term's levels. Every band, from 0, has a level."""

    def __post_init__(self) -> None:
        if not (
            len(self.term) == 1
            and self.groups.shape == (self.term.n_features,)
            and self.groups.min() == 0
            and len(np.unique(self.groups)) == self.n_bands
        ):
            raise ValueError(f"each level of column {self.column!r} needs a band")

    @property
    def column(self) -> str:
        return self.term.names[0]

    @property
    def n_bands(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def reference_band(self) -> int:
        """The band of the most frequent level."""
        return int(self.groups[self.term.reference_features().argmax()])

    def labels(self) -> list[str]:
        """Return the levels of each band, as a phrase."""
        members: list[list[str]] = [[] for _ in range(self.n_bands)]
        for level, band in zip(self.term.levels, self.groups.tolist(), strict=True):
            members[band].append(level or "missing")
        return [", ".join(levels) for levels in members]

    def bands(self, frame: pl.DataFrame) -> Integers:
        """Return the band of each row, or −1 for a level not seen in training."""
        (levels,) = self.term.codes(frame)
        return np.where(levels >= 0, self.groups[levels], -1)


Axis: TypeAlias = NumberAxis | CategoryAxis
