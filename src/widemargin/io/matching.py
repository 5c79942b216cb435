"""Read new data in the light of the training file, so that one row is read as a million are."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from widemargin.core.errors import InputError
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
from widemargin.io.hints import Hints
from widemargin.io.layout import Column, Layout
from widemargin.io.table import Table, default_name, find_columns, listing, name_key
from widemargin.io.target import find_column

_log = logging.getLogger(__name__)


def recognise(
    text: str, source: str, layout: Layout, needed: Sequence[Column], hints: Hints
) -> tuple[Dialect, Shape]:
    """Find the dialect and the shape of a new file from its first block of lines."""
    lines = sample_lines(text, hints.skip or 0)
    dialect = _find_dialect(text, lines, layout, hints)
    records = dialect.records(lines)
    shape = find_shape(records, header_test(layout), hints, source, spaced=dialect.separator == " ")
    required = [column for column in needed if not column.optional]
    if len(required) == 1 and not (hints.mark or _is_table(shape, dialect, layout, required[0])):
        return _one_column(lines, required[0], layout, hints)
    if shape.header is None and records[0].line < shape.first_line:
        _log.warning("%s: what is above line %d was taken for a title", source, shape.first_line)
    return dialect, shape


def _find_dialect(text: str, lines: list[str], layout: Layout, hints: Hints) -> Dialect:
    widths = len(layout.columns), len(layout.columns) - 1
    dialect = guess_dialect(text, lines, hints, widths)
    if layout.format != "delimited":
        return dialect
    if hints.mark is None and dialect.separator != layout.separator:
        # Training may have been told its separator, because the same guess was wrong then.
        trained = Dialect(layout.separator, layout.quoted if hints.quotes is None else hints.quotes)
        width, share = usual_width(records := trained.records(lines))
        fits_alone = width in widths and usual_width(dialect.records(lines))[0] not in widths
        if share == 1 and (fits_alone or records[0].cells in _headers(layout)):
            return trained
    were_text = not layout.quoted and (layout.separator != "\t" or not layout.header)
    if hints.quotes is None and dialect.separator == layout.separator and were_text:
        # Quote marks were text in training, and stay so unless even the first cell has them.
        return Dialect(dialect.separator, dialect.quoted and lines[0].startswith('"'))
    return dialect


def header_test(layout: Layout) -> HeaderTest:
    return lambda row, body: _is_header(row, body, layout)


def _is_header(row: list[str], body: Sequence[Record], layout: Layout) -> bool:
    known = {name_key(column.name) for column in layout.columns}
    named = sum(name_key(cell) in known and not looks_like_number(cell) for cell in row)
    if 2 * named >= min(len(row), len(known)) or row in _headers(layout):
        return True
    if _holds_labels([Record(0, row)], layout) and layout.labels:
        return False
    # The few rows below may not show which columns hold numbers. The training table does.
    expected = layout.columns if len(row) == len(layout.columns) else _without_target(layout)
    if len(row) == len(expected):
        pairs = zip(row, expected, strict=True)
        cells = [cell for cell, column in pairs if column.kind == "number" and not is_missing(cell)]
        if cells and body:
            return heads_numbers(cells, body)
    return bool(body) and looks_like_header(row, body)


def _without_target(layout: Layout) -> list[Column]:
    return [column for column in layout.columns if column.name != layout.target]


def _headers(layout: Layout) -> list[list[str]]:
    """The training columns' names, with the target and without."""
    return [
        [column.name for column in columns] for columns in (layout.columns, _without_target(layout))
    ]


def _holds_labels(records: Sequence[Record], layout: Layout, at: int | None = None) -> bool:
    """Whether most of these rows have a label at a position: by default, the one in training."""
    at = layout.target_position if at is None else at
    known = {label.casefold() for label in layout.labels}
    cells = [row[at] for _, row in records if len(row) >= len(layout.columns)]
    is_label = (lambda cell: cell.casefold() in known) if known else looks_like_number
    return 2 * sum(map(is_label, cells)) > len(records)


