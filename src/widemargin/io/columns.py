"""Convert one column of raw cells to numbers, strings or labels."""

import math

import polars as pl

from widemargin.core.exceptions import LineError
from widemargin.core.options import option
from widemargin.io.numerals import (
    DUMP_NULL,
    MISSING_STRINGS,
    ParsedNumbers,
    format_numbers,
    normalize_numerals,
)
from widemargin.io.schema import Column, DecimalMark, Percent
from widemargin.io.table import Cells
from widemargin.io.units import has_unit

BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
PERCENT_SIGNS = "%％"
MAX_FRACTION = 2  # above this, a number without a per cent sign has probably lost it

NO_WORD = "a number"
"""Among the words of a numeric column, the level of a cell that holds none."""


class WordError(LineError):
    """A column of numbers holds a word. If a sample typed the column, more rows may retype it."""


def parse_as(column: pl.Series, trained: Column) -> ParsedNumbers:
    """Parse strings as the numbers of a training column. If it held 0 and 1, Booleans will do."""
    if (
        trained.magnitudes == (1, 1)
        and column.cast(pl.Float64, strict=False).count() < column.count()
    ):
        column = column.replace(BOOLEANS).replace({"false": "0", "true": "1"})
    return ParsedNumbers(column, trained.unit, trained.words)


def as_numbers(column: pl.Series, decimal: DecimalMark) -> pl.Series | None:
    """Return a column as Float64 if every value is a number, and otherwise None."""
    if column.dtype != pl.String:
        return column.cast(pl.Float64) if column.dtype.is_numeric() else None
    parsed = ParsedNumbers(column)
    numbers = parsed.best_values(decimal)
    return numbers if 0 < numbers.is_finite().sum() == parsed.strings.count() else None


def to_numbers(column: pl.Series | ParsedNumbers, decimal: DecimalMark, cells: Cells) -> pl.Series:
    """Return finite numbers and nulls, or raise for the first cell that is neither."""
    if isinstance(column, ParsedNumbers):
        raw = column.strings
        numbers = column.best_values(decimal)
    else:
        raw = column
        numbers = column.cast(pl.Float64)
    if numbers.count() == raw.count() and math.isfinite(numbers.sum()):
        return numbers
    is_invalid = (raw.is_not_null() & numbers.is_null()) | numbers.is_infinite()
    if is_invalid.any():
        row = is_invalid.arg_true()[0]
        unit = column.unit if isinstance(column, ParsedNumbers) else ""
        cause = describe_bad_number(raw[row], raw.name, unit)
        raise cells.error(row, f"the column {raw.name!r} {cause}", WordError)
    return numbers.fill_nan(None)


def describe_bad_number(cell: object, name: str, unit: str) -> str:
    """Return what follows a column's name in the message for a cell that is no number."""
    return (
        f"holds numbers, but {str(cell)[:40]!r} is not a finite number{unit and f' in {unit}'}. "
        "Correct it, or leave it empty if it is unknown. "
        f"If the column is not one of numbers, train with {option('types', {name: 'category'})}."
    )


def max_fraction(trained: Column) -> float:
    """Return the largest number that may be a fraction, where training had per cent signs."""
    largest = to_fraction(trained.magnitudes[1]) if trained.magnitudes else MAX_FRACTION
    return min(max(1, largest), MAX_FRACTION)


def describe_lost_sign(number: float) -> str:
    """Return what follows a column's name in the message for a percentage without its sign."""
    return (
        f"had per cent signs in training, so {number:g} would be {100 * number:g}%. Add the sign."
    )


def scale_percentages(
    column: pl.Series | ParsedNumbers, numbers: pl.Series, trained: Column, cells: Cells
) -> pl.Series:
    """Turn 12% into 0.12, as a spreadsheet does, unless the training column wrote that as 12."""
    if trained.percent == "signed":
        limit = max_fraction(trained)
        signs = has_percent_sign(column)
        unsigned = numbers if signs is None else numbers.set(signs, None)
        if (median_magnitude(unsigned) or 0) > limit:
            row = (unsigned.abs() > limit).arg_true()[0]
            cause = describe_lost_sign(numbers[row])
            raise cells.error(row, f"the column {numbers.name!r} {cause}")
    return _as_fractions(column, numbers, trained.percent)


