"""Refuse a last row of totals, which a spreadsheet often has and a model must not train on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.numerals import parse_if_numeric
from widemargin.io.table import Cells, Table

_TOTAL_WORDS = ("total", "totals", "total:", "grand total", "sum", "合计", "总计")
_MAX_WORD_BYTES = 15


def refusing_totals(table: Table) -> Table:
    """Return the same table, but one that raises at its end if only its last row says "total"."""
    n_columns = len(table.names)

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        # The first column holds the word, and the second tells a table of two from labelled text.
        wanted = sorted({*positions, *range(min(n_columns, 2))})
        index = {position: at for at, position in enumerate(wanted)}
        n_totals = 0
        last = None
        for last in table.read(wanted):
            n_totals += _count_totals(last.columns[0])
            yield last.select([index[position] for position in positions])
        if last is None or n_totals != 1 or not _count_totals(last.columns[0][-1:]):
            return
        if n_columns > 2 or any(map(parse_if_numeric, last.columns[1:])):
            raise InputError(
                f"{last.place(-1)}: this is a row of totals, not an example. Remove it."
            )

    return replace(table, read=read)


def _count_totals(column: pl.Series) -> int:
    if column.dtype != pl.String:
        return 0
    short = column.filter(column.str.len_bytes() <= _MAX_WORD_BYTES)
    return int(short.str.to_lowercase().is_in(_TOTAL_WORDS).sum())
