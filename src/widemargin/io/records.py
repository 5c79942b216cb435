"""Open rows that Python holds outside a frame: a dict, a list of dicts, or a series."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.csv.format import MAX_COLUMNS
from widemargin.io.file import OpenRequest
from widemargin.io.frames import open_frame, typed_table
from widemargin.io.python_values import to_string, to_value
from widemargin.io.row import RowMatcher, is_series
from widemargin.io.schema import Column, DecimalMark
from widemargin.io.table import Table, format_names, name_key
from widemargin.io.values import format_column, to_series

_SOURCE_NAME = "the list"


def open_object(source: Any, request: OpenRequest) -> Table:
    """Open a source that is not a file."""
    needed = request.needed
    if is_series(source):
        labels = getattr(source, "index", ())[:MAX_COLUMNS]
        keys = {name_key(label) for label in labels if isinstance(label, str)}
        if any(name_key(column.name) in keys for column in needed):  # a row of a pandas frame
            return _open_records([source.to_dict()], request)
        if len(needed) != 1:
            raise InputError(
                "A series is one column, which is enough only to use a model of one column. "
                "Give a frame, or a list of dicts."
            )
        return open_frame(source.to_frame(needed[0].name), request)
    if isinstance(source, Mapping):
        is_nested = request.schema is not None and request.schema.format == "jsonl"
        source = [source] if is_nested else _rows_of(source)
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        return _open_records(source, request)
    return open_frame(source, request)


def _rows_of(source: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
    """Return the rows of a dict of columns. Any other dict is one row."""
    columns = list(source.values())
    if not columns or not all(isinstance(c, list | np.ndarray) or is_series(c) for c in columns):
        return [source]
    if len(set(map(len, columns))) > 1:
        raise InputError(f"The columns {format_names(list(map(str, source)))} differ in length.")
    return [dict(zip(source, row, strict=True)) for row in zip(*columns, strict=True)]


def _open_records(rows: Sequence[Mapping[Any, Any]], request: OpenRequest) -> Table:
    if not rows:
        raise InputError("The list has no rows.")
    values: dict[str, Sequence[Any]] = {}
    trained = {column.name: column for column in request.needed}
    decimal = request.options.decimal
    if request.schema is not None:
        matcher = RowMatcher(request.schema, request.columns)
        rows = list(map(matcher.flatten, rows))
        matched = (matcher.values(row, f"Row {at}") for at, row in enumerate(rows, 1))
        values.update(zip(trained, zip(*matched, strict=True), strict=True))
        decimal = decimal or ("," if request.schema.decimal == "," else None)
    taken = set(map(name_key, values))
    keys = dict.fromkeys(chain.from_iterable(rows))
    others = {str(key): key for key in keys if name_key(str(key)) not in taken}
    names = [*values, *others]

    @cache  # a column is converted whole, so that all its chunks have one dtype
    def column(name: str) -> pl.Series:
        own = values[name] if name in values else [row.get(others[name]) for row in rows]
        try:
            return _to_column(own, trained.get(name), decimal)
        except ValueError as error:
            raise InputError(f"{_SOURCE_NAME}: the column {name!r} {error}") from None

    def take(positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        return [column(names[at]).slice(start, length) for at in positions]

    return typed_table(_SOURCE_NAME, "frame", names, len(rows), take, request)


def _to_column(
    objects: Sequence[object], trained: Column | None, decimal: DecimalMark | None
) -> pl.Series:
    """Return numbers or Booleans if the objects all are, and otherwise strings."""
    if trained is not None and trained.dtype == "string":
        return to_series([to_string(value, trained) for value in objects])
    values = [to_value(value, wants_strings=False) for value in objects]
    if trained is not None:
        values = [int(value) if isinstance(value, bool) else value for value in values]
    if any(isinstance(value, str) for value in values):
        return format_column(values, decimal)
    return pl.Series(values, strict=False)
