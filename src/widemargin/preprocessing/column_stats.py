"""Mergeable column statistics: those of two sets of rows add up to those of their union.

They are all that fitting a table encoder needs from the full data, so one fit serves a table in
memory, blocks on disk and a cluster alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.stacking import blocks
from widemargin.preprocessing.terms import get_numbers

# Counts are merged when they reach either of the first two limits, and then cut to the third.
_MAX_PARTS = 64
_MAX_UNMERGED_VALUES = 3_000_000
_MAX_MERGED_VALUES = 2_000_000

# Some tens of units in the last place, as shares of a value.
_FLOAT64_NOISE = 1e-14
_FLOAT32_NOISE = 2e-6
# Timestamps differ by as small a share as float32 noise does, but by whole units.
_MAX_FLOAT32_NOISE = 0.5


def is_rounding_noise(first: ArrayLike, second: ArrayLike) -> NDArray[np.bool_]:
    """Return whether numbers are equal but for their last bits, as float64 or as float32.

    >>> is_rounding_noise([0.3, 1, 1.7e9], [0.1 + 0.2, 0.99999994, 1.7e9 + 1]).tolist()
    [True, True, False]
    """
    size = np.maximum(np.abs(first), np.abs(second))
    noise = np.maximum(_FLOAT64_NOISE * size, np.minimum(_FLOAT32_NOISE * size, _MAX_FLOAT32_NOISE))
    # Halves, whose difference cannot overflow.
    return np.asarray(np.abs(np.divide(first, 2) - np.divide(second, 2)) <= noise / 2)


@dataclass(frozen=True, eq=False)
class NumericStats:
    """The range of each of some numeric columns, and its number of missing values."""

    n_present: Integers
    n_missing: Integers
    minima: Floats
    maxima: Floats

    @classmethod
    def of(cls, frame: pl.DataFrame, names: Sequence[str]) -> Self:
        """Return the statistics of some Float64 columns."""
        n_missing = np.empty(len(names), np.int64)
        minima = np.empty(len(names))
        maxima = np.empty(len(names))
        for block in blocks(len(names), frame.height):
            values = get_numbers(frame, names[block])
            n_missing[block] = np.isnan(values).sum(axis=1)
            minima[block] = np.fmin.reduce(values, axis=1, initial=np.inf)
            maxima[block] = np.fmax.reduce(values, axis=1, initial=-np.inf)
        return cls(frame.height - n_missing, n_missing, minima, maxima)

    @property
    def has_range(self) -> NDArray[np.bool_]:
        """Whether any two values differ by more than rounding noise."""
        return (self.n_present > 0) & ~is_rounding_noise(self.minima, self.maxima)

    @property
    def varies(self) -> NDArray[np.bool_]:
        """Whether any two rows differ, in their values or in which of them is missing."""
        return self.has_range | ((self.n_present > 0) & (self.n_missing > 0))

    def __getitem__(self, columns: slice | Integers) -> "NumericStats":
        return NumericStats(
            self.n_present[columns],
            self.n_missing[columns],
            self.minima[columns],
            self.maxima[columns],
        )

    def __add__(self, other: "NumericStats") -> "NumericStats":
        return NumericStats(
            self.n_present + other.n_present,
            self.n_missing + other.n_missing,
            np.minimum(self.minima, other.minima),
            np.maximum(self.maxima, other.maxima),
        )


@dataclass(frozen=True, eq=False)
class StringCounts:
    """The number of rows that have each string: a category's spelling, or a token of a text.

    Merging is deferred until many parts have gathered. To bound memory, a merge keeps only the two
    million most frequent strings, so the counts are exact up to that many distinct strings.
    """

    parts: tuple[pl.DataFrame, ...] = ()
    """Frames with a String column "value", distinct within each, and an Int64 column "count"."""

    @property
    def is_empty(self) -> bool:
        return all(part.is_empty() for part in self.parts)

    def totals(self) -> pl.DataFrame:
        """Return each distinct "value" with its "count", in no particular order."""
        if len(self.parts) == 1:
            return self.parts[0]
        return pl.concat(self.parts).group_by("value").sum()

    def sorted_totals(self) -> pl.DataFrame:
        """Return `totals` sorted by value."""
        # Sorting first makes equal values adjacent, and Polars then groups them without hashing.
        return pl.concat(self.parts).sort("value").group_by("value", maintain_order=True).sum()

    def __add__(self, other: "StringCounts") -> "StringCounts":
        joined = StringCounts(self.parts + other.parts)
        n_values = sum(len(part) for part in joined.parts)
        if n_values < _MAX_UNMERGED_VALUES and len(joined.parts) < _MAX_PARTS:
            return joined
        return StringCounts((joined.totals().top_k(_MAX_MERGED_VALUES, by=["count", "value"]),))


@dataclass(frozen=True, eq=False)
class TableStats:
    """The statistics of a table's columns. ``TableStats()`` are those of no rows."""

    n_samples: int = 0
    numbers: NumericStats | None = None
    """With special codes counted as missing."""
    strings: Mapping[str, StringCounts] = field(default_factory=dict)
    code_counts: Integers = field(default_factory=lambda: np.empty((0, 0), np.int64))
    """The number of rows with each special code, as in `SpecialCodes`."""

    def __add__(self, other: "TableStats") -> "TableStats":
        if self.numbers is None or other.numbers is None:
            return other if self.numbers is None else self
        strings = {name: counts + other.strings[name] for name, counts in self.strings.items()}
        return TableStats(
            self.n_samples + other.n_samples,
            self.numbers + other.numbers,
            strings,
            self.code_counts + other.code_counts,
        )
