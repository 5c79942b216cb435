"""Which strings are numbers, and what they are worth, under either decimal mark."""

from collections.abc import Sequence

import polars as pl

from widemargin.io.schema import DecimalMark

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
"""Marks for a missing value in any input column."""

_ERRORS = "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"  # of a spreadsheet
MISSING_NUMBER = (*map(str.lower, MISSING), "none", "nil", "n.a.", "-", "--", ".", *_ERRORS)
"""The same among numbers, in any letter case. Among words, "none" and "-" are values."""

_OTHER: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_LONGEST_MARK = max(map(len, MISSING_NUMBER))
_GROUP_MARK = "[,'’ \u00a0\u202f]"
_GROUPED = rf"^[+-]?[1-9]\d{{0,2}}({_GROUP_MARK}\d{{2,3}})*{_GROUP_MARK}\d{{3}}(\.\d*)?$"
_NEGATIVE = r"^\((.+)\)$|^(.+)-$"  # as accountants write it
_UNIT = r"^([+-]?)\p{Sc}\s?|\s?[\p{Sc}%]$"


def respell(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Spell numbers as programs do. What is not a number under this decimal mark stays none.

    >>> respell(pl.Series(["1.234,5", "−7 €", "(3)", "1.5"]), ",").to_list()
    ['1234.5', '-7', '-3', '1,5']
    """
    swaps = {"−": "-"} | ({",": ".", ".": ","} if decimal == "," else {})
    cells = (
        cells.str.replace_many(swaps).str.replace(_NEGATIVE, "-${1}${2}").str.replace(_UNIT, "${1}")
    )
    return cells.str.replace_all(_GROUP_MARK, "").zip_with(cells.str.contains(_GROUPED), cells)


class Reading:
    """A column of strings, read as numbers under each decimal mark that it could be using."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells
        self._plain = cells.cast(pl.Float64, strict=False)
        self.is_plain = self._plain.null_count() == cells.null_count()
        if not self.is_plain:
            # Only the start of a cell is compared, which spares a long text the change of case.
            is_mark = cells.str.head(_LONGEST_MARK + 1).str.to_lowercase().is_in(MISSING_NUMBER)
            self.cells, self._plain = cells.set(is_mark, None), self._plain.set(is_mark, None)
            self.is_plain = self._plain.count() == self.cells.count()
        self._values: dict[DecimalMark, pl.Series] = {}

    def values(self, decimal: DecimalMark) -> pl.Series:
        """Return the numbers, with null for the cells that are missing or are not numbers."""
        if decimal not in self._values:
            numbers = self._plain
            if decimal == "," or not self.is_plain:
                numbers = respell(self.cells, decimal).cast(pl.Float64, strict=False)
            self._values[decimal] = numbers
        return self._values[decimal]

    def best_mark(self, usual: DecimalMark) -> DecimalMark:
        """Return the usual mark, unless more cells are numbers under the other."""
        other = _OTHER[usual]
        count = self.values(usual).count()
        return other if count < self.cells.count() and count < self.values(other).count() else usual

    def demands(self, decimal: DecimalMark) -> bool:
        """Whether the column is all numbers under this mark, and only under this one."""
        other = _OTHER[decimal]
        return (
            self.best_mark(other) == decimal and self.values(decimal).count() == self.cells.count()
        )


def choose_decimal(readings: Sequence[Reading], usual: DecimalMark) -> DecimalMark:
    """Choose the mark for the columns that cannot tell, as one that holds only 1,234 cannot."""
    other = _OTHER[usual]
    if any(reading.demands(other) for reading in readings):
        return usual if any(reading.demands(usual) for reading in readings) else other
    return usual


def format_numbers(numbers: pl.Series) -> pl.Series:
    """Spell numbers as a column of codes would: 3 and not 3.0."""
    return numbers.cast(pl.String).str.strip_suffix(".0")
