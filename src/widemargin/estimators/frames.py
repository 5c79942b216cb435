"""Convert users' frames, arrays and lists to the Polars types that the encoders take."""

from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.typing import IntoDataFrame
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.io.columns import to_numbers
from widemargin.io.frames import open_frame
from widemargin.io.table import Cells, default_name


def to_encoder_frame(frame: IntoDataFrame) -> pl.DataFrame:
    """Return a pandas, Polars or other frame as one with only Float64 and String columns."""
    # pandas may hold numbers as objects, which would otherwise be read as strings.
    is_pandas = nw.dependencies.is_pandas_like_dataframe(frame)
    table = open_frame(frame.infer_objects() if is_pandas else frame)  # type: ignore[attr-defined]
    batches = [_cast_batch(cells, table.names) for cells in table.read(range(len(table.names)))]
    if not batches:
        raise InputError("The data have no rows.")
    return pl.concat(batches)


def array_to_frame(array: NDArray[Any]) -> pl.DataFrame:
    """Return a 2-D array as a frame, with the type of each column inferred separately."""
    columns = {default_name(index): _to_series(values) for index, values in enumerate(array.T)}
    return pl.DataFrame(columns)


def to_texts(X: Any) -> pl.Series:
    """Return an iterable, an array, a series or a one-column frame of texts as a String series."""
    if isinstance(X, str | bytes):
        raise InputError("Expected several texts, not one string. Put it in a list: [text].")
    if nw.dependencies.is_into_series(X):
        X = nw.from_native(X, series_only=True).to_frame().to_native()
    elif not nw.dependencies.is_into_dataframe(X):
        # As objects, since NumPy's own strings would each be padded to the longest.
        array = np.asarray(X if hasattr(X, "__array__") else list(X), dtype=object)
        X = array_to_frame(array if array.ndim == 2 else array.reshape(-1, 1))
    frame = to_encoder_frame(X)
    if frame.width != 1:
        raise InputError(f"Expected one column of texts, not {frame.width}. Use TableFeatures.")
    texts = frame.to_series()
    if texts.dtype != pl.String and texts.count():
        raise InputError(f"Expected texts, not numbers such as {texts.drop_nulls()[0]}.")
    return texts.cast(pl.String)


def _cast_batch(cells: Cells, names: list[str]) -> pl.DataFrame:
    columns = (column.alias(name) for column, name in zip(cells.columns, names, strict=True))
    return pl.DataFrame(
        [
            column if column.dtype == pl.String else to_numbers(column, ".", cells)
            for column in columns
        ]
    )


def _to_series(array: NDArray[Any]) -> pl.Series:
    if array.dtype != object:
        return pl.Series(array)
    if set(map(type, array)) == {str}:  # the usual case, which needs no Python loop
        return pl.Series(array.tolist(), dtype=pl.String)
    values = [None if _is_missing(value) else value for value in array]
    if all(value is None or isinstance(value, Real) for value in values):
        return pl.Series(np.array(values, np.float64))
    if any(isinstance(value, bytes) for value in values):
        raise InputError("The data hold bytes. Decode them to strings first.")
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _is_missing(value: object) -> bool:
    if pandas := nw.dependencies.get_pandas():  # if it is imported, its NA and NaT may occur
        return pandas.isna(value) is True
    return value is None or (isinstance(value, float) and np.isnan(value))
