"""A column's rows as codes: on the knots of a curve, or in the bands of a two-way table."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers

Codes: TypeAlias = NDArray[np.uint16]
Fractions: TypeAlias = NDArray[np.float32]

_LINEAR_SHARE = 0.3  # of a value's position. The rest comes from its rank
_TAIL = 0.01
_MAX_SHIFT = 0.25  # of a knot or cut to a round figure, as a share of the way to the next


@dataclass(frozen=True, eq=False)
class Axis:
    """Some unordered levels and then some ordered points, numbered together, and each row's place.

    A row lies at its code, or a fraction of the way from there to the next.
    """

    groups: Integers
    """The code of each of the column's levels."""
    points: Floats
    """The knots, or the lower bound of each band."""
    positions: Floats
    """Those of the points, from 0 to 1."""
    codes: Codes
    fractions: Fractions | None = None

    @cached_property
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
        """Return an axis with every level, and round knots at about evenly spaced positions."""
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
        lowest, highest = _windows(positions, chosen)
        inner = map(_roundest, self.values[lowest].tolist(), self.values[highest].tolist())
        knots = np.array([self.values[0], *inner, self.values[-1]])
        below = np.minimum(knots.searchsorted(self.values, "right") - 1, len(knots) - 2)
        shares = (self.values - knots[below]) / np.diff(knots)[below]
        codes = np.r_[levels, self.n_levels + below].astype(np.uint16)
        fractions = np.r_[np.zeros(self.n_levels), shares].astype(np.float32)
        positions = np.interp(knots, self.values, positions)
        return Axis(levels, knots, positions, codes[self.indices], fractions[self.indices])

    def _in_bands(self, n_bands: int) -> Axis:
        groups = np.zeros(self.n_levels, np.int64)
        if not len(self.values):  # the rarest levels share the last band
            commonest_first = np.argsort(-self._counts(), kind="stable")
            groups[commonest_first] = np.arange(self.n_levels).clip(max=n_bands - 1)
        bounds = self._lower_bounds(n_bands)
        bands = bounds.searchsorted(self.values, "right") - 1
        codes = np.r_[groups, min(self.n_levels, 1) + bands].astype(np.uint16)
        return Axis(groups, bounds, np.linspace(0, 1, len(bounds)), codes[self.indices])

    def _lower_bounds(self, n_bands: int) -> Floats:
        """Return the least number, and then round figures that cut the ranks about evenly."""
        if not len(self.values):
            return self.values
        ranks = self._ranks()
        firsts = np.arange(len(ranks))
        if len(ranks) > n_bands:
            _, firsts = np.unique((ranks * n_bands).astype(np.int64), return_index=True)
        lowest, highest = _windows(np.append(ranks, 1), np.append(firsts, len(ranks)))
        lows = np.nextafter(self.values[lowest - 1], np.inf)  # any figure in a gap cuts alike
        cuts = map(_roundest, lows.tolist(), self.values[highest].tolist())
        return np.array([self.values[0], *cuts])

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


def _windows(scale: Floats, chosen: Integers) -> tuple[Integers, Integers]:
    """Return the first and last index to which each inner one of some indices may be moved."""
    centres = scale[chosen[1:-1]]
    shifts = _MAX_SHIFT * np.diff(scale[chosen])
    lowest = scale.searchsorted(centres - shifts[:-1])
    return lowest, scale.searchsorted(centres + shifts[1:], "right") - 1


def _roundest(low: float, high: float) -> float:
    """Return a number from ``low`` to ``high`` that ends in as many zeros as any.

    >>> _roundest(0.0291, 0.0347), _roundest(4160.0, 5400.0), _roundest(-3.0, 0.4)
    (0.03, 5000.0, 0.0)
    >>> _roundest(math.nextafter(2, 3), 3.0)
    3.0
    """
    too_few = -2 - math.floor(math.log10(max(abs(low), abs(high)) or 1))
    # Rounding the middle finds one if there is any, unless it is a tie and goes down.
    figures = (round(x, decimals) for decimals in count(too_few) for x in ((low + high) / 2, high))
    return next(figure for figure in figures if low <= figure <= high) + 0.0
