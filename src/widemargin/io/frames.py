"""Tables whose columns already have dtypes: Polars and pandas data frames."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.file import OpenRequest
from widemargin.io.options import DEFAULT_READ_OPTIONS
from widemargin.io.schema import Format
from widemargin.io.table import Cells, Table, name_columns, name_key, row_numbers
from widemargin.io.target import find_column
from widemargin.io.values import tidied, to_series, without_surrogates
from widemargin.preprocessing.stacking import map_cells

if TYPE_CHECKING:
    import narwhals as nw

CHUNK_ROWS = 2**18
PANDAS_PERIOD = "pandas.period"
"""The name of the Arrow extension type of pandas' periods."""

_SOURCE_NAME = "the data frame"
_PLAIN_REQUEST = OpenRequest(DEFAULT_READ_OPTIONS)
_PERIOD_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D"}
_MAX_INT64_DIGITS = 18

TakeColumns: TypeAlias = Callable[[Sequence[int], int, int], list[pl.Series]]
"""``take(positions, start, length)`` returns a slice of the columns at some positions."""


def typed_table(
    source: str,
    format: Format,
    names: Iterable[str],
    n_rows: int,
    take: TakeColumns,
    request: OpenRequest,
) -> Table:
    """Return a table over typed columns that can be sliced at any row."""

    def convert(column: pl.Series, position: int) -> pl.Series:
        dtype = column.dtype
        if not (dtype.is_nested() or dtype in (pl.Binary, pl.Object)):
            return _to_basic_dtype(column, name_key(table.names[position]) in string_columns)
        if position in (find_column(name, table) for name in request.ignore):
            return pl.Series(dtype=pl.String).clear(len(column))
        raise InputError(
            f"{source}: the column {column.name!r} holds {dtype}, not numbers or strings. "
            f"Convert it, or leave it out with {option('ignore')}."
        )

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        for start in range(0, n_rows, CHUNK_ROWS):
            length = min(CHUNK_ROWS, n_rows - start)
            verbatim = list(map(convert, take(positions, start, length), positions))
            columns = map_cells(lambda c: tidied(c) if c.dtype == pl.String else c, verbatim)
            yield Cells(columns, f"{source}, row", row_numbers(start, length), verbatim=verbatim)

    string_columns = request.string_columns
    table = Table(source, format, name_columns(map(without_surrogates, names)), read)
    return table


def open_frame(native: object, request: OpenRequest = _PLAIN_REQUEST) -> Table:
    """Open a Polars frame, or any other that Narwhals supports."""
    if isinstance(native, pl.DataFrame | pl.LazyFrame):
        return _open_polars(native.lazy().collect(), request)
    frame = _to_narwhals(native)
    names = frame.columns
    string_columns = request.string_columns

    def take(positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        rows = frame[start : start + length]
        columns = (rows.get_column(names[position]) for position in positions)
        return [_to_polars(c, name_key(str(c.name)) in string_columns) for c in columns]

    return typed_table(_SOURCE_NAME, "frame", map(str, names), len(frame), take, request)


def _open_polars(frame: pl.DataFrame, request: OpenRequest) -> Table:
    def take(positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        return [frame.to_series(position).slice(start, length) for position in positions]

    return typed_table(_SOURCE_NAME, "frame", frame.columns, len(frame), take, request)


def _to_narwhals(native: Any) -> "nw.DataFrame[Any]":
    import narwhals as nw

    try:
        frame: nw.DataFrame[Any] = nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Rename the data frame's columns that share a name. {error}") from None
    except TypeError:
        given = type(native).__name__
        raise InputError(
            f"Expected a path, a list of dicts, or a pandas or Polars frame, not {given}."
        ) from None
    return frame


def _to_polars(column: "nw.Series[Any]", wants_strings: bool) -> pl.Series:
    """Convert by way of NumPy, since the way by Arrow needs pyarrow."""
    dtype = getattr(column.to_native(), "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":  # NaN is its only missing value
        return pl.Series(np.array(column.to_native()), nan_to_null=True)
    is_missing = column.is_null().to_numpy()
    values = column.filter(~column.is_null()).to_numpy()
    if values.dtype.kind in "biuf":
        present = pl.Series(values)
    elif values.dtype.kind == "m" and not wants_strings:
        present = pl.Series(values / np.timedelta64(1, "s"))
    elif column.dtype.is_temporal():
        present = pl.Series([str(value).removesuffix(" 00:00:00") for value in column.drop_nulls()])
    else:
        present = to_series([str(value) for value in values])
    if not is_missing.any():
        return present
    return present.clear(len(is_missing)).scatter((~is_missing).nonzero()[0], present)


def _to_basic_dtype(column: pl.Series, wants_strings: bool) -> pl.Series:
    """Return integers, floats, Booleans or strings, with null for missing values.

    Durations and times of day are seconds, unless the model took that column for strings.
    """
    if isinstance(column.dtype, pl.BaseExtension):
        column = _from_extension(column, column.dtype)
    dtype = column.dtype
    if dtype.is_integer() or dtype == pl.Boolean:
        return column
    if isinstance(dtype, pl.Decimal) and dtype.scale == 0:  # a float would merge long codes
        return column.cast(pl.Int64 if dtype.precision <= _MAX_INT64_DIGITS else pl.Int128)
    if dtype.is_numeric():
        floats = column if dtype.is_float() else column.cast(pl.Float64)
        return floats.fill_nan(None) if math.isnan(floats.sum()) else floats
    if dtype in (pl.Duration, pl.Time) and not wants_strings:
        durations = column.cast(pl.Duration("ns")) if dtype == pl.Time else column
        return durations.dt.total_seconds(fractional=True)
    return column.dt.to_string() if dtype.is_temporal() else column.cast(pl.String)


def _from_extension(column: pl.Series, dtype: pl.BaseExtension) -> pl.Series:
    """Return what is stored. pandas' years, quarters, months and days are spelt as it does."""
    stored = column.ext.storage()
    if dtype.ext_name() != PANDAS_PERIOD:
        return stored
    unit = json.loads(dtype.ext_metadata() or "{}").get("freq", "").partition("-")[0]
    if unit == "Q":
        return (1970 + stored // 4).cast(pl.String) + "Q" + (1 + stored % 4).cast(pl.String)
    if unit not in _PERIOD_UNITS:
        return stored
    dates = stored.fill_null(0).to_numpy().astype(f"datetime64[{_PERIOD_UNITS[unit]}]")
    return pl.Series(column.name, dates.astype(str)).set(stored.is_null(), None)
