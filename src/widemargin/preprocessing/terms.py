"""The interface of terms. A term is a group of features from one or more input columns.

The word is used as in a generalised additive model: a linear model on a table's features is a sum
of one function for each term. All the terms of one kind are held in one object, as arrays, so that
the number of calls does not grow with the number of columns.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.sparse import Sparse
from widemargin.preprocessing.unseen import Unseen


class Probes(NamedTuple):
    """Some input values of each term, term by term, at which to measure a model."""

    terms: Integers
    values: pl.Series
    features: Sparse
    """A row for each value, in which only its own term has features."""


class TabularTerms(Protocol):
    """Fitted, immutable terms over numbers or categories, whose features lie side by side."""

    @property
    def names(self) -> tuple[str, ...]:
        """Each term's name in explanations. A term over one column has that column's name."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the input columns."""

    @property
    def starts(self) -> Integers:
        """The first feature of each term, and lastly the number of features."""

    @property
    def n_features(self) -> int: ...

    @property
    def max_nonzeros(self) -> int:
        """The largest number of non-zero features in one row."""

    def __len__(self) -> int: ...

    def __getitem__(self, terms: int | slice | Integers) -> Self:
        """Return some of the terms."""

    def fill(self, frame: pl.DataFrame, features: NDArray[np.floating[Any]]) -> None:
        """Write the features into zeros of shape (n_samples, n_features)."""

    def transform_sparse(self, frame: pl.DataFrame) -> Sparse: ...

    def linear_scores(self, frame: pl.DataFrame, weights: Floats) -> Floats:
        """Return each term's features times their weights, without computing the features.

        The shapes are (n_features, n_scores), and (n_terms, n_samples, n_scores) for the result.
        """

    def values(self, frame: pl.DataFrame) -> list[pl.Series]:
        """Return for each term what explanations show as its value in each row."""

    def reference_features(self) -> NDArray[np.floating[Any]]:
        """Return the features of a typical row, from which explanations are measured."""

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        """Return a name for each feature. ``renamed`` maps column names to others to show."""

    def describe(self, term: int, features: Floats) -> str:
        """Return a phrase for the input that gave one row of a term's features."""

    def count_unseen(self, frame: pl.DataFrame) -> Counter[Unseen]:
        """Count the rows whose values are unlike any in training."""

    def grid(self, *, fine: bool = False) -> Probes:
        """Return input values that determine any linear function of the features.

        With ``fine``, add values in between, for a model that is not linear in them.
        """

    def training_distribution(self) -> tuple[Probes, Floats]:
        """Return input values and weights that approximate the training rows."""


def get_column(frame: pl.DataFrame, name: str, dtype: type[pl.DataType] | None = None) -> pl.Series:
    """Return a column of new data, after checking that it has ``dtype``, if one is given."""
    column: pl.Series | None = frame.get_column(name, default=None)
    if column is None:
        raise InputError(f"Column {name!r} is missing, and the model was trained with it.")
    if dtype is None or column.dtype == dtype:
        return column
    # A column of nulls is accepted with any type.
    if column.null_count() < len(column):
        expected = "strings" if dtype == pl.String else "numbers"
        found = column.drop_nulls()[0]
        raise InputError(
            f"Column {name!r} held {expected} in training, but here it holds {found!r}."
        )
    return column.cast(dtype)


def get_numbers(frame: pl.DataFrame, names: Sequence[str]) -> Floats:
    """Return numeric columns as the rows of a matrix, with NaN where they are missing."""
    if not names:
        return np.empty((0, frame.height))
    try:
        numbers = frame[list(names)]
        is_valid = set(numbers.dtypes) == {pl.Float64()}
    except pl.exceptions.ColumnNotFoundError:
        is_valid = False
    if not is_valid:
        numbers = pl.DataFrame([get_column(frame, name, pl.Float64) for name in names])
    return numbers.to_numpy().T


def spell_number(number: float) -> str:
    """Return the shortest text that reads back as a number, with no ".0" at its end."""
    return repr(float(number)).removesuffix(".0")


def shown_name(column: str, renamed: Mapping[str, str] | None) -> str:
    """Return the name under which a column appears in feature names."""
    return renamed.get(column, column) if renamed else column
