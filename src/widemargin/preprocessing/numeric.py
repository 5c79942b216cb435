"""A column of numbers as ramps.

Ramp j rises from 0 at knot j to 1 at knot j + 1, and is flat on both sides. A weighted sum of ramps
is thus any piecewise-linear curve with these knots, and no outlier can move a feature past 0 or 1.
Scaling by the range is the case of two knots, the least value and the greatest.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.preprocessing.sparse import Dense

NumberRecipe: TypeAlias = Literal["ramps", "scaled", "raw"]

# Up to here the difference of any two values is finite.
_LARGEST = 1e307
_STEPS = 8
_QUANTILES = 50


@dataclass(frozen=True)
class NumberColumn:
    """The knots of a column. A missing value counts as the median, and raises the flag if any."""

    name: str
    knots: Floats
    median: float
    missing: float
    """The share of training rows without a value."""
    quantiles: Floats
    """Values that stand for equal shares of the other training rows."""
    is_raw: bool = False
    """If so, the one feature is the value itself in float64, and NaN where it is missing."""

    def __post_init__(self) -> None:
        if self.knots.ndim != 1 or not self.knots.size or not self.n_features:
            raise ValueError(f"column {self.name!r} needs two knots, or one and a flag")
        if not (np.all(np.abs(self.knots) <= _LARGEST) and np.all(np.diff(self.knots) > 0)):
            raise ValueError(f"the knots of column {self.name!r} must be finite and rising")
        if not self.knots[0] <= self.median <= self.knots[-1]:
            raise ValueError(f"the median of column {self.name!r} lies outside its knots")
        if not (0 <= self.missing < 1 and self.quantiles.ndim == 1 and self.quantiles.size):
            raise ValueError(f"column {self.name!r} needs a summary of its training values")

    @property
    def has_flag(self) -> bool:
        return self.missing > 0

    @property
    def n_features(self) -> int:
        return 1 if self.is_raw else len(self.knots) - 1 + self.has_flag

    def dense(self, values: pl.Series) -> Dense:
        """Make the ramps, then the flag. The arithmetic is float64, so an offset costs nothing."""
        if self.is_raw:
            return values.to_numpy()[:, None]
        filled = values.fill_null(self.median).to_numpy()
        features = np.empty((self.n_features, len(values)), np.float32)
        for ramp, (low, high) in zip(features, pairwise(self.knots), strict=False):
            rise = filled.clip(low, high)
            rise -= low
            np.divide(rise, high - low, out=ramp)
        if self.has_flag:
            features[-1] = values.is_null().to_numpy()
        return features.T

    def decode(self, features: Floats) -> float | None:
        """Return the value that gave one row's ramps, as nearly as float32 kept it."""
        if self.has_flag and features[-1]:
            return None
        rises = np.diff(self.knots)
        value = float(self.knots[0] + features[: len(rises)] @ rises)
        return round(value, 6 - math.ceil(math.log10(rises.max(initial=0) or 1)))

    def name_endings(self) -> list[str]:
        """What follows the column's name in each feature's. A lone ramp is the column itself."""
        if self.is_raw:
            return [""]
        ends = [repr(knot).removesuffix(".0") for knot in self.knots.tolist()]
        ramps = [""] if len(ends) == 2 else [f" from {a} to {b}" for a, b in pairwise(ends)]
        return [*ramps, " is missing"] if self.has_flag else ramps


def fit_number(values: pl.Series, recipe: NumberRecipe) -> NumberColumn:
    """Place the knots of a column that is neither empty nor constant.

    >>> column = fit_number(pl.Series("age", [20.0, 30.0, 50.0, None]), "ramps")
    >>> column.name_endings()
    [' from 20 to 30', ' from 30 to 50', ' is missing']
    >>> column.dense(pl.Series([40.0, 99.0, None])).tolist()
    [[1.0, 0.5, 0.0], [1.0, 1.0, 0.0], [1.0, 0.0, 1.0]]
    """
    ordered = np.sort(values.drop_nulls().to_numpy())
    if max(-ordered[0], ordered[-1]) > _LARGEST:
        raise InputError(f"Column {values.name!r} holds a number beyond ±{_LARGEST}: rescale it.")
    if recipe != "ramps":
        knots = np.unique(ordered[[0, -1]])
    else:
        # The eighths of the rows alone would collapse a column that is mostly one value.
        distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
        knots = np.union1d(_eighths(ordered), _eighths(distinct))
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    quantiles = ordered[(2 * np.arange(_QUANTILES) + 1) * len(ordered) // (2 * _QUANTILES)]
    missing = values.null_count() / len(values)
    return NumberColumn(
        values.name, knots, float(middle.mean()), missing, quantiles, recipe == "raw"
    )


def _eighths(ordered: Floats) -> Floats:
    """Pick values that occur: a knot between two of them would only repeat a feature."""
    return ordered[np.linspace(0, len(ordered) - 1, _STEPS + 1).round().astype(np.intp)]
