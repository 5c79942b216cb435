"""Fit numeric terms: the knots, the median, the quantiles and the tails of each column."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.column_stats import NumericStats
from widemargin.preprocessing.numeric import NumericTerms, sort_distinct
from widemargin.preprocessing.numeric_columns import MAX_MAGNITUDE
from widemargin.preprocessing.outliers import fit_tails
from widemargin.preprocessing.ragged import run_starts, run_sums
from widemargin.preprocessing.special import SpecialCodes
from widemargin.preprocessing.stacking import blocks
from widemargin.preprocessing.terms import get_numbers

NumberEncoding: TypeAlias = Literal["ramps", "scaled", "raw"]
"""How to encode numbers: piecewise-linear, scaled to [0, 1], or unchanged."""

# A value that many rows share uses up a knot, so a column of repeated values gets more.
_N_INTERVALS = 8
_N_INTERVALS_IF_REPEATED = 12
# The shares of an outer interval's mass that lie beyond the further knots of a long tail.
_TAIL_SHARES = (1 / 4, 1 / 16)
_MIN_TAIL_MASS = 5
# A tail is long if it is this many times as wide as the inner intervals together.
_LONG_TAIL = 2
# As a share of the median interval.
_MIN_WIDTH = 0.04
MAX_KNOTS = _N_INTERVALS_IF_REPEATED + 1 + 2 * len(_TAIL_SHARES)
"""The most knots that `fit_numeric` gives a column."""
_N_QUANTILES = 50


def fit_numeric(
    sample: pl.DataFrame,
    names: Sequence[str],
    stats: NumericStats,
    encoding: NumberEncoding,
    *,
    extrapolate: bool = False,
    special: SpecialCodes | None = None,
) -> NumericTerms:
    """Return the terms for some columns, none of which is empty or constant.

    The outer knots and the missing rates come from ``stats``, which cover all rows. The inner
    knots, the medians and the quantiles come from ``sample``. Only ramps can ``extrapolate``.
    ``stats`` count the ``special`` codes as missing.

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
    special = special or SpecialCodes.of(names, {})
    sample = special.to_missing(sample, names)
    n_samples = stats.n_present + stats.n_missing
    n_missing = stats.n_missing - (special.rates.sum(axis=1) * n_samples).round()
    candidates = np.empty((len(names), MAX_KNOTS if encoding == "ramps" else 2))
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
            repeats = np.diff(np.flatnonzero(is_distinct[is_present]), append=counts.sum())
            candidates[block] = _place_knots(values[is_distinct], repeats, is_distinct.sum(axis=1))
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
        n_missing / n_samples,
        quantiles,
        tails,
        special,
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


def _place_knots(values: Floats, repeats: Integers, lengths: Integers) -> Floats:
    """Return a row of knots for each run of sorted, distinct values, in which some may recur.

    The knots divide the rows' mass evenly. Each is one of the values, since a knot between two
    would add no shape.
    """
    starts = run_starts(lengths)
    is_repeated = run_sums(repeats, starts) > 2 * lengths
    n_intervals = np.where(is_repeated, _N_INTERVALS_IF_REPEATED, _N_INTERVALS)
    masses = _cap_masses(repeats, lengths, n_intervals)
    before = run_starts(masses)
    # In half units of mass, from the middle of a run's first value to the middle of its last.
    origins = (2 * before[starts[:-1]] + masses[starts[:-1]])[:, None]
    spans = (2 * before[starts[1:]] - masses[starts[1:] - 1])[:, None] - origins
    last = n_intervals[:, None]

    def at(steps: Floats | Integers) -> Floats:
        positions = origins + (steps * spans / last).astype(np.int64)
        return np.asarray(values[before.searchsorted(positions // 2, "right") - 1])

    even = at(np.minimum(np.arange(_N_INTERVALS_IF_REPEATED + 1), last))
    knots = [_merge_close(even, lengths > n_intervals + 1)]
    inner = at(np.hstack([np.ones_like(last), last - 1]))
    ends = even[:, [0, -1]]
    long_tail = _LONG_TAIL * np.diff(inner)
    for share in _TAIL_SHARES:
        further = at(np.hstack([np.full(last.shape, share), last - share]))
        is_needed = (np.abs(ends - inner) > long_tail) & (
            share * spans >= 2 * _MIN_TAIL_MASS * last
        )
        is_apart = np.abs(further - inner) > _MIN_WIDTH * long_tail / (_LONG_TAIL * last)
        inner = np.where(is_needed & is_apart, further, inner)
        knots.append(np.where(is_needed & is_apart, further, ends))
    return np.hstack(knots)


def _cap_masses(repeats: Integers, lengths: Integers, n_intervals: Integers) -> Integers:
    """Return each value's number of rows, capped at the mass of one interval.

    A frequent value then takes one knot, and leaves the others to the remaining values. In a run
    with no more values than knots, all have the same mass.
    """
    starts = run_starts(lengths)
    has_enough = lengths > n_intervals + 1
    masses = np.where(has_enough.repeat(lengths), repeats, 1)
    is_capped = np.zeros(len(masses), np.bool_)
    while True:  # each round caps another value, and fewer than n_intervals can be
        n_left = np.maximum(n_intervals - run_sums(is_capped, starts), 1)
        caps = (-(-run_sums(masses * ~is_capped, starts) // n_left)).repeat(lengths)
        is_over = masses > caps
        if not (is_over & ~is_capped).any():
            return np.where(is_over, caps, masses)
        is_capped |= is_over


def _merge_close(knots: Floats, is_crowded: NDArray[np.bool_]) -> Floats:
    """In the crowded rows of sorted knots, drop those that nearly coincide with the one below.

    The last knot stays, and then the one below it goes. A dropped knot repeats the first.
    """
    widths = np.diff(knots)
    n_positive = (widths > 0).sum(axis=1, keepdims=True)
    middle = widths.shape[1] - 1 - n_positive // 2
    typical = np.take_along_axis(np.sort(widths), middle, axis=1)
    is_kept = widths > _MIN_WIDTH * typical * is_crowded[:, None]
    upper = np.where(is_kept, knots[:, 1:], knots[:, :1])
    upper[np.arange(len(upper)), upper.argmax(axis=1)] = knots[:, -1]
    return np.hstack([knots[:, :1], upper])
