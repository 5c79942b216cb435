"""Convert users' frames, arrays and lists to the Polars types that the encoders take, and back."""

from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.typing import IntoDataFrame
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.fork import check_polars_works
from widemargin.io.columns import as_numbers, to_numbers
from widemargin.io.frames import open_frame
from widemargin.io.table import Cells, default_name
from widemargin.io.values import to_series
from widemargin.preprocessing.categorical import spell
from widemargin.preprocessing.sparse import Sparse
from widemargin.preprocessing.table import TableEncoder

_BOOLEAN_NUMERALS = {"true": "1", "false": "0"}


def to_encoder_frame(frame: IntoDataFrame) -> pl.DataFrame:
    """Return a pandas, Polars or other frame as one with only Float64 and String columns."""
    check_polars_works()
    # pandas may hold numbers as objects, which would otherwise be read as strings.
    is_pandas = nw.dependencies.is_pandas_like_dataframe(frame)
    table = open_frame(frame.infer_objects() if is_pandas else frame)  # type: ignore[attr-defined]
    batches = [_cast_batch(cells, table.names) for cells in table.read(range(len(table.names)))]
    if not batches:
        raise InputError("The data have no rows.")
    return pl.concat(batches)


def match_types(frame: pl.DataFrame, encoder: TableEncoder) -> pl.DataFrame:
    """Return a frame with its columns spelt as in training: 1, "1" and True are one value."""
    columns = frame.to_dict()
    for name in encoder.numbers.names:
        column = columns[name]
        if column.dtype == pl.String and (parsed := as_numbers(_numerals(column), ".")) is not None:
            columns[name] = parsed
    categories = encoder.categories
    for name, (start, stop) in zip(categories.names, pairwise(categories.starts), strict=True):
        columns[name] = _match_levels(columns[name], categories.levels[start:stop])
    return pl.DataFrame(columns)


def sparse_to_frame(features: Sparse, library: str, X: object) -> Any:
    """Return the features of X as a pandas frame of sparse columns, or as a dense Polars frame."""
    if library == "polars":
        return pl.DataFrame(features.toarray(), orient="row")
    pandas = import_module("pandas")
    index = X.index if isinstance(X, pandas.DataFrame | pandas.Series) else None
    # pandas takes the entries that are not stored for NaN.
    return pandas.DataFrame.sparse.from_spmatrix(features, index).fillna(0)


def array_to_frame(array: NDArray[Any]) -> pl.DataFrame:
    """Return a 2-D array as a frame, with the type of each column inferred separately."""
    check_polars_works()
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


def _numerals(strings: pl.Series) -> pl.Series:
    return strings.str.to_lowercase().replace(_BOOLEAN_NUMERALS)


def _match_levels(values: pl.Series, spellings: Sequence[str]) -> pl.Series:
    """Return numbers as the levels, such as "007" or "True", that spell them."""
    if values.dtype == pl.String:
        return values
    levels = pl.Series(spellings)
    numbers = _numerals(levels).cast(pl.Float64, strict=False)
    is_match = numbers.is_not_null() & numbers.is_first_distinct()
    return values.replace_strict(
        numbers.filter(is_match), levels.filter(is_match), default=spell(values)
    )


def _cast_batch(cells: Cells, names: list[str]) -> pl.DataFrame:
    columns = (column.alias(name) for column, name in zip(cells.columns, names, strict=True))
    return pl.DataFrame(
        [
            column if column.dtype == pl.String else to_numbers(column, ".", cells)
            for column in columns
        ]
    )


def _to_series(array: NDArray[Any]) -> pl.Series:
    if array.dtype.kind not in "OU":
        return pl.Series(array)
    if set(map(type, array)) <= {str, np.str_}:  # the usual case, which needs no Python loop
        return to_series(array.tolist())
    values = [None if _is_missing(value) else value for value in array]
    if all(value is None or isinstance(value, Real | np.bool_) for value in values):
        return pl.Series(np.array(values, np.float64))
    if any(isinstance(value, bytes) for value in values):
        raise InputError("The data hold bytes. Decode them to strings first.")
    return to_series([None if value is None else str(value) for value in values])


def _is_missing(value: object) -> bool:
    if pandas := nw.dependencies.get_pandas():  # if it is imported, its NA and NaT may occur
        return pandas.isna(value) is True
    return value is None or (isinstance(value, float) and np.isnan(value))
