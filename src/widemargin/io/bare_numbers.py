"""Find and parse the columns that hold only bare numbers, a stack of columns at a time.

A bare number has digits and perhaps a sign, marks and an exponent, but no unit or per cent sign.
Nearly every column of a wide table holds nothing else, apart from missing values. Any other column
needs a `ParsedNumbers` of its own.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, filterfalse

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats
from widemargin.io.numerals import OTHER_DECIMAL, ParsedNumbers, is_missing_number
from widemargin.io.schema import DecimalMark
from widemargin.preprocessing.stacking import stacks, unstack

MAX_EXACT_INTEGER = 2**53 - 1
"""A larger number may be a code, or infinite, so it does not count as bare."""

_BARE = re.compile(r"^[-+]?[0-9.,]+([eE][-+]?[0-9]+)?$")
_FIRST_CELLS = 100


class BareNumbers:
    """Those of some columns in which every cell is missing or a bare number, under one mark.

    >>> cells = {"a": ["1,5", "NA"], "b": ["2", "3%"], "c": ["1,000", "7"]}
    >>> bare = BareNumbers({name: pl.Series(column) for name, column in cells.items()})
    >>> bare.requires(","), {name: column.to_list() for name, column in bare.columns(",").items()}
    (True, {'a': [1.5, None], 'c': [1.0, 7.0]})
    """

    def __init__(self, columns: Mapping[str, pl.Series]) -> None:
        parsed = (_Stack(names, cells) for names, cells in stacks(columns))
        self._stacks = [stack for stack in parsed if stack.is_bare.any()]
        self._places = {
            name: (stack, position)
            for stack in self._stacks
            for position, name in compress(enumerate(stack.names), stack.is_bare.tolist())
        }

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def discard(self, name: str) -> None:
        """Leave a column out, if it is there."""
        if place := self._places.pop(name, None):
            stack, position = place
            stack.is_bare[position] = False

    def requires(self, decimal: DecimalMark) -> bool:
        """Whether some column is all numbers under this mark, and only under this one."""
        other = OTHER_DECIMAL[decimal]
        return any((stack.is_bare & ~stack.is_complete(other)).any() for stack in self._stacks)

    def matrices(self, default: DecimalMark) -> Iterator[tuple[list[str], Floats]]:
        """Yield the names of some columns, and for each a row of numbers with NaN for missing.

        A column takes the default mark, unless it is all numbers only under the other.
        """
        for stack in self._stacks:
            values = stack.values(default)
            if (is_other := stack.is_bare & ~stack.is_complete(default)).any():
                values = np.where(is_other[:, None], stack.values(OTHER_DECIMAL[default]), values)
            names = list(compress(stack.names, stack.is_bare.tolist()))
            if names:
                yield names, values if stack.is_bare.all() else values[stack.is_bare]

    def columns(self, default: DecimalMark) -> dict[str, pl.Series]:
        """Return the same numbers as Float64 columns, which are not named."""
        columns: dict[str, pl.Series] = {}
        for names, values in self.matrices(default):
            numbers = pl.Series(values.ravel(), nan_to_null=True)
            columns.update(zip(names, unstack(numbers, len(names)), strict=True))
        return columns


def find_bare_numbers(columns: Iterable[pl.Series]) -> BareNumbers:
    """Return the bare numbers among untyped columns. Most others show it by their first cell."""

    def may_be_bare(column: pl.Series) -> bool:
        if column.dtype != pl.String:
            return column.dtype.is_numeric()
        cells = filter(None, map(column.item, range(min(len(column), _FIRST_CELLS))))
        return _BARE.match(next(filterfalse(is_missing_number, cells), "")) is not None

    return BareNumbers({column.name: column for column in columns if may_be_bare(column)})


class _Stack:
    """Columns of strings, or of one numeric dtype, that are parsed as one."""

    def __init__(self, names: list[str], cells: pl.Series) -> None:
        self.names = names
        self._parsed = ParsedNumbers(cells) if cells.dtype == pl.String else None
        self._cells = self._parsed.strings if self._parsed else cells
        self._is_complete: dict[DecimalMark, NDArray[np.bool_]] = {}
        self.is_bare = np.ones(len(names), np.bool_)
        if self._parsed and not self._parsed.is_plain:
            self.is_bare = self._all_cells(self._cells.str.contains(_BARE.pattern))
        if self.is_bare.any() and (self.is_bare & ~self.is_complete(".")).any():
            self.is_bare &= self.is_complete(".") | self.is_complete(",")

    def values(self, decimal: DecimalMark) -> Floats:
        """Return a row of numbers for each column, with NaN for any other cell."""
        return self._numbers(decimal).to_numpy().reshape(len(self.names), -1)

    def is_complete(self, decimal: DecimalMark) -> NDArray[np.bool_]:
        """Return whether each column is all numbers under a mark."""
        if decimal not in self._is_complete:
            is_number = self._numbers(decimal).abs() <= MAX_EXACT_INTEGER
            self._is_complete[decimal] = self._all_cells(is_number)
        return self._is_complete[decimal]

    def _numbers(self, decimal: DecimalMark) -> pl.Series:
        return self._parsed.values(decimal) if self._parsed else self._cells.cast(pl.Float64)

    def _all_cells(self, passes: pl.Series) -> NDArray[np.bool_]:
        """Return whether each column's cells all pass a test, or are missing."""
        is_fine = (passes.fill_null(False) | self._cells.is_null()).to_numpy()
        return np.asarray(is_fine.reshape(len(self.names), -1).all(axis=1))
