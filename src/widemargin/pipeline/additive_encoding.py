"""From a table to the columns of an additive model, and from that model back to features.

The model is stored as a `TableEncoder` and a plain `LinearModel`, so nothing that predicts with it
or explains it needs to know how it was solved.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.additive.axes import Axis, Column
from widemargin.additive.growth import Stage
from widemargin.core.types import Floats, Integers
from widemargin.linear.model import LinearModel
from widemargin.model_selection.learner import Table
from widemargin.preprocessing.bands import CategoryAxis, NumberAxis
from widemargin.preprocessing.categorical import CategoricalTerms
from widemargin.preprocessing.numeric import NumericTerms
from widemargin.preprocessing.pairs import fit_pairs
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.terms import get_numbers

_MIN_POOLED_LEVELS = 20


def as_columns(encoder: TableEncoder, frame: pl.DataFrame) -> list[Column]:
    """Return the training rows of each of the encoder's numbers, and then of each category."""
    numbers = encoder.numbers
    values = get_numbers(frame, numbers.names)
    columns = []
    for term, codes in enumerate(numbers.special.find(values)):
        is_seen = _is_seen(numbers, term)
        codes[np.isnan(values[term])] = len(is_seen) - 1
        levels = np.where(codes >= 0, is_seen.cumsum()[codes] - 1, -1)
        columns.append(Column.of_numbers(values[term], levels, int(is_seen.sum())))
    categories = encoder.categories
    for term, levels in enumerate(categories.codes(frame) - categories.starts[:-1, None]):
        shared = coefficient_of_levels(categories, term)
        columns.append(Column.of_levels(shared[levels], int(shared.max()) + 1))
    return columns


def coefficient_of_levels(categories: CategoricalTerms, term: int) -> Integers:
    """Return the number of each level's coefficient. Many levels seen once share the first."""
    is_pooled = _is_pooled(categories, term)
    return np.where(is_pooled, 0, (~is_pooled).cumsum() - 1 + is_pooled.any())


def _is_pooled(categories: CategoricalTerms, term: int) -> NDArray[np.bool_]:
    is_single = categories.counts[categories.starts[term] : categories.starts[term + 1]] == 1
    return np.asarray(is_single & (is_single.sum() >= _MIN_POOLED_LEVELS))


def as_linear_model(
    table: Table, stage: Stage, centre: float, unit: float
) -> tuple[TableEncoder, LinearModel]:
    """Return the features and the model whose scores are centre + unit × those of ``stage``."""
    encoder = table.encoder
    numbers = encoder.numbers
    (_, constant), *functions = stage.functions()
    intercept = float(constant[0])
    by_column: dict[int, list[tuple[Axis, Floats]]] = {}
    pairs = []
    pair_coef = []
    for cells, values in functions:
        if len(cells.axes) == 1:
            by_column.setdefault(cells.columns[0], []).append((cells.axes[0], values))
            continue
        first, second = cells.axes
        rows, row_codes = _stored_axis(encoder, cells.columns[0], first)
        columns, column_codes = _stored_axis(encoder, cells.columns[1], second)
        pairs.append((rows, columns))
        pair_coef.append(values.reshape(first.size, -1)[np.ix_(row_codes, column_codes)].ravel())

    knots = []
    coef = []
    for term in range(len(numbers)):
        own_knots, curve, levels = _sum_of_curves(by_column.pop(term))
        rises = np.diff(curve)
        rises[stage.directions[term] * rises < 0] = 0  # by rounding alone
        # The ramps of a level are those of the median, so its indicator adds the difference.
        is_seen = _is_seen(numbers, term)
        indicators = np.zeros(len(is_seen))
        indicators[is_seen] = levels - np.interp(numbers.medians[term], own_knots, curve)
        knots.append(own_knots)
        coef += [rises, indicators if is_seen[-1] else indicators[:-1]]
        intercept += curve[0]
    for term, ((_, values),) in enumerate(by_column.values()):
        # A new level has no feature, and should score as those seen once do.
        offset = values[0] * _is_pooled(encoder.categories, term).any()
        coef.append(values[coefficient_of_levels(encoder.categories, term)] - offset)
        intercept += offset

    if knots:
        numbers = numbers.with_knots(np.concatenate(knots), np.array([len(k) for k in knots]))
    encoder = replace(encoder, numbers=numbers, pairs=fit_pairs(table.frame, pairs))
    weights = unit * np.concatenate([*coef, *pair_coef])
    return encoder, LinearModel(weights[None], np.array([centre + unit * intercept]))


def _is_seen(numbers: NumericTerms, term: int) -> NDArray[np.bool_]:
    """Return whether training had each of a column's special codes, and lastly missing values."""
    rates = numbers.special.rates[term, : numbers.special.n_codes[term]]
    return np.append(rates > 0, numbers.has_missing[term])


def _sum_of_curves(curves: list[tuple[Axis, Floats]]) -> tuple[Floats, Floats, Floats]:
    """Return the knots of some functions of one column, and their sum there and at its levels."""
    knots = np.unique(np.concatenate([axis.points for axis, _ in curves]))
    at_knots = [np.interp(knots, axis.points, values[axis.n_levels :]) for axis, values in curves]
    at_levels = [values[: axis.n_levels] for axis, values in curves]
    return knots, np.sum(at_knots, axis=0), np.sum(at_levels, axis=0)


def _stored_axis(
    encoder: TableEncoder, column: int, axis: Axis
) -> tuple[NumberAxis | CategoryAxis, Integers]:
    """Return an axis as it is stored, and the code on ``axis`` of each of its bands."""
    if column >= len(encoder.numbers):
        term = column - len(encoder.numbers)
        groups = axis.groups[coefficient_of_levels(encoder.categories, term)]
        return CategoryAxis(encoder.categories[term], groups), np.arange(axis.size)
    stored = NumberAxis(encoder.numbers[column], axis.points[1:])
    intervals = np.arange(axis.n_levels, axis.size)
    return stored, np.pad(intervals, (0, stored.n_bands - len(intervals)))
