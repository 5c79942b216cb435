"""Fit numeric terms: the knots, the median, the quantiles and the tails of each column."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.column_stats import NumericStats
from widemargin.preprocessing.numeric import MAX_MAGNITUDE, NumericTerms, sort_distinct
from widemargin.preprocessing.outliers import fit_tails
from widemargin.preprocessing.ragged import run_starts
from widemargin.preprocessing.stacking import blocks
from widemargin.preprocessing.terms import get_numbers

NumberEncoding: TypeAlias = Literal["ramps", "scaled", "raw"]
"""How to encode numbers: piecewise-linear, scaled to [0, 1], or unchanged."""

_N_INTERVALS = 8
_N_QUANTILES = 50


def fit_numeric(
    sample: pl.DataFrame,
    names: Sequence[str],
    stats: NumericStats,
    encoding: NumberEncoding,
    *,
    extrapolate: bool = False,
) -> NumericTerms:
    """Return the terms for some columns, none of which is empty or constant.

    The outer knots and the missing rates come from ``stats``, which cover all rows. The inner
    knots, the medians and the quantiles come from ``sample``. Only ramps can ``extrapolate``.

    >>> ages = pl.DataFrame({"age": [20.0, 30.0, 50.0, None]})
    >>> terms = fit_numeric(ages, ["age"], NumericStats.of(ages, ["age"]), "ramps")
    >>> terms.feature_names()
    ['age from 20 to 30', 'age from 30 to 50', 'age is missing']
    >>> terms.transform_sparse(pl.DataFrame({"age": [40.0, 99.0, None]})).toarray().tolist()
    [[1.0, 0.5, 0.0], [1.0, 1.0, 0.0], [1.0, 0.0, 1.0]]
    """
    for column in np.flatnonzero(np.maximum(-stats.minima, stats.maxima) > MAX_MAGNITUDE).tolist():
        raise InputError(
            f"Column {names[column]!r} holds a number beyond ±{MAX_MAGNITUDE}: rescale it."
        )
    candidates = np.empty((len(names), 2 * (_N_INTERVALS + 1) if encoding == "ramps" else 2))
    medians = np.empty(len(names))
    quantiles = np.empty((len(names), _N_QUANTILES))
    tails = np.ones((3, len(names)))
    for block in blocks(len(names), sample.height):
        values, is_distinct = sort_distinct(
            _with_extremes(get_numbers(sample, names[block]), stats[block])
        )
        values[~stats[block].has_range, 1:] = np.nan
        is_present = ~np.isnan(values)
        is_distinct &= is_present
        counts = is_present.sum(axis=1)
        n_values = counts[:, None]
        middle = np.hstack([(n_values - 1) // 2, n_values // 2])
        ranks = (2 * np.arange(_N_QUANTILES) + 1) * n_values // (2 * _N_QUANTILES)
        ends = np.take_along_axis(values, (n_values - 1) * [0, 1], axis=1)
        medians[block] = np.take_along_axis(values, middle, axis=1).mean(axis=1)
        quantiles[block] = np.take_along_axis(values, ranks, axis=1)
        if encoding == "ramps":
            # Quantiles of the rows alone give a column that is mostly one value too few knots.
            of_distinct = _octiles(values[is_distinct], is_distinct.sum(axis=1))
            candidates[block] = np.hstack([_octiles(values[is_present], counts), of_distinct])
        else:
            candidates[block] = ends
        if encoding == "scaled":
            tails[:, block] = fit_tails(values[is_present], counts)
        else:
            tails[:2, block] = ends.T
    candidates, is_knot = sort_distinct(candidates)
    return NumericTerms(
        tuple(names),
        candidates[is_knot],
        is_knot.sum(axis=1),
        medians,
        stats.missing_rates,
        quantiles,
        tails,
        is_raw=encoding == "raw",
        extrapolates=extrapolate and encoding == "ramps",
    )


def _with_extremes(values: Floats, stats: NumericStats) -> Floats:
    """Append to each row of sampled values the overall minimum and maximum, or NaN if it has it."""
    minima = np.where((values == stats.minima[:, None]).any(axis=1), np.nan, stats.minima)
    has_maximum = (values == stats.maxima[:, None]).any(axis=1) | (stats.minima == stats.maxima)
    maxima = np.where(has_maximum, np.nan, stats.maxima)
    extended: Floats = np.column_stack([values, minima, maxima]) + 0.0  # turns −0 into 0
    return extended


def _octiles(sorted_values: Floats, lengths: Integers) -> Floats:
    """Return each run's octiles, not interpolated: a knot between two values would add no shape."""
    ranks = (lengths[:, None] - 1) / _N_INTERVALS * np.arange(_N_INTERVALS + 1)
    return sorted_values[run_starts(lengths)[:-1, None] + ranks.round().astype(np.int64)]
