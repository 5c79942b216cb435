"""Read a source with a column that names its rows, if it has that column."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from widemargin.io.options import ReadOptions
from widemargin.io.reader import read_batches
from widemargin.io.schema import Batch, Column, Schema
from widemargin.io.sources import Source


def read_named_batches(
    source: Source,
    schema: Schema,
    columns: Sequence[str],
    identifier: str | None,
    extras: Sequence[str | int],
    read_options: ReadOptions,
    *,
    live: bool = False,
) -> Iterator[Batch]:
    """Yield what `read_batches` does, with the strings of an unused column as the rows' names."""
    if identifier is not None:
        as_strings = Column(identifier, "string", optional=True)
        kept = (as_strings if column.name == identifier else column for column in schema.columns)
        schema = replace(schema, columns=tuple(kept))
        columns = [*columns, identifier]
    for batch in read_batches(
        source, schema, columns=columns, extras=extras, read_options=read_options, live=live
    ):
        if identifier is None or not isinstance(batch.inputs, pl.DataFrame):
            yield batch
            continue
        names = batch.inputs[identifier] if batch.names is None else batch.names
        yield replace(batch, inputs=batch.inputs[:, :-1], names=names)
