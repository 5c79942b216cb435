"""A sheet of an Excel or OpenDocument workbook, as a table of strings.

Titles, headers and numbers are then found as in a delimited file, since a sheet has the same
quirks: notes above the table, and numbers that were typed as text.
"""

import io
import logging
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.file import FileFormat, InputFile, OpenRequest
from widemargin.io.footer import find_blank_rows, find_footer, warn_of_notes
from widemargin.io.header import SAMPLE_LINES, find_table_start
from widemargin.io.matching import header_test
from widemargin.io.sheet_size import SheetSizes, unpacked_size
from widemargin.io.stream import NoRowsError, check_compression_ratio
from widemargin.io.table import Cells, Record, Table, format_names, name_key
from widemargin.io.values import format_column, tidied

if TYPE_CHECKING:  # imported where it is used, so that other formats do not wait for it
    from python_calamine import CalamineWorkbook, SheetMetadata

_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # a zip archive, and Excel's older container
_PREVIEW_ROWS = 50

_log = logging.getLogger(__name__)


def _open(file: InputFile) -> Table:
    request = file.request
    decimal = request.options.decimal
    sheet, values = _read_sheet(b"".join(file.chunks), file.name, request)
    raw = [format_column(cells, decimal) for cells in values]
    grid = pl.DataFrame({str(at): tidied(column) for at, column in enumerate(raw)})
    sample = enumerate(grid.head(SAMPLE_LINES).fill_null("").rows(), 1)
    records = [Record(line, list(cells)) for line, cells in sample if any(cells)]
    is_header = header_test(request.schema, request.target)
    start = find_table_start(records, is_header, request.options, file.name, request.header_names)

    n_rows_above = start.first_line - 1 if start.header is None else start.first_line
    rows = grid.with_row_index("line", 1)[max(n_rows_above, start.rule_line) :]
    _, *columns = rows.get_columns()
    is_blank = find_blank_rows(columns)
    is_footer = find_footer(columns, is_blank)
    warn_of_notes(file.name, columns, is_footer & ~is_blank)
    is_left_out = is_footer if request.keep_empty_rows else is_footer | is_blank
    lines, *columns = rows.filter(~is_left_out).get_columns()

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        if len(lines):
            origin = f"{file.name}, sheet {sheet!r}, row"
            verbatim = [raw[position].gather(lines - 1) for position in positions]
            yield Cells(
                [columns[position] for position in positions], origin, lines, verbatim=verbatim
            )

    return Table(
        file.name,
        "workbook",
        start.names(len(columns)),
        read,
        header=start.header is not None,
        decimal=".",
        schema_fields={"first_line": start.first_line, "sheet": sheet},
        sample=start.body,
        min_columns=start.min_cells,
    )


def _read_sheet(
    content: bytes, source: str, request: OpenRequest
) -> tuple[str, list[Sequence[object]]]:
    """Return the name of the sheet to use, and all its columns from A1 on."""
    from python_calamine import CalamineError, CalamineWorkbook

    check_compression_ratio(source, len(content), unpacked_size(content))
    sizes = SheetSizes(content, source)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if request.options.sheet:
            sheet = _find_sheet(book.sheet_names, source, request.options.sheet)
        else:
            sheet = _guess_sheet(book, sizes, source, request)
        return sheet, list(zip(*_read_rows(book, sizes, sheet), strict=True))
    except BaseException as error:
        # A panic in Rust is an exception of a class that cannot be imported.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{source} is not a workbook that can be read ({error}). "
            "If it is an archive, unpack it; if it has a password, save it without."
        ) from error


def _find_sheet(names: Sequence[str], source: str, wanted: str) -> str:
    """Find a sheet by its name, or else by its position from 1."""
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    by_name = {name_key(name): name for name in names}
    if name := (by_position | by_name).get(name_key(str(wanted))):
        return name
    raise InputError(f"{source} has no sheet {wanted!r}. It has {format_names(names)}.")


class _SheetScore(NamedTuple):
    """How likely a sheet is to hold the data. Earlier fields count for more."""

    n_wanted_columns: int
    has_table: bool
    is_visible: bool
    has_cells: bool


def _guess_sheet(
    book: "CalamineWorkbook", sizes: SheetSizes, source: str, request: OpenRequest
) -> str:
    """Return the sheet with a table of the wanted columns. Of several, the schema's own wins."""
    from python_calamine import SheetTypeEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if not sheets:
        raise NoRowsError(f"{source} has no rows.")
    if len(sheets) == 1:
        return sheets[0].name
    wanted = {name_key(name) for name in (str(request.target), *request.columns)}
    scores = {sheet.name: _score_sheet(book, sizes, sheet, wanted) for sheet in sheets}
    top_score = max(scores.values())
    best = [name for name, score in scores.items() if score == top_score]
    if request.schema and request.schema.sheet in best:
        if others := [name for name in best if name != request.schema.sheet]:
            _log.warning(
                "%s: only the sheet %r is read, as in training. For %s, give %s",
                source,
                request.schema.sheet,
                format_names(others),
                option("sheet"),
            )
        return request.schema.sheet
    if len(best) > 1 and top_score.has_cells:
        raise InputError(
            f"{source} has tables on {format_names(best)}. Choose one with {option('sheet')}."
        )
    return best[0]


def _score_sheet(
    book: "CalamineWorkbook", sizes: SheetSizes, sheet: "SheetMetadata", wanted: Collection[str]
) -> _SheetScore:
    from python_calamine import SheetVisibleEnum

    cells = sizes.load(book, sheet.name, merged=False)
    preview = cells.to_python(nrows=_PREVIEW_ROWS)
    rows = [[name_key(str(cell)) for cell in row if cell != ""] for row in preview]
    width = max(map(len, rows), default=0)
    # A sheet that documents the columns has their names too, but not on its first full row.
    first_full_row = next((row for row in rows if 2 * len(row) > width), [])
    return _SheetScore(
        n_wanted_columns=len(set(first_full_row).intersection(wanted)),
        has_table=sum(len(row) > 1 for row in rows) > 1,
        is_visible=sheet.visible == SheetVisibleEnum.Visible,
        has_cells=any(rows),
    )


def _read_rows(
    book: "CalamineWorkbook", sizes: SheetSizes, name: str
) -> Sequence[Sequence[object]]:
    """Return a sheet's rows. A cell that is merged down a column fills each of its rows."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = sizes.load(book, name, merged=True)
        merged_ranges = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:  # in OpenDocument
        sheet = sizes.load(book, name, merged=False)
        merged_ranges = []
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in merged_ranges:
        if left == right:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]  # it may lie past the last column
    return rows


FORMAT = FileFormat(
    description="a workbook",
    options=("decimal", "header", "skip", "sheet"),
    matches=lambda file: file.head.startswith(_MAGIC),
    open=_open,
)