def _is_table(shape: Shape, dialect: Dialect, layout: Layout, only: Column) -> bool:
    """For a model of one column: whether lines have cells, or merely commas and spaces."""
    if shape.header is not None and name_key(only.name) in map(name_key, shape.header):
        return len(shape.header) > 1
    width, share = usual_width(shape.body)
    if share < 0.5 or (dialect.separator == " " and layout.separator != " "):
        return False
    has_names = shape.header is not None and looks_like_header(shape.header, shape.body)
    if has_names or dialect.separator == "\t" or _holds_labels(shape.body, layout):
        return True
    inputs = sum(not column.optional for column in _without_target(layout))
    return share == 1 and 1 < inputs <= width <= len(layout.columns)


def _one_column(
    lines: list[str], only: Column, layout: Layout, hints: Hints
) -> tuple[Dialect, Shape]:
    """Each line is one value. A header is the column's own name, or a name like ``text``."""
    line, top = next((at + 1, line) for at, line in enumerate(lines) if line.strip())
    name = top.strip().strip('"')
    has_header = name_key(name) in (name_key(only.name), *TEXT_NAMES)
    has_header = has_header if hints.header is None else hints.header
    # Under a header the lines are a CSV file's. Without one they are as typed, quotes and all.
    dialect = with_quoting(LINES, lines) if has_header or layout.quoted else Dialect(LINES, False)
    dialect = dialect if hints.quotes is None else Dialect(LINES, hints.quotes)
    if has_header:
        return dialect, Shape(line, [only.name], (), 1, 1)
    return dialect, Shape(1 + (hints.skip or 0), None, (), 1, 1)


def locate(
    table: Table, layout: Layout, needed: Sequence[Column], shape: Shape | None
) -> dict[str, int]:
    """Return the position in a new table of each training column that it has."""
    names = [column.name for column in layout.columns]
    required = [column.name for column in needed if not column.optional]
    if table.header and layout.header:
        found = find_columns(names, table.names, table.source)
        if absent := [name for name in required if name not in found]:
            raise InputError(
                f"{table.source} lacks columns that the model needs: {listing(absent)}. "
                f"It has {listing(table.names)}. Add or rename them."
            )
        return found
    is_subset = set(required) <= set(table.names) <= set(names)
    if table.header and is_subset and table.names != [*map(default_name, range(len(table.names)))]:
        return find_columns(names, table.names, table.source)
    return _by_position(table, layout, required, shape)


def _by_position(
    table: Table, layout: Layout, required: list[str], shape: Shape | None
) -> dict[str, int]:
    """Tell from a table's width which of the training columns it holds."""
    # pandas writes its row numbers first, under a blank name.
    first = int(
        table.names[0] == default_name(0) and table.names[1:2] not in ([], [default_name(1)])
    )
    most = len(table.names) - first
    fewest = most if shape is None else shape.fewest - first
    with_target, without = _headers(layout)
    choices = [with_target, without, required if len(required) == 1 else without]
    if shape is not None and not _holds_labels(shape.body, layout):
        # Known words show where the labels have moved. Numbers could be anything.
        if layout.columns[layout.target_position].kind == "string":
            ends = {0: [layout.target, *without], len(without): [*without, layout.target]}
            choices[:0] = [ends[at] for at in ends if _holds_labels(shape.body, layout, at)]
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
    table: Table, layout: Layout, positions: dict[str, int], wanted: Sequence[str | int]
) -> dict[str, int]:
    """Find columns that the model may not need. Under no header, they go by training's names."""
    names = list(table.names)
    if not table.header:
        for name, at in positions.items() if layout.header else ():
            names[at] = name
    named = replace(table, names=names, header=table.header or layout.header)
    return {names[at]: at for at in (find_column(column, named) for column in wanted)}
