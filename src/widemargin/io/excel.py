"""A sheet of an Excel or OpenDocument workbook, as cells of text.

Titles, headers and numbers are then found as in a delimited file, since a sheet has the same
habits: notes above the table, and numbers that were typed as text.
"""

import datetime
import io
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from widemargin.core.exceptions import InputError
from widemargin.io.dialect import SAMPLE_LINES, Record
from widemargin.io.header import Shape
from widemargin.io.options import ReadOptions
from widemargin.io.stream import check_expansion
from widemargin.io.table import Cells, Table, format_names, name_key

_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+,(\d{1,2}|\d{4,})\s*")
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


def open_sheet(
    content: bytes,
    source: str,
    read_options: ReadOptions,
    names: Collection[str],
    usual: str | None,
) -> Sheet:
    """Open the sheet that is asked for, or else the one with a table of these columns.

    Among several, the ``usual`` one wins.
    """
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_expansion(source, len(content), sum(part.file_size for part in archive.infolist()))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = (
            _find(book, source, read_options.sheet)
            if read_options.sheet
            else _choose(book, source, names, usual)
        )
        columns = zip(*_read_cells(book, name), strict=True)
    except CalamineError as error:
        raise InputError(
            f"{source} is not a workbook that can be read ({error}). "
            "If it is an archive, unpack it; if it has a password, save it without."
        ) from error
    grid = {
        str(at): _spell_column(column, read_options.decimal) for at, column in enumerate(columns)
    }
    return Sheet(source, name, pl.DataFrame(grid))


def _find(book: Any, source: str, wanted: str) -> str:
    for keys in (map(name_key, book.sheet_names), map(str, range(1, len(book.sheet_names) + 1))):
        if name := dict(zip(keys, book.sheet_names, strict=True)).get(name_key(str(wanted))):
            return str(name)
    raise InputError(f"{source} has no sheet {wanted!r}. It has {format_names(book.sheet_names)}.")


def _choose(book: Any, source: str, names: Collection[str], usual: str | None) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if not sheets:
        raise InputError(f"{source} has no rows.")
    keys, merits = set(map(name_key, names)), {}
    for sheet in sheets if len(sheets) > 1 else ():
        top = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
            nrows=_TITLE_ROWS
        )
        rows = [[name_key(str(cell)) for cell in row if cell != ""] for row in top]
        merits[sheet.name] = (
            # A list of the columns has their names too, but not on its first full row.
            max((len(keys.intersection(row)) for row in _first_full(rows)), default=0),
            sum(len(row) > 1 for row in rows) > 1,
            sheet.visible == SheetVisibleEnum.Visible,
            any(rows),
        )
    best = [name for name in merits if merits[name] == max(merits.values())] or [sheets[0].name]
    if usual in best:
        return str(usual)
    if len(best) > 1 and merits[best[0]][-1]:
        raise InputError(f"{source} has tables on {format_names(best)}. Choose one with --sheet.")
    return str(best[0])


def _first_full(rows: list[list[str]]) -> list[list[str]]:
    width = max(map(len, rows), default=0)
    return [row for row in rows if 2 * len(row) > width][:1]


def _read_cells(book: Any, name: str) -> list[list[Any]]:
    """A cell that is merged down a column is the value of each of its rows."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in OpenDocument
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _spell_column(cells: Sequence[Any], mark: str | None) -> pl.Series:
    """True numbers take the decimal mark of any that were typed as text."""
    if mark is None:
        has_commas = any(isinstance(c, str) and _DECIMAL_COMMA.fullmatch(c) for c in cells)
        mark = "," if has_commas else "."
    return pl.Series([_spell(cell, mark) or None for cell in cells], dtype=pl.String)


def _spell(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        digits = repr(cell).removesuffix(".0")
        # With exactly three decimals, the mark could pass for that of thousands.
        return (digits + "0" * (digits[-4:-3] == "." and "e" not in digits)).replace(".", mark)
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).strip()
