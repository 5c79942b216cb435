"""A sheet of an Excel or OpenDocument workbook, as cells of text.

Titles, headers and numbers are then found as in a delimited file, since a sheet has the same
habits: notes above the table, and numbers that were typed as text.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import fastexcel
import polars as pl

from widemargin.core.errors import InputError
from widemargin.io.dialect import SAMPLE_LINES, Record
from widemargin.io.header import Shape
from widemargin.io.numerals import spell
from widemargin.io.table import Cells, Table, listing, name_key, tidy

_TITLE_ROWS = 50


@dataclass(frozen=True)
class Sheet:
    source: str
    name: str
    grid: pl.DataFrame
    """All its cells, from row 1."""

    def records(self) -> list[Record]:
        rows = enumerate(self.grid.head(SAMPLE_LINES).fill_null("").rows(), 1)
        return [Record(line, list(cells)) for line, cells in rows if any(cells)]

    def table(self, shape: Shape) -> Table:
        is_filled = pl.any_horizontal(pl.exclude("line").is_not_null())
        rows = self.grid.with_row_index("line", 1)[shape.first_line - (shape.header is None) :]
        lines, *columns = rows.filter(is_filled).get_columns()

        def read(positions: Sequence[int]) -> Iterator[Cells]:
            if len(lines):
                origin = f"{self.source}, sheet {self.name!r}, row"
                yield Cells([columns[at] for at in positions], origin, lines)

        names = shape.names(len(columns))
        return Table(self.source, "workbook", names, read, header=shape.header is not None)


def open_sheet(content: bytes, source: str, wanted: str | None, names: Collection[str]) -> Sheet:
    """Open the sheet that is ``wanted``, or else the only one with a table of these columns."""
    with _workbook_errors(source):
        book = fastexcel.read_excel(content)
        name = _choose(book, source, names) if wanted is None else _find(book, source, wanted)
        texts, numbers = (_load(book, name, kind) for kind in ("string", "float"))
    return Sheet(source, name, pl.DataFrame(list(map(_exact, texts, numbers))))


def _find(book: Any, source: str, wanted: str) -> str:
    for keys in (map(name_key, book.sheet_names), map(str, range(1, len(book.sheet_names) + 1))):
        if name := dict(zip(keys, book.sheet_names, strict=True)).get(name_key(str(wanted))):
            return str(name)
    raise InputError(f"{source} has no sheet {wanted!r}. It has {listing(book.sheet_names)}.")


def _choose(book: Any, source: str, names: Collection[str]) -> str:
    if len(book.sheet_names) == 1:
        return str(book.sheet_names[0])
    keys, merits = set(map(name_key, names)), {}
    for name in book.sheet_names:
        top = _load(book, name, "string", _TITLE_ROWS)
        rows = [[name_key(cell) for cell in row if cell] for row in top.rows()]
        merits[name] = (
            # A list of the columns has their names too, but not on its first full row.
            max((len(keys.intersection(row)) for row in _first_full(rows)), default=0),
            sum(len(row) > 1 for row in rows) > 1,
            any(rows),
        )
    best = [name for name in merits if merits[name] == max(merits.values())]
    if len(best) > 1 and merits[best[0]][-1]:
        raise InputError(f"{source} has tables on {listing(best)}. Choose one with --sheet.")
    return str(best[0])


def _first_full(rows: list[list[str]]) -> list[list[str]]:
    width = max(map(len, rows), default=0)
    return [row for row in rows if 2 * len(row) > width][:1]


def _load(book: Any, name: str, kind: str, height: int | None = None) -> pl.DataFrame:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=height, dtypes=kind)
    return pl.DataFrame(sheet) if sheet.width else pl.DataFrame()


def _exact(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library spells a number to nine places, which is not always all of it."""
    is_cut = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return pl.select(tidy(pl.lit(spell(numbers).zip_with(is_cut, texts)))).to_series()


@contextmanager
def _workbook_errors(source: str) -> Iterator[None]:
    try:
        yield
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{source} is not a workbook that can be read ({str(error).splitlines()[0]}). "
            "If it is an archive, unpack it; if it has a password, save it without."
        ) from error
