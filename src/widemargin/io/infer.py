"""Infer a schema from training rows: the target, the decimal mark and the type of each column."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.columns import (
    as_numbers,
    has_percent_sign,
    median_magnitude,
    to_labels,
    to_strings,
)
from widemargin.io.dates import infer_day_first
from widemargin.io.numerals import (
    MISSING_STRINGS,
    ParsedNumbers,
    choose_decimal,
    format_numbers,
    parse_if_numeric,
)
from widemargin.io.options import ColumnRoles
from widemargin.io.schema import Batch, Column, ColumnType, DecimalMark, Percent, Schema
from widemargin.io.sparse import SparseRows, SparseTable
from widemargin.io.table import Cells, Table, default_name
from widemargin.io.target import find_column, guess_target, missing_target_error

_log = logging.getLogger(__name__)

_MAX_LABELS = 200
_MAX_LABEL_CHARACTERS = 100
_MAX_SPELLINGS = 10_000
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

    numeric = cells.parsed_numbers  # filled here, so that the cast need not parse them again
    for position, values in enumerate(columns):
        is_input = position != target and position not in ignored
        if is_input and (parsed := _parse_numbers(values, types.get(position))):
            numeric[position] = parsed
    if target is None:
        target = _choose_target(table, columns, numeric.keys() | ignored, row_roles.values())
        numeric.pop(target, None)
    for role in (role for role, position in row_roles.items() if position == target):
        name = table.names[target]
        raise InputError(f"{name!r} is the target, so it cannot be given to {option(role)} too.")
    _check_target(table.names[target], target in ignored, target in types)
    decimal = decimal or choose_decimal(list(numeric.values()), table.decimal or ".")

    inferred = []
    inputs = []
    for position, values in enumerate(columns):
        optional = table.header and _is_overflow(values, position)
        if position == target:
            column = _infer_target(values, decimal)
        elif position == row_roles.get("time"):
            column = _infer_time(values, types.get(position), cells)
        elif position in row_roles.values():
            column = Column(values.name, "string")
        elif position in ignored:
            column = Column(values.name, "string", optional)
        else:
            column = _infer_input(cells, position, types.get(position), decimal)
            column = replace(column, optional=optional)
            inputs.append(column.name)
        inferred.append(column)

    names = {role: table.names[position] for role, position in row_roles.items()}
    labels = to_labels(columns[target], inferred[target], decimal)
    schema = Schema(
        table.format,
        inferred[target].name,
        tuple(inferred),
        labels=most_frequent_labels(labels, inferred[target]),
        header=table.header,
        decimal=decimal,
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


def _parse_numbers(values: pl.Series, given_type: ColumnType | None) -> ParsedNumbers | None:
    """Parse a column of strings that is said to hold numbers, or mostly seems to."""
    if given_type is None:
        return parse_if_numeric(values)
    return ParsedNumbers(values) if given_type == "number" and values.dtype == pl.String else None


def _choose_target(
    table: Table, columns: Sequence[pl.Series], numeric: Collection[int], taken: Collection[int]
) -> int:
    if table.header:
        raise missing_target_error(columns, table.source)
    free = [position for position in range(len(columns)) if position not in taken]
    if len(free) < 2:
        return len(columns) - 1
    return free[guess_target([columns[at] for at in free], [at in numeric for at in free])]


def _check_target(name: str, is_ignored: bool, has_type: bool) -> None:
    if is_ignored:
        raise InputError(f"{name!r} is the target, so it cannot be ignored.")
    if has_type:
        raise InputError(f"{name!r} is the target. Say what it is with {option('task')}.")


def _infer_target(values: pl.Series, decimal: DecimalMark) -> Column:
    """The target is numeric if every label is a number or a missing-value marker."""
    if values.dtype == pl.String:
        labels = values.replace(MISSING_STRINGS, None)
        is_numeric = 0 < labels.count() == ParsedNumbers(labels).values(decimal).count()
    else:
        is_numeric = values.dtype.is_numeric()
    return Column(values.name, "number" if is_numeric else "string")


def _infer_time(values: pl.Series, given_type: ColumnType | None, cells: Cells) -> Column:
    """Times are numbers if most of them are, and otherwise dates."""
    if given_type in ("date-dmy", "date-mdy"):
        return Column(values.name, "string", type=given_type)
    strings = values.cast(pl.String)
    if (
        given_type != "date"
        and 2 * ParsedNumbers(strings).best_values(".").count() > values.count()
    ):
        return Column(values.name, "number")
    day_first = infer_day_first(strings, cells)
    return Column(values.name, "string", type="date-dmy" if day_first else "date-mdy")


def _infer_input(
    cells: Cells, position: int, given_type: ColumnType | None, decimal: DecimalMark
) -> Column:
    values = cells.columns[position]
    parsed = cells.parsed_numbers.get(position)
    if given_type is not None:
        is_numeric = given_type == "number"
    elif parsed is not None:
        is_numeric = _is_numeric(parsed, decimal, cells)
    else:
        is_numeric = values.dtype.is_numeric()
    if is_numeric:
        percent = _infer_percent(parsed or values, decimal)
        return Column(values.name, "number", type=given_type, percent=percent)

    column = Column(values.name, "string", type=given_type)
    if given_type == "date":
        day_first = infer_day_first(to_strings(values, column), cells)
        return replace(column, type="date-dmy" if day_first else "date-mdy")
    if column.is_date:
        return column
    strings = values if values.dtype == pl.String else to_strings(values, column)
    return replace(column, spellings=_unusual_spellings(strings))


def _is_numeric(parsed: ParsedNumbers, decimal: DecimalMark, cells: Cells) -> bool:
    """Decide whether a column of strings holds numbers. Words among numbers are always reported.

    With only a few words the column is numeric, so that the cast refuses the first of them.
    """
    numbers = parsed.best_values(decimal)
    word_rows = (numbers.is_null() & parsed.strings.is_not_null()).arg_true()
    n_words = len(word_rows)
    if n_words == 0:
        return True
    if n_words >= numbers.count():
        return False
    if n_words <= max(2, len(numbers) // 100) and 2 * n_words < numbers.count():
        return True
    _log.warning(
        "%s: %r is not a number (cells like it: %d), so the column %r is read as categories",
        cells.place(word_rows[0]),
        parsed.strings[word_rows[0]][:40],
        n_words,
        parsed.strings.name,
    )
    return False


def _infer_percent(column: pl.Series | ParsedNumbers, decimal: DecimalMark) -> Percent:
    """Tell what a per cent sign means in a column from the size of the numbers that have none."""
    if isinstance(column, ParsedNumbers):
        numbers = column.best_values(decimal)
    else:
        numbers = column.cast(pl.Float64)
    signs = has_percent_sign(column)
    unsigned = numbers if signs is None else numbers.filter(~signs)
    magnitude = median_magnitude(unsigned.fill_nan(None))
    if magnitude is None:
        return "fraction" if signs is None else "signed"
    return "percentage" if magnitude > 1 else "fraction"


def _unusual_spellings(strings: pl.Series) -> tuple[str, ...]:
    """Return the strings that a round trip through a float would change, one for each number."""
    numerals = strings.filter(strings.cast(pl.Float64, strict=False).is_finite())
    numerals = numerals.unique(maintain_order=True)
    usual = format_numbers(numerals.cast(pl.Float64))
    is_unusual = ~usual.is_in(numerals.implode()) & usual.is_first_distinct()
    return tuple(numerals.filter(is_unusual).head(_MAX_SPELLINGS))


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


def decide_empty_columns(
    schema: Schema, first: pl.DataFrame, rows: pl.DataFrame
) -> tuple[Schema, pl.DataFrame]:
    """Make numeric each column that was empty in the ``first`` rows and is all numbers in ``rows``.

    Return the new schema, and ``rows`` with those columns converted.
    """
    columns = {column.name: column for column in schema.columns}
    for name in rows.columns:
        if first[name].count() or columns[name].type or columns[name].dtype == "number":
            continue
        numbers = as_numbers(rows[name], schema.decimal)
        if numbers is not None:
            rows = rows.with_columns(numbers)
            columns[name] = Column(name, "number")
    return replace(schema, columns=tuple(columns.values())), rows
