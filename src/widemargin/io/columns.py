"""Turn a table's cells into what a model takes: numbers, strings and labels."""

import logging
from typing import Any

import polars as pl

from widemargin.core.exceptions import LineError
from widemargin.io.numerals import MISSING, Reading, format_numbers, respell
from widemargin.io.schema import Column, DecimalMark, Percent
from widemargin.io.table import Cells

_log = logging.getLogger(__name__)

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_BEGINS_AS_NUMBER = r"^\W{0,3}\d"
_MOST_SPELLINGS = 10_000


def mostly_numbers(column: pl.Series) -> Reading | None:
    """Read a column of strings as numbers, unless a quick look shows that most are not."""
    if column.dtype != pl.String or not column.count():
        return None
    reading = Reading(column)
    if reading.is_plain:
        return reading if reading.cells.count() else None
    return (
        reading
        if 2 * reading.cells.str.contains(_BEGINS_AS_NUMBER).sum() > reading.cells.count()
        else None
    )


def as_numbers(column: pl.Series, decimal: DecimalMark) -> pl.Series | None:
    """Return a column as numbers, if every value is one."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    if not (reading := mostly_numbers(column)):
        return None
    numbers = reading.values(reading.best_mark(decimal))
    return numbers if numbers.is_finite().sum() == reading.cells.count() else None


def is_number_column(reading: Reading, decimal: DecimalMark, cells: Cells) -> bool:
    """Decide over a whole training column. Words among numbers never pass in silence."""
    numbers = reading.values(reading.best_mark(decimal))
    strays = (numbers.is_null() & reading.cells.is_not_null()).arg_true()
    if len(strays) == 0 or len(strays) >= numbers.count():
        return len(strays) == 0
    if len(strays) <= max(2, len(numbers) // 100) and 2 * len(strays) < numbers.count():
        return True  # so that to_numbers refuses the first
    _log.warning(
        "%s: %r is not a number (cells like it: %d), so the column %r is read as categories",
        cells.place(strays[0]),
        reading.cells[strays[0]][:40],
        len(strays),
        reading.cells.name,
    )
    return False


def to_numbers(column: pl.Series | Reading, decimal: DecimalMark, cells: Cells) -> pl.Series:
    """Return finite numbers and nulls, or name the first cell that is neither."""
    if isinstance(column, Reading):
        given, numbers = column.cells, column.values(column.best_mark(decimal))
    else:
        given, numbers = column, column.cast(pl.Float64)
    faults = (given.is_not_null() & numbers.is_null()) | numbers.is_infinite()
    if faults.any():
        row = faults.arg_true()[0]
        raise LineError(
            f"{cells.place(row)}: the column {given.name!r} holds numbers, but "
            f"{str(given[row])[:40]!r} is not a finite number. "
            "Correct it, or leave it empty if it is unknown. "
            "If the column is not one of numbers, train with --type.",
            cells.numbers[row],
        )
    return numbers.fill_nan(None)


def find_percent(cells: pl.Series, numbers: pl.Series) -> Percent:
    """Tell what a per cent sign is worth in a training column, from the cells that have none."""
    size = _bare_size(numbers, signs := _has_percent(cells))
    return (
        "signed"
        if size is None and signs.any()
        else "percentage"
        if (size or 0) > 1
        else "fraction"
    )


def apply_percent(
    cells: pl.Series, numbers: pl.Series, percent: Percent, place: Cells
) -> pl.Series:
    """Make 12% the 0.12 that a spreadsheet holds, unless the column's own way to write it is 12."""
    if percent == "percentage":
        return numbers
    signs = _has_percent(cells)
    if percent == "signed" and (_bare_size(numbers, signs) or 0) > 2:
        row = (~signs & (numbers.abs() > 2)).arg_true()[0]
        raise LineError(
            f"{place.place(row)}: the column {cells.name!r} had per cent signs in training, so "
            f"{numbers[row]:g} would be {100 * numbers[row]:g}%. Add the sign.",
            place.numbers[row],
        )
    return (numbers / 100).round_sig_figs(15).zip_with(signs, numbers) if signs.any() else numbers


def _has_percent(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return pl.repeat(False, len(cells), eager=True)
    return cells.str.contains("%", literal=True).fill_null(False)


def _bare_size(numbers: pl.Series, signs: pl.Series) -> Any:
    return numbers.filter(~signs & (numbers != 0)).abs().median()


def to_strings(column: pl.Series, trained: Column) -> pl.Series:
    """Return strings and nulls, spelt as they were in training whatever type they arrive in."""
    if column.dtype.is_numeric():
        spellings = pl.Series(trained.spellings, dtype=pl.String)
        return format_numbers(column).replace(
            format_numbers(spellings.cast(pl.Float64, strict=False)), spellings
        )
    strings = column.cast(pl.String)
    return strings.replace(dict.fromkeys(MISSING) | _BOOLEANS)


def odd_spellings(strings: pl.Series) -> tuple[str, ...]:
    """Find the values that would not survive being held as numbers, one for each number."""
    numerals = strings.filter(strings.cast(pl.Float64, strict=False).is_finite())
    numerals = numerals.unique(maintain_order=True)
    usual = format_numbers(numerals.cast(pl.Float64))
    is_odd = ~usual.is_in(numerals.implode()) & usual.is_first_distinct()
    return tuple(numerals.filter(is_odd).head(_MOST_SPELLINGS))


def are_numeric_labels(column: pl.Series, decimal: DecimalMark) -> bool:
    """Whether every label is a number, or a mark for a missing one."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    labels = column.replace(MISSING, None)
    return 0 < labels.count() == Reading(labels).values(decimal).count()


def to_labels(column: pl.Series, trained: Column, decimal: DecimalMark) -> pl.Series:
    """Return the labels as they are spelt. Only among numbers is NA not a label."""
    if column.dtype != pl.String or trained.dtype == "string":
        return column
    labels = column.replace(MISSING, None)
    reading = Reading(labels)
    if decimal == "." and reading.is_plain:
        return labels
    plain = respell(labels, reading.best_mark(decimal))
    return plain.zip_with(plain.cast(pl.Float64, strict=False).is_not_null(), labels)
