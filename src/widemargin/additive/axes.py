"""A column's rows as codes: on the knots of a curve, or in the bands of a two-way table."""

from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers

Codes: TypeAlias = NDArray[np.uint16]
Fractions: TypeAlias = NDArray[np.float32]

_LINEAR_SHARE = 0.3  # of a value's position. The rest comes from its rank
_TAIL = 0.01


@dataclass(frozen=True, eq=False)
class Axis:
    """Some unordered levels and then some ordered points, numbered together, and each row's place.

    A row lies at its code, or a fraction of the way from there to the next.
    """

    groups: Integers
    """The code of each of the column's levels."""
    points: Floats
    """The knots, or the lowest value of each band."""
    positions: Floats
    """Those of the points, from 0 to 1."""
    codes: Codes
    fractions: Fractions | None = None

    @property
    def n_levels(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    @property
    def size(self) -> int:
        return self.n_levels + len(self.points)


@dataclass(frozen=True, eq=False)
class Column:
    """A column whose rows each hold a level or a number.

    A category has only levels. Those of a numeric column are its missing and special values.
    """

    n_levels: int
    values: Floats
    """The distinct numbers, in order."""
    indices: Integers
    """Each row's level, or else ``n_levels`` plus the rank of its number."""
    _axes: dict[tuple[str, int], Axis] = field(default_factory=dict)

    @classmethod
    def of_numbers(cls, numbers: Floats, levels: Integers, n_levels: int) -> Self:
        """Return the column whose rows hold their level, or where that is −1 their number."""
        values, ranks = np.unique(numbers[levels < 0], return_inverse=True)
        indices = levels.astype(np.int64)
        indices[levels < 0] = n_levels + ranks
        return cls(n_levels, values + 0.0, indices)

    @classmethod
    def of_levels(cls, levels: Integers, n_levels: int) -> Self:
        return cls(n_levels, np.empty(0), levels)

    def knots(self, n_intervals: int) -> Axis:
        """Return an axis with every level, and knots at about evenly spaced positions."""
        if ("knots", n_intervals) not in self._axes:
            self._axes["knots", n_intervals] = self._on_knots(n_intervals)
        return self._axes["knots", n_intervals]

    def bands(self, n_bands: int) -> Axis:
        """Return an axis of at most this many bands, and one for any levels of a numeric column."""
        if ("bands", n_bands) not in self._axes:
            self._axes["bands", n_bands] = self._in_bands(n_bands)
        return self._axes["bands", n_bands]

    def _on_knots(self, n_intervals: int) -> Axis:
        levels = np.arange(self.n_levels)
        positions = self._positions()
        if len(self.values) <= n_intervals + 1:
            return Axis(levels, self.values, positions, self.indices.astype(np.uint16))
        ranks = np.arange(len(self.values))
        nearest = np.interp(np.linspace(0, 1, n_intervals + 1), positions, ranks)
        chosen = np.unique(nearest.round().astype(np.int64))
        knots = self.values[chosen]
        below = np.minimum(chosen.searchsorted(ranks, "right") - 1, len(knots) - 2)
        shares = (self.values - knots[below]) / np.diff(knots)[below]
        codes = np.r_[levels, self.n_levels + below].astype(np.uint16)
        fractions = np.r_[np.zeros(self.n_levels), shares].astype(np.float32)
        return Axis(levels, knots, positions[chosen], codes[self.indices], fractions[self.indices])

    def _in_bands(self, n_bands: int) -> Axis:
        groups = np.zeros(self.n_levels, np.int64)
        if not len(self.values):  # the rarest levels share the last band
            commonest_first = np.argsort(-self._counts(), kind="stable")
            groups[commonest_first] = np.arange(self.n_levels).clip(max=n_bands - 1)
        bands = np.arange(len(self.values))
        if len(bands) > n_bands:
            bands = (self._ranks() * n_bands).astype(np.int64)
        _, firsts, bands = np.unique(bands, return_index=True, return_inverse=True)
        codes = np.r_[groups, min(self.n_levels, 1) + bands].astype(np.uint16)
        return Axis(
            groups, self.values[firsts], np.linspace(0, 1, len(firsts)), codes[self.indices]
        )

    def _counts(self) -> Integers:
        return np.bincount(self.indices, minlength=self.n_levels + len(self.values))

    def _ranks(self) -> Floats:
        """Return each number's mid-rank in (0, 1), where a tie counts as the root of its size.

        By plain ranks, a column that is mostly one value would have no knots among the others.
        """
        masses = np.sqrt(self._counts()[self.n_levels :])
        return np.asarray((masses.cumsum() - masses / 2) / masses.sum())

    def _positions(self) -> Floats:
        """Return the scale, from 0 to 1, along which knots are spaced and curves are smooth.

        The arcsine of the rank stretches the tails. A share of the value itself keeps numbers
        that are close from having a cliff between them.
        """
        if len(self.values) < 2:
            return np.zeros(len(self.values))
        ranks = self._ranks()
        low, high = np.interp([_TAIL, 1 - _TAIL], ranks, self.values)
        by_value = (self.values.clip(low, high) - low) / (high - low or 1)
        by_rank = np.arcsin(2 * ranks - 1)
        by_rank = (by_rank - by_rank[0]) / (by_rank[-1] - by_rank[0])
        return np.asarray(_LINEAR_SHARE * by_value + (1 - _LINEAR_SHARE) * by_rank)
