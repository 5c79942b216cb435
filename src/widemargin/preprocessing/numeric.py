"""Piecewise-linear encoding of a numeric column.

Feature j rises linearly from 0 at knot j to 1 at knot j + 1, and is constant outside that interval.
A weighted sum of the features can be any piecewise-linear function with these knots, and no outlier
can move a feature outside [0, 1]. Min-max scaling is the case of two knots.

To extrapolate, each feature goes on beyond the outer knots with its own least-squares slope over
the nearer half of the training values, or of their range if that is wider. Least squares is linear,
so any weighted sum of the features then goes on with its least-squares slope too, in which no
single interval counts for much.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.preprocessing.column_stats import NumericStats
from widemargin.preprocessing.outliers import Tails, compress, fit_tails
from widemargin.preprocessing.terms import get_column, shown_name
from widemargin.preprocessing.unseen import Unseen, count_rows

NumberEncoding: TypeAlias = Literal["ramps", "scaled", "raw"]
"""How to encode numbers: piecewise-linear, scaled to [0, 1], or unchanged."""

# Up to this magnitude, the difference of any two values is finite.
_MAX_MAGNITUDE = 1e307
_N_INTERVALS = 8
_N_QUANTILES = 50
# In training ranges. It keeps the features finite.
_MAX_EXTRAPOLATION = 1e6
_MAX_TAIL_RATIO = 5


@dataclass(frozen=True)
class NumericTerm:
    """A `TabularTerm` with one feature for each interval between the knots of a column.

    A missing value is imputed with the median. If training had any, a missing-value indicator
    follows as the last feature.
    """

    name: str
    knots: Floats
    median: float
    missing_rate: float
    """The fraction of training rows without a value."""
    quantiles: Floats
    """Evenly spaced quantiles of the training values."""
    is_raw: bool = False
    """If true, the only feature is the value itself in float64, with NaN where it is missing."""
    tails: Tails | None = None
    """If given, values and knots are compressed before the features are computed."""
    extrapolates: bool = False
    """Whether the features follow their trend beyond the outer knots, rather than stay flat."""

    def __post_init__(self) -> None:
        if self.knots.ndim != 1 or not self.knots.size or not self.n_features:
            raise ValueError(f"column {self.name!r} needs two knots, or one and missing values")
        if not (np.all(np.abs(self.knots) <= _MAX_MAGNITUDE) and np.all(np.diff(self.knots) > 0)):
            raise ValueError(f"the knots of column {self.name!r} must be finite and increasing")
        if not self.knots[0] <= self.median <= self.knots[-1]:
            raise ValueError(f"the median of column {self.name!r} lies outside its knots")
        if not (0 <= self.missing_rate < 1 and self.quantiles.ndim == 1 and self.quantiles.size):
            raise ValueError(f"column {self.name!r} needs quantiles and a missing rate below 1")
        if self.tails and not (
            self.knots[0] <= self.tails.low < self.tails.high <= self.knots[-1]
            and 0 < self.tails.slope <= 1
            and len(self.knots) == 2
        ):
            raise ValueError(f"the tails of column {self.name!r} must lie between two knots")

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def has_missing(self) -> bool:
        """Whether training had missing values."""
        return self.missing_rate > 0

    @property
    def n_features(self) -> int:
        return 1 if self.is_raw else len(self.knots) - 1 + self.has_missing

    @property
    def max_nonzeros(self) -> int:
        return self.n_features

    @property
    def dtype(self) -> type[np.floating[Any]]:
        return np.float64 if self.is_raw else np.float32

    def transform(self, frame: pl.DataFrame, *, allow_sparse: bool = False) -> Matrix:
        values = get_column(frame, self.name, pl.Float64)
        if self.is_raw:
            return values.to_numpy()[:, None]
        imputed = values.fill_null(self.median).to_numpy()
        features = np.empty((self.n_features, len(values)), np.float32)
        self._fill_ramps(imputed, features)
        if self.extrapolates and len(self.knots) > 1:
            self._add_trends(imputed, features)
        if self.has_missing:
            features[-1] = values.is_null().to_numpy()
        return features.T

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        name = shown_name(self.name, renamed)
        if self.is_raw:
            return [name]
        if len(self.knots) == 2:
            names = [name]
        else:
            knots = [repr(knot).removesuffix(".0") for knot in self.knots.tolist()]
            names = [f"{name} from {low} to {high}" for low, high in pairwise(knots)]
        return [*names, f"{name} is missing"] if self.has_missing else names

    def reference_values(self) -> dict[str, float | str]:
        return {self.name: self.median}

    def count_unseen(self, frame: pl.DataFrame) -> Counter[Unseen]:
        column = get_column(frame, self.name, pl.Float64)
        values = column.to_numpy()
        lowest, highest, smallest = self._far_limits
        is_far = (values < lowest) | (values > highest) | ((values > 0) & (values < smallest))
        counts = count_rows(self.name, "number", column, is_far)
        if column.has_nulls() and not self.has_missing:
            counts += count_rows(self.name, "missing", column, np.isnan(values))
        return counts

    def describe_row(self, features: Floats) -> str:
        if self.has_missing and features[-1]:
            return f"{self.name} missing"
        knots = self._compress(self.knots)
        widths = np.diff(knots)
        value = float(knots[0] + features[: len(widths)] @ widths)
        if self.tails and not self.tails.low <= value <= self.tails.high:
            corners = np.union1d(self.knots, self.tails[:2])
            value = float(np.interp(value, self._compress(corners), corners))
            widths = widths / self.tails.slope
        # Show only the digits that a float32 feature of the widest interval keeps.
        n_decimals = 6 - math.ceil(math.log10(widths.max(initial=0) or 1))
        return f"{self.name} {round(value, n_decimals):.15g}"

    def grid(self, *, fine: bool = False) -> pl.DataFrame:
        numbers = np.union1d(self.knots, self.quantiles[4::5]) if fine else self.knots
        values = [*numbers, None] if self.has_missing else list(numbers)
        return pl.Series(self.name, values, pl.Float64).to_frame()

    def training_distribution(self) -> tuple[pl.DataFrame, Floats]:
        values = pl.Series(self.name, [*self.quantiles, None], pl.Float64)
        n_quantiles = len(self.quantiles)
        weights = np.full(n_quantiles, (1 - self.missing_rate) / n_quantiles)
        return values.to_frame(), np.append(weights, self.missing_rate)

    def _compress(self, values: Floats) -> Floats:
        return compress(values, *self.tails) if self.tails else values

    def _fill_ramps(self, values: Floats, features: NDArray[np.floating[Any]]) -> None:
        """Write the ramp of each interval into a row of ``features``."""
        values = self._compress(values)
        # The arithmetic is in float64, so a large offset, as in a timestamp, loses no precision.
        for feature, (low, high) in zip(
            features, pairwise(self._compress(self.knots)), strict=False
        ):
            above_low = values.clip(low, high)
            above_low -= low
            np.divide(above_low, high - low, out=feature)

    def _add_trends(self, values: Floats, features: NDArray[np.float32]) -> None:
        low, high = self.knots[[0, -1]]
        rows = np.flatnonzero((values < low) | (values > high))
        if len(rows):
            with np.errstate(over="ignore"):
                excess = (values[rows] - values[rows].clip(low, high)) / (high - low)
            excess = excess.clip(-_MAX_EXTRAPOLATION, _MAX_EXTRAPOLATION)
            slopes = self._trends[:, (excess > 0).astype(np.intp)]
            features[: len(slopes), rows] += slopes * excess

    @cached_property
    def _trends(self) -> Floats:
        """Each ramp's rise per training range, fitted to the lower and to the upper values."""
        centre = self.knots[[0, -1]].mean()
        points = np.union1d(self.knots, [*self.quantiles, centre])
        lower, upper = sorted([self.median, centre])
        slopes = []
        for half in (points[points <= upper], points[points >= lower]):
            ramps = np.empty((len(self.knots) - 1, len(half)))
            self._fill_ramps(half, ramps)
            positions = (half - half[0]) / np.ptp(self.knots)
            slopes.append(np.linalg.lstsq((positions - positions.mean())[:, None], ramps.T)[0][0])
        return np.column_stack(slopes)

    @cached_property
    def _far_limits(self) -> tuple[float, float, float]:
        """New values are far out if below the first, above the second, or in (0, the third)."""
        low = float(self.knots[0])
        high = float(self.knots[-1])
        inner_low, inner_high = np.quantile(self.quantiles, [0.05, 0.95]).tolist()

        def margin(end: float, inner: float) -> float:
            """The training range, or a multiple of it where the tail is long."""
            ratio = (
                (end - self.median) / (inner - self.median) if inner != self.median else math.inf
            )
            return (high - low) * min(max(ratio, 1), _MAX_TAIL_RATIO)

        lowest = low - margin(low, inner_low)
        if low >= 0:  # a negative value is suspect, unless the values thin out towards 0
            lowest = max(lowest, min(0, low - 2 * (inner_low - low)) if low else 0)
        # On a logarithmic scale, 1.5 times as far below the minimum as that is below the median.
        smallest = low * (low / self.median) ** 1.5 if low > 0 else 0
        return lowest, high + margin(high, inner_high), min(smallest, low / 10)


