"""What a fit records of numeric columns, and the positions of their features."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.ragged import entries_of_runs, run_starts
from widemargin.preprocessing.special import SpecialCodes
from widemargin.preprocessing.terms import get_numbers, shown_name, spell_number
from widemargin.preprocessing.unseen import Unseen, count_rows, far_limits

MAX_MAGNITUDE = 1e307
"""Up to this magnitude, the difference of any two values is finite."""


@dataclass(frozen=True, eq=False)
class NumericColumns:
    """The knots and training statistics of some numeric columns.

    A column's features are its ramps, then an indicator for each special code, and lastly one for
    a missing value if training had any. For the ramps, both of those count as the median.
    """

    names: tuple[str, ...]
    knots: Floats
    """Those of each column in turn."""
    n_knots: Integers
    medians: Floats
    missing_rates: Floats
    """The fraction of training rows without a value."""
    quantiles: Floats
    """A row for each column, of evenly spaced quantiles of its training values."""
    tails: Floats
    """As in `outliers`. Values and knots are compressed before the features are computed."""
    special: SpecialCodes
    is_raw: bool = False
    """If true, the value itself in float64 replaces the ramps, with NaN where it is missing."""
    extrapolates: bool = False
    """Whether the features follow their trend beyond the outer knots, rather than stay flat."""

    def __post_init__(self) -> None:
        shape = (len(self),)
        if not (
            self.n_knots.shape == self.medians.shape == self.missing_rates.shape == shape
            and self.quantiles.shape[:-1] == shape
            and self.quantiles.shape[1] > 0
            and self.tails.shape == (3, *shape)
            and self.special.codes.shape[:1] == shape
        ):
            raise ValueError("each numeric column needs a median, a missing rate and quantiles")
        if self.knots.shape != (sum(self.n_knots.tolist()),):
            raise ValueError("the knots are not those of the numeric columns")
        self._require(
            (self.n_knots > 0) & (self._widths > 0), "two knots, or one and missing values"
        )
        is_valid = np.abs(self.knots) <= MAX_MAGNITUDE
        is_valid[self._lower_knots] &= (
            self.knots[self._lower_knots] < self.knots[self._lower_knots + 1]
        )
        self._require(
            np.logical_and.reduceat(is_valid, self._knot_starts[:-1]), "finite, increasing knots"
        )
        minima, maxima = self._ranges
        self._require((minima <= self.medians) & (self.medians <= maxima), "a median in its range")
        self._require(
            (self.missing_rates >= 0) & (self._number_rates > 0), "a missing rate below 1"
        )
        low, high, slopes = self.tails
        is_compressed = (slopes > 0) & (slopes < 1) & (low < high) & (self.n_knots == 2)
        self._require(
            (minima <= low) & (low <= high) & (high <= maxima) & (is_compressed | (slopes == 1)),
            "tails that lie between two knots",
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, terms: int | slice | Integers) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[terms])
        return replace(
            self,
            names=tuple(self.names[term] for term in chosen),
            knots=self.knots[entries_of_runs(self._knot_starts, chosen)],
            n_knots=self.n_knots[chosen],
            medians=self.medians[chosen],
            missing_rates=self.missing_rates[chosen],
            quantiles=self.quantiles[chosen],
            tails=self.tails[:, chosen],
            special=self.special[chosen],
        )

    def with_knots(self, knots: Floats, n_knots: Integers) -> Self:
        """Return the same columns as ramps between other knots: those of each column in turn.

        A column's outer knots become its training range, beyond which values may be far out.
        """
        ends = run_starts(n_knots)
        minima = knots[ends[:-1]]
        maxima = knots[ends[1:] - 1]
        return replace(
            self,
            knots=knots,
            n_knots=n_knots,
            medians=self.medians.clip(minima, maxima),
            tails=np.array([minima, maxima, np.ones(len(self))]),
            is_raw=False,
        )

    def knots_of(self, term: int) -> Floats:
        return self.knots[self._knot_starts[term] : self._knot_starts[term + 1]]

    @property
    def has_missing(self) -> NDArray[np.bool_]:
        """Whether training had missing values in each column."""
        return self.missing_rates > 0

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names

    @cached_property
    def starts(self) -> Integers:
        return run_starts(self._widths)

    @property
    def n_features(self) -> int:
        return int(self.starts[-1])

    @property
    def max_nonzeros(self) -> int:
        return self.n_features

    @property
    def dtype(self) -> type[np.floating[Any]]:
        return np.float64 if self.is_raw and self.names else np.float32

    def values(self, frame: pl.DataFrame) -> list[pl.Series]:
        return [frame.get_column(name) for name in self.names]

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        names = []
        for term, column in enumerate(self.names):
            name = shown_name(column, renamed)
            knots = map(spell_number, self.knots_of(term).tolist())
            ramps = [f"{name} from {low} to {high}" for low, high in pairwise(knots)]
            names += [name] if self.is_raw or len(ramps) == 1 else ramps
            names += (f"{name} = {spell_number(code)}" for code in self.special.codes_of(term))
            if self.missing_rates[term] and not self.is_raw:
                names.append(f"{name} is missing")
        return names

    def count_unseen(self, frame: pl.DataFrame) -> Counter[Unseen]:
        values = get_numbers(frame, self.names)
        lowest, highest, smallest = self._far_limits[:, :, None]
        is_far = (values < lowest) | (values > highest) | ((values > 0) & (values < smallest))
        if self._has_codes:
            is_far &= self.special.find(values) < 0
        is_missing = np.isnan(values) & ~self.has_missing[:, None]
        counts = Counter[Unseen]()
        for term in np.flatnonzero((is_far | is_missing).any(axis=1)):
            name = self.names[term]
            counts.update(count_rows(name, "number", frame[name], is_far[term]))
            counts.update(count_rows(name, "missing", frame[name], is_missing[term]))
        return counts

    def _require(self, is_valid: NDArray[np.bool_], needed: str) -> None:
        if not is_valid.all():
            raise ValueError(f"column {self.names[is_valid.argmin()]!r} needs {needed}")

    @cached_property
    def _widths(self) -> Integers:
        """The number of features of each column."""
        return self._n_ramps + self.special.n_codes + (self.has_missing & (not self.is_raw))

    @property
    def _n_ramps(self) -> Integers:
        """The number of each column's features that are not indicators."""
        return np.ones_like(self.n_knots) if self.is_raw else self.n_knots - 1

    @property
    def _number_rates(self) -> Floats:
        """The fraction of training rows whose value is neither missing nor a code."""
        return np.asarray(1 - self.missing_rates - self.special.rates.sum(axis=1))

    @cached_property
    def _has_codes(self) -> bool:
        return bool(self.special.n_codes.any())

    @cached_property
    def _knot_starts(self) -> Integers:
        return run_starts(self.n_knots)

    @cached_property
    def _lower_knots(self) -> Integers:
        """The position of the knot at which each ramp starts."""
        return np.delete(np.arange(len(self.knots)), self._knot_starts[1:] - 1)

    @cached_property
    def _ranges(self) -> tuple[Floats, Floats]:
        return self.knots[self._knot_starts[:-1]], self.knots[self._knot_starts[1:] - 1]

    @property
    def _knot_matrix(self) -> Floats:
        """A row of knots for each column, filled up with its last."""
        ranks = np.minimum(np.arange(self.n_knots.max()), self.n_knots[:, None] - 1)
        return self.knots[self._knot_starts[:-1, None] + ranks]

    @cached_property
    def _is_indicator(self) -> NDArray[np.bool_]:
        """Whether each feature indicates a special code or a missing value."""
        ends = (self.starts[:-1] + self._n_ramps).repeat(self._widths)
        return np.arange(self.n_features) >= ends

    @cached_property
    def _far_limits(self) -> Floats:
        return far_limits(*self._ranges, self.medians, self.quantiles)
