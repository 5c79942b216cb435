"""Cast raw rows to a batch by a schema. Training data and new data take this same path."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import polars as pl

from widemargin.core.exceptions import LineError
from widemargin.core.options import option
from widemargin.io.bare_numbers import BareNumbers
from widemargin.io.columns import (
    parse_as,
    scale_percentages,
    to_labels,
    to_levels,
    to_numbers,
    to_strings,
    without_dump_nulls,
)
from widemargin.io.dates import to_years
from widemargin.io.label_lists import has_bracketed_label, unwrap_lists
from widemargin.io.numerals import OTHER_DECIMAL, Numerals, ParsedNumbers, choose_decimal
from widemargin.io.roles import cast_times, cast_weights
from widemargin.io.schema import Batch, Column, DecimalMark, Schema
from widemargin.io.sparse import SparseRows
from widemargin.io.stream import peek
from widemargin.io.table import Cells, Table
from widemargin.io.thousands import AMBIGUOUS, columns_out_of_range, describe_misread, find_misread
from widemargin.preprocessing.stacking import columns_with, map_cells

_log = logging.getLogger(__name__)


def cast_rows(rows: Cells | SparseRows, schema: Schema, columns: Sequence[str]) -> Batch:
    """Cast the rows from which the schema was inferred."""
    if isinstance(rows, SparseRows):
        return cast_sparse(rows, schema)
    caster = Caster(
        schema,
        columns,
        schema.positions,
        {},
        schema.decimal,
        is_decimal_fixed=True,
        is_training=True,
        is_new=False,
    )
    return caster.cast(rows, range(len(rows.columns)))


def cast_sparse(rows: SparseRows, schema: Schema) -> Batch:
    """Return a CSR matrix with the schema's features, or more if the rows' indices need them.

    The matrix takes over the arrays of ``rows``, which must not be used again.
    """
    X = rows.to_matrix(schema.index_base, schema.n_features)
    lines = pl.Series([rows.labels]).str.split("\n")[0].head(-1)
    labels = lines.alias(schema.target).replace("", None)
    return Batch(X, labels if labels.count() else None)


def _empty_to_null(column: pl.Series) -> pl.Series:
    return column.replace("", None) if column.dtype == pl.String else column


def _parse(
    columns: Sequence[Column], found: Mapping[str, pl.Series], cells: Cells
) -> dict[str, ParsedNumbers]:
    """Parse those of some numeric columns that are strings, unless inference already has."""
    parsed = {}
    for column in columns:
        if (values := found[column.name]).dtype == pl.String:
            cached = None if column.words else cells.parsed.others.get(column.name)
            parsed[column.name] = cached or parse_as(values.alias(column.name), column)
    return parsed


def _cast_strings(
    columns: Sequence[Column], found: Mapping[str, pl.Series]
) -> dict[str, pl.Series]:
    """Cast the columns of categories and texts, together where they are spelt alike."""
    alike = defaultdict(list)
    for column in columns:
        if column.dtype == "string" and not column.is_date:
            alike[column.is_boolean, column.spellings].append(column)
    cast: dict[str, pl.Series] = {}
    for group in alike.values():
        names = [column.name for column in group]
        strings = map_cells(partial(to_strings, trained=group[0]), [found[name] for name in names])
        cast.update(zip(names, strings, strict=True))
    return cast


@dataclass
class Caster:
    """Casts the cells of a table whose columns have been matched to a schema's."""

    schema: Schema
    columns: Sequence[str]
    """The input columns to return."""
    positions: Mapping[str, int]
    """The table's position of each column of the schema that it has."""
    extras: Mapping[str, int]
    """The table's position of each column to return as it is."""
    decimal: DecimalMark
    is_decimal_fixed: bool
    """If not, the mark changes as soon as some rows are numbers only under the other."""
    is_training: bool
    """Whether to read the group, the time and the weight, and to refuse a bad target."""
    is_new: bool
    """Whether the schema came from another table, whose ranges then tell what ``80.000`` means."""
    _reread: set[str] = field(default_factory=set)
    """The columns whose numbers make sense only under the other decimal mark."""

    def read(self, table: Table) -> Iterator[Batch]:
        """Read only the columns that are needed, and yield a batch for each chunk."""
        names = [*(column.name for column in self.schema.select(self.columns)), self.schema.target]
        if self.is_training:
            names += self.schema.row_roles.values()
        needed = {self.positions[name] for name in names if name in self.positions}
        needed.update(self.extras.values())
        if table.has_row_names:
            needed.add(0)
        positions = sorted(needed)
        for cells in peek(table.read(positions), table.source)[1]:
            for batch in self._cast_until_error(cells, positions):
                if table.has_row_names:
                    row_names = cells.columns[0][: batch.n_samples].alias(table.names[0])
                    batch = replace(batch, names=row_names)
                yield batch

    def cast(self, cells: Cells, positions: Sequence[int]) -> Batch:
        """Cast cells whose columns are those at these positions of the table."""
        index = {position: at for at, position in enumerate(positions)}
        found = {
            name: cells.columns[index[position]]
            for name, position in self.positions.items()
            if position in index
        }
        *columns, target = self.schema.select([*self.columns, self.schema.target])
        for column in columns:
            if column.name not in found:  # an optional column that this table lacks
                found[column.name] = pl.Series().clear(len(cells))

        numeric = [column for column in columns if column.dtype == "number"]
        bare = cells.parsed.bare or BareNumbers(
            {column.name: found[column.name] for column in numeric if self._may_be_bare(column)}
        )
        parsed = _parse([column for column in numeric if column.name not in bare], found, cells)
        if not self.is_decimal_fixed:
            self.decimal = choose_decimal([bare, *parsed.values()], self.decimal)
            if self.is_new:
                parsed |= self._parse_ambiguous(numeric, found, bare, cells)
                if target.magnitudes and target.name in found:
                    parsed |= _parse([target], found, cells)
                self._find_misread_thousands(parsed, bare, cells)

        inputs = bare.columns(self.decimal) | _cast_strings(columns, found)
        for column in columns:
            if column.name not in inputs:
                values = found[column.name].alias(column.name)
                inputs[column.name] = self._cast_input(
                    values, parsed.get(column.name), column, cells
                )
                for name in column.input_names[1:]:
                    inputs[name] = to_levels(parsed.get(column.name), inputs[column.name])
        labels = found.get(target.name)
        if labels is not None:
            labels = without_dump_nulls(labels.alias(target.name))
            if not has_bracketed_label(self.schema.labels):
                labels = unwrap_lists(labels)
            decimal = self._decimal_of(target)
            labels = to_labels(labels, target, decimal, cells if self.is_training else None)
        verbatim = cells.verbatim or cells.columns
        extras = {name: _empty_to_null(verbatim[index[at]]) for name, at in self.extras.items()}
        batch = Batch(
            pl.DataFrame(
                [inputs[name].alias(name) for name in self.columns] or None, height=len(cells)
            ),
            labels,
            pl.DataFrame(extras or None, height=len(cells)),
            decimal=self.decimal,
        )
        return self._with_row_roles(batch, found, cells) if self.is_training else batch

    def _decimal_of(self, column: Column) -> DecimalMark:
        return OTHER_DECIMAL[self.decimal] if column.name in self._reread else self.decimal

    def _may_be_bare(self, column: Column) -> bool:
        is_decorated = column.unit or column.words or column.percent == "signed"
        return not is_decorated and column.name not in self._reread

    def _parse_ambiguous(
        self,
        columns: Sequence[Column],
        found: Mapping[str, pl.Series],
        bare: BareNumbers,
        cells: Cells,
    ) -> dict[str, ParsedNumbers]:
        """Take out of ``bare`` the columns in which a mark of thousands may have been misread."""
        magnitudes = {
            column.name: column.magnitudes
            for column in columns
            if column.magnitudes and found[column.name].dtype == pl.String
        }
        unusual = columns_out_of_range(bare, self.decimal, magnitudes)
        names = columns_with(
            lambda strings: strings.str.contains(AMBIGUOUS), {name: found[name] for name in unusual}
        )
        for name in names:
            bare.discard(name)
        return _parse(self.schema.select(names), found, cells)

    def _find_misread_thousands(
        self, parsed: Mapping[str, ParsedNumbers], bare: BareNumbers, cells: Cells
    ) -> None:
        """Reread or refuse the columns whose ``80.000`` fits training only under the other mark."""
        numerals: list[Numerals] = [bare, *parsed.values()]
        is_mark_shown = cache(lambda mark: any(column.requires(mark) for column in numerals))
        for column in self.schema.select(name for name in parsed if name not in self._reread):
            own = parsed[column.name]
            decimal = own.best_decimal(self.decimal)
            sizes = own.values(decimal).abs().replace(0, None)
            if column.magnitudes is None or sizes.is_between(*column.magnitudes).all():
                continue
            numbers = own.values(decimal).to_numpy()
            others = own.values(OTHER_DECIMAL[decimal]).to_numpy()
            misread = find_misread(
                numbers,
                others,
                column.magnitudes,
                partial(is_mark_shown, decimal),
                is_mark_new=decimal != self.schema.decimal,
            )
            if misread is None:
                continue
            row = misread.row
            advice = f"If {numbers[row]:.15g} is right, give {option('decimal', decimal)}"
            if not misread.can_reread:
                cause = describe_misread(own.strings[row], numbers[row], others[row])
                raise cells.error(row, f"the column {column.name!r} {cause} {advice}")
            self._reread.add(column.name)
            _log.warning(
                "%s: %r is read as %s, which fits the training range of %r. %s",
                cells.place(row),
                own.strings[row],
                f"{others[row]:.15g}",
                column.name,
                advice,
            )

    def _with_row_roles(self, batch: Batch, found: Mapping[str, pl.Series], cells: Cells) -> Batch:
        schema = self.schema
        found = {name: found[name].alias(name) for name in schema.row_roles.values()}
        if schema.group is not None:
            (column,) = schema.select([schema.group])
            batch = replace(batch, group=to_strings(found[column.name], column))
        if schema.time is not None:
            (column,) = schema.select([schema.time])
            batch = replace(batch, time=cast_times(found[column.name], column, self.decimal, cells))
        if schema.weight is not None:
            batch = replace(batch, weight=cast_weights(found[schema.weight], self.decimal, cells))
        return batch

    def _cast_input(
        self, values: pl.Series, parsed: ParsedNumbers | None, column: Column, cells: Cells
    ) -> pl.Series:
        """Cast a column of dates, or of numbers that are not bare."""
        if column.dtype == "number":
            numbers = to_numbers(parsed or values, self._decimal_of(column), cells)
            return scale_percentages(parsed or values, numbers, column, cells)
        return to_years(to_strings(values, column), column.is_day_first, cells)

    def _cast_until_error(self, cells: Cells, positions: Sequence[int]) -> Iterator[Batch]:
        """Yield the rows that come before any bad cell, and only then raise its error."""
        try:
            yield self.cast(cells, positions)
        except LineError as error:
            if len(valid := cells.before(error.line)):
                yield from self._cast_until_error(valid, positions)
            raise
