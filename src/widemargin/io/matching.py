"""Read new data in the light of the training file, so that one row is read as a million are."""

import logging
from collections.abc import Iterator, Sequence

import polars as pl

from widemargin.core.errors import InputError, LineError
from widemargin.io import columns as convert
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
    Shape,
    find_shape,
    heads_numbers,
    is_missing,
    looks_like_header,
)
from widemargin.io.layout import Batch, Column, DecimalMark, Layout
from widemargin.io.numerals import Reading, choose_decimal
from widemargin.io.stream import peek
from widemargin.io.table import Cells, Table, default_name, find_columns, listing, name_key

_log = logging.getLogger(__name__)


def recognise(
    text: str, source: str, layout: Layout, needed: Sequence[Column]
) -> tuple[Dialect, Shape]:
    """Find the dialect and the shape of a new file from its first block of lines."""
    lines, width = sample_lines(text), len(layout.columns)
    dialect = guess_dialect(text, lines, widths=(width, width - 1))
    if dialect.separator == layout.separator == "\t" and not layout.quoted and not layout.header:
        # Quote marks were text in training, and stay so unless even the first cell has them.
        dialect = Dialect("\t", quoted=dialect.quoted and lines[0].startswith('"'))
    records = dialect.records(lines)
    if not records:
        raise InputError(f"{source} has no rows.")
    shape = find_shape(
        records, lambda row, body: _is_header(row, body, layout), spaced=dialect.separator == " "
    )
    required = [column for column in needed if not column.optional]
    if len(required) == 1 and not _is_table(shape, dialect, layout, required[0]):
        return _one_column(lines, required[0], layout)
    if shape.header is None and records[0].line < shape.first_line:
        _log.warning("%s: what is above line %d was taken for a title", source, shape.first_line)
    return dialect, shape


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


def _one_column(lines: list[str], only: Column, layout: Layout) -> tuple[Dialect, Shape]:
    """Each line is one value. A header is the column's own name, or a name like ``text``."""
    line, top = next((at + 1, line) for at, line in enumerate(lines) if line.strip())
    name = top.strip().strip('"')
    has_header = name_key(name) in (name_key(only.name), *TEXT_NAMES)
    # Under a header the lines are a CSV file's. Without one they are as typed, quotes and all.
    dialect = with_quoting(LINES, lines) if has_header or layout.quoted else Dialect(LINES, False)
    return dialect, Shape(line if has_header else 1, [only.name] if has_header else None, (), 1, 1)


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


def read_matched(
    table: Table,
    layout: Layout,
    needed: Sequence[Column],
    positions: dict[str, int],
    decimal: DecimalMark,
) -> Iterator[Batch]:
    """Yield the needed columns with the kinds that they had in training, and any labels."""
    target = layout.columns[layout.target_position]
    names = [column.name for column in (*needed, target) if column.name in positions]
    _, batches = peek(table.read([positions[name] for name in names]), table.source)

    def to_batch(cells: Cells) -> Batch:
        nonlocal decimal
        height = len(cells.numbers)
        given = {
            name: column.alias(name) for name, column in zip(names, cells.columns, strict=True)
        }
        readings = {
            column.name: Reading(given[column.name])
            for column in needed
            if column.kind == "number"
            and column.name in given
            and given[column.name].dtype == pl.String
        }
        decimal = choose_decimal(list(readings.values()), decimal)
        inputs = []
        for column in needed:
            values = given.get(column.name)
            if values is None:
                values = pl.Series(column.name).clear(height)
            if column.kind == "number":
                inputs.append(convert.to_numbers(readings.get(column.name, values), decimal, cells))
            else:
                inputs.append(convert.to_strings(values, column))
        labels = (
            convert.to_labels(given[target.name], target, decimal) if target.name in given else None
        )
        return Batch(pl.DataFrame(inputs or None, height=height), labels)

    def up_to_any_fault(cells: Cells) -> Iterator[Batch]:
        try:
            yield to_batch(cells)
        except LineError as error:
            if len((sound := cells.before(error.line)).numbers):
                yield from up_to_any_fault(sound)
            raise

    for cells in batches:
        yield from up_to_any_fault(cells)
