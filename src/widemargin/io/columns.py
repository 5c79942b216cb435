"""Convert one column of raw cells to numbers, strings or labels."""

import polars as pl

from widemargin.core.options import option
from widemargin.io.numerals import (
    MISSING_STRINGS,
    ParsedNumbers,
    format_numbers,
    normalize_numerals,
    parse_if_numeric,
)
from widemargin.io.schema import Column, DecimalMark, Percent
from widemargin.io.table import Cells

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_MAX_FRACTION = 2  # above this, a number without a per cent sign has probably lost it


def as_numbers(column: pl.Series, decimal: DecimalMark) -> pl.Series | None:
    """Return a column as Float64 if every value is a number, and otherwise None."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    parsed = parse_if_numeric(column)
    if parsed is None:
        return None
    numbers = parsed.best_values(decimal)
    return numbers if numbers.is_finite().sum() == parsed.strings.count() else None


def to_numbers(column: pl.Series | ParsedNumbers, decimal: DecimalMark, cells: Cells) -> pl.Series:
    """Return finite numbers and nulls, or raise for the first cell that is neither."""
    if isinstance(column, ParsedNumbers):
        raw = column.strings
        numbers = column.best_values(decimal)
    else:
        raw = column
        numbers = column.cast(pl.Float64)
    is_invalid = (raw.is_not_null() & numbers.is_null()) | numbers.is_infinite()
    if is_invalid.any():
        row = is_invalid.arg_true()[0]
        raise cells.error(
            row,
            f"the column {raw.name!r} holds numbers, but {str(raw[row])[:40]!r} is not a finite "
            "number. Correct it, or leave it empty if it is unknown. "
            f"If the column is not one of numbers, train with {option('types')}.",
        )
    return numbers.fill_nan(None)


def scale_percentages(
    column: pl.Series | ParsedNumbers, numbers: pl.Series, percent: Percent, cells: Cells
) -> pl.Series:
    """Turn 12% into 0.12, as a spreadsheet does, unless the training column wrote that as 12."""
    if percent == "percentage":
        return numbers
    signs = has_percent_sign(column)
    if percent == "signed":
        unsigned = numbers if signs is None else numbers.set(signs, None)
        if (median_magnitude(unsigned) or 0) > _MAX_FRACTION:
            row = (unsigned.abs() > _MAX_FRACTION).arg_true()[0]
            raise cells.error(
                row,
                f"the column {numbers.name!r} had per cent signs in training, so "
                f"{numbers[row]:g} would be {100 * numbers[row]:g}%. Add the sign.",
            )
    if signs is None:
        return numbers
    return (numbers / 100).round_sig_figs(15).zip_with(signs, numbers)


def has_percent_sign(column: pl.Series | ParsedNumbers) -> pl.Series | None:
    """Return a mask of the cells that have a per cent sign, or None if none has."""
    if not isinstance(column, ParsedNumbers) or column.is_plain:
        return None
    signs = column.strings.str.contains("%", literal=True).fill_null(False)
    return signs if signs.any() else None


def median_magnitude(numbers: pl.Series) -> float | None:
    """Return the median absolute value of the nonzero numbers, if there are any."""
    median = numbers.filter(numbers != 0).abs().median()
    return median if isinstance(median, float) else None


def to_strings(column: pl.Series, trained: Column) -> pl.Series:
    """Return strings and nulls, spelt as in training whatever dtype they arrive in."""
    if column.dtype.is_numeric():
        spellings = pl.Series(trained.spellings, dtype=pl.String)
        as_floats = format_numbers(spellings.cast(pl.Float64, strict=False))
        return format_numbers(column).replace(as_floats, spellings)
    return column.cast(pl.String).replace(dict.fromkeys(MISSING_STRINGS) | _BOOLEANS)


def to_labels(column: pl.Series, trained: Column, decimal: DecimalMark) -> pl.Series:
    """Return the labels as they are spelt.

    A numeric target is the exception: ``NA`` is missing there, and ``1.200,5`` becomes ``1200.5``.
    """
    if column.dtype != pl.String or trained.dtype == "string":
        return column
    labels = column.replace(MISSING_STRINGS, None)
    parsed = ParsedNumbers(labels)
    if decimal == "." and parsed.is_plain:
        return labels
    normalized = normalize_numerals(labels, parsed.best_decimal(decimal))
    return normalized.zip_with(normalized.cast(pl.Float64, strict=False).is_not_null(), labels)
