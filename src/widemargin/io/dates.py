"""Dates as numbers: the year, with the part of it that has passed."""

import calendar
import re
from contextlib import suppress
from datetime import datetime

import polars as pl

from widemargin.core.exceptions import InputError, LineError
from widemargin.io.table import Cells

_TIME_OF_DAY = r"(?i)[t, ]+\d\d?:\d\d.*"
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d+")
_NO_DATE = datetime(1, 1, 1)  # supplies the parts that a cell lacks


def is_day_first(column: pl.Series, cells: Cells) -> bool:
    """Tell a training column's order from any day past the 12th, or ask for it."""
    days = _without_times(column).drop_nulls().unique(maintain_order=True)
    matches = filter(None, map(_DAY_OR_MONTH_FIRST.fullmatch, days))
    pairs = [(int(match[1]), int(match[2]), match[0]) for match in matches]
    for first, second, _ in pairs:
        if max(first, second) > 12:
            return first > 12
    for first, second, date in pairs:
        if first != second:
            raise InputError(
                f"{cells.place((_without_times(column) == date).arg_true()[0])}: {date!r} could "
                f"have its day or its month first. Give {column.name!r} the type date-dmy or "
                "date-mdy."
            )
    return False


def to_years(column: pl.Series, day_first: bool, cells: Cells) -> pl.Series:
    """Return numbers and nulls, or name the first cell that is no date."""
    days = _without_times(column)
    known = {day: _to_year(day, day_first) for day in days.drop_nulls().unique()}
    years = days.replace_strict(known, default=None, return_dtype=pl.Float64)
    for row in (days.is_not_null() & years.is_null()).arg_true()[:1]:
        raise LineError(
            f"{cells.place(row)}: the column {column.name!r} holds dates, with the "
            f"{'day before the month' if day_first else 'month before the day'}, but "
            f"{column[row][:40]!r} is not one. Correct it, or leave it empty if it is unknown.",
            cells.numbers[row],
        )
    return years


def _without_times(column: pl.Series) -> pl.Series:
    days = column.str.head(60).str.replace(_TIME_OF_DAY, "")
    return days.str.replace_all("[年月]", "-").str.strip_chars_end("-日")


def _to_year(day: str, day_first: bool) -> float | None:
    """Return None for what is no date.

    >>> _to_year("2 July 2024", False), _to_year("2024-07-02", True), _to_year("13/1/24", False)
    (2024.5, 2024.5, None)
    """
    from dateutil.parser import parse  # few tables need it

    with suppress(ValueError, ArithmeticError):
        # The parser would swap the parts of an ISO date too, and any that do not fit the order.
        parts = _DAY_OR_MONTH_FIRST.fullmatch(day)
        date = parse(day, default=_NO_DATE, dayfirst=bool(parts and day_first))
        if date.year > 1 and (not parts or date.month == int(parts[1 + day_first])):
            passed = (date.timetuple().tm_yday - 1) / (365 + calendar.isleap(date.year))
            return round(date.year + passed, 4)
    return None
