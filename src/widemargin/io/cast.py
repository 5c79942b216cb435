"""Give the columns of new data the kinds that they had in training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from widemargin.core.exceptions import LineError
from widemargin.io import columns as convert
from widemargin.io.dates import to_years
from widemargin.io.numerals import Reading, choose_decimal
from widemargin.io.schema import Batch, Column, DecimalMark
from widemargin.io.stream import peek
from widemargin.io.table import Cells, Table


@dataclass
class Conformer:
    """Reads a table whose columns have been matched to a model's."""

    needed: Sequence[Column]
    target: Column
    positions: dict[str, int]
    extras: dict[str, int]
    decimal: DecimalMark
    is_decimal_given: bool

    def read(self, table: Table) -> Iterator[Batch]:
        """Yield the needed columns, any labels, and the extras."""
        wanted = (column.name for column in (*self.needed, self.target))
        used = {self.positions[name] for name in wanted if name in self.positions}
        is_mail = table.format == "mail"  # whose first column says where each message lies
        positions = sorted(used.union(self.extras.values(), [0] * is_mail))
        for cells in peek(table.read(positions), table.source)[1]:
            for batch in self._up_to_any_fault(cells, positions):
                names = cells.columns[0][: batch.inputs.shape[0]].alias(table.names[0])
                yield replace(batch, names=names) if is_mail else batch

    def _up_to_any_fault(self, cells: Cells, positions: list[int]) -> Iterator[Batch]:
        try:
            yield self._convert(cells, dict(zip(positions, cells.columns, strict=True)))
        except LineError as error:
            if len((sound := cells.before(error.line)).numbers):
                yield from self._up_to_any_fault(sound, positions)
            raise

    def _convert(self, cells: Cells, found: dict[int, pl.Series]) -> Batch:
        height = len(cells.numbers)
        given = {name: found[at].alias(name) for name, at in self.positions.items() if at in found}
        readings = {
            column.name: Reading(given[column.name])
            for column in self.needed
            if column.dtype == "number"
            and column.name in given
            and given[column.name].dtype == pl.String
        }
        if not self.is_decimal_given:
            self.decimal = choose_decimal(list(readings.values()), self.decimal)
        inputs = []
        for column in self.needed:
            values = given[column.name] if column.name in given else _blank(column.name, height)
            if column.dtype == "number":
                numbers = convert.to_numbers(readings.get(column.name, values), self.decimal, cells)
                values = convert.apply_percent(values, numbers, column.percent, cells)
            else:
                values = convert.to_strings(values, column)
            is_dmy = column.type == "date-dmy"
            inputs.append(to_years(values, is_dmy, cells) if column.is_date else values)
        labels = given.get(self.target.name)
        return Batch(
            pl.DataFrame(inputs or None, height=height),
            None if labels is None else convert.to_labels(labels, self.target, self.decimal),
            pl.DataFrame(
                {name: found[at] for name, at in self.extras.items()} or None, height=height
            ),
            decimal=self.decimal,
        )


def _blank(name: str, height: int) -> pl.Series:
    return pl.Series(name).clear(height)
