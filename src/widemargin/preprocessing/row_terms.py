"""The terms of a table encoder, for one row of cells at a time and without Polars.

A row is a list of floats, strings and None. ``positions`` gives each column's place in it.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from widemargin.core.types import Floats
from widemargin.preprocessing.bands import Axis, NumberAxis
from widemargin.preprocessing.categorical import CategoricalTerms, spelling_key
from widemargin.preprocessing.numeric import MAX_EXTRAPOLATION, NumericTerms
from widemargin.preprocessing.outliers import compress
from widemargin.preprocessing.shape_function import ShapeFunction
from widemargin.preprocessing.table import TableEncoder

Weight: TypeAlias = Any
"""A float if a model has one score, and otherwise an array with an entry for each score."""

_FLOAT32_SPLITTER = 2.0**29 + 1  # Veltkamp's splitting by this keeps a float32's 24 bits


def as_weights(matrix: Floats) -> list[Weight]:
    """Return each row of a matrix with a column for each score."""
    return matrix[:, 0].tolist() if matrix.shape[1] == 1 else list(matrix)


class Curve:
    """Evaluates one numeric term's `ShapeFunction` at a single value, in plain Python."""

    def __init__(self, term: NumericTerms, weights: Floats) -> None:
        shape = ShapeFunction.of(term, weights)
        self._low, self._high, self._slope = term.tails[:, 0].tolist()
        self._minimum, self._maximum = term.knots[[0, -1]].tolist()
        self._knots = shape.positions.tolist()
        self._steps = as_weights(weights[: len(term.knots) - 1])
        self._heights = as_weights(shape.heights)
        self._trends = None if shape.trends is None else as_weights(shape.trends)
        scores = as_weights(np.vstack([shape.missing, *shape.codes.values()]))
        self._constants = dict(zip([None, *shape.codes], scores, strict=True))

    def __call__(self, value: float | None) -> Weight:
        if value is None or value in self._constants:
            return self._constants[value]
        if self._low <= value <= self._high:
            return self._interpolate(value)
        inside = min(max(value, self._minimum), self._maximum)
        amount = inside
        if self._slope < 1:
            amount = float(compress(np.array(inside), self._low, self._high, self._slope))
        score = self._interpolate(amount)
        if self._trends is None:
            return score
        excess = (value - inside) / (self._maximum - self._minimum)
        excess = min(max(excess, -MAX_EXTRAPOLATION), MAX_EXTRAPOLATION)
        return score + self._trends[excess > 0] * excess

    def _interpolate(self, amount: float) -> Weight:
        knots = self._knots
        ramp = bisect_right(knots, amount, 1) - 1
        if ramp == len(self._steps):
            return self._heights[ramp]
        rise = (amount - knots[ramp]) / (knots[ramp + 1] - knots[ramp])
        split = rise * _FLOAT32_SPLITTER  # rounded as the features are
        return self._heights[ramp] + (split - (split - rise)) * self._steps[ramp]


class Indicators:
    """Finds the features of categories and of pairs that are 1 in a row."""

    def __init__(self, encoder: TableEncoder, positions: Mapping[str, int]) -> None:
        starts = encoder.starts[len(encoder.numbers) :].tolist()
        categories = encoder.categories
        self._categories = [
            (positions[name], _Levels(categories[term], range(starts[term], starts[term + 1])))
            for term, name in enumerate(categories.names)
        ]
        self._pairs = [
            (start, b.n_bands, positions[a.column], _bands(a), positions[b.column], _bands(b))
            for start, (a, b) in zip(starts[len(categories) :], encoder.pairs.axes, strict=False)
        ]

    def __call__(self, cells: Sequence[Any]) -> list[int]:
        features = [code for at, levels in self._categories if (code := levels[cells[at]]) >= 0]
        for start, width, first, rows, second, columns in self._pairs:
            row, column = rows[cells[first]], columns[cells[second]]
            if row >= 0 and column >= 0:
                features.append(start + row * width + column)
        return features


class _Levels(dict[str | float | None, int]):
    """Maps the values of a category to a code for each level, and those not seen to −1."""

    def __init__(self, term: CategoricalTerms, codes: Sequence[int]) -> None:
        self._matching = term.matching
        self._by_key: dict[str, int] = {}
        for level, code in zip(term.levels, codes, strict=True):
            self[level] = self._by_key.setdefault(spelling_key(level, term.matching), code)
            with suppress(ValueError):  # a numeric column of codes has floats
                self.setdefault(float(level), code)
        for at, number in term.without_units.items():
            self._by_key.setdefault(number, codes[at])
        self[None] = self._by_key.get("", -1)

    def __missing__(self, value: str | float) -> int:
        is_string = isinstance(value, str)
        return self._by_key.get(spelling_key(str(value), self._matching), -1) if is_string else -1


class _Intervals(dict[float | None, int]):
    """Maps the values of a `NumberAxis` to their bands."""

    def __init__(self, axis: NumberAxis) -> None:
        codes = axis.term.special.codes_of(0).tolist()
        bands = axis.bands_of(np.array([*codes, np.nan])).tolist()
        super().__init__(zip([*codes, None], bands, strict=True))
        self._cuts = axis.cuts.tolist()

    def __missing__(self, value: float) -> int:
        return bisect_right(self._cuts, value)


def _bands(axis: Axis) -> Mapping[Any, int]:
    if isinstance(axis, NumberAxis):
        return _Intervals(axis)
    return _Levels(axis.term, axis.groups.tolist())
