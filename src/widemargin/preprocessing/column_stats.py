"""Mergeable column statistics: those of two sets of rows add up to those of their union.

They are all that fitting a table encoder needs from the full data, so one fit serves a table in
memory, blocks on disk and a cluster alike.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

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


@dataclass(frozen=True)
class NumericStats:
    """The range of a numeric column and its number of missing values."""

    n_present: int = 0
    n_missing: int = 0
    minimum: float = math.inf
    maximum: float = -math.inf

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        """Return the statistics of a Float64 series."""
        n_missing = values.null_count()
        if n_missing == len(values):
            return cls(n_missing=n_missing)
        minimum = cast(float, values.min())
        maximum = cast(float, values.max())
        return cls(len(values) - n_missing, n_missing, minimum, maximum)

    @property
    def missing_rate(self) -> float:
        return self.n_missing / (self.n_present + self.n_missing)

    @property
    def has_range(self) -> bool:
        """Whether any two values differ by more than rounding noise."""
        return self.n_present > 0 and not is_rounding_noise(self.minimum, self.maximum)

    @property
    def varies(self) -> bool:
        """Whether any two rows differ, in their values or in which of them is missing."""
        return self.has_range or (self.n_present > 0 and self.n_missing > 0)

    def __add__(self, other: "NumericStats") -> "NumericStats":
        return NumericStats(
            self.n_present + other.n_present,
            self.n_missing + other.n_missing,
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
        )


@dataclass(frozen=True, eq=False)
class StringCounts:
    """The number of rows that have each string: a category's spelling, or a token of a text.

    Merging is deferred until many parts have gathered. To bound memory, a merge keeps only the two
    million most frequent strings, so the counts are exact up to that many distinct strings.
    """

    parts: tuple[pl.DataFrame, ...] = ()
    """Frames with a String column "value", distinct within each, and an Int64 column "count"."""

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        """Return the counts of a String series that has no nulls."""
        return cls((values.rename("value").value_counts().cast({"count": pl.Int64}),))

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
    """The statistics of a table's columns, by name. ``TableStats()`` are those of no rows."""

    n_samples: int = 0
    numbers: Mapping[str, NumericStats] = field(default_factory=dict)
    strings: Mapping[str, StringCounts] = field(default_factory=dict)

    def __add__(self, other: "TableStats") -> "TableStats":
        return TableStats(
            self.n_samples + other.n_samples,
            _add_by_name(self.numbers, other.numbers),
            _add_by_name(self.strings, other.strings),
        )


_Stats = TypeVar("_Stats", NumericStats, StringCounts)


def _add_by_name(first: Mapping[str, _Stats], second: Mapping[str, _Stats]) -> dict[str, _Stats]:
    total = dict(first)
    for name, stats in second.items():
        total[name] = total[name] + stats if name in total else stats
    return total
