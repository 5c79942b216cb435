"""From the frames and arrays that users pass to the plain frames that the encoders take."""

from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.io.columns import to_numbers
from widemargin.io.frames import open_frame
from widemargin.io.table import Cells, default_name


def plain_frame(native: Any) -> pl.DataFrame:
    """Convert a user's frame to the Float64 and String columns that the encoders take."""
    # pandas may hold numbers as objects, which would otherwise be read as words.
    table = open_frame(native.infer_objects() if hasattr(native, "infer_objects") else native)
    batches = [_plain_batch(cells, table.names) for cells in table.read(range(len(table.names)))]
    if not batches:
        raise InputError("The data have no rows.")
    return pl.concat(batches)


def _plain_batch(cells: Cells, names: list[str]) -> pl.DataFrame:
    named = (column.alias(name) for column, name in zip(cells.columns, names, strict=True))
    return pl.DataFrame([c if c.dtype == pl.String else to_numbers(c, ".", cells) for c in named])


def array_frame(array: NDArray[Any]) -> pl.DataFrame:
    """Give each column of a 2-D array a type of its own."""
    return pl.DataFrame({default_name(i): _typed(cells) for i, cells in enumerate(array.T)})


def _typed(cells: NDArray[Any]) -> pl.Series:
    if cells.dtype != object:
        return pl.Series(cells)
    if set(map(type, cells)) == {str}:  # the usual case, which needs no Python loop
        return pl.Series(cells.tolist(), dtype=pl.String)
    values = [None if _is_missing(cell) else cell for cell in cells]
    if all(value is None or isinstance(value, Real) for value in values):
        return pl.Series(np.array(values, np.float64))
    if any(isinstance(value, bytes) for value in values):
        raise InputError("The data hold bytes. Decode them to strings first.")
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _is_missing(cell: object) -> bool:
    if pandas := nw.dependencies.get_pandas():  # which has marks of its own, if it is in use
        return pandas.isna(cell) is True
    return cell is None or (isinstance(cell, float) and np.isnan(cell))
