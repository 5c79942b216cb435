"""Guess the dialect and the header of new data with the help of the training file's schema.

New data may be a single row, which is too little to guess from by itself.
"""

import logging
import re
from collections.abc import Sequence

from widemargin.core.options import option
from widemargin.io.csv.dialect import (
    NO_SEPARATOR,
    Dialect,
    count_quoted_cells,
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
from widemargin.io.table import Record, name_key

_SHORT_NAME = re.compile(r"(?:[^\W\d_]+[ _]){0,2}([^\W\d_]+)")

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
        request.header_names,
        is_space_separated=dialect.separator == " ",
    )
    required = [column for column in request.needed if not column.optional]
    may_be_bare_lines = len(required) == 1 and read_options.separator is None
    if request.expects_labels and _may_have_new_labels(lines, start, dialect, schema):
        may_be_bare_lines = False
    if may_be_bare_lines and not _has_cells(start, dialect, schema, required[0]):
        return _one_value_per_line(lines, required[0], source, schema, read_options)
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
    has_other_spaces = dialect.separator == " " and schema.separator != " "
    if has_other_spaces and only_input.dtype == "string":
        return False
    if start.header is not None and name_key(only_input.name) in map(name_key, start.header):
        return len(start.header) > 1
    width, fraction = modal_width(start.body)
    if fraction < 0.5 or has_other_spaces:
        return False
    has_names = start.header is not None and looks_like_header(start.header, start.body)
    is_labelled = any(
        has_labels(start.body, schema, order) for order in ((), without_row_roles(schema))
    )
    has_tabs = dialect.separator == "\t"
    if has_names or is_labelled or (has_tabs and only_input.dtype == "number"):
        return True
    if has_tabs and fraction == 1:
        # One tab is no evidence of columns, unless something like a label stands beside it.
        has_several = len(start.body) > 1 or width > 2
        has_label = any(cell in schema.labels for cell in start.body[0].cells)
        return has_several or has_label or _has_short_labels(start.body, schema)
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
    return _has_short_labels(start.body, schema) and all(
        len(label := cells[schema.target_position]) > 0
        and f"{label}{dialect.separator} " not in lines[line - 1]
        and f"{dialect.separator} {label}" not in lines[line - 1]
        for line, cells in start.body
    )


def _has_short_labels(records: Sequence[Record], schema: Schema) -> bool:
    """Whether rows are as wide as training's, with no more words for a label than it had."""
    max_words = max((len(label.split()) for label in schema.labels), default=1)
    return bool(records) and all(
        len(cells) == len(schema.columns)
        and len(cells[schema.target_position].split()) <= max_words
        for _, cells in records
    )


def _one_value_per_line(
    lines: list[str], only_input: Column, source: str, schema: Schema, read_options: ReadOptions
) -> tuple[Dialect, TableStart]:
    """Read each line as one cell. A header is the column's own name, or a name like ``text``."""
    first_line, first = next((number, line) for number, line in enumerate(lines, 1) if line.strip())
    n_quoted, spans_lines = count_quoted_cells(lines)
    is_exported = n_quoted > 1
    has_header = read_options.header
    if has_header is None:
        has_header = _is_name(first.strip().strip('"'), only_input, source, is_exported)
    quoted = read_options.quotes
    if quoted is None and has_header:
        quoted = guess_quoting(NO_SEPARATOR, lines).quoted
    elif quoted is None:
        # The lines may be as typed, where a stray quote mark must not join them.
        quoted = is_exported if spans_lines else schema.quoted and n_quoted > 0
    if not has_header:
        first_line = 1 + (read_options.skip or 0)
    header = [only_input.name] if has_header else None
    return Dialect(NO_SEPARATOR, quoted), TableStart(first_line, header, (), 1, 1)


def _is_name(line: str, only_input: Column, source: str, is_exported: bool) -> bool:
    """Whether the first line names the column. A file that a program exported mostly has a name."""
    if name_key(line) in (name_key(only_input.name), *TEXT_NAMES):
        return True
    if not (words := _SHORT_NAME.fullmatch(line)) or not (is_exported or "_" in line):
        return False
    if name_key(words[1]) in TEXT_NAMES:
        return True
    _log.warning(
        "%s: the first line, %r, was read as a row. If it is the header, give %s",
        source,
        line,
        option("header", True),
    )
    return False
