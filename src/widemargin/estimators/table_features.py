"""The scikit-learn face of the table encoder."""

from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core.arrays import Matrix
from widemargin.core.errors import InputError
from widemargin.features.numbers import NumberRecipe
from widemargin.features.table import fit_table
from widemargin.io.columns import to_numbers
from widemargin.io.frames import open_frame
from widemargin.io.table import Cells, default_name, name_columns


class TableFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn a table of numbers, categories and free text into features.

    Ids, dates and constant columns are left out; `encoder_.describe()` says which.

    Parameters
    ----------
    numbers : {"ramps", "scaled"}
        Ramps let a linear model fit a curve to each number. Kernel and neighbour models do
        better with one feature for each, scaled by its range to [0, 1].

    Attributes
    ----------
    encoder_ : TableEncoder

    Examples
    --------
    >>> loans = pl.DataFrame({"age": [20, 30, 60], "home": ["own", "rent", "Own"]})
    >>> features = TableFeatures().fit(loans)
    >>> features.get_feature_names_out().tolist()
    ['age from 20 to 30', 'age from 30 to 60', 'home = Own', 'home = rent']
    >>> features.transform(pl.DataFrame({"age": [45], "home": ["RENT"]})).tolist()
    [[1.0, 0.5, 0.0, 1.0]]
    """

    def __init__(self, numbers: NumberRecipe = "ramps") -> None:
        self.numbers = numbers

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        frame = self._read(X, reset=True)
        if frame.height == 1:
            raise InputError("Features cannot be learned from 1 sample: every column is constant.")
        self.encoder_, features = fit_table(frame, numbers=self.numbers)
        return features

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self, "encoder_")
        return self.encoder_.transform(self._read(X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the features after the columns seen in `fit`, or after `input_features`."""
        check_is_fitted(self, "encoder_")
        # The mixin holds scikit-learn's rules for which names may be given.
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        given = () if input_features is None else zip(self._names(), input_features, strict=True)
        return np.array(self.encoder_.feature_names(dict(given)), dtype=object)

    def _names(self) -> list[str]:
        return name_columns(getattr(self, "feature_names_in_", [""] * self.n_features_in_))

    def _read(self, X: Any, *, reset: bool) -> pl.DataFrame:
        is_frame = nw.dependencies.is_into_dataframe(X)
        if not is_frame:
            # NumPy would turn the numbers in a list of mixed rows into strings.
            dtype = object if isinstance(X, list | tuple) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = plain_frame(X if is_frame else array_frame(X))
        frame.columns = self._names()
        return frame

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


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
