"""What the tables of reasons and of scorecards share: reserved names, formatting and `top`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.numerals import format_numbers
from widemargin.preprocessing.stacking import stack, stacks

# Entries of "column" that are not input columns.
BASE = "(base)"
OTHERS = "(all others)"
INTERACTIONS = "(columns together)"
TRAINING_ROW = "(training row)"


def format_values(values: pl.Series) -> pl.Series:
    """Return a column's values as strings, with "missing" for a null or an empty string."""
    strings = values if values.dtype == pl.String else format_numbers(values)
    return strings.replace("", None).fill_null("missing")


def format_columns(columns: Sequence[pl.Series]) -> pl.Series:
    """Return the formatted values of columns of one length, end to end."""
    positions, parts = zip(*stacks(dict(enumerate(columns))), strict=True)
    n_rows = len(columns[0])
    order = np.concatenate(positions).argsort()[:, None] * n_rows + np.arange(n_rows)
    return stack([format_values(part) for part in parts]).gather(order.ravel())


def libsvm_feature_names(features: pl.Series, index_base: int) -> pl.Series:
    """Return the names of features, numbered as in the LIBSVM file."""
    return "feature " + (features + index_base).cast(pl.String)


def check_top(top: int | None) -> None:
    """Raise an `InputError` unless ``top`` is None or a positive integer."""
    if top is None:
        return
    if not isinstance(top, int | np.integer):
        raise InputError(f"{option('top')} takes a whole number of reasons, not {top!r}.")
    if top < 1:
        raise InputError(f"{option('top', top)} is too small: it must be at least 1.")
