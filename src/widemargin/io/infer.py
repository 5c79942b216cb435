"""Read a whole table, and make the decisions that all later data will be held to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io import columns as convert
from widemargin.io.dates import is_day_first, to_years
from widemargin.io.numerals import Reading, choose_decimal
from widemargin.io.schema import Batch, Column, ColumnType, DecimalMark, Schema
from widemargin.io.stream import peek
from widemargin.io.table import Cells, Table, default_name
from widemargin.io.target import ask_for_target, find_column, guess_target

_KNOWN_LABELS = 200
_TOTALS = ("total", "totals", "total:", "grand total", "sum", "合计", "总计")


@dataclass(frozen=True)
class ColumnRoles:
    """What the user said about columns, each of which is a name or else a position from 1."""

    target: str | int | None = None
    ignore: Sequence[str | int] = ()
    """These are left out unchecked, so that a fault in one of them stops nothing."""
    types: Mapping[str | int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for wrong in set(self.types.values()).difference(get_args(ColumnType)):
            raise InputError(f"--type takes {', '.join(get_args(ColumnType))}, not {wrong!r}.")


NO_ROLES = ColumnRoles()


def read_table(
    table: Table, roles: ColumnRoles, given_mark: DecimalMark | None
) -> tuple[Schema, Batch]:
    """Choose the target and the kind of each column, and return all the rows."""
    if not table.names:
        raise InputError(f"{table.source} has no columns.")
    chosen = None if roles.target is None else find_column(roles.target, table)
    ignored = {find_column(column, table) for column in roles.ignore}
    types: dict[int, Any] = {find_column(name, table): kind for name, kind in roles.types.items()}
    cells = _read_whole(table, keep=chosen or 0)
    readings = {
        at: reading
        for at, column in enumerate(cells.columns)
        if at != chosen and at not in ignored and (reading := _read_numbers(column, types.get(at)))
    }
    if chosen is None:
        if table.header:
            raise ask_for_target(cells.columns, table.source)
        is_number = [at in readings or at in ignored for at in range(len(cells.columns))]
        chosen = guess_target(cells.columns, is_number)
        readings.pop(chosen, None)
    if chosen in ignored:
        raise InputError(f"{table.names[chosen]!r} is the target, so it cannot be ignored.")
    if chosen in types:
        raise InputError(f"{table.names[chosen]!r} is the target. Say what it is with --task.")
    decimal = given_mark or choose_decimal(list(readings.values()), table.decimal)

    columns, inputs = [], []
    for at, given in enumerate(cells.columns):
        is_spill = table.header and _is_unnamed(given, at) and given.count() < 0.05 * len(given)
        if at == chosen:
            is_numeric = convert.are_numeric_labels(given, decimal)
            column = Column(given.name, "number" if is_numeric else "string")
            labels = convert.to_labels(given, column, decimal)
        elif at in ignored:
            column = Column(given.name, "string", is_spill)
        elif (kind := types.get(at)) == "number" or (
            kind is None
            and (
                given.dtype.is_numeric()
                or (at in readings and convert.is_number_column(readings[at], decimal, cells))
            )
        ):
            numbers = convert.to_numbers(readings.get(at, given), decimal, cells)
            percent = convert.find_percent(given, numbers)
            column = Column(given.name, "number", is_spill, type=kind, percent=percent)
            inputs.append(convert.apply_percent(given, numbers, percent, cells))
        else:
            column, values = _read_strings(
                given, Column(given.name, "string", is_spill), kind, cells
            )
            inputs.append(values)
        columns.append(column)

    schema = Schema(
        table.format,
        labels.name,
        tuple(columns),
        labels=commonest_labels(labels, columns[chosen]),
        header=table.header,
        decimal=decimal,
    )
    return schema, Batch(pl.DataFrame(inputs or None, height=len(labels)), labels)


def join_tables(schema: Schema, batches: Sequence[Batch]) -> tuple[Schema, Batch]:
    """Put later files under the first."""
    frames: list[Any] = [batch.inputs for batch in batches]
    schema, inputs = decide_empty_columns(schema, frames[0], pl.concat(frames))
    labels = pl.concat([pl.DataFrame([b.labels]) for b in batches], how="vertical_relaxed")
    return schema, Batch(inputs, labels.to_series())


def decide_empty_columns(
    schema: Schema, first: pl.DataFrame, rows: pl.DataFrame
) -> tuple[Schema, pl.DataFrame]:
    """Let more rows show which of the columns that were empty in the first ones hold numbers."""
    columns = {column.name: column for column in schema.columns}
    for name in rows.columns:
        if not (first[name].count() or columns[name].type or columns[name].dtype == "number"):
            numbers = convert.as_numbers(rows[name], schema.decimal)
            if numbers is not None:
                rows, columns[name] = rows.with_columns(numbers), Column(name, "number")
    return replace(schema, columns=tuple(columns.values())), rows


def _read_numbers(column: pl.Series, kind: ColumnType | None) -> Reading | None:
    if kind is None:
        return convert.mostly_numbers(column)
    return Reading(column) if kind == "number" and column.dtype == pl.String else None


def _read_strings(
    given: pl.Series, column: Column, kind: ColumnType | None, cells: Cells
) -> tuple[Column, pl.Series]:
    strings = convert.to_strings(given, column)
    if kind == "date":
        kind = "date-dmy" if is_day_first(strings, cells) else "date-mdy"
    if (column := replace(column, type=kind)).is_date:
        return column, to_years(strings, kind == "date-dmy", cells)
    return replace(column, spellings=convert.odd_spellings(strings)), strings


def _read_whole(table: Table, keep: int) -> Cells:
    """Join the batches, without the empty columns that separators at the ends of lines make."""
    first, batches = peek(refusing_totals(table).read(range(len(table.names))), table.source)
    parts = list(batches)
    columns = [
        pl.concat([part.columns[at] for part in parts], rechunk=True).alias(name)
        for at, name in enumerate(table.names)
    ]
    while (last := len(columns) - 1) > keep and _is_unnamed(columns[last], last):
        if columns[last].count():
            break
        columns.pop()
    if len(columns) < 2:
        raise InputError(
            f"{table.source} has only one column. Training needs a target and at least one more, "
            "separated by commas, semicolons, tabs, pipes or spaces."
        )
    return Cells(columns, first.origin, pl.concat([part.numbers for part in parts]))


def _is_unnamed(column: pl.Series, position: int) -> bool:
    return column.name == default_name(position)


def refusing_totals(table: Table) -> Table:
    """Return a table that fails at its end, if it ends in its only row of totals."""

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        wanted, count, last = sorted({*positions, *range(len(table.names))[:2]}), 0, None
        for last in table.read(wanted):
            count += int(_are_totals(last.columns[0]).sum())
            yield last.select([wanted.index(at) for at in positions])
        if last and count == 1 and _are_totals(last.columns[0][-1:]).any():
            is_wide = len(table.names) > 2
            if is_wide or any(map(convert.mostly_numbers, last.columns[1:])):
                raise InputError(
                    f"{last.place(-1)}: this is a row of totals, not an example. Remove it."
                )

    return replace(table, read=read)


def _are_totals(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return pl.Series(dtype=pl.Boolean)
    return column.filter(column.str.len_bytes() < 16).str.to_lowercase().is_in(_TOTALS)


def commonest_labels(labels: pl.Series, target: Column) -> tuple[str, ...]:
    counts = labels.cast(pl.String).drop_nulls().str.head(100).alias("label").value_counts()
    if target.dtype == "number" and len(counts) > _KNOWN_LABELS:
        return ()  # a measurement, so any number is one
    return tuple(counts.sort("count", "label", descending=True)["label"].head(_KNOWN_LABELS))
