"""Open a delimited file as a table."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from widemargin.core.exceptions import InputError
from widemargin.io.csv.dialect import Dialect, guess_dialect, sample_lines
from widemargin.io.csv.new_data import sniff_by_schema
from widemargin.io.csv.parser import read_cells
from widemargin.io.file import FileFormat, InputFile
from widemargin.io.header import TableStart, find_table_start, training_header_test
from widemargin.io.schema import DecimalMark, Schema
from widemargin.io.stream import peek
from widemargin.io.table import Record, Table

BLOCK_BYTES = 2**23
MAX_COLUMNS = 100_000
"""A wider table would take minutes to read, however few its rows."""

_DECIMAL_COMMA = re.compile(r"\d,\d")
_HUNDREDS = re.compile(r"(?m)^-?\d{3}$")
_THOUSANDS_WITH_POINT = re.compile(r"(?m)^-?[1-9]\d?\.\d{3}$")


def _open(file: InputFile) -> Table:
    request = file.request
    options = request.options
    head, blocks = peek(map(bytes.decode, file.line_blocks(BLOCK_BYTES)), file.name)
    if request.schema is None:
        lines = sample_lines(head, options.skip or 0)
        dialect = guess_dialect(head, lines, options)
        start = find_table_start(
            dialect.records(lines),
            training_header_test(request.target),
            options,
            file.name,
            request.header_names,
            is_space_separated=dialect.separator == " ",
        )
    else:
        dialect, start = sniff_by_schema(head, file.name, request.schema, request)
    if start.max_cells > MAX_COLUMNS:
        raise InputError(
            f"{file.name} has {start.max_cells:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save data this wide in the LIBSVM format."
        )
    return Table(
        file.name,
        "delimited",
        start.names(start.max_cells),
        partial(
            read_cells,
            blocks,
            file.name,
            dialect,
            start,
            keep_empty_rows=request.keep_empty_rows,
        ),
        header=start.header is not None,
        decimal=_default_decimal(dialect, start, request.schema),
        schema_fields={
            "first_line": start.first_line,
            "separator": dialect.separator,
            "quoted": dialect.quoted,
            "encoding": file.text.encoding,
        },
        is_text=True,
        sample=start.body,
        min_columns=start.min_cells,
    )


def _default_decimal(
    dialect: Dialect, start: TableStart, schema: Schema | None
) -> DecimalMark | None:
    # The schema's mark holds unless another separator shows that another program wrote the file.
    if schema is not None and (start.max_cells == 1 or dialect.separator == schema.separator):
        return None
    return "," if dialect.separator == ";" and _suggests_decimal_comma(start.body) else "."


def _suggests_decimal_comma(records: Sequence[Record]) -> bool:
    """Look for decimal commas, or for points that mark thousands, as in 975 beside 1.000."""
    columns = map("\n".join, zip_longest(*(cells for _, cells in records), fillvalue=""))
    return any(
        _DECIMAL_COMMA.search(column)
        or (_HUNDREDS.search(column) and _THOUSANDS_WITH_POINT.search(column))
        for column in columns
    )


FORMAT = FileFormat(
    description="text",
    options=("encoding", "separator", "decimal", "header", "skip", "quotes"),
    matches=lambda file: True,
    open=_open,
)
