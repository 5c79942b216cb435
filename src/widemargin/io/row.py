"""Read one row, given as a dict, by a schema. It is `cast` for one row, without Polars."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.io import columns
from widemargin.io.dates import describe_bad_date, to_year
from widemargin.io.file import OpenRequest
from widemargin.io.jsonl import Flattener
from widemargin.io.numerals import OTHER_DECIMAL, choose_decimal, is_missing_number
from widemargin.io.options import DEFAULT_READ_OPTIONS
from widemargin.io.python_values import Numeral, tidy, to_string, to_value
from widemargin.io.schema import Column, DecimalMark, Schema
from widemargin.io.table import find_columns, format_names
from widemargin.io.thousands import describe_misread, find_misread

if TYPE_CHECKING:
    from email.message import Message

Row: TypeAlias = "Mapping[Any, Any] | str | bytes | Message"
"""Values by the names of their columns, the value of a model's only column, or a mail message."""

Cell: TypeAlias = Any
"""A finite float or a string, as the column's type is in a batch, or None if it is missing."""

_SOURCE_NAME = "The row"
_BOOLEAN_DIGITS = {"false": "0", "true": "1"}


class RowMatcher:
    """Finds the values of some of a schema's columns among the keys of a row."""

    def __init__(self, schema: Schema, inputs: Sequence[str]) -> None:
        self.columns = schema.select(inputs)
        self._names = tuple(column.name for column in self.columns)
        request = OpenRequest(DEFAULT_READ_OPTIONS, schema.target, schema, inputs)
        self._flattener = Flattener(request) if schema.format == "jsonl" else None

    def flatten(self, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """Return a row with any nested values as the columns that JSON Lines made of them."""
        if self._flattener is None:
            return row
        return self._flattener.flatten({str(key): value for key, value in row.items()})

    def values(self, row: Mapping[Any, Any], source: str) -> list[Any]:
        """Return the value of each column in a flat row, or raise if it lacks a key."""
        if type(row) is dict:  # a subclass may make up what is absent
            try:
                return [row[name] for name in self._names]
            except KeyError:
                pass
        keys = tuple(map(str, row.keys()))
        found = _find_keys(self._names, keys)
        required = (column.name for column in self.columns if not column.optional)
        if absent := [name for name in required if name not in found]:
            raise InputError(
                f"{source} lacks keys that the model needs: {format_names(absent)}. It has "
                f"{format_names(keys) or 'none'}. Add or rename them, with None for a value that "
                "is unknown."
            )
        values = list(row.values())
        return [values[found[name]] if name in found else None for name in self._names]


@lru_cache(64)
def _find_keys(names: tuple[str, ...], keys: tuple[str, ...]) -> dict[str, int]:
    return find_columns(names, keys, _SOURCE_NAME)


class RowReader:
    """Turns a row into a cell for each of `names`.

    >>> schema = Schema("frame", "y", (Column("y", "string"), Column("km", "number")), decimal=",")
    >>> reader = RowReader(schema, ["km"])
    >>> reader.read({"KM": "1.250"}), reader.read({"km": "n/a"})
    ([1250.0], [None])
    """

    def __init__(self, schema: Schema, inputs: Sequence[str]) -> None:
        self._matcher = RowMatcher(schema, inputs)
        self._columns = self._matcher.columns
        self._decimal = schema.decimal
        self._takes_plain = [c.dtype == "number" and c.percent != "signed" for c in self._columns]
        self._worded = [at for at, column in enumerate(self._columns) if column.words]
        self.names = [column.name for column in self._columns]
        self.names += [self._columns[at].input_names[1] for at in self._worded]
        self._message_as_row: Callable[[object], object] | None = None
        if schema.format == "mail":
            from widemargin.io.mail.row import message_as_row  # slow to import

            self._message_as_row = message_as_row

    def read(self, row: Row) -> list[Cell]:
        cells = self._values(row)
        numerals: dict[int, Numeral] = {}
        try:
            for at, column in enumerate(self._columns):
                value = cells[at]
                if self._takes_plain[at] and type(value) in (float, int) and abs(value) < 1e308:
                    cells[at] = float(value)
                elif column.dtype == "string":
                    cells[at] = _read_string(value, column)
                elif isinstance(cell := _read_number(value, column), Numeral):
                    numerals[at] = cell
                else:
                    cells[at] = cell
            # The decimal mark is that of the whole row.
            decimal = choose_decimal([*numerals.values()], self._decimal) if numerals else "."
            for at in numerals:
                column = self._columns[at]
                cells[at] = _read_numeral(
                    numerals[at], column, decimal, self._decimal, numerals.values()
                )
        except ValueError as error:
            raise InputError(f"{_SOURCE_NAME}: the column {column.name!r} {error}") from None
        for at in self._worded:
            cells.append(columns.NO_WORD if isinstance(cells[at], float) else cells[at])
            if isinstance(cells[at], str):
                cells[at] = None
        return cells

    def _values(self, row: Any) -> list[Any]:
        if self._message_as_row:
            row = self._message_as_row(row)
        if isinstance(row, str) and len(self._columns) == 1:
            return [row]
        if not isinstance(row, (dict, Mapping)):
            if not is_series(row) or not hasattr(row, "to_dict"):
                keys = format_names([column.name for column in self._columns])
                raise InputError(
                    f"A row is a dict with the keys {keys}, not a value of type "
                    f"{type(row).__name__}."
                )
            row = row.to_dict()  # a row of a pandas frame
        return self._matcher.values(self._matcher.flatten(row), _SOURCE_NAME)


def is_series(source: object) -> bool:
    """Whether an object is a series, of pandas, Polars or the like."""
    return hasattr(source, "to_frame") and not hasattr(source, "columns")


def _read_number(value: object, column: Column) -> float | str | Numeral | None:
    """Return a number, one of the column's words, or a numeral that awaits its decimal mark."""
    value = to_value(value, wants_strings=False)
    if not isinstance(value, str):
        return None if value is None else _checked(value, value, column)
    cell = tidy(value)
    if cell.lower() in column.words:
        return cell.lower()
    if is_missing_number(cell):
        return None
    if column.magnitudes == (1, 1):
        cell = _BOOLEAN_DIGITS.get(columns.BOOLEANS.get(cell, cell), cell)
    return Numeral(cell, column.unit)


def _read_numeral(
    numeral: Numeral,
    column: Column,
    decimal: DecimalMark,
    trained_decimal: DecimalMark,
    row: Iterable[Numeral],
) -> float | None:
    """Return a number, under the other decimal mark if only that fits the training range."""
    number, magnitudes = numeral.best_value(decimal), column.magnitudes
    if number and magnitudes and not magnitudes[0] <= abs(number) <= magnitudes[1]:
        other = numeral.value(OTHER_DECIMAL[decimal]) or number
        misread = find_misread(
            np.array([number]),
            np.array([other]),
            magnitudes,
            lambda: any(cell.requires(decimal) for cell in row),
            is_mark_new=decimal != trained_decimal,
        )
        if misread and not misread.can_reread:
            raise ValueError(describe_misread(numeral.cell, number, other))
        number = other if misread else number
    return _checked(number, numeral.cell, column)


def _read_string(value: object, column: Column) -> float | str | None:
    """Return a category, a text, or a date as a fractional year."""
    cell = to_string(value, column)
    if cell is None or not column.is_date:
        return cell
    day_first = column.is_day_first
    if (year := to_year(cell, day_first)) is None:
        raise ValueError(describe_bad_date(cell, day_first))
    return year


def _checked(number: float | None, given: float | str, column: Column) -> float | None:
    """Return a number, as a fraction if it has a per cent sign and the column holds fractions."""
    if number is None or abs(number) > sys.float_info.max:
        raise ValueError(columns.describe_bad_number(given, column.name, column.unit))
    if math.isnan(number):
        return None
    if column.percent == "percentage":
        return float(number)
    if isinstance(given, str) and any(sign in given for sign in columns.PERCENT_SIGNS):
        return columns.to_fraction(number)
    if column.percent == "signed" and abs(number) > columns.max_fraction(column):
        raise ValueError(columns.describe_lost_sign(number))
    return float(number)
