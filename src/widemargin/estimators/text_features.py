"""The scikit-learn face of the text encoder."""

from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core.errors import InputError
from widemargin.estimators.base import Estimator
from widemargin.estimators.frames import array_frame, plain_frame
from widemargin.features.sparse import Sparse
from widemargin.features.text import TextEncoder, fit_text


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
