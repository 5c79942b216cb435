"""Piecewise-linear encoding of numeric columns.

A column's feature j rises linearly from 0 at knot j to 1 at knot j + 1, and is constant outside
that interval. A weighted sum of the features can be any piecewise-linear function with these knots,
and no outlier can move a feature outside [0, 1]. Min-max scaling is the case of two knots.

To extrapolate, each feature goes on beyond the outer knots with its own least-squares slope over
the nearer half of the training values, or of their range if that is wider. Least squares is linear,
so any weighted sum of the features then goes on with its least-squares slope too, in which no
single interval counts for much.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.numeric_columns import NumericColumns
from widemargin.preprocessing.outliers import compress
from widemargin.preprocessing.ragged import entries_of_runs, run_of_entries, run_sums
from widemargin.preprocessing.sparse import Sparse, csr_from_dense, csr_from_rows
from widemargin.preprocessing.stacking import blocks
from widemargin.preprocessing.terms import Probes, get_numbers, spell_number

MAX_EXTRAPOLATION = 1e6
"""In training ranges. It keeps the features finite."""


class NumericTerms(NumericColumns):
    """`TabularTerms` with one feature for each interval between the knots of a column."""

    def fill(self, frame: pl.DataFrame, features: NDArray[np.floating[Any]]) -> None:
        self.fill_from(get_numbers(frame, self.names), features)

    def encode(self, values: Floats) -> NDArray[np.floating[Any]]:
        """Return the features, given a row of values for each term, with NaN for missing."""
        features = np.empty((values.shape[1], self.n_features), self.dtype)
        self.fill_from(values, features)
        return features

    def fill_from(self, values: Floats, features: NDArray[np.floating[Any]]) -> None:
        """Write what `encode` returns."""
        self._encode(np.arange(len(self)), values, features)
        for terms, subset, members, rows, excess in self._find_outside(values):
            widths = subset._widths[members]
            excess = excess.repeat(widths)
            sides = (excess > 0).astype(np.intp)
            slopes = subset.trends()[sides, entries_of_runs(subset.starts, members)]
            columns = entries_of_runs(self.starts, terms[members])
            features[rows.repeat(widths), columns] += slopes * excess

    def transform_sparse(self, frame: pl.DataFrame) -> Sparse:
        return csr_from_dense(self.encode(get_numbers(frame, self.names)))

    def linear_scores(self, frame: pl.DataFrame, weights: Floats) -> Floats:
        """Interpolate between the heights at the knots, in time that is logarithmic in them."""
        assert not self.is_raw
        values = get_numbers(frame, self.names)
        scores = np.empty((*values.shape, weights.shape[1]))
        lows, highs = self._intervals
        for term, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            own = np.array([term])
            amounts, indicators = self._impute(own, values[own].T)
            amounts = amounts[:, 0]
            end = start + self.n_knots[term] - 1
            scores[term] = indicators @ weights[end:stop]
            if end > start:
                ramps = lows[start + 1 : end].searchsorted(amounts, "right")
                low = lows[start:end][ramps]
                high = highs[start:end][ramps]
                # Rounded as the features are.
                rises = ((amounts.clip(low, high) - low) / (high - low)).astype(np.float32)
                steps = weights[start:end]
                heights = steps.cumsum(axis=0) - steps
                scores[term] += heights[ramps] + rises[:, None] * steps[ramps]
        for terms, subset, members, rows, excess in self._find_outside(values):
            own_weights = weights[entries_of_runs(self.starts, terms)]
            slopes = run_sums(subset.trends().T[:, :, None] * own_weights[:, None], subset.starts)
            sides = (excess > 0).astype(np.intp)
            scores[terms[members], rows] += slopes[members, sides] * excess[:, None]
        return scores

    def reference_features(self) -> NDArray[np.floating[Any]]:
        features = self._encode_each(np.arange(len(self)), self.medians)
        features[self._is_indicator] = 0  # a median between two values may equal a code
        return features

    def describe(self, term: int, features: Floats) -> str:
        knots = self.knots_of(term)
        for indicator in np.flatnonzero(features[len(knots) - 1 :]):
            values = [*map(spell_number, self.special.codes_of(term)), "missing"]
            return f"{self.names[term]} {values[indicator]}"
        low, high, slope = self.tails[:, term]
        compressed = compress(knots, low, high, slope)
        widths = np.diff(compressed)
        value = float(compressed[0] + features[: len(widths)] @ widths)
        if slope < 1 and not low <= value <= high:
            corners = np.union1d(knots, [low, high])
            value = float(np.interp(value, compress(corners, low, high, slope), corners))
            widths = widths / slope
        # Show only the digits that a float32 feature of the widest interval keeps.
        n_decimals = 6 - math.ceil(math.log10(widths.max(initial=0) or 1))
        return f"{self.names[term]} {round(value, n_decimals):.15g}"

    def grid(self, *, fine: bool = False) -> Probes:
        between = self.quantiles[:, 4::5] if fine else self.quantiles[:, :0]
        points, is_kept = sort_distinct(np.hstack([self._knot_matrix, between]))
        points = np.column_stack([points, self.special.codes, np.full(len(self), np.nan)])
        is_kept = np.column_stack([is_kept, ~np.isnan(self.special.codes), self.has_missing])
        return self.probes(is_kept.nonzero()[0], points[is_kept])

    def training_distribution(self) -> tuple[Probes, Floats]:
        n_quantiles = self.quantiles.shape[1]
        values = np.column_stack([self.quantiles, self.special.codes, np.full(len(self), np.nan)])
        each = (self._number_rates[:, None] / n_quantiles).repeat(n_quantiles, axis=1)
        weights = np.column_stack([each, self.special.rates, self.missing_rates])
        terms = np.arange(len(self)).repeat(values.shape[1])
        return self.probes(terms, values.ravel()), weights.ravel()

    def probes(self, terms: Integers, values: Floats) -> Probes:
        """Return the probes of values within the training range, codes, or NaN for missing."""
        features = csr_from_rows(
            self._encode_each(terms, values),
            entries_of_runs(self.starts, terms),
            self._widths[terms],
            self.n_features,
        )
        return Probes(terms, pl.Series(values, nan_to_null=True), features)

    @cached_property
    def _intervals(self) -> Floats:
        """Where each feature starts to rise, and in a second row where it stops."""
        knots = self._compress(self.knots, run_of_entries(self.n_knots))
        intervals = np.array([[0.0], [1.0]]).repeat(self.n_features, axis=1)
        intervals[:, ~self._is_indicator] = knots[self._lower_knots], knots[self._lower_knots + 1]
        return intervals

    @cached_property
    def _has_tails(self) -> bool:
        return bool((self.tails[2] < 1).any())

    def _compress(self, values: Floats, terms: Integers) -> Floats:
        with np.errstate(over="ignore"):
            return compress(values, *self.tails[:, terms]) if self._has_tails else values

    def _impute(self, terms: Integers, values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the amounts that the ramps read, and the indicator features, of some terms.

        Both have a row for each row of ``values``, which has a column for each term.
        """
        is_missing = np.isnan(values)
        has_indicator = self.has_missing[terms] & (not self.is_raw)
        is_imputed = is_missing & (not self.is_raw)
        if self._has_codes:
            codes = self.special.codes[terms]
            is_code = values[:, :, None] == codes
            is_imputed |= is_code.any(axis=2)
            exists = np.column_stack([~np.isnan(codes), has_indicator])
            indicators = np.dstack([is_code, is_missing])[:, exists]
        else:
            indicators = is_missing[:, has_indicator]
        return self._compress(np.where(is_imputed, self.medians[terms], values), terms), indicators

    def _encode(self, terms: Integers, values: Floats, out: NDArray[np.floating[Any]]) -> None:
        """Write the features of some terms side by side, given a row of values for each."""
        if self.is_raw and not self._has_codes:
            out[:] = values.T
            return
        features = entries_of_runs(self.starts, terms)
        is_indicator = self._is_indicator[features]
        sources = run_of_entries(self._widths[terms])
        sources[is_indicator] = len(terms) + np.arange(is_indicator.sum())
        if self.is_raw:
            out[:] = np.hstack(self._impute(terms, values.T)).take(sources, axis=1)
            return
        lows, highs = self._intervals[:, features]
        widths = highs - lows
        for rows in blocks(len(out), len(features)):
            # In float64, so that a large offset, as in a timestamp, loses no precision. An
            # indicator passes through as the ramp from 0 to 1.
            amounts, indicators = self._impute(terms, values[:, rows].T)
            ramps = np.column_stack([amounts, indicators]).take(sources, axis=1)
            np.minimum(ramps, highs, out=ramps)
            np.maximum(ramps, lows, out=ramps)
            ramps -= lows
            np.divide(ramps, widths, out=out[rows])

    def _encode_each(self, terms: Integers, values: Floats) -> NDArray[Any]:
        """Return the features of one value for each of some terms, side by side."""
        features = np.empty(self._widths[terms].sum(), self.dtype)
        self._encode(terms, values[:, None], features[None])
        return features

    def _find_outside(
        self, values: Floats
    ) -> Iterator[tuple[Integers, Self, Integers, Integers, Floats]]:
        """Yield the values to extrapolate to, a few terms at a time.

        Each item has the numbers of some terms and those terms; and for each value its term among
        them, its row, and its signed distance from the training range, in such ranges.
        """
        if not self.extrapolates or self.is_raw:
            return
        minima, maxima = self._ranges
        is_outside = (values < minima[:, None]) | (values > maxima[:, None])
        if self._has_codes:
            is_outside &= self.special.find(values) < 0
        affected = np.flatnonzero(is_outside.any(axis=1) & (self.n_knots > 1))
        for block in blocks(len(affected), values.shape[1] + self.quantiles.shape[1]):
            members, rows = is_outside[affected[block]].nonzero()
            terms = affected[block][members]
            outside = values[terms, rows]
            with np.errstate(over="ignore"):
                excess = outside - outside.clip(minima[terms], maxima[terms])
                excess /= maxima[terms] - minima[terms]
            excess = excess.clip(-MAX_EXTRAPOLATION, MAX_EXTRAPOLATION)
            yield affected[block], self[affected[block]], members, rows, excess

    def trends(self) -> Floats:
        """Return each feature's rise per training range, in the lower and in the upper values."""
        minima, maxima = self._ranges
        centres = (minima + maxima) / 2
        points, is_distinct = sort_distinct(
            np.column_stack([self._knot_matrix, self.quantiles, centres])
        )
        ramps = np.empty((points.shape[1], self.n_features))
        self._encode(np.arange(len(self)), points, ramps)
        if self._has_codes:  # the mid-range may equal one
            is_distinct &= self.special.find(points) < 0
        positions = (points - minima[:, None]) / (maxima - minima)[:, None]
        lower, upper = np.sort([self.medians, centres], axis=0)[:, :, None]
        slopes = np.empty((2, self.n_features))
        for side, is_used in enumerate(is_distinct & [points <= upper, points >= lower]):
            centred = is_used * (positions - positions.mean(axis=1, where=is_used, keepdims=True))
            squares = (centred**2).sum(axis=1, keepdims=True)
            weights = centred / np.where(squares > 0, squares, 1)
            slopes[side] = (weights.T.repeat(self._widths, axis=1) * ramps).sum(axis=0)
        return slopes


def sort_distinct(rows: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each row sorted, and a mask of the first of each value in it. NaN is no value."""
    rows = np.sort(rows, axis=1)
    is_first = ~np.isnan(rows)
    is_first[:, 1:] = rows[:, 1:] > rows[:, :-1]
    return rows, is_first
