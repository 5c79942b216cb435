"""Write predictions and their reasons as CSV in UTF-8."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import polars as pl

_FORMULA = r"^\s*[-+=@＝＋－＠]"
_NUMBER = r"(?i)^[-+]([0-9]*\.?[0-9]*(e[-+]?[0-9]+)?)$"  # or a sign alone: neither is a formula


class TableWriter:
    """Writes tables as one CSV file, with the header of the first.

    ``escape`` is applied to every string, as for a terminal. ``rows`` counts the rows written.
    """

    def __init__(self, file: BinaryIO, escape: Callable[[str], str] | None = None) -> None:
        self._file = file
        self._escape = escape
        self.rows = 0

    def write(self, table: pl.DataFrame) -> None:
        table = table.with_columns(
            self._escaped(cells) for cells in table if cells.dtype == pl.String
        )
        table.columns = self._escaped(pl.Series(table.columns)).to_list()
        # By way of a string, since Polars hides which error a write met, such as a closed pipe.
        self._file.write(table.write_csv(include_header=not self.rows).encode())
        self._file.flush()
        self.rows += len(table)

    def _escaped(self, cells: pl.Series) -> pl.Series:
        cells = escape_formulas(cells)
        if self._escape is None:
            return cells
        return cells.replace({cell: self._escape(cell) for cell in cells.drop_nulls().unique()})


@contextmanager
def appending_labels(path: Path) -> Iterator[Callable[[pl.Series], None]]:
    """Yield a function that writes labels at once. The file is not touched until there are some."""
    with ExitStack() as stack:
        writer = cache(lambda: TableWriter(stack.enter_context(path.open("wb"))))
        yield lambda labels: writer().write(labels.to_frame("prediction"))


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each cell that a spreadsheet would run as a formula.

    >>> escape_formulas(pl.Series(["=1+1", "-2+3", "@x", "-1", "+", "bad", None])).to_list()
    ["'=1+1", "'-2+3", "'@x", '-1', '+', 'bad', None]
    """
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells).alias(cells.name)
