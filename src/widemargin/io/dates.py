"""Dates as fractional years: 2 July 2024 is 2024.5."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.table import Cells

_TIME_OF_DAY = r"(?i)[t, ]+\d\d?:\d\d.*"
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d+")
_THREE_PAIRS = r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)$"
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_QUARTER = re.compile(r"(?i)(\d{4})[- ]?q([1-4])")
_MONTH_AND_YEAR = re.compile(r"(?i)([a-z]{3,9})-(\d\d)|(\d\d?)\.(\d{4})")  # Apr-13 or 04.2013
_RECENT_YEAR = r"(19|20)\d\d"
_DEFAULT_DATE = datetime(1, 1, 1)  # supplies the parts that a cell lacks
_SERIAL = re.compile(r"[1-9][0-9]{4}([.,][0-9]+)?")  # from 1927 on; a shorter number is a year
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_MAX_YEARS_AHEAD = 10


def infer_day_first(column: pl.Series, cells: Cells) -> bool:
    """Whether the day precedes the month, as any day past the 12th shows. Raise if ambiguous."""
    dates = _without_times(column)
    distinct = dates.drop_nulls().unique(maintain_order=True)
    matches = filter(None, map(_DAY_OR_MONTH_FIRST.fullmatch, distinct))
    candidates = [(int(match[1]), int(match[2]), match[0]) for match in matches]
    if _has_year_first(distinct.str.extract_groups(_THREE_PAIRS)):
        row = dates.is_not_null().arg_true()[0]
        raise cells.error(
            row,
            f"{dates[row]!r} seems to have its year first. "
            f"Write the years of {column.name!r} with four digits.",
        )
    for first, second, _ in candidates:
        if max(first, second) > 12:
            return first > 12
    for first, second, date in candidates:
        if first != second:
            row = (dates == date).arg_true()[0]
            raise InputError(
                f"{cells.place(row)}: {date!r} could have its day or its month first. "
                f"Give {column.name!r} the type date-dmy or date-mdy."
            )
    return False


def _has_year_first(parts: pl.Series) -> bool:
    """Whether dates in three short parts are all like 23-08-30, going by which part varies more."""
    first, second, third = parts.struct.unnest().cast(pl.Int64)
    is_date = second.is_between(1, 12) & third.is_between(1, 31)
    return bool(is_date.fill_null(False).all()) and third.n_unique() > first.n_unique() + 1


def _ends_in_short_year(numbers: pl.Series) -> bool:
    """Whether numbers are all like 083023 or 300823, for 30 August 2023."""
    parts = numbers.drop_nulls().unique().str.extract_groups(r"^(\d\d?)(\d\d)(\d\d)$")
    first, second, third = parts.struct.unnest().cast(pl.Int64)
    is_day_first = first.is_between(1, 31) & second.is_between(1, 12)
    is_month_first = first.is_between(1, 12) & second.is_between(1, 31)
    are_dates = is_day_first.fill_null(False).all() or is_month_first.fill_null(False).all()
    return are_dates and third.n_unique() < max(first.n_unique(), second.n_unique()) / 2


def are_months_with_years(column: pl.Series) -> bool:
    """Whether every cell is like ``04.2013``, which would otherwise be read as a number."""
    return column.str.contains(rf"^(0?[1-9]|1[0-2])\.{_RECENT_YEAR}$").all()


def check_sorts_by_time(numbers: pl.Series, cells: Cells) -> None:
    """Refuse times such as 42013 for April 2013, which end in their year and so do not sort."""
    ends_in_year = numbers.str.contains(rf"^\d{{1,4}}{_RECENT_YEAR}$|^\d\d?\.(19|20)\d{{1,2}}$")
    starts = numbers.str.replace(r"\.\d+$|\d{4}$", "")
    if (ends_in_year.all() and starts.n_unique() > 1) or _ends_in_short_year(numbers):
        row = numbers.is_not_null().arg_true()[0]
        raise cells.error(
            row,
            f"the time {numbers[row]!r} in {numbers.name!r} is a number that seems to end in its "
            "year, so it would not sort. Write the year first, as in 2013-04.",
        )


def check_centuries(column: pl.Series, day_first: bool, cells: Cells) -> None:
    """Refuse a two-digit year that would be read as far ahead, such as a birth in "65"."""
    dates = _without_times(column)
    latest = datetime.now(UTC).year + _MAX_YEARS_AHEAD
    for text in dates.filter(~dates.str.contains(r"\d{4}")).unique(maintain_order=True):
        if (date := _parse(text, day_first)) and date.year > latest:
            raise cells.error(
                (dates == text).arg_true()[0],
                f"{text!r} could be in {date.year - 100} or in {date.year}. "
                f"Write the years of {column.name!r} with four digits.",
            )


def to_years(column: pl.Series, day_first: bool, cells: Cells) -> pl.Series:
    """Return fractional years and nulls, or raise for the first cell that is not a date."""
    dates = _without_times(column)
    year_of = {date: _to_year(date, day_first) for date in dates.drop_nulls().unique()}
    years = dates.replace_strict(year_of, default=None, return_dtype=pl.Float64)
    is_invalid = dates.is_not_null() & years.is_null()
    if is_invalid.any():
        row = is_invalid.arg_true()[0]
        cause = describe_bad_date(column[row], day_first)
        raise cells.error(row, f"the column {column.name!r} {cause}")
    return years


@lru_cache(4096)
def to_year(cell: str, day_first: bool) -> float | None:
    """Return `to_years` of one cell, or None if it is not a date."""
    date = re.sub("[年月]", "-", re.sub(_TIME_OF_DAY, "", cell[:60], count=1)).rstrip("-日")
    return _to_year(date, day_first)


def describe_bad_date(cell: str, day_first: bool) -> str:
    """Return what follows a column's name in the message for a cell that is no date."""
    order = "day before the month" if day_first else "month before the day"
    return (
        f"holds dates, with the {order}, but {cell[:40]!r} is not one. "
        "Correct it, or leave it empty if it is unknown."
    )


