"""The interface of a term: a group of features that is computed from one or more input columns.

The word is used as in a generalised additive model. A table encoder is a list of terms, so a linear
model on its features is a sum of one function for each term.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.preprocessing.unseen import Unseen


@runtime_checkable
class Term(Protocol):
    """A fitted, immutable encoding of some columns of a table."""

    @property
    def name(self) -> str:
        """The name shown in explanations. A term over one column has that column's name."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the input columns."""

    @property
    def n_features(self) -> int:
        """The number of output features."""

    @property
    def max_nonzeros(self) -> int | None:
        """The largest number of non-zero features in one row, or None if it is unbounded."""

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """The floating-point type of the features."""

    def transform(self, frame: pl.DataFrame, *, allow_sparse: bool = False) -> Matrix:
        """Return the features, of shape (n_samples, n_features).

        They are dense unless ``allow_sparse`` is set or `max_nonzeros` is None.
        """

    def feature_names(self, renamed: Mapping[str, str] | None = None) -> list[str]:
        """Return a name for each feature. ``renamed`` maps column names to others to show."""

    def reference_values(self) -> dict[str, float | str]:
        """Return a typical value of each input column, from which explanations are measured."""

    def describe_row(self, features: Floats) -> str:
        """Return a phrase for the input that gave one row of this term's features."""


@runtime_checkable
class TabularTerm(Term, Protocol):
    """A term over numbers or categories, whose effect can be listed value by value."""

    def count_unseen(self, frame: pl.DataFrame) -> Counter[Unseen]:
        """Count the rows whose values are unlike any in training."""

    def grid(self, *, fine: bool = False) -> pl.DataFrame:
        """Return input values that determine any linear function of the features.

        With ``fine``, add values in between, for a model that is not linear in them.
        """

    def training_distribution(self) -> tuple[pl.DataFrame, Floats]:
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


def shown_name(column: str, renamed: Mapping[str, str] | None) -> str:
    """Return the name under which a column appears in feature names."""
    return renamed.get(column, column) if renamed else column
