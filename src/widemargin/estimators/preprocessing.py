"""The scikit-learn transformers: `TableFeatures`, `TextFeatures` and `PolarFeatures`.

Each validates its input and wraps an encoder or a function of `widemargin.preprocessing`.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Literal, Self, TypeVar, cast

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.typing import IntoDataFrame
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.estimators import parameters, validation
from widemargin.estimators.base import Estimator
from widemargin.estimators.frames import (
    array_to_frame,
    match_types,
    sparse_to_frame,
    to_encoder_frame,
    to_texts,
)
from widemargin.io.table import name_columns
from widemargin.numerics.validation import check_matrix
from widemargin.preprocessing.knots import NumberEncoding
from widemargin.preprocessing.polar import from_polar, to_polar
from widemargin.preprocessing.sparse import Sparse
from widemargin.preprocessing.special import GivenCodes, check_codes
from widemargin.preprocessing.table import TableEncoder
from widemargin.preprocessing.table_fit import fit_table
from widemargin.preprocessing.text import TextEncoder, fit_text
from widemargin.preprocessing.tokenizer import MAX_NGRAM, NgramRange, Tokenizer
from widemargin.preprocessing.unseen import warn_of_unseen

_Features = TypeVar("_Features", bound=Matrix)

_MAX_INTEGER_CLASSES = 30


class TableFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """Encode a table of numbers, categories and free text as features.

    Each column's kind is inferred. Categories are one-hot encoded, and text becomes tf-idf
    features. Ids, dates and constant columns are left out; ``encoder_.describe()`` says which.
    The table may be a pandas or Polars frame or an array, and NaN means a missing value.

    Parameters
    ----------
    numbers : {"ramps", "scaled", "raw"}, default="ramps"
        How to encode a numeric column. "ramps" is a piecewise-linear encoding, with which a linear
        model can fit a curve to each column. Fitted to a regression target, they follow their
        trend beyond the training range. "scaled" is one feature in [0, 1], with outliers drawn in,
        which suits kernel and neighbour models. "raw" is the value itself, for trees.
    special : dict, default=None
        For some numeric columns, by name, the codes that are levels of their own and not amounts,
        as in ``{"lates": [96, 98]}``. Each gets an indicator feature.

    Attributes
    ----------
    encoder_ : TableEncoder
        The fitted terms, and the columns that were left out.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `fit` was given a frame whose column names are all strings.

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

    def __init__(
        self, numbers: NumberEncoding = "ramps", special: GivenCodes | None = None
    ) -> None:
        self.numbers = numbers
        self.special = special

    def fit(self, X: IntoDataFrame | ArrayLike, y: object = None) -> Self:
        """Fit the encoding of each column. ``y`` only tells whether the task is a regression."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: IntoDataFrame | ArrayLike, y: object = None) -> Matrix:
        """Fit, and return the features of X. Text is tokenised only once."""
        return _as_configured(self._fit(X, y), self, X)

    def transform(self, X: IntoDataFrame | ArrayLike) -> Matrix:
        """Return the features of X: CSR if ``encoder_.is_sparse``, and otherwise dense."""
        check_is_fitted(self, "encoder_")
        frame = match_types(self._validate_table(X, reset=False), self.encoder_)
        features = self.encoder_.transform(frame)
        warn_of_unseen(self.encoder_.count_unseen(frame, features), frame.height)
        return _as_configured(features, self, X)

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """Return feature names, made from the columns seen in `fit` or from ``input_features``."""
        check_is_fitted(self, "encoder_")
        # This call applies scikit-learn's checks of input_features.
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        renamed = None
        if input_features is not None:
            renamed = dict(zip(self._column_names(), input_features, strict=True))
        return np.array(self.encoder_.feature_names(renamed), dtype=object)

    def check_state(self) -> None:
        """Raise a `ValueError` if the fitted attributes are inconsistent, as after a bad load."""
        super().check_state()
        if not set(self.encoder_.columns) <= set(self._column_names()):
            raise ValueError("the features need a column that the table lacks")

    def _fit(self, X: IntoDataFrame | ArrayLike, y: object) -> Matrix:
        frame = self._validate_table(X, reset=True)
        if frame.height == 1:
            raise InputError("Features cannot be learned from 1 sample: every column is constant.")
        self.encoder_, features = fit_table(
            frame,
            numbers=self.numbers,
            special=check_codes(self.special),
            extrapolate=_is_regression_target(y),
        )
        self.encoder_.numbers.special.warn_of_absent(self.encoder_.numbers.names)
        return features

    def _column_names(self) -> list[str]:
        # By scikit-learn's convention, the attribute is absent if the columns had no names.
        return name_columns(getattr(self, "feature_names_in_", [""] * self.n_features_in_))

    def _validate_table(self, X: Any, *, reset: bool) -> pl.DataFrame:
        is_frame = nw.dependencies.is_into_dataframe(X)
        if not is_frame:
            # NumPy would turn the numbers in a list of mixed rows into strings.
            dtype = object if isinstance(X, list | tuple) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = to_encoder_frame(X if is_frame else array_to_frame(X))
        frame.columns = self._column_names()
        return frame

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class TextFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """Encode texts as sparse rows of unit norm: sublinear tf-idf of words and punctuation.

    Chinese needs no word segmenter: its tokens are characters and character bigrams. The texts may
    be a list, an array, a series or a frame with one column. A missing text is an empty one.
    Compatibility forms, such as full-width letters, count as the plain ones, and invisible
    characters are removed.

    Parameters
    ----------
    ngram_range : (int, int), default=(1, 1)
        The least and the greatest number of consecutive words and symbols in a term, up to 8.
    char_ngram_range : (int, int), default=None
        Also take the character n-grams of each word, of these sizes, from 2 to 8. Each end of the
        word counts as a character, as under `TfidfVectorizer`'s ``analyzer="char_wb"``.
    unspaced_ngram_range : (int, int), default=(1, 2)
        The sizes of the character n-grams in scripts that are written without spaces.
    lowercase : bool, default=True
        Whether to ignore letter case.
    min_df : int or float, default=1
        Leave out the terms that are in fewer texts. A float is a share of the texts.
    max_df : int or float, default=1.0
        Leave out the terms that are in more texts. A float is a share of the texts.
    max_features : int, default=None
        Keep only this many terms: those that are in the most texts. The limit is a million.

    Attributes
    ----------
    encoder_ : TextEncoder
        The vocabulary and the inverse document frequencies.
    n_features_in_ : int
        Always 1.
    feature_names_in_ : ndarray of shape (1,)
        The name of the column, if `fit` was given a frame.

    Examples
    --------
    >>> features = TextFeatures().fit(["Win cash!", "好吃"])
    >>> features.get_feature_names_out().tolist()
    ['!', 'cash', 'win', '吃', '好', '好吃']
    >>> features.transform(["CASH only"]).toarray().tolist()
    [[0.0, 1.0, 0.0, 0.0, 0.0, 0.0]]
    """

    encoder_: TextEncoder

    def __init__(
        self,
        *,
        ngram_range: NgramRange = (1, 1),
        char_ngram_range: NgramRange | None = None,
        unspaced_ngram_range: NgramRange = (1, 2),
        lowercase: bool = True,
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
    ) -> None:
        self.ngram_range = ngram_range
        self.char_ngram_range = char_ngram_range
        self.unspaced_ngram_range = unspaced_ngram_range
        self.lowercase = lowercase
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features

    def fit(self, X: IntoDataFrame | Iterable[str | None], y: object = None) -> Self:
        """Learn the vocabulary and the inverse document frequencies. ``y`` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: IntoDataFrame | Iterable[str | None], y: object = None) -> Sparse:
        """Fit, and return the features of X. The texts are tokenised only once."""
        return _as_configured(self._fit(X), self, X)

    def transform(self, X: IntoDataFrame | Iterable[str | None]) -> Sparse:
        """Return a CSR row for each text. Tokens not seen in `fit` are ignored."""
        check_is_fitted(self, "encoder_")
        texts = self._validate_texts(X, reset=False)
        features = self.encoder_.transform(texts)
        warn_of_unseen(self.encoder_.count_unseen(texts.name, texts, features), len(texts))
        return _as_configured(features, self, X)

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """Return the tokens. They do not depend on ``input_features``."""
        check_is_fitted(self, "encoder_")
        return np.array(self.encoder_.tokens, dtype=object)

    def _fit(self, X: IntoDataFrame | Iterable[str | None]) -> Sparse:
        char_range = self.char_ngram_range
        tokenizer = Tokenizer(
            _ngram_range("ngram_range", self.ngram_range, 1),
            _ngram_range("unspaced_ngram_range", self.unspaced_ngram_range, 1),
            None if char_range is None else _ngram_range("char_ngram_range", char_range, 2),
            lowercase=parameters.boolean("lowercase", self.lowercase),
        )
        texts = self._validate_texts(X, reset=True)
        limits = {
            "min_df": _number_of_texts("min_df", self.min_df, len(texts)),
            "max_df": _number_of_texts("max_df", self.max_df, len(texts)),
        }
        if self.max_features is not None:
            limits["max_features"] = parameters.integer("max_features", self.max_features)
        self.encoder_, features = fit_text(texts, tokenizer, **limits)
        return features

    def _validate_texts(self, X: IntoDataFrame | Iterable[str | None], *, reset: bool) -> pl.Series:
        texts = to_texts(X)
        is_frame = nw.dependencies.is_into_dataframe(X)
        # A list may follow a frame, or the reverse. Only two frames have names to compare.
        if reset or (is_frame and hasattr(self, "feature_names_in_")):
            table = X if is_frame else np.empty((0, 1))
            validate_data(self, table, reset=reset, skip_check_array=True)
        return texts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


class PolarFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """Convert each row to its radius and angles, so that a hyperplane can separate rings or shells.

    Parameters
    ----------
    center : None, "mean" or array-like of shape (n_features,), default=None
        The pole of the coordinates: the origin, the mean of the training rows, or a given point.

    Attributes
    ----------
    center_ : ndarray of shape (n_features_in_,)
        The pole.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `fit` was given a frame whose column names are all strings.

    Examples
    --------
    >>> PolarFeatures().fit_transform([[0, 2], [-3, 0]]).round(2).tolist()
    [[2.0, 1.57], [3.0, 3.14]]
    """

    center_: Floats

    def __init__(self, center: ArrayLike | Literal["mean"] | None = None) -> None:
        self.center = center

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Set the pole. ``y`` is ignored."""
        points = self._validate_points(X, reset=True)
        if isinstance(self.center, str):
            parameters.one_of("center", self.center, ["mean"], "It may also be None or a point.")
            self.center_ = points.mean(axis=0)
        else:
            center = np.zeros(points.shape[1]) if self.center is None else self.center
            self.center_ = validation.check_shape("center", center, points.shape[1:])
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return each row's radius, then its n_features − 1 angles in radians."""
        check_is_fitted(self)
        return to_polar(self._validate_points(X, reset=False) - self.center_)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Return the rows with these coordinates. With one feature, they lie above the pole."""
        check_is_fitted(self)
        polar = check_array(X, dtype=np.float64)
        polar = validation.check_shape("X", polar, (len(polar), len(self.center_)))
        return from_polar(polar) + self.center_

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """Return "radius", "angle 1", "angle 2" and so on."""
        n_features = len(OneToOneFeatureMixin.get_feature_names_out(self, input_features))
        return np.array(["radius", *(f"angle {k}" for k in range(1, n_features))], dtype=object)

    def check_state(self) -> None:
        """Raise a `ValueError` if the fitted attributes are inconsistent, as after a bad load."""
        super().check_state()
        if self.center_.shape != (self.n_features_in_,):
            raise ValueError("the centre does not match the features")

    def _validate_points(self, X: ArrayLike, *, reset: bool) -> Floats:
        points: Floats = validate_data(
            self, X, dtype=np.float64, reset=reset, ensure_all_finite=False
        )
        check_matrix(points, allow_missing=False)
        return points


def _ngram_range(name: str, value: object, smallest: int) -> NgramRange:
    match value:
        case [Integral() as low, Integral() as high] if (
            smallest <= int(low) <= int(high) <= MAX_NGRAM
        ):
            return int(low), int(high)
    raise InputError(
        f"{name} must be two whole numbers in order, from {smallest} to {MAX_NGRAM}, not {value!r}."
    )


def _number_of_texts(name: str, value: object, n_texts: int) -> float:
    """Return a number of texts, which was given as an integer or as a share."""
    if isinstance(value, Integral):
        return parameters.integer(name, value, 1)
    return parameters.fraction(name, value) * n_texts


def _is_regression_target(y: object) -> bool:
    """Return whether y holds numbers that are not whole, or too many different ones for classes."""
    values = np.asarray(y)
    return values.dtype.kind in "iuf" and bool(
        (values != values.round()).any() or len(np.unique(values)) > _MAX_INTEGER_CLASSES
    )


def _as_configured(features: _Features, transformer: Estimator, X: object) -> _Features:
    """Return sparse features as a frame if `set_output` asks for one: scikit-learn would refuse."""
    configured = getattr(transformer, "_sklearn_output_config", {})
    library = configured.get("transform", get_config()["transform_output"])
    if library == "default" or isinstance(features, np.ndarray):
        return features
    return cast(_Features, sparse_to_frame(cast(Sparse, features), library, X))