def fit_numeric(
    sample: pl.Series, stats: NumericStats, encoding: NumberEncoding, *, extrapolate: bool = False
) -> NumericTerm:
    """Return the term for a column that is neither empty nor constant.

    The outer knots and the missing rate come from ``stats``, which cover all rows. The inner
    knots, the median and the quantiles come from ``sample``. Only ramps can ``extrapolate``.

    >>> ages = pl.Series("age", [20.0, 30.0, 50.0, None])
    >>> term = fit_numeric(ages, NumericStats.of(ages), "ramps")
    >>> term.feature_names()
    ['age from 20 to 30', 'age from 30 to 50', 'age is missing']
    >>> term.transform(pl.DataFrame({"age": [40.0, 99.0, None]})).tolist()
    [[1.0, 0.5, 0.0], [1.0, 1.0, 0.0], [1.0, 0.0, 1.0]]
    """
    if max(-stats.minimum, stats.maximum) > _MAX_MAGNITUDE:
        raise InputError(
            f"Column {sample.name!r} holds a number beyond ±{_MAX_MAGNITUDE}: rescale it."
        )
    values = _sorted_with_extremes(sample, stats)
    if not stats.has_range:
        values = values[:1]
    n_values = len(values)
    if encoding == "ramps":
        # Quantiles of the rows alone would give a column that is mostly one value too few knots.
        distinct = values[np.append(True, values[1:] > values[:-1])]
        knots = np.union1d(_octiles(values), _octiles(distinct))
    else:
        knots = np.unique(values[[0, -1]])
    median = float(values[(n_values - 1) // 2 : n_values // 2 + 1].mean())
    quantiles = values[(2 * np.arange(_N_QUANTILES) + 1) * n_values // (2 * _N_QUANTILES)]
    return NumericTerm(
        sample.name,
        knots,
        median,
        stats.missing_rate,
        quantiles,
        is_raw=encoding == "raw",
        tails=fit_tails(values) if encoding == "scaled" else None,
        extrapolates=extrapolate and encoding == "ramps",
    )


def _sorted_with_extremes(sample: pl.Series, stats: NumericStats) -> Floats:
    """Return the sample's values, sorted, with the overall minimum and maximum if it lacks them."""
    values = np.sort(sample.drop_nulls().to_numpy())
    if not len(values) or stats.minimum < values[0]:
        values = np.append(stats.minimum, values)
    if stats.maximum > values[-1]:
        values = np.append(values, stats.maximum)
    return values


def _octiles(sorted_values: Floats) -> Floats:
    """Return the octiles without interpolation: a knot between two values would add no shape."""
    positions = np.linspace(0, len(sorted_values) - 1, _N_INTERVALS + 1)
    return sorted_values[positions.round().astype(np.intp)]