def to_fraction(percentage: float) -> float:
    """Return one percentage as the fraction that `scale_percentages` makes of it."""
    return float(f"{percentage / 100:.15g}")


def _as_fractions(
    column: pl.Series | ParsedNumbers, numbers: pl.Series, percent: Percent
) -> pl.Series:
    signs = None if percent == "percentage" else has_percent_sign(column)
    if signs is None:
        return numbers
    return (numbers / 100).round_sig_figs(15).zip_with(signs, numbers)


def has_percent_sign(column: pl.Series | ParsedNumbers) -> pl.Series | None:
    """Return a mask of the cells that have a per cent sign, or None if none has."""
    if not isinstance(column, ParsedNumbers) or column.is_plain:
        return None
    signs = column.strings.str.contains(f"[{PERCENT_SIGNS}]").fill_null(False)
    return signs if signs.any() else None


def median_magnitude(numbers: pl.Series) -> float | None:
    """Return the median absolute value of the nonzero numbers, if there are any."""
    median = numbers.filter(numbers != 0).abs().median()
    return median if isinstance(median, float) else None


def to_strings(column: pl.Series, trained: Column) -> pl.Series:
    """Return strings and nulls, spelt as in training whatever dtype they arrive in."""
    if trained.is_boolean:
        column = format_numbers(column).replace({"0": "false", "1": "true"})
    if column.dtype.is_numeric():
        spellings = pl.Series(trained.spellings, dtype=pl.String)
        as_floats = format_numbers(spellings.cast(pl.Float64, strict=False))
        return format_numbers(column).replace(as_floats, spellings)
    return column.cast(pl.String).replace(dict.fromkeys(MISSING_STRINGS) | BOOLEANS)


def to_levels(parsed: ParsedNumbers | None, numbers: pl.Series) -> pl.Series:
    """Return the word that each cell of a numeric column holds, if any, as a category."""
    levels = numbers.is_not_null().replace_strict(
        {True: NO_WORD}, default=None, return_dtype=pl.String
    )
    return levels if parsed is None else parsed.levels.fill_null(levels)


def without_dump_nulls(target: pl.Series) -> pl.Series:
    """Make null the one marker of a missing value that is never a label."""
    return target.replace(DUMP_NULL, None) if target.dtype == pl.String else target


def describe_mixed_units(name: str, cell: str) -> str:
    """Return the message for a target of numbers, of which this cell has another unit."""
    return (
        f"the target {name!r} holds numbers, but the unit of {cell[:40]!r} is not that of every "
        "row. Write them all in one unit or currency. "
        f"If they are labels, give {option('task', 'classification')}."
    )


def to_labels(
    column: pl.Series, trained: Column, decimal: DecimalMark, cells: Cells | None = None
) -> pl.Series:
    """Return the labels as they are spelt.

    In a numeric target, ``NA`` is missing and ``1.200,5`` becomes ``1200.5``. If it has the type
    "number", and ``cells`` are given, a word is refused by its line.
    """
    if column.dtype != pl.String or trained.dtype == "string":
        return column
    parsed = parse_as(column, trained)
    if cells is not None and trained.type == "number":
        for row in parsed.is_word(decimal).arg_true().head(1):
            word = column[row][:40]
            if has_unit(word):
                raise cells.error(row, describe_mixed_units(column.name, word), WordError)
            raise cells.error(
                row,
                f"the target {column.name!r} holds numbers, but {word!r} is not one. "
                f"Correct it, or leave such rows out with {option('map_label', {word: None})}. "
                f"If the numbers are labels, give {option('task', 'classification')}.",
                WordError,
            )
    labels = column.set(parsed.strings.is_null() & parsed.levels.is_null(), None)
    if decimal == "." and parsed.is_plain:
        return labels
    numbers = parsed.best_values(decimal)
    if trained.type == "number":
        spelt = format_numbers(_as_fractions(parsed, numbers, trained.percent))
    else:  # labels keep their digits, as in +1 and 007
        spelt = normalize_numerals(labels, parsed.best_decimal(decimal))
    return spelt.zip_with(numbers.is_not_null(), labels)
