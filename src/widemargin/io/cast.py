"""Cast raw rows to a batch by a schema. Training data and new data take this same path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import LineError
from widemargin.io.columns import scale_percentages, to_labels, to_numbers, to_strings
from widemargin.io.dates import to_years
from widemargin.io.numerals import ParsedNumbers, choose_decimal
from widemargin.io.roles import cast_times, cast_weights
from widemargin.io.schema import Batch, Column, DecimalMark, Schema
from widemargin.io.sparse import SparseRows
from widemargin.io.stream import peek
from widemargin.io.table import Cells, Table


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
    )
    return caster.cast(rows, range(len(rows.columns)))


def cast_sparse(rows: SparseRows, schema: Schema) -> Batch:
    """Return a CSR matrix with the schema's features, or more if the rows' indices need them.

    The matrix takes over the arrays of ``rows``, which must not be used again.
    """
    from scipy.sparse import csr_array  # which takes longer to load than a small table to predict

    indices = rows.indices
    indices -= schema.index_base
    index_dtype = np.int32 if len(indices) < 2**31 else np.int64
    indptr: NDArray[np.integer] = np.zeros(len(rows) + 1, index_dtype)
    np.cumsum(rows.row_nnz, out=indptr[1:])
    n_features = max(schema.n_features, rows.n_features(schema.index_base))
    X = csr_array((rows.values, indices, indptr), shape=(len(rows), n_features))
    X.sum_duplicates()  # only a check, when the indices are already sorted

    lines = pl.Series([rows.labels]).str.split("\n")[0].head(-1)
    labels = lines.alias(schema.target).replace("", None)
    return Batch(X, labels if labels.count() else None)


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
    """Whether to read the group, the time and the weight."""

    def read(self, table: Table) -> Iterator[Batch]:
        """Read only the columns that are needed, and yield a batch for each chunk."""
        names = [*self.columns, self.schema.target]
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
            name: cells.columns[index[position]].alias(name)
            for name, position in self.positions.items()
            if position in index
        }
        *columns, target = self.schema.select([*self.columns, self.schema.target])

        parsed: dict[str, ParsedNumbers] = {}
        for name in (column.name for column in columns if column.dtype == "number"):
            if name in found and found[name].dtype == pl.String:
                already_parsed = cells.parsed_numbers.get(index[self.positions[name]])
                parsed[name] = already_parsed or ParsedNumbers(found[name])
        if not self.is_decimal_fixed:
            self.decimal = choose_decimal(list(parsed.values()), self.decimal)

        inputs = []
        for column in columns:
            values = found.get(column.name)
            if values is None:  # an optional column that this table lacks
                values = pl.Series(column.name).clear(len(cells))
            inputs.append(self._cast_input(values, parsed.get(column.name), column, cells))
        labels = found.get(target.name)
        extras = {name: cells.columns[index[position]] for name, position in self.extras.items()}
        batch = Batch(
            pl.DataFrame(inputs or None, height=len(cells)),
            None if labels is None else to_labels(labels, target, self.decimal),
            pl.DataFrame(extras or None, height=len(cells)),
            decimal=self.decimal,
        )
        return self._with_row_roles(batch, found, cells) if self.is_training else batch

    def _with_row_roles(self, batch: Batch, found: Mapping[str, pl.Series], cells: Cells) -> Batch:
        schema = self.schema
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
        if column.dtype == "number":
            numbers = to_numbers(parsed or values, self.decimal, cells)
            return scale_percentages(parsed or values, numbers, column.percent, cells)
        strings = to_strings(values, column)
        if column.is_date:
            return to_years(strings, column.type == "date-dmy", cells)
        return strings

    def _cast_until_error(self, cells: Cells, positions: Sequence[int]) -> Iterator[Batch]:
        """Yield the rows that come before any bad cell, and only then raise its error."""
        try:
            yield self.cast(cells, positions)
        except LineError as error:
            if len(valid := cells.before(error.line)):
                yield from self._cast_until_error(valid, positions)
            raise
