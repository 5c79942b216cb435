"""Refuse a last row that says "total", which a spreadsheet often has and which is no example."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.column_types import parse_if_numeric
from widemargin.io.table import Cells, Table

_TOTAL_WORDS = (
    "total",
    "totals",
    "total:",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "合计",
    "总计",
)
_MAX_WORD_BYTES = 15


def refusing_totals(table: Table) -> Table:
    """Return the same table, but one that raises in place of a last row that alone says "total"."""
    n_columns = len(table.names)

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        # The first column holds the word, and the second tells a table of two from labelled text.
        wanted = sorted({*positions, *range(min(n_columns, 2))})
        index = {position: at for at, position in enumerate(wanted)}
        selected = [index[position] for position in positions]
        n_totals = 0
        n_rows = 0
        suspect = None  # it waits until another row shows that it is not the last
        for cells in table.read(wanted):
            if suspect is not None:
                yield suspect.select(selected)
            n_totals += _count_totals(cells.columns[0])
            n_rows += len(cells)
            is_suspect = (
                n_totals == 1 < n_rows
                and _count_totals(cells.columns[0][-1:])
                and (n_columns > 2 or any(map(parse_if_numeric, cells.columns[1:])))
            )
            suspect = cells[-1:] if is_suspect else None
            if len(others := cells[:-1] if is_suspect else cells):
                yield others.select(selected)
        if suspect is not None:
            raise InputError(
                f"{suspect.place(0)}: this is a row of totals, not an example. Remove it."
            )

    return replace(table, read=read)


def has_totals(column: pl.Series) -> bool:
    """Whether a word such as "total" is among a column's values."""
    return _count_totals(column) > 0


def says_total(cell: str) -> bool:
    """Whether a cell ends in a word such as "total", as "East Total" and "Subtotal" do."""
    return cell.lower().rpartition(" ")[2].removeprefix("sub") in _TOTAL_WORDS


def _count_totals(column: pl.Series) -> int:
    if column.dtype != pl.String:
        return 0
    short = column.filter(column.str.len_bytes() <= _MAX_WORD_BYTES)
    return int(short.str.to_lowercase().is_in(_TOTAL_WORDS).sum())
