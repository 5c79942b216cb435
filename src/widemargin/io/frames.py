"""Tables whose columns already have dtypes: Polars and pandas data frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.schema import Format
from widemargin.io.table import Cells, Table, name_columns, row_numbers, strip_to_null

if TYPE_CHECKING:
    import narwhals as nw

CHUNK_ROWS = 2**18

_SOURCE_NAME = "the data frame"

TakeColumns: TypeAlias = Callable[[Sequence[int], int, int], list[pl.Series]]
"""``take(positions, start, length)`` returns a slice of the columns at some positions."""


def typed_table(
    source: str, format: Format, names: Iterable[str], n_rows: int, take: TakeColumns
) -> Table:
    """Return a table over typed columns that can be sliced at any row."""

    def read(positions: Sequence[int]) -> Iterator[Cells]:
        for start in range(0, n_rows, CHUNK_ROWS):
            length = min(CHUNK_ROWS, n_rows - start)
            columns = [_to_basic_dtype(column, source) for column in take(positions, start, length)]
            yield Cells(columns, f"{source}, row", row_numbers(start, length))

    return Table(source, format, name_columns(names), read)


def open_frame(native: object) -> Table:
    """Open a Polars frame, or any other that Narwhals supports."""
    if isinstance(native, pl.DataFrame | pl.LazyFrame):
        return _open_polars(native.lazy().collect())
    frame = _to_narwhals(native)
    names = frame.columns

    def take(positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        columns = (frame.get_column(names[position]) for position in positions)
        return [_to_polars(column[start : start + length]) for column in columns]

    return typed_table(_SOURCE_NAME, "frame", map(str, names), len(frame), take)


def _open_polars(frame: pl.DataFrame) -> Table:
    def take(positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        return [frame.to_series(position).slice(start, length) for position in positions]

    return typed_table(_SOURCE_NAME, "frame", frame.columns, len(frame), take)


def _to_narwhals(native: Any) -> "nw.DataFrame[Any]":
    import narwhals as nw

    try:
        frame: nw.DataFrame[Any] = nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Rename the data frame's columns that share a name. {error}") from None
    except TypeError:
        given = type(native).__name__
        raise InputError(f"Expected a path, or a pandas or Polars frame, not {given}.") from None
    return frame


def _to_polars(column: "nw.Series[Any]") -> pl.Series:
    """Convert by way of NumPy, since the way by Arrow needs pyarrow."""
    is_missing = column.is_null().to_numpy()
    values = column.filter(~column.is_null()).to_numpy()
    if values.dtype.kind in "biuf":
        present = pl.Series(values)
    elif column.dtype.is_temporal():
        present = pl.Series([str(value).removesuffix(" 00:00:00") for value in column.drop_nulls()])
    else:
        present = pl.Series([str(value) for value in values], dtype=pl.String)
    if not is_missing.any():
        return present
    return present.clear(len(is_missing)).scatter((~is_missing).nonzero()[0], present)


def _to_basic_dtype(column: pl.Series, source: str) -> pl.Series:
    """Return integers, floats, Booleans or strings, with null for missing values."""
    dtype = column.dtype
    if dtype.is_integer() or dtype == pl.Boolean:
        return column
    if dtype.is_numeric():
        return (column if dtype.is_float() else column.cast(pl.Float64)).fill_nan(None)
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"{source}: the column {column.name!r} holds {dtype}, not numbers or strings. "
            "Convert it or drop it."
        )
    strings = column.dt.to_string() if dtype.is_temporal() else column.cast(pl.String)
    return pl.select(strip_to_null(pl.lit(strings))).to_series()
