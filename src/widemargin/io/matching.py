"""Match the columns of a new table to those of a schema, by name or else by position."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.plurals import counted
from widemargin.io.header import (
    TEXT_NAMES,
    HeaderTest,
    are_names_of_numeric_columns,
    looks_like_header,
    training_header_test,
)
from widemargin.io.numerals import is_missing_number, looks_like_number
from widemargin.io.schema import Column, Schema
from widemargin.io.table import Record, Table, default_name, find_columns, format_names, name_key
from widemargin.io.target import TARGET_NAMES, find_column, mean_words

_MIN_WORD_RATIO = 1.5  # of a text to each other column
_MIN_MISFIT_RATIO = 4  # of the cells that are out of range as given, to those if shifted
_MAX_COLUMNS_COMPARED = 50
_MIN_COUNTED_ROWS = 5


def header_test(schema: Schema | None, target: str | int | None) -> HeaderTest:
    """Return the test for a header: by the schema if there is one, so that one row is enough."""
    return training_header_test(target) if schema is None else partial(_is_header, schema)


def _is_header(schema: Schema, row: list[str], body: Sequence[Record]) -> bool:
    known = {name_key(column.name) for column in schema.columns}
    n_known = sum(name_key(cell) in known and not looks_like_number(cell) for cell in row)
    if 2 * n_known >= min(len(row), len(known)) or row in expected_headers(schema):
        return True
    if schema.header and _has_names(row, schema) and len(row) > 1:
        # Names may be numbers, such as wavelengths, unless the rows below are made of them too.
        return not any(_has_names(cells, schema) for _, cells in body)
    if schema.labels and has_labels([Record(0, row)], schema):
        return False
    # The few rows below may not show which columns hold numbers, but the schema does.
    expected = schema.columns if len(row) == len(schema.columns) else without_target(schema)
    if body and len(row) == len(expected):
        above_numbers = [
            cell
            for cell, column in zip(row, expected, strict=True)
            if column.dtype == "number" and not is_missing_number(cell)
        ]
        if above_numbers:
            return are_names_of_numeric_columns(above_numbers, body)
    return bool(body) and looks_like_header(row, body)


def _has_names(row: list[str], schema: Schema) -> bool:
    """Whether a row has only the schema's names, each once, or all of those of its inputs."""
    keys = {name_key(cell) for cell in row}
    with_target, inputs = (set(map(name_key, names)) for names in expected_headers(schema))
    return len(keys) == len(row) and (keys <= with_target or inputs <= keys)


def without_target(schema: Schema) -> list[Column]:
    return [column for column in schema.columns if column.name != schema.target]


def expected_headers(schema: Schema) -> tuple[list[str], list[str]]:
    """Return the names of the schema's columns, with the target and without."""
    return list(schema.positions), [column.name for column in without_target(schema)]


def without_row_roles(schema: Schema) -> list[str]:
    """Return the names of the columns other than the group, the time and the weight."""
    return [name for name in schema.positions if name not in schema.row_roles.values()]


def has_labels(records: Sequence[Record], schema: Schema, order: Sequence[str] = ()) -> bool:
    """Whether most of these rows have a label, if their columns are in this order or training's."""
    order = order or list(schema.positions)
    position = order.index(schema.target)
    cells = [row[position] for _, row in records if len(row) >= len(order)]
    return 2 * _count_labels(cells, schema) > len(records)


def _count_labels(cells: Sequence[str], schema: Schema) -> int:
    if known := {label.casefold() for label in schema.labels}:
        return sum(cell.casefold() in known for cell in cells)
    return sum(map(looks_like_number, cells))


def locate_columns(table: Table, schema: Schema, needed: Sequence[str]) -> dict[str, int]:
    """Return the position in a new table of each of the schema's columns that it has."""
    names = list(schema.positions)
    required = [column.name for column in schema.select(needed) if not column.optional]
    if table.header and schema.header:
        found = find_columns(names, table.names, table.source)
        if absent := [name for name in required if name not in found]:
            raise InputError(
                f"{table.source} lacks columns that the model needs: {format_names(absent)}. "
                f"It has {format_names(table.names)}. Add or rename them."
            )
        return found
    # Training had no header, but a new table may use the names that it gave, such as "column 3".
    has_required = set(required) <= set(table.names)
    is_subset = has_required and (set(table.names) <= set(names) or not _has_index_column(table))
    is_unnamed = table.names == [default_name(position) for position in range(len(table.names))]
    if table.header and is_subset and not is_unnamed:
        return find_columns(names, table.names, table.source)
    return _locate_by_position(table, schema, required)


def _locate_by_position(table: Table, schema: Schema, required: list[str]) -> dict[str, int]:
    """Tell from a table's number of columns which of the schema's it holds."""
    offset = 1 if _has_index_column(table) else 0
    max_columns = len(table.names) - offset
    min_columns = max_columns if table.min_columns is None else table.min_columns - offset
    orders = _candidate_orders(table, schema, required)
    order = next((order for order in orders if min_columns <= len(order) <= max_columns), [])
    positions = {name: position for position, name in enumerate(order, offset)}
    if found := _locate_only_text(table, schema, positions):
        return found
    n_columns = len(schema.columns)
    needs = (
        f"Without names to go by, the model needs the {n_columns} of its training data in the same "
        f"order, or {n_columns - 1} without the target."
    )
    if not positions:
        raise InputError(f"{table.source} has {counted(min_columns, 'column')}. {needs}")
    if (extra := _find_extra_column(table, schema, positions, required)) is not None:
        raise InputError(
            f"{table.source} seems to have an id in column {extra + 1}, and no target, since its "
            f"other columns then fit those of training. {needs} Remove that column."
        )
    return positions


