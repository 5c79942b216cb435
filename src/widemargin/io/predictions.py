"""Write predictions and their reasons as CSV in UTF-8."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import polars as pl

from widemargin.io.atomic import CheckedWriter, replacing_live

_FORMULA = r"^\s*[-+=@＝＋－＠]"
# These begin as a formula does, but have no operator, function or reference after their sign.
_SIGNED_VALUE = r"""(?xi)^\s* [-+＋－] (
    \s* \p{Sc}? [\d\s.,'’．，]* \d [.,]? (e[-+]?\d+)? \s* [%％‰°\p{Sc}]? \p{L}*  # -1,234.50 €
    | inf(inity)? | nan | [-+.]*
) \s*$"""


class TableWriter:
    """Writes tables as one CSV file, with the header of the first.

    ``escape`` is applied to every string, as for a terminal. ``rows`` counts the rows written.
    """

    def __init__(
        self, file: BinaryIO | CheckedWriter, escape: Callable[[str], str] | None = None
    ) -> None:
        self._file = file
        self._escape = escape
        self._has_header = False
        self.rows = 0

    def write(self, table: pl.DataFrame) -> None:
        table = table.with_columns(
            self._escaped(cells) for cells in table if cells.dtype == pl.String
        )
        table.columns = self._escaped(pl.Series(table.columns)).to_list()
        # By way of a string, since Polars hides which error a write met, such as a closed pipe.
        self._file.write(table.write_csv(include_header=not self._has_header).encode())
        self._has_header = True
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
        writer = cache(lambda: TableWriter(stack.enter_context(replacing_live(path))))
        yield lambda labels: writer().write(labels.to_frame("prediction"))


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each cell that a spreadsheet would run as a formula.

    >>> escape_formulas(pl.Series(["=1+1", "-2+3", "@x", "-3%", "+", "bad", None])).to_list()
    ["'=1+1", "'-2+3", "'@x", '-3%', '+', 'bad', None]
    """
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_VALUE)
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells).alias(cells.name)
