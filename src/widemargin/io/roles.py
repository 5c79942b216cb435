"""Cast the columns that say how to use a row, rather than what it is: group, time and weight."""

import polars as pl

from widemargin.io.columns import scale_percentages, to_numbers
from widemargin.io.dates import to_seconds
from widemargin.io.numerals import ParsedNumbers
from widemargin.io.schema import Column, DecimalMark
from widemargin.io.table import Cells, row_numbers, stripped

_WEIGHTS = Column("weight", "number", percent="fraction")


def cast_times(column: pl.Series, trained: Column, decimal: DecimalMark, cells: Cells) -> pl.Series:
    """Return numbers that sort as the times do, or raise for the first row that has none."""
    if trained.is_date:
        times = to_seconds(column.cast(pl.String), trained.is_day_first)
    else:
        times = _numbers(column, decimal, trained.unit)
    needed = "a time: a number, or a date such as 2024-07-02 or 2024-07"
    _check(times.is_finite(), column, needed, cells)
    return times.alias(column.name)


def cast_weights(column: pl.Series, decimal: DecimalMark, cells: Cells) -> pl.Series:
    """Return finite weights of at least 0, or raise for the first row that has none."""
    weights = _numbers(column, decimal)
    _check(weights.is_finite() & (weights >= 0), column, "a weight: a number from 0 up", cells)
    if column.dtype != pl.String:
        return weights
    parsed = ParsedNumbers(column)
    return scale_percentages(parsed, to_numbers(parsed, decimal, cells), _WEIGHTS, cells)


def to_weights(
    column: pl.Series, decimal: DecimalMark, source: str, n_before: int = 0
) -> pl.Series:
    """Return an extra column of new data as checked weights. ``n_before`` rows precede it."""
    column = stripped(column)
    cells = Cells([column], f"{source}, row", row_numbers(n_before, len(column)))
    return cast_weights(column, decimal, cells)


def _numbers(column: pl.Series, decimal: DecimalMark, unit: str = "") -> pl.Series:
    if column.dtype == pl.String:
        return ParsedNumbers(column, unit).best_values(decimal)
    return column.cast(pl.Float64)


def _check(is_valid: pl.Series, column: pl.Series, needed: str, cells: Cells) -> None:
    for row in (~is_valid.fill_null(False)).arg_true().head(1):
        found = "is empty" if column[row] is None else f"has {str(column[row])[:40]!r}"
        raise cells.error(row, f"the column {column.name!r} {found}, but every row needs {needed}.")