def _locate_only_text(
    table: Table, schema: Schema, positions: Mapping[str, int]
) -> dict[str, int] | None:
    """For a model of a label and a text: find the text, if ``positions`` have it elsewhere."""
    inputs = [column for column in without_target(schema) if not column.optional]
    if len(inputs) != 1 or (text := inputs[0]).dtype != "string" or not table.sample:
        return None
    labels = _sample_column(table, positions[schema.target]) if schema.target in positions else []
    if 2 * _count_labels(labels, schema) > len(table.sample):
        return None
    position = _only_position(table, TEXT_NAMES)
    if position is None:
        position = _wordiest_column(table, schema)
    if position is None or position == positions.get(text.name):
        return None
    target = _only_position(table, TARGET_NAMES)
    return {text.name: position} | ({} if target in (None, position) else {schema.target: target})


def _only_position(table: Table, keys: Sequence[str]) -> int | None:
    """Return the position of the column whose name is one of these, if there is just one."""
    found = [position for position, name in enumerate(table.names) if name_key(name) in keys]
    return found[0] if len(found) == 1 else None


def _wordiest_column(table: Table, schema: Schema) -> int | None:
    """Return the position of a column with clearly more words than the others, and than labels."""
    columns = [_sample_column(table, position) for position in range(len(table.names))]
    words = [mean_words(pl.Series(cells, dtype=pl.String)) for cells in (*columns, schema.labels)]
    *_, second, most = sorted(words)
    is_clear = most >= _MIN_WORD_RATIO * max(second, 1) and words[-1] < most
    return words.index(most) if is_clear else None


def _find_extra_column(
    table: Table, schema: Schema, positions: Mapping[str, int], required: Sequence[str]
) -> int | None:
    """Return the first or the last position, if the inputs fit training better without it.

    Such a table is as wide as training's because it has an id, and lacks the target.
    """
    columns = [column for column in schema.select(required) if column.magnitudes]
    if schema.target not in positions or not table.sample or not columns:
        return None
    target = positions[schema.target]
    if schema.columns[schema.target_position].dtype == "string" and has_labels(
        table.sample, schema
    ):
        return None

    def count_out_of_range(extra: int) -> int:
        total = 0
        for column in columns[:_MAX_COLUMNS_COMPARED]:
            assert column.magnitudes is not None
            position = positions[column.name]
            # With the target's place given to `extra`, the columns between them move by one.
            position += (extra <= position < target) - (target < position <= extra)
            cells = pl.Series(_sample_column(table, position), dtype=pl.String)
            sizes = cells.cast(pl.Float64, strict=False).abs()
            total += int(((sizes > 0) & ~sizes.is_between(*column.magnitudes)).sum())
        return total

    as_given = count_out_of_range(target)
    for extra in {min(positions.values()), max(positions.values())} - {target}:
        is_used = any(positions[column.name] == extra for column in columns)
        is_counter = is_used and _counts_rows(_sample_column(table, extra))
        is_suspect = is_counter or as_given >= max(2, len(table.sample) / 2)
        if is_suspect and _MIN_MISFIT_RATIO * count_out_of_range(extra) <= as_given:
            return extra
    return None


def _counts_rows(cells: Sequence[str]) -> bool:
    return len(cells) >= _MIN_COUNTED_ROWS and cells == [str(at + 1) for at in range(len(cells))]


def _sample_column(table: Table, position: int) -> list[str]:
    return [cells[position] for _, cells in table.sample or () if position < len(cells)]


def _has_index_column(table: Table) -> bool:
    """pandas writes its row numbers first, under a blank name."""
    names = table.names
    return len(names) > 1 and names[0] == default_name(0) and names[1] != default_name(1)


def _candidate_orders(table: Table, schema: Schema, required: list[str]) -> list[list[str]]:
    """Return the lists of columns that a table without names may hold, the likeliest first."""
    with_target, inputs = expected_headers(schema)
    orders = []
    if table.sample is not None and not has_labels(table.sample, schema):
        # A last column that is empty throughout may be only a separator at the end of each line.
        orders.append(inputs)
        # Known words show where the labels have moved to. Numbers could be anything.
        if schema.columns[schema.target_position].dtype == "string":
            moved = [schema.target, *inputs], [*inputs, schema.target]
            orders += [order for order in moved if has_labels(table.sample, schema, order)]
    orders += [with_target, inputs]
    if schema.row_roles and set(schema.row_roles.values()).isdisjoint(required):
        labelled = without_row_roles(schema)
        # With one such column, this is as wide as the inputs with it, and only labels can tell.
        is_labelled = has_labels(table.sample or (), schema, labelled)
        orders.insert(0 if is_labelled and schema.labels else len(orders), labelled)
        orders.append([name for name in labelled if name != schema.target])
    if len(required) == 1:
        orders.append(required)
    return orders


def locate_extras(
    table: Table, schema: Schema, positions: Mapping[str, int], wanted: Sequence[str | int]
) -> dict[str, int]:
    """Return the positions of further columns. Without a header they go by the schema's names."""
    names = list(table.names)
    if schema.header and not table.header:
        for name, position in positions.items():
            names[position] = name
    named = replace(table, names=names, header=table.header or schema.header)
    found = (find_column(column, named) for column in wanted)
    return {names[position]: position for position in found}
