"""Read new data in the light of the training file, so that one row is read as a million are."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from widemargin.core.exceptions import InputError
from widemargin.io.dialect import (
    LINES,
    Dialect,
    Record,
    guess_dialect,
    looks_like_number,
    sample_lines,
    usual_width,
    with_quoting,
)
from widemargin.io.header import (
    TEXT_NAMES,
    HeaderTest,
    Shape,
    find_shape,
    heads_numbers,
    is_missing,
    looks_like_header,
)
from widemargin.io.options import ReadOptions
from widemargin.io.schema import Column, Schema
from widemargin.io.table import Table, default_name, find_columns, format_names, name_key
from widemargin.io.target import find_column

_log = logging.getLogger(__name__)


def recognise(
    text: str, source: str, schema: Schema, needed: Sequence[Column], read_options: ReadOptions
) -> tuple[Dialect, Shape]:
    """Find the dialect and the shape of a new file from its first block of lines."""
    lines = sample_lines(text, read_options.skip or 0)
    dialect = _find_dialect(text, lines, schema, read_options)
    records = dialect.records(lines)
    shape = find_shape(
        records, header_test(schema), read_options, source, spaced=dialect.separator == " "
    )
    required = [column for column in needed if not column.optional]
    if len(required) == 1 and not (
        read_options.mark or _is_table(shape, dialect, schema, required[0])
    ):
        return _one_column(lines, required[0], schema, read_options)
    if shape.header is None and records[0].line < shape.first_line:
        _log.warning("%s: what is above line %d was taken for a title", source, shape.first_line)
    return dialect, shape


def _find_dialect(
    text: str, lines: list[str], schema: Schema, read_options: ReadOptions
) -> Dialect:
    widths = len(schema.columns), len(schema.columns) - 1
    dialect = guess_dialect(text, lines, read_options, widths)
    if schema.format != "delimited":
        return dialect
    if read_options.mark is None and dialect.separator != schema.separator:
        # Training may have been told its separator, because the same guess was wrong then.
        trained = Dialect(
            schema.separator, schema.quoted if read_options.quotes is None else read_options.quotes
        )
        width, share = usual_width(records := trained.records(lines))
        fits_alone = width in widths and usual_width(dialect.records(lines))[0] not in widths
        if share == 1 and (fits_alone or records[0].cells in _headers(schema)):
            return trained
    were_text = not schema.quoted and (schema.separator != "\t" or not schema.header)
    if read_options.quotes is None and dialect.separator == schema.separator and were_text:
        # Quote marks were text in training, and stay so unless even the first cell has them.
        return Dialect(dialect.separator, dialect.quoted and lines[0].startswith('"'))
    return dialect


def header_test(schema: Schema) -> HeaderTest:
    return lambda row, body: _is_header(row, body, schema)


def _is_header(row: list[str], body: Sequence[Record], schema: Schema) -> bool:
    known = {name_key(column.name) for column in schema.columns}
    named = sum(name_key(cell) in known and not looks_like_number(cell) for cell in row)
    if 2 * named >= min(len(row), len(known)) or row in _headers(schema):
        return True
    if _holds_labels([Record(0, row)], schema) and schema.labels:
        return False
    # The few rows below may not show which columns hold numbers. The training table does.
    expected = schema.columns if len(row) == len(schema.columns) else _without_target(schema)
    if len(row) == len(expected):
        pairs = zip(row, expected, strict=True)
        cells = [
            cell for cell, column in pairs if column.dtype == "number" and not is_missing(cell)
        ]
        if cells and body:
            return heads_numbers(cells, body)
    return bool(body) and looks_like_header(row, body)


def _without_target(schema: Schema) -> list[Column]:
    return [column for column in schema.columns if column.name != schema.target]


def _headers(schema: Schema) -> list[list[str]]:
    """The training columns' names, with the target and without."""
    return [
        [column.name for column in columns] for columns in (schema.columns, _without_target(schema))
    ]


def _holds_labels(records: Sequence[Record], schema: Schema, at: int | None = None) -> bool:
    """Whether most of these rows have a label at a position: by default, the one in training."""
    at = schema.target_position if at is None else at
    known = {label.casefold() for label in schema.labels}
    cells = [row[at] for _, row in records if len(row) >= len(schema.columns)]
    is_label = (lambda cell: cell.casefold() in known) if known else looks_like_number
    return 2 * sum(map(is_label, cells)) > len(records)


