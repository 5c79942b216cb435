"""Refuse a sheet that is nearly all empty cells, as one stray cell far from the table makes it.

Calamine holds every cell up to the last, so an ``.xlsx`` sheet is measured before it is loaded.
"""

import io
import zipfile
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import polars as pl

from widemargin.core.exceptions import InputError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_UNCHECKED_CELLS = 2_000_000
_MAX_CELLS_PER_BYTE = 20
_UNCHECKED_COLUMNS = 1000
_MIN_BYTES_PER_COLUMN = 5
_MAX_SCANNED_BYTES = 2**26
# The address of a cell that has a value, and not only a format.
_FILLED_CELL = r'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"(?:[^>]*[^/>])?>\s*<[^/]'


def unpacked_size(content: bytes) -> int:
    """Return the bytes that a workbook unpacks to, or 0 if it is no zip archive or is damaged."""
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:
        return sum(member.file_size for member in archive.infolist())
    return 0


class SheetSizes:
    """Loads the sheets of a workbook whose size is in proportion to the file's."""

    def __init__(self, content: bytes, source: str) -> None:
        self._content = content
        self._source = source

    def load(self, book: "CalamineWorkbook", name: str, *, merged: bool) -> "CalamineSheet":
        xml = b""
        with suppress(Exception):  # Calamine reads the other kinds of workbook, and reports damage
            xml = self._sheet_xml(name)
        self._check(name, *_extent(xml))
        sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
        last_row, last_column = sheet.end or (0, 0)
        self._check(name, last_row + 1, last_column + 1)
        return sheet

    def _check(self, name: str, n_rows: int, n_columns: int) -> None:
        n_bytes = len(self._content)
        max_cells = max(_UNCHECKED_CELLS, _MAX_CELLS_PER_BYTE * n_bytes)
        max_columns = max(_UNCHECKED_COLUMNS, n_bytes // _MIN_BYTES_PER_COLUMN)
        if n_rows * n_columns > max_cells or n_columns > max_columns:
            raise InputError(
                f"{self._source}, sheet {name!r}: its cells reach row {n_rows:,} and column "
                f"{n_columns:,}, but nearly all are empty. "
                "Delete the stray cells beyond the table: Ctrl+End goes to the last."
            )

    def _sheet_xml(self, name: str) -> bytes:
        """Return the start of a sheet's XML, which is all of it unless it is very large."""
        from xml.etree.ElementTree import fromstring

        with zipfile.ZipFile(io.BytesIO(self._content)) as archive:
            sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            sheet = {sheet.get("name"): sheet for sheet in sheets}[name]
            link = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
            links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
            with archive.open(str(PurePosixPath("xl", target)).lstrip("/")) as member:
                return member.read(_MAX_SCANNED_BYTES)


def _extent(xml: bytes) -> tuple[int, int]:
    """Return the numbers of the last row and the last column that have a value."""
    cells = pl.Series([xml.decode(errors="replace")]).str.extract_all(_FILLED_CELL)[0]
    addresses = cells.str.extract(r' r="(\w+)"')
    letters = addresses.str.strip_chars_end("0123456789").unique().drop_nulls()
    last_column = 0
    for letter in max(letters, key=lambda name: (len(name), name), default=""):
        last_column = 26 * last_column + ord(letter) - ord("A") + 1
    rows = addresses.str.extract(r"(\d+)").cast(pl.Int64)
    return max(rows.drop_nulls().top_k(1), default=0), last_column
