"""Infer a schema from training rows: the target, the decimal mark and the type of each column."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.bare_numbers import find_bare_numbers
from widemargin.io.column_types import (
    holds_numbers,
    infer_bare_inputs,
    infer_input,
    infer_target,
    infer_time,
    infer_word_inputs,
    parse_if_numeric,
)
from widemargin.io.columns import as_numbers, to_labels, without_dump_nulls
from widemargin.io.label_lists import has_bracketed_label, holds_lists, unwrap_lists
from widemargin.io.numerals import Numerals, ParsedNumbers, choose_decimal
from widemargin.io.options import ColumnRoles
from widemargin.io.schema import TYPED_FORMATS, Batch, Column, ColumnType, DecimalMark, Schema
from widemargin.io.sparse import SparseRows, SparseTable
from widemargin.io.table import Cells, Table, default_name
from widemargin.io.target import find_column, guess_target, missing_target_error
from widemargin.io.thousands import check_points
from widemargin.io.totals import has_totals
from widemargin.io.units import is_money

_TARGET_TYPES: dict[str | None, ColumnType] = {"regression": "number", "classification": "category"}
_MAX_LABELS = 200
_MAX_LABEL_CHARACTERS = 100
_MAX_OPTIONAL_FILL = 0.05  # the fraction of rows that an optional column may have a value in


class Inferred(NamedTuple):
    schema: Schema
    inputs: list[str]
    """The columns that are neither the target nor ignored."""


def check_roles(table: Table | SparseTable, roles: ColumnRoles) -> None:
    """Refuse roles for columns that a table lacks, before any time is spent on parsing it."""
    if isinstance(table, Table):
        if not table.names:
            raise InputError(f"{table.source} has no columns.")
        roles = _with_defaults(roles, table.default_roles)
        for column in (roles.target, *roles.ignore, *roles.types, *roles.row_roles.values()):
            if column is not None:
                find_column(column, table)
        return
    is_libsvm = f"{table.source} is a LIBSVM file"
    if roles.target not in (None, 1, "1", table.target):
        raise InputError(f"{is_libsvm}, so its labels come first. Leave out {option('target')}.")
    for role in roles.row_roles:
        raise InputError(f"{is_libsvm}, which has no column for {option(role)}.")
    if roles.ignore or roles.types:
        raise InputError(
            f"{is_libsvm}, which has no columns for {option('ignore')} or {option('types')}."
        )


def infer_schema(
    table: Table | SparseTable,
    rows: Cells | SparseRows,
    roles: ColumnRoles,
    decimal: DecimalMark | None,
    *,
    is_sample: bool,
) -> Inferred:
    """Infer the schema of a table from all its ``rows``, or from a first sample of them."""
    if isinstance(table, SparseTable):
        assert isinstance(rows, SparseRows)
        # Indices count from 1 unless one of them is 0, or, after a sample, may yet be.
        index_base = 0 if is_sample else min(rows.min_index, 1)
        n_features = rows.n_features(index_base)
        schema = Schema(
            "libsvm", table.target, header=False, index_base=index_base, n_features=n_features
        )
        return Inferred(schema, [])
    assert isinstance(rows, Cells)
    return _infer_table_schema(table, rows, _with_defaults(roles, table.default_roles), decimal)


def _with_defaults(roles: ColumnRoles, defaults: ColumnRoles) -> ColumnRoles:
    return replace(
        roles,
        target=roles.target if defaults.target is None else defaults.target,
        ignore=[*defaults.ignore, *roles.ignore],
        types={**defaults.types, **roles.types},
    )


def _infer_table_schema(
    table: Table, cells: Cells, roles: ColumnRoles, decimal: DecimalMark | None
) -> Inferred:
    target = None if roles.target is None else find_column(roles.target, table)
    row_roles = {role: find_column(column, table) for role, column in roles.row_roles.items()}
    ignored = {*(find_column(column, table) for column in roles.ignore), *row_roles.values()}
    types = {find_column(name, table): cast(ColumnType, to) for name, to in roles.types.items()}
    columns = _without_empty_last_columns(
        cells.columns, last_kept=max([target or 0, *row_roles.values()])
    )
    if len(columns) < 2:
        raise InputError(
            f"{table.source} has only one column. Training needs a target and at least one more, "
            "separated by commas, semicolons, tabs, pipes or spaces."
        )

    candidates = {
        at: values for at, values in enumerate(columns) if at != target and at not in ignored
    }
    untyped = [values for at, values in candidates.items() if at not in types]
    bare = cells.parsed.bare = find_bare_numbers(untyped)
    typed = infer_word_inputs(values for values in untyped if values.name not in bare)
    numeric = cells.parsed.others
    for position, values in candidates.items():
        is_settled = values.name in bare or values.name in typed
        if not is_settled and (parsed := parse_if_numeric(values, types.get(position))):
            numeric[values.name] = parsed
    if target is None:
        are_numeric = [
            at in ignored or values.name in bare or values.name in numeric
            for at, values in enumerate(columns)
        ]
        target = _choose_target(table, columns, are_numeric, row_roles.values())
        bare.discard(table.names[target])
        numeric.pop(table.names[target], None)
    for role in (role for role, position in row_roles.items() if position == target):
        name = table.names[target]
        raise InputError(f"{name!r} is the target, so it cannot be given to {option(role)} too.")
    _check_target(table.names[target], target in ignored, target in types)
    columns[target] = without_dump_nulls(columns[target])
    if has_lists := holds_lists(columns[target], is_multilabel=roles.task == "multilabel"):
        columns[target] = unwrap_lists(columns[target])
    target_type = _TARGET_TYPES.get(roles.task)
    target_numbers = parse_if_numeric(
        columns[target], "number" if target_type == "number" else None, is_target=True
    )
    is_list = roles.task == "multilabel" or (
        target_type != "number"
        and decimal != ","
        and _are_lists(target_numbers, table, [bare, *numeric.values()])
    )
    if target_numbers and not is_list:
        numeric[table.names[target]] = target_numbers
    is_decimal_given = decimal is not None
    decimal = decimal or choose_decimal([bare, *numeric.values()], table.decimal or ".")
    typed |= infer_bare_inputs(bare, decimal)

    inferred = []
    inputs: list[str] = []
    for position, values in enumerate(columns):
        optional = table.header and _is_overflow(values, position)
        if position == target:
            is_typed = table.format in TYPED_FORMATS
            column = infer_target(
                values,
                numeric.get(values.name),
                target_type,
                decimal,
                roles.mapped_labels,
                cells,
                is_typed=is_typed,
            )
        elif position == row_roles.get("time"):
            column = infer_time(values, types.get(position), cells)
        elif position in row_roles.values():
            column = Column(values.name, "string")
        elif position in ignored:
            column = Column(values.name, "string", optional)
        else:
            column = typed.get(values.name) or infer_input(
                values, numeric.get(values.name), types.get(position), decimal, cells
            )
            if optional:
                column = replace(column, optional=True)
            inputs += column.input_names
        inferred.append(column)

    if decimal == "." and not is_decimal_given:
        amounts = {at: column for at, column in enumerate(inferred) if column.dtype == "number"}
        # Files with semicolons mostly have decimal commas, so a point is no default.
        if table.schema_fields.get("separator") == ";":
            check_points((columns[at] for at in amounts), cells)
        # Money seldom has three decimals, and may be written otherwise than the bare numbers.
        for at, column in amounts.items():
            if column.name in numeric and is_money(numeric[column.name].strings, column.unit):
                check_points([columns[at]], cells)

    names = {role: table.names[position] for role, position in row_roles.items()}
    labels = to_labels(columns[target], inferred[target], decimal)
    frequent = most_frequent_labels(labels, inferred[target])
    if has_lists:  # the label of ["[a]"] would tell the cast to leave lists as they are written
        frequent = tuple(label for label in frequent if not has_bracketed_label([label]))
    schema = Schema(
        table.format,
        inferred[target].name,
        tuple(inferred),
        labels=frequent,
        header=table.header,
        decimal=decimal,
        refuses_totals=not has_totals(columns[0]),
        group=names.get("group"),
        time=names.get("time"),
        weight=names.get("weight"),
        **table.schema_fields,
    )
    return Inferred(schema, inputs)


def _without_empty_last_columns(columns: list[pl.Series], last_kept: int) -> list[pl.Series]:
    """Drop the unnamed, empty columns that separators at the ends of lines make."""
    last = len(columns) - 1
    while last > last_kept and _is_unnamed(columns[last], last) and not columns[last].count():
        last -= 1
    return columns[: last + 1]


def _is_unnamed(values: pl.Series, position: int) -> bool:
    return values.name == default_name(position)


def _is_overflow(values: pl.Series, position: int) -> bool:
    """Whether a column holds only the extra cells of a few broken rows."""
    return _is_unnamed(values, position) and values.count() < _MAX_OPTIONAL_FILL * len(values)


def _are_lists(target: ParsedNumbers | None, table: Table, inputs: Collection[Numerals]) -> bool:
    """Whether targets such as ``2,8`` list numbered labels, rather than having a decimal comma.

    A list repeats no label, and no label begins with a zero. Pairs alone are lists only in a table
    that is unlikely to have decimal commas.
    """
    if target is None or target.is_plain:
        return False
    cells = target.strings.filter(target.values(".").is_null()).drop_nulls()
    if (
        len(cells) <= len(target.strings) // 100
        or not cells.str.contains(r"^\d+(, ?(0|[1-9]\d*))+$").all()
    ):
        return False
    lists = cells.str.split(",")
    if (lists.list.n_unique() < lists.list.len()).any():
        return False
    has_commas = table.schema_fields.get("separator") == "," or table.format in TYPED_FORMATS
    is_point = any(column.requires(".") for column in inputs) or (
        has_commas and not any(column.requires(",") for column in inputs)
    )
    return is_point or not target.requires(",")


def _choose_target(
    table: Table, columns: Sequence[pl.Series], are_numeric: Sequence[bool], taken: Collection[int]
) -> int:
    if table.header:
        raise missing_target_error(columns, table.source)
    free = [position for position in range(len(columns)) if position not in taken]
    if len(free) < 2:
        return len(columns) - 1
    return free[guess_target([columns[at] for at in free], [are_numeric[at] for at in free])]


def _check_target(name: str, is_ignored: bool, has_type: bool) -> None:
    if is_ignored:
        raise InputError(f"{name!r} is the target, so it cannot be ignored.")
    if has_type:
        raise InputError(f"{name!r} is the target. Say what it is with {option('task')}.")


def most_frequent_labels(labels: pl.Series, target: Column) -> tuple[str, ...]:
    """Return the most frequent labels, or none for a regression target, which may be any number."""
    strings = labels.cast(pl.String).drop_nulls().str.head(_MAX_LABEL_CHARACTERS)
    counts = strings.alias("label").value_counts()
    if target.dtype == "number" and len(counts) > _MAX_LABELS:
        return ()
    return tuple(counts.sort("count", "label", descending=True)["label"].head(_MAX_LABELS))


def concat_batches(schema: Schema, batches: Sequence[Batch]) -> tuple[Schema, Batch]:
    """Join labelled batches of a table. The schema was inferred from the first of them."""
    frames = [batch.inputs for batch in batches if isinstance(batch.inputs, pl.DataFrame)]
    schema, inputs = decide_empty_columns(schema, frames[0], pl.concat(frames))
    labels = pl.concat([pl.DataFrame([batch.labels]) for batch in batches], how="vertical_relaxed")
    roles = {
        role: pl.concat([getattr(batch, role) for batch in batches]) for role in schema.row_roles
    }
    return schema, Batch(
        inputs,
        labels.to_series(),
        decimal=schema.decimal,
        group=roles.get("group"),
        time=roles.get("time"),
        weight=roles.get("weight"),
    )


def has_untyped_numbers(schema: Schema, columns: Iterable[pl.Series]) -> bool:
    """Whether one of these columns holds numbers, though earlier rows typed it as strings."""
    untyped = {c.name for c in schema.columns if c.dtype == "string" and c.type is None}
    strings = [column for column in columns if column.name in untyped]
    words = infer_word_inputs(strings)
    return any(holds_numbers(c, schema.decimal) for c in strings if c.name not in words)


def decide_empty_columns(
    schema: Schema, first: pl.DataFrame, rows: pl.DataFrame
) -> tuple[Schema, pl.DataFrame]:
    """Make numeric each column that was empty in the ``first`` rows and is all numbers in ``rows``.

    Return the new schema, and ``rows`` with those columns converted.
    """
    columns = {column.name: column for column in schema.columns}
    for name in columns.keys() & rows.columns:
        if first[name].count() or columns[name].type or columns[name].dtype == "number":
            continue
        numbers = as_numbers(rows[name], schema.decimal)
        if numbers is not None:
            rows = rows.with_columns(numbers)
            columns[name] = Column(name, "number")
    return replace(schema, columns=tuple(columns.values())), rows
