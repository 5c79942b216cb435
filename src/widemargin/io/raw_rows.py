"""Read some rows of a training source again, as the source has them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Integers
from widemargin.io.file import OpenRequest
from widemargin.io.formats import open_part, parts_of
from widemargin.io.matching import locate_columns
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.schema import Schema
from widemargin.io.sources import Source, name_of
from widemargin.io.table import Cells, Table, name_columns
from widemargin.io.values import readable


class RawRows(NamedTuple):
    """Some rows of a table."""

    places: pl.Series
    """Where each is, such as ``loans.csv, line 12``."""
    cells: pl.DataFrame
    """All their columns, as strings."""


def read_raw_rows(
    source: Source, schema: Schema, roles: ColumnRoles, read_options: ReadOptions, rows: Integers
) -> RawRows:
    """Return, in the order given, the rows at some positions among those that training read."""
    ordered = np.sort(rows)
    places = []
    frames = []
    start = 0
    for names, cells in _chunks(source, schema, roles, read_options):
        first, last = ordered.searchsorted([start, start + len(cells)])
        taken = ordered[first:last] - start
        start += len(cells)
        places.append(f"{cells.origin} " + cells.lines[taken].cast(pl.String))
        columns = (column[taken].cast(pl.String) for column in cells.verbatim or cells.columns)
        frames.append(pl.DataFrame(dict(zip(names, columns, strict=True))))
    if start <= rows.max(initial=-1):
        raise InputError(f"{name_of(source)} has lost rows since training read it. Train again.")
    order = ordered.searchsorted(rows)
    table = pl.concat(frames, how="diagonal")[order]
    return RawRows(pl.concat(places)[order], table.with_columns(map(readable, table)))


def _chunks(
    source: Source, schema: Schema, roles: ColumnRoles, read_options: ReadOptions
) -> Iterator[tuple[list[str], Cells]]:
    """Open each part as `read_training` does, and yield its cells under the schema's names."""
    request = OpenRequest(read_options, roles.target, ignore=roles.ignore)
    for number, part in enumerate(parts_of(source, request)):
        own = replace(request, target=schema.target, schema=schema) if number else request
        table = open_part(part, own)
        assert isinstance(table, Table)
        positions = locate_columns(table, schema, ()) if number else schema.positions
        known = {position: name for name, position in positions.items()}
        names = name_columns([known.get(at, name) for at, name in enumerate(table.names)])
        yield from ((names, cells) for cells in table.read_columns())
