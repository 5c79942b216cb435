"""Read one Python value as a cell, by the rules that `columns` applies to a whole column.

Nothing here calls Polars, which is slow for one cell and cannot run after a fork. The patterns and
tables are those of `numerals`, `units` and `dates`, which the `regex` package reads as Polars does.
"""

import datetime
import re
from decimal import Decimal
from numbers import Real
from typing import TypeAlias

import numpy as np

from widemargin.io import numerals, units
from widemargin.io.columns import BOOLEANS
from widemargin.io.encoding import COLOUR_CODE
from widemargin.io.schema import Column, DecimalMark
from widemargin.io.units import compiled
from widemargin.io.values import format_value, without_surrogates

Value: TypeAlias = bool | int | float | str | None
"""None is missing, and a float is never NaN."""

_FLOAT = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)", re.I)
_MISSING_STRINGS = frozenset(numerals.MISSING_STRINGS)
_MISSING_OBJECTS = ("NaT", "<NA>")  # as NumPy and pandas spell theirs
_TRANSLATIONS = {mark: str.maketrans(numerals.swaps(mark)) for mark in numerals.OTHER_DECIMAL}
# Unicode's White_Space. By default `str.strip` takes four control characters too.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def to_value(value: object, wants_strings: bool) -> Value:
    """Return an object as a plain value. Durations and times are seconds, unless ``wants_strings``.

    >>> [to_value(value, False) for value in (np.int8(3), np.nan, datetime.time(0, 1), "a")]
    [3, None, 60.0, 'a']
    """
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        unit = "datetime64[us]" if isinstance(value, np.datetime64) else "timedelta64[us]"
        return to_value(value.astype(unit).item(), wants_strings)
    if isinstance(value, int | np.integer):
        return int(value) if int(value).bit_length() < 64 else str(value)
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return to_value(int(value), wants_strings)  # a float would merge long codes
    if isinstance(value, Real | Decimal):
        is_spelt = wants_strings and isinstance(value, np.floating)
        try:
            number = float(str(value) if is_spelt else value)
        except OverflowError:  # a huge fraction
            return str(value)
        return number if number == number else None
    if isinstance(value, datetime.timedelta) and not wants_strings:
        return value.total_seconds()
    if isinstance(value, datetime.time) and not wants_strings:
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, bytes | bytearray | dict | list | tuple | set | np.ndarray):
        raise ValueError(f"has a value of type {type(value).__name__}. Give a number or a string.")
    return None if str(value) in _MISSING_OBJECTS else format_value(value)


def tidy(cell: str) -> str:
    """Return a string without outer spaces, colour codes and halves of characters."""
    if "\x1b" in cell:
        cell = re.sub(COLOUR_CODE, "", cell)
    return (cell if cell.isascii() else without_surrogates(cell)).strip(_SPACES)


def to_string(value: object, trained: Column) -> str | None:
    """Return the value of a column of strings, spelt as in training, or None if it is missing."""
    if not isinstance(value, str):
        value = to_value(value, wants_strings=True)
        if value is None:
            return None
        if isinstance(value, int | float) and not isinstance(value, bool):
            spellings = (known for known in trained.spellings if parse_float(known) == value)
            value = next(spellings, None) or repr(value).removesuffix(".0")
    cell = tidy(str(value))
    if trained.is_boolean:
        cell = cell.removesuffix(".0")
        cell = {"0": "false", "1": "true"}.get(cell, cell)
    return None if cell in _MISSING_STRINGS else BOOLEANS.get(cell, cell)


def parse_float(cell: str) -> float | None:
    """Return a string in the syntax of a float as one, and otherwise None."""
    return float(cell) if cell.isascii() and _FLOAT.fullmatch(cell) else None


class Numeral:
    """A string in a column of numbers, under either decimal mark. It is `numerals.Numerals`.

    >>> numeral = Numeral("1.234,5 km", "km")
    >>> numeral.value(","), numeral.value("."), numeral.requires(",")
    (1234.5, None, True)
    """

    def __init__(self, cell: str, unit: str) -> None:
        self.cell = cell
        self._unit = unit
        self._values: dict[DecimalMark, float | None] = {}

    def value(self, decimal: DecimalMark) -> float | None:
        """Return the number, or None if the string is none under this mark."""
        if decimal not in self._values:
            self._values[decimal] = self._parse(decimal)
        return self._values[decimal]

    def best_value(self, default: DecimalMark) -> float | None:
        """Return the number under the default mark, or else under the other."""
        number = self.value(default)
        return self.value(numerals.OTHER_DECIMAL[default]) if number is None else number

    def requires(self, decimal: DecimalMark) -> bool:
        other = numerals.OTHER_DECIMAL[decimal]
        return self.value(decimal) is not None and self.value(other) is None

    def _parse(self, decimal: DecimalMark) -> float | None:
        cell = self.cell
        if decimal == "." and (number := parse_float(cell)) is not None:
            return number
        if units.is_duration(self._unit) and (seconds := _seconds(cell, self._unit)) is not None:
            return seconds
        if self._unit:
            foreign, own = units.unit_patterns(self._unit)
            if compiled(foreign).search(cell):
                return None
            cell = compiled(own).sub(r"\1", cell)
        cell = cell.translate(_TRANSLATIONS[decimal])
        if (number := parse_float(cell)) is not None:
            return number
        cell = compiled(numerals.DASH_FOR_CENTS).sub(r"\1", cell, 1)
        cell = compiled(numerals.ACCOUNTING_NEGATIVE).sub(r"-\1\2", cell, 1)
        cell = compiled(numerals.SIGN_OF_UNIT).sub(r"\1", cell, 1)
        if compiled(numerals.GROUPED).search(cell):
            cell = compiled(numerals.THOUSANDS_MARK).sub("", cell)
        for myriad, exponent in units.EXPONENTS.items():
            cell = compiled(myriad).sub(exponent, cell)
        return parse_float(cell)


def _seconds(cell: str, unit: str) -> float | None:
    """Return `units.durations_to_seconds` of one cell."""

    def number(part: str | None) -> float:
        return float(part.replace(",", ".")) if part else 0.0

    if clock := compiled(units.CLOCK).search(cell):
        hours = number(clock["first"])
        if clock["half"]:
            hours = hours % 12 + 12 * (clock["half"].lower() == "p")
        seconds = 3600 * hours + 60 * number(clock["second"]) + number(clock["third"])
        if unit == units.MINUTES_FIRST and not (clock["third"] or clock["half"]):
            seconds /= 60
        return (-seconds if clock["minus"] else seconds) + 86400 * number(clock["days"])
    spelt_out = compiled(units.SPELT_OUT).search(cell)
    if spelt_out and any(parts := spelt_out.groups()):
        sizes = units.SECONDS_OF_PARTS.values()
        return sum(size * number(part) for size, part in zip(sizes, parts, strict=True))
    return None
