"""Guess the dialect and the header of new data with the help of the training file's schema.

New data may be a single row, which is too little to guess from by itself.
"""

import logging

from widemargin.io.csv.dialect import (
    NO_SEPARATOR,
    Dialect,
    guess_dialect,
    guess_quoting,
    sample_lines,
)
from widemargin.io.file import OpenRequest
from widemargin.io.header import (
    TEXT_NAMES,
    TableStart,
    find_table_start,
    looks_like_header,
    modal_width,
)
from widemargin.io.matching import (
    expected_headers,
    has_labels,
    header_test,
    without_row_roles,
    without_target,
)
from widemargin.io.options import ReadOptions
from widemargin.io.schema import Column, Schema
from widemargin.io.table import name_key

_log = logging.getLogger(__name__)


def sniff_by_schema(
    head: str, source: str, schema: Schema, request: OpenRequest
) -> tuple[Dialect, TableStart]:
    """Return the dialect of a new file and where its table starts, from its first block."""
    read_options = request.options
    lines = sample_lines(head, read_options.skip or 0)
    dialect = _guess_dialect(head, lines, schema, read_options)
    records = dialect.records(lines)
    start = find_table_start(
        records,
        header_test(schema, schema.target),
        read_options,
        source,
        is_space_separated=dialect.separator == " ",
    )
    required = [column for column in request.needed if not column.optional]
    may_be_bare_lines = len(required) == 1 and read_options.separator is None
    if request.expects_labels and _may_have_new_labels(lines, start, dialect, schema):
        may_be_bare_lines = False
    if may_be_bare_lines and not _has_cells(start, dialect, schema, required[0]):
        return _one_value_per_line(lines, required[0], schema, read_options)
    if start.header is None and records[0].line < start.first_line:
        _log.warning("%s: what is above line %d was taken for a title", source, start.first_line)
    return dialect, start


def _guess_dialect(
    head: str, lines: list[str], schema: Schema, read_options: ReadOptions
) -> Dialect:
    widths = len(schema.columns), len(schema.columns) - 1
    guessed = guess_dialect(head, lines, read_options, widths)
    if schema.format != "delimited":
        return guessed
    if read_options.separator is None and guessed.separator != schema.separator:
        # Training may have been told its separator, because the same guess was wrong then.
        quoted = schema.quoted if read_options.quotes is None else read_options.quotes
        trained = Dialect(schema.separator, quoted)
        records = trained.records(lines)
        width, fraction = modal_width(records)
        only_trained_fits = width in widths and modal_width(guessed.records(lines))[0] not in widths
        if fraction == 1 and (only_trained_fits or records[0].cells in expected_headers(schema)):
            return trained
    quotes_were_text = not schema.quoted and (schema.separator != "\t" or not schema.header)
    if read_options.quotes is None and guessed.separator == schema.separator and quotes_were_text:
        # They stay text, unless even the first cell is quoted.
        return Dialect(guessed.separator, guessed.quoted and lines[0].startswith('"'))
    return guessed


def _has_cells(start: TableStart, dialect: Dialect, schema: Schema, only_input: Column) -> bool:
    """For a model of one column: whether lines have cells, or merely commas and spaces."""
    if start.header is not None and name_key(only_input.name) in map(name_key, start.header):
        return len(start.header) > 1
    width, fraction = modal_width(start.body)
    if fraction < 0.5 or (dialect.separator == " " and schema.separator != " "):
        return False
    has_names = start.header is not None and looks_like_header(start.header, start.body)
    is_labelled = any(
        has_labels(start.body, schema, order) for order in ((), without_row_roles(schema))
    )
    if has_names or dialect.separator == "\t" or is_labelled:
        return True
    n_inputs = sum(not column.optional for column in without_target(schema))
    return fraction == 1 and 1 < n_inputs <= width <= len(schema.columns)


def _may_have_new_labels(
    lines: list[str], start: TableStart, dialect: Dialect, schema: Schema
) -> bool:
    """Whether every row is laid out as in training, with a label no longer than training's.

    A comma with a space after it is taken for punctuation.
    """
    if not schema.labels or dialect.separator == " " or dialect.separator != schema.separator:
        return False
    max_words = max(len(label.split()) for label in schema.labels)
    return bool(start.body) and all(
        len(cells) == len(schema.columns)
        and len(label := cells[schema.target_position]) > 0
        and len(label.split()) <= max_words
        and f"{label}{dialect.separator} " not in lines[line - 1]
        and f"{dialect.separator} {label}" not in lines[line - 1]
        for line, cells in start.body
    )


def _one_value_per_line(
    lines: list[str], only_input: Column, schema: Schema, read_options: ReadOptions
) -> tuple[Dialect, TableStart]:
    """Read each line as one cell. A header is the column's own name, or a name like ``text``."""
    first_line, first = next((number, line) for number, line in enumerate(lines, 1) if line.strip())
    has_header = read_options.header
    if has_header is None:
        has_header = name_key(first.strip().strip('"')) in (name_key(only_input.name), *TEXT_NAMES)
    quoted = read_options.quotes
    if quoted is None:
        # Under a header the lines are a CSV file's. Without one they are as typed, quotes and all.
        quoted = (has_header or schema.quoted) and guess_quoting(NO_SEPARATOR, lines).quoted
    if not has_header:
        first_line = 1 + (read_options.skip or 0)
    header = [only_input.name] if has_header else None
    return Dialect(NO_SEPARATOR, quoted), TableStart(first_line, header, (), 1, 1)
