"""Parse numbers as people write them, under either decimal mark, and recognise missing values."""

import re
from collections.abc import Sequence

import polars as pl

from widemargin.io.schema import DecimalMark

MISSING_STRINGS = (
    *("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>"),
    *("NaN", "nan", "NULL", "null", "\\N"),
)
"""Markers of a missing value in any input column."""

_SPREADSHEET_ERRORS = "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"
MISSING_NUMBERS = (
    *map(str.lower, MISSING_STRINGS),
    *("none", "nil", "n.a.", "-", "--", "."),
    *_SPREADSHEET_ERRORS,
)
"""The markers in a numeric column, in any letter case. Among words, "none" and "-" are values."""

_OTHER_DECIMAL: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_MAX_MARKER_LENGTH = max(map(len, MISSING_NUMBERS))
_THOUSANDS_MARK = "[,'’ \u00a0\u202f]"
_GROUPED = rf"^[+-]?[1-9]\d{{0,2}}({_THOUSANDS_MARK}\d{{2,3}})*{_THOUSANDS_MARK}\d{{3}}(\.\d*)?$"
_ACCOUNTING_NEGATIVE = r"^\((.+)\)$|^(.+)-$"
_UNIT = r"^([+-]?)\p{Sc}\s?|\s?[\p{Sc}%]$"
_BEGINS_AS_NUMBER = r"^\W{0,3}\d"
_LOOSE_NUMBER = re.compile(
    r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d.,'’\u00a0\u202f]*([eE][-+]?\d+)?\s?[$€£¥%]?[-)]?"
)


def looks_like_number(cell: str) -> bool:
    """A loose test, for guesses that are made before the decimal mark is known."""
    return _LOOSE_NUMBER.fullmatch(cell) is not None


def is_missing_number(cell: str) -> bool:
    return cell.lower() in MISSING_NUMBERS


def normalize_numerals(strings: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Rewrite numbers in the syntax of a float. What is no number under this mark stays none.

    >>> normalize_numerals(pl.Series(["1.234,5", "−7 €", "(3)", "1.5"]), ",").to_list()
    ['1234.5', '-7', '-3', '1,5']
    """
    swaps = {"−": "-"} | ({",": ".", ".": ","} if decimal == "," else {})
    strings = (
        strings.str.replace_many(swaps)
        .str.replace(_ACCOUNTING_NEGATIVE, "-${1}${2}")
        .str.replace(_UNIT, "${1}")
    )
    ungrouped = strings.str.replace_all(_THOUSANDS_MARK, "")
    return ungrouped.zip_with(strings.str.contains(_GROUPED), strings)


class ParsedNumbers:
    """A column of strings, parsed as numbers at most once under each decimal mark.

    Attributes
    ----------
    strings : Series
        The column, with null for the markers of a missing number.
    is_plain : bool
        Whether every string is already in the syntax of a float.
    """

    def __init__(self, strings: pl.Series) -> None:
        floats = strings.cast(pl.Float64, strict=False)
        if floats.null_count() != strings.null_count():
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
            normalized = normalize_numerals(self.strings, decimal)
            self._values[decimal] = normalized.cast(pl.Float64, strict=False)
        return self._values[decimal]

    def best_decimal(self, default: DecimalMark) -> DecimalMark:
        """Return the default mark, unless more cells are numbers under the other."""
        other = _OTHER_DECIMAL[default]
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
            self.best_decimal(_OTHER_DECIMAL[decimal]) == decimal
            and self.values(decimal).count() == self.strings.count()
        )


def parse_if_numeric(column: pl.Series) -> ParsedNumbers | None:
    """Parse a column of strings as numbers, unless a quick look shows that most are not."""
    if column.dtype != pl.String or not column.count():
        return None
    parsed = ParsedNumbers(column)
    n_values = parsed.strings.count()
    if parsed.is_plain:
        return parsed if n_values else None
    n_numeric = parsed.strings.str.contains(_BEGINS_AS_NUMBER).sum()
    return parsed if 2 * n_numeric > n_values else None


def choose_decimal(columns: Sequence[ParsedNumbers], default: DecimalMark) -> DecimalMark:
    """Return the mark for ambiguous columns, such as one that holds only 1,234.

    It is the default, unless some column requires the other mark and none requires the default.
    """
    other = _OTHER_DECIMAL[default]
    if not any(column.requires(other) for column in columns):
        return default
    return default if any(column.requires(default) for column in columns) else other


def format_numbers(numbers: pl.Series) -> pl.Series:
    """Return numbers as strings, spelt as a column of codes would be: 3 and not 3.0."""
    return numbers.cast(pl.String).str.strip_suffix(".0")