def _is_table(shape: Shape, dialect: Dialect, schema: Schema, only: Column) -> bool:
    """For a model of one column: whether lines have cells, or merely commas and spaces."""
    if shape.header is not None and name_key(only.name) in map(name_key, shape.header):
        return len(shape.header) > 1
    width, share = usual_width(shape.body)
    if share < 0.5 or (dialect.separator == " " and schema.separator != " "):
        return False
    has_names = shape.header is not None and looks_like_header(shape.header, shape.body)
    if has_names or dialect.separator == "\t" or _holds_labels(shape.body, schema):
        return True
    inputs = sum(not column.optional for column in _without_target(schema))
    return share == 1 and 1 < inputs <= width <= len(schema.columns)


def _one_column(
    lines: list[str], only: Column, schema: Schema, read_options: ReadOptions
) -> tuple[Dialect, Shape]:
    """Each line is one value. A header is the column's own name, or a name like ``text``."""
    line, top = next((at + 1, line) for at, line in enumerate(lines) if line.strip())
    name = top.strip().strip('"')
    has_header = name_key(name) in (name_key(only.name), *TEXT_NAMES)
    has_header = has_header if read_options.header is None else read_options.header
    # Under a header the lines are a CSV file's. Without one they are as typed, quotes and all.
    dialect = with_quoting(LINES, lines) if has_header or schema.quoted else Dialect(LINES, False)
    dialect = dialect if read_options.quotes is None else Dialect(LINES, read_options.quotes)
    if has_header:
        return dialect, Shape(line, [only.name], (), 1, 1)
    return dialect, Shape(1 + (read_options.skip or 0), None, (), 1, 1)


def locate(
    table: Table, schema: Schema, needed: Sequence[Column], shape: Shape | None
) -> dict[str, int]:
    """Return the position in a new table of each training column that it has."""
    names = [column.name for column in schema.columns]
    required = [column.name for column in needed if not column.optional]
    if table.header and schema.header:
        found = find_columns(names, table.names, table.source)
        if absent := [name for name in required if name not in found]:
            raise InputError(
                f"{table.source} lacks columns that the model needs: {format_names(absent)}. "
                f"It has {format_names(table.names)}. Add or rename them."
            )
        return found
    is_subset = set(required) <= set(table.names) <= set(names)
    if table.header and is_subset and table.names != [*map(default_name, range(len(table.names)))]:
        return find_columns(names, table.names, table.source)
    return _by_position(table, schema, required, shape)


def _by_position(
    table: Table, schema: Schema, required: list[str], shape: Shape | None
) -> dict[str, int]:
    """Tell from a table's width which of the training columns it holds."""
    # pandas writes its row numbers first, under a blank name.
    first = int(
        table.names[0] == default_name(0) and table.names[1:2] not in ([], [default_name(1)])
    )
    most = len(table.names) - first
    fewest = most if shape is None else shape.fewest - first
    with_target, without = _headers(schema)
    choices = [with_target, without, required if len(required) == 1 else without]
    if shape is not None and not _holds_labels(shape.body, schema):
        # Known words show where the labels have moved. Numbers could be anything.
        if schema.columns[schema.target_position].dtype == "string":
            ends = {0: [schema.target, *without], len(without): [*without, schema.target]}
            choices[:0] = [ends[at] for at in ends if _holds_labels(shape.body, schema, at)]
        # A last column that is empty throughout may be only a separator at the end of each line.
        choices.insert(0, without)
    for choice in choices:
        if fewest <= len(choice) <= most:
            return {name: at for at, name in enumerate(choice, first)}
    raise InputError(
        f"{table.source} has {fewest} columns. Without names to go by, the model needs the "
        f"{len(with_target)} of its training data in the same order, or {len(without)} without "
        "the target."
    )


def locate_extras(
    table: Table, schema: Schema, positions: dict[str, int], wanted: Sequence[str | int]
) -> dict[str, int]:
    """Find columns that the model may not need. Under no header, they go by training's names."""
    names = list(table.names)
    if not table.header:
        for name, at in positions.items() if schema.header else ():
            names[at] = name
    named = replace(table, names=names, header=table.header or schema.header)
    return {names[at]: at for at in (find_column(column, named) for column in wanted)}
