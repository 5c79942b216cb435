"""Tables whose columns already have types: Parquet files, and Polars and pandas frames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.table import Cells, Table, name_columns, tidy

BATCH_ROWS = 2**18

_FRAME = "the data frame"
_PANDAS_INDEX = r"^__index_level_\d+__$"

Slicer = Callable[[Sequence[int], int], list[pl.Series]]
"""Returns one batch of the columns at some positions, from a given row on."""


def open_parquet(file: Path | bytes, source: str) -> Table:
    """Open a Parquet file. Only the columns that are asked for are ever read."""
    with _parquet_errors(source):
        frame = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        frame = frame.select(pl.exclude(_PANDAS_INDEX))
        names, height = frame.collect_schema().names(), frame.select(pl.len()).collect().item()

    def take(positions: Sequence[int], start: int) -> list[pl.Series]:
        with _parquet_errors(source):
            return frame.select(pl.nth(positions)).slice(start, BATCH_ROWS).collect().get_columns()

    return Table(source, "parquet", name_columns(names), partial(_read, take, height, source))


@contextmanager
def _parquet_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{source} is damaged or cut short: {error}") from error


def open_frame(native: Any) -> Table:
    """Open a Polars frame, or any that Narwhals knows."""
    if isinstance(native, pl.DataFrame | pl.LazyFrame):
        frame = native.lazy().collect()
        names, height = frame.columns, len(frame)

        def column(position: int, start: int) -> pl.Series:
            return frame.to_series(position).slice(start, BATCH_ROWS)
    else:
        foreign = _wrap(native)
        names, height = foreign.columns, len(foreign)

        def column(position: int, start: int) -> pl.Series:
            return _to_polars(foreign.get_column(names[position])[start : start + BATCH_ROWS])

    def take(positions: Sequence[int], start: int) -> list[pl.Series]:
        return [column(position, start) for position in positions]

    return Table(
        _FRAME, "frame", name_columns(map(str, names)), partial(_read, take, height, _FRAME)
    )


def _wrap(native: Any) -> Any:
    import narwhals as nw

    try:
        return nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Rename the data frame's columns that share a name. {error}") from None
    except TypeError:
        kind = type(native).__name__
        raise InputError(f"Expected a path, or a pandas or Polars frame, not {kind}.") from None


def _to_polars(column: Any) -> pl.Series:
    """Convert a Narwhals series by way of NumPy, since the way by Arrow needs pyarrow."""
    missing = column.is_null().to_numpy()
    values = column.filter(~column.is_null()).to_numpy()
    if values.dtype.kind in "biuf":
        filled = pl.Series(values)
    elif column.dtype.is_temporal():
        filled = pl.Series([str(value).removesuffix(" 00:00:00") for value in column.drop_nulls()])
    else:
        filled = pl.Series([str(value) for value in values], dtype=pl.String)
    if not missing.any():
        return filled
    return filled.clear(len(missing)).scatter((~missing).nonzero()[0], filled)


def _read(take: Slicer, height: int, source: str, positions: Sequence[int]) -> Iterator[Cells]:
    for start in range(0, height, BATCH_ROWS):
        rows = pl.int_range(start + 1, min(height, start + BATCH_ROWS) + 1, eager=True)
        columns = [_simplify(column, source) for column in take(positions, start)]
        yield Cells(columns, f"{source}, row", rows)


def _simplify(column: pl.Series, source: str) -> pl.Series:
    """Leave only integers, floats, Booleans and strings."""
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
    return pl.select(tidy(pl.lit(strings))).to_series()
