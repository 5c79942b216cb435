"""Parse numbers as people write them, under either decimal mark, and recognise missing values."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Protocol

import polars as pl

from widemargin.io.schema import DecimalMark
from widemargin.io.units import (
    CURRENCY,
    EXPONENTS,
    MYRIADS,
    durations_to_seconds,
    is_duration,
    strip_unit,
)

DUMP_NULL = "\\N"
"""A missing value in a dump of PostgreSQL, MySQL or Hive."""

MISSING_STRINGS = (
    *("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>"),
    *("NaN", "nan", "NULL", "null", DUMP_NULL),
)
"""Markers of a missing value in any input column."""

_SPREADSHEET_ERRORS = "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"
MISSING_NUMBERS = (
    *map(str.lower, MISSING_STRINGS),
    *("none", "nil", "n.a.", "-", "--", "–", "—", "."),
    *_SPREADSHEET_ERRORS,
)
"""The markers in a numeric column, in any letter case. Among words, "none" and "-" are values."""

OTHER_DECIMAL: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
BEGINS_AS_NUMBER = rf"^\W{{0,3}}(?:{CURRENCY}|PT?)?\s?-?\d"

_ZEROS = "０٠۰०০๐"  # fullwidth, Arabic, Persian, Devanagari, Bengali and Thai
_TO_ASCII = {chr(ord(zero) + digit): str(digit) for zero in _ZEROS for digit in range(10)}
_TO_ASCII |= dict(zip("−－＋％（）．，", "--+%().,", strict=True))
_MAX_MARKER_LENGTH = max(map(len, MISSING_NUMBERS))
THOUSANDS_MARK = "[,'’ \u00a0\u202f]"
GROUPED = (
    rf"^[+-]?[1-9]\d{{0,2}}({THOUSANDS_MARK}\d{{2,3}})*{THOUSANDS_MARK}\d{{3}}(\.\d*)?[{MYRIADS}]?$"
)
DASH_FOR_CENTS = r"(\d\.)[-–]{1,2}(\s?\p{Sc})?$"  # as in a German 40,- or a Swiss 40.-
ACCOUNTING_NEGATIVE = r"^\((.+)\)$|^(.+)-$"
SIGN_OF_UNIT = r"^([+-]?)\p{Sc}\s?|\s?[\p{Sc}%]$"
_LOOSE_NUMBER = re.compile(
    r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d.,．，'’\u00a0\u202f]*([eE][-+]?\d+)?\s?[$€£¥%]?[-–)]?"
)


def looks_like_number(cell: str) -> bool:
    """A loose test, for guesses that are made before the decimal mark is known."""
    return _LOOSE_NUMBER.fullmatch(cell) is not None


def is_missing_number(cell: str) -> bool:
    return cell.lower() in MISSING_NUMBERS


def swaps(decimal: DecimalMark) -> dict[str, str]:
    """Return the characters to replace, so that digits are ASCII and the decimal mark a point."""
    marks = {",": ".", ".": ","} if decimal == "," else {}
    return marks | {other: marks.get(ascii, ascii) for other, ascii in _TO_ASCII.items()}


def normalize_numerals(strings: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Rewrite numbers in the syntax of a float. What is no number under this mark stays none.

    >>> normalize_numerals(pl.Series(["1.234,5", "−7 €", "(3)", "1.5"]), ",").to_list()
    ['1234.5', '-7', '-3', '1,5']
    """
    strings = (
        strings.str.replace_many(swaps(decimal))
        .str.replace(DASH_FOR_CENTS, "${1}")
        .str.replace(ACCOUNTING_NEGATIVE, "-${1}${2}")
        .str.replace(SIGN_OF_UNIT, "${1}")
    )
    ungrouped = strings.str.replace_all(THOUSANDS_MARK, "")
    strings = ungrouped.zip_with(strings.str.contains(GROUPED), strings)
    for myriad, exponent in EXPONENTS.items():
        strings = strings.str.replace(myriad, exponent)
    return strings


class ParsedNumbers:
    """A column of strings, parsed as numbers at most once under each decimal mark.

    Parameters
    ----------
    strings : Series
    unit : str
        A unit that the numbers may have.
    words : collection of str
        Words, in lower case, that the column may hold in place of a number.

    Attributes
    ----------
    strings : Series
        The column, with null for those words and for the markers of a missing number.
    levels : Series
        Each of those words, and null for any other cell.
    is_plain : bool
        Whether every string is already in the syntax of a float.
    """

    def __init__(self, strings: pl.Series, unit: str = "", words: Collection[str] = ()) -> None:
        self.unit = unit
        self.levels = strings.clear(len(strings))
        if words:
            keys = strings.str.to_lowercase()
            is_level = keys.is_in(list(words)).fill_null(False)
            self.levels = keys.set(~is_level, None)
            strings = strings.set(is_level, None)
        floats = strings.cast(pl.Float64, strict=False)
        if floats.null_count() != strings.null_count() or math.isnan(floats.sum()):
            # Only the start of a cell is compared, which spares long texts the change of case.
            starts = strings.str.head(_MAX_MARKER_LENGTH + 1)
            is_missing = starts.str.to_lowercase().is_in(MISSING_NUMBERS)
            strings = strings.set(is_missing, None)
            floats = floats.set(is_missing, None)
        self.strings = strings
        self.is_plain = floats.count() == strings.count()
        self._values: dict[DecimalMark, pl.Series] = {".": floats} if self.is_plain else {}

    def values(self, decimal: DecimalMark) -> pl.Series:
        """Return the numbers, with null for the cells that are missing or are not numbers."""
        if decimal not in self._values:
            bare = strip_unit(self.strings, self.unit) if self.unit else self.strings
            numbers = normalize_numerals(bare, decimal).cast(pl.Float64, strict=False)
            if is_duration(self.unit):
                numbers = durations_to_seconds(self.strings, self.unit).fill_null(numbers)
            self._values[decimal] = numbers
        return self._values[decimal]

    def is_word(self, default: DecimalMark) -> pl.Series:
        """Return a mask of the cells that hold neither a number nor anything expected."""
        return self.best_values(default).is_null() & self.strings.is_not_null()

    def best_decimal(self, default: DecimalMark) -> DecimalMark:
        """Return the default mark, unless more cells are numbers under the other."""
        other = OTHER_DECIMAL[default]
        n_numbers = self.values(default).count()
        if n_numbers < self.strings.count() and n_numbers < self.values(other).count():
            return other
        return default

    def best_values(self, default: DecimalMark) -> pl.Series:
        """Return the numbers under `best_decimal`."""
        return self.values(self.best_decimal(default))

    def requires(self, decimal: DecimalMark) -> bool:
        """Whether the column is all numbers under this mark, and only under this one."""
        return (
            self.best_decimal(OTHER_DECIMAL[decimal]) == decimal
            and self.values(decimal).count() == self.strings.count()
        )


class Numerals(Protocol):
    """One or more columns that have been parsed as numbers."""

    def requires(self, decimal: DecimalMark) -> bool: ...


def choose_decimal(columns: Sequence[Numerals], default: DecimalMark) -> DecimalMark:
    """Return the mark for ambiguous columns, such as one that holds only 1,234.

    It is the default, unless some column requires the other mark and none requires the default.
    """
    other = OTHER_DECIMAL[default]
    if not any(column.requires(other) for column in columns):
        return default
    return default if any(column.requires(default) for column in columns) else other


def format_numbers(numbers: pl.Series) -> pl.Series:
    """Return numbers as strings, spelt as a column of codes would be: 3 and not 3.0."""
    return numbers.cast(pl.String).str.strip_suffix(".0")
