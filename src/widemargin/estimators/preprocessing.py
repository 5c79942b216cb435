"""The scikit-learn face of the table encoder."""

from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import Estimator
from widemargin.estimators.frames import array_frame, plain_frame
from widemargin.io.table import name_columns
from widemargin.numerics.validation import check_matrix
from widemargin.preprocessing.numeric import NumberRecipe
from widemargin.preprocessing.polar import from_polar, to_polar
from widemargin.preprocessing.sparse import Sparse
from widemargin.preprocessing.table import TableEncoder, fit_table
from widemargin.preprocessing.text import TextEncoder, fit_text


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


class TextFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """Turn texts into sparse rows of unit length: sublinear tf-idf of words and punctuation.

    Chinese needs no segmenter: its terms are characters and pairs of them. The texts come as a
    list, array or series, or as a table with one column. A missing text is an empty one.

    Attributes
    ----------
    encoder_ : TextEncoder

    Examples
    --------
    >>> features = TextFeatures().fit(["Win cash!", "好吃"])
    >>> features.get_feature_names_out().tolist()
    ['!', 'cash', 'win', '吃', '好', '好吃']
    >>> features.transform(["CASH only"]).toarray().tolist()
    [[0.0, 1.0, 0.0, 0.0, 0.0, 0.0]]
    """

    encoder_: TextEncoder

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Sparse:
        self.encoder_, features = fit_text(self._read(X, reset=True))
        return features

    def transform(self, X: Any) -> Sparse:
        check_is_fitted(self, "encoder_")
        return self.encoder_.transform(self._read(X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the terms, which do not depend on what the column is called."""
        check_is_fitted(self, "encoder_")
        return np.array(self.encoder_.terms, dtype=object)

    def _read(self, X: Any, *, reset: bool) -> pl.Series:
        if isinstance(X, str | bytes):
            raise InputError("Expected several texts, not one string. Put it in a list: [text].")
        texts = _one_column(X)
        # A list may follow a frame, or the reverse; only two frames have names to compare.
        if reset or (hasattr(X, "columns") and hasattr(self, "feature_names_in_")):
            table = X if hasattr(X, "columns") else np.empty((0, 1))
            validate_data(self, table, reset=reset, skip_check_array=True)
        return texts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _one_column(X: Any) -> pl.Series:
    if nw.dependencies.is_into_series(X):
        X = nw.from_native(X, series_only=True).to_frame().to_native()
    elif not nw.dependencies.is_into_dataframe(X):
        # As objects, since NumPy's own strings would each be padded to the longest.
        cells = np.asarray(X if hasattr(X, "__array__") else list(X), dtype=object)
        X = array_frame(cells if cells.ndim == 2 else cells.reshape(-1, 1))
    frame = plain_frame(X)
    if frame.width != 1:
        raise InputError(f"Expected one column of texts, not {frame.width}. Use TableFeatures.")
    texts = frame.to_series()
    if texts.dtype != pl.String and texts.count():
        raise InputError(f"Expected texts, not numbers such as {texts.drop_nulls()[0]}.")
    return texts.cast(pl.String)


class PolarFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """Turn each row into its radius and angles, so that a plane can part rings and shells.

    Parameters
    ----------
    center : None, "mean" or array
        The pole: the origin, the mean of the training rows, or a given point.

    Examples
    --------
    >>> PolarFeatures().fit_transform([[0, 2], [-3, 0]]).round(2).tolist()
    [[2.0, 1.57], [3.0, 3.14]]
    """

    center_: Floats

    def __init__(self, center: Any = None) -> None:
        self.center = center

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._checked(X, reset=True)
        if isinstance(self.center, str):
            parameters.one_of("center", self.center, ["mean"], "None or a point will do too.")
            self.center_ = X.mean(axis=0)
        else:
            point = np.zeros(X.shape[1]) if self.center is None else self.center
            self.center_ = validation.shaped("center", point, X.shape[1:])
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return to_polar(self._checked(X, reset=False) - self.center_)

    def inverse_transform(self, X: Any) -> Floats:
        """Return the rows that have these coordinates. On a line, it is the one above the pole."""
        check_is_fitted(self)
        polar = check_array(X, dtype=np.float64)
        return (
            from_polar(validation.shaped("X", polar, (len(polar), len(self.center_))))
            + self.center_
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        count = len(OneToOneFeatureMixin.get_feature_names_out(self, input_features))
        return np.array(["radius", *(f"angle {k}" for k in range(1, count))], dtype=object)

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = validate_data(self, X, dtype=np.float64, reset=reset, ensure_all_finite=False)
        return check_matrix(X, allow_missing=False)

    def check_state(self) -> None:
        super().check_state()
        if self.center_.shape != (self.n_features_in_,):
            raise ValueError("the centre does not match the features")
