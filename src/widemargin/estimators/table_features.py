"""The scikit-learn face of the table encoder."""

from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core.arrays import Matrix
from widemargin.core.errors import InputError
from widemargin.estimators.base import Estimator
from widemargin.estimators.frames import array_frame, plain_frame
from widemargin.features.numbers import NumberRecipe
from widemargin.features.table import TableEncoder, fit_table
from widemargin.io.table import name_columns


class TableFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """Turn a table of numbers, categories and free text into features.

    Ids, dates and constant columns are left out; `encoder_.describe()` says which.

    Parameters
    ----------
    numbers : {"ramps", "scaled", "raw"}
        Ramps let a linear model fit a curve to each number. Kernel and neighbour models do
        better with one feature for each, scaled by its range to [0, 1]. Trees can take them raw.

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

    encoder_: TableEncoder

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