def to_seconds(column: pl.Series, day_first: bool) -> pl.Series:
    """Return seconds since 1970, with null for what is no date. No offset means UTC."""
    text = pl.col("text")
    iso = pl.coalesce([text.str.to_datetime(f, time_unit="us", strict=False) for f in _ISO_FORMATS])
    frame = column.str.head(60).to_frame("text")
    frame = frame.with_columns(
        seconds=pl.when(text.str.contains(r"^\d{4}-")).then(iso.dt.epoch("us") / 1e6)
    )
    others = frame.filter(pl.col("seconds").is_null())["text"].drop_nulls().unique()
    moments = {other: _parse(other, day_first) for other in others}
    seconds = {other: moment.timestamp() for other, moment in moments.items() if moment}
    parsed = text.replace_strict(seconds, default=None, return_dtype=pl.Float64)
    return frame.select(pl.coalesce("seconds", parsed)).to_series()


def _without_times(column: pl.Series) -> pl.Series:
    dates = column.str.head(60).str.replace(_TIME_OF_DAY, "")
    return dates.str.replace_all("[年月]", "-").str.strip_chars_end("-日")


def _to_year(text: str, day_first: bool) -> float | None:
    """Return a date as a fractional year, or None if it is not one.

    >>> _to_year("2 July 2024", False), _to_year("2024-07-02", True), _to_year("13/1/24", False)
    (2024.5, 2024.5, None)
    """
    date = _parse(text, day_first)
    if date is None:
        return None
    days_in_year = 366 if calendar.isleap(date.year) else 365
    return round(date.year + (date.timetuple().tm_yday - 1) / days_in_year, 4)


def _parse(text: str, day_first: bool) -> datetime | None:
    """Return a date as it is written, or as a spreadsheet counts it in days, or else None."""
    from dateutil.parser import parse  # few tables need it

    if _SERIAL.fullmatch(text):
        return _SERIAL_EPOCH + timedelta(days=float(text.replace(",", ".")))
    text = re.sub("[年月]", "-", text).replace("日", " ").rstrip("- ")
    if quarter := _QUARTER.fullmatch(text):
        text = f"{quarter[1]}-{3 * int(quarter[2]) - 2}"
    if month := _MONTH_AND_YEAR.fullmatch(text):
        text = f"1 {month[1]} '{month[2]}" if month[1] else f"{month[4]}-{month[3]}"
    with suppress(ValueError, ArithmeticError):
        # The parser would swap the parts of an ISO date too, and any that do not fit the order.
        parts = _DAY_OR_MONTH_FIRST.fullmatch(re.sub(_TIME_OF_DAY, "", text))
        date = parse(text, default=_DEFAULT_DATE, dayfirst=bool(parts and day_first), tzinfos=_zone)
        is_in_order = not parts or date.month == int(parts[2 if day_first else 1])
        if date.year > _DEFAULT_DATE.year and is_in_order:
            return date
    return None


def _zone(name: str | None, offset: int | None) -> timezone:
    """Return the zone of an offset, or UTC. dateutil would know a name only if it is local."""
    return timezone(timedelta(seconds=offset or 0))
