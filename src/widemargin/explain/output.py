"""What the tables of reasons and of scorecards share: reserved names, formatting and `top`."""

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.numerals import format_numbers

# Entries of "column" that are not input columns.
BASE = "(base)"
OTHERS = "(all others)"
INTERACTIONS = "(columns together)"
TRAINING_ROW = "(training row)"


def format_values(values: pl.Series) -> pl.Series:
    """Return a column's values as strings, with "missing" for a null or an empty string."""
    strings = values if values.dtype == pl.String else format_numbers(values)
    return strings.replace("", None).fill_null("missing")


def format_rows(frame: pl.DataFrame) -> pl.Series:
    """Return each row's formatted values, separated by commas."""
    columns = [format_values(column) for column in frame]
    if len(columns) == 1:
        return columns[0]
    return pl.select(pl.concat_str(columns, separator=", ")).to_series()


def libsvm_feature_names(features: pl.Series, index_base: int) -> pl.Series:
    """Return the names of features, numbered as in the LIBSVM file."""
    return "feature " + (features + index_base).cast(pl.String)


def check_top(top: int | None) -> None:
    """Raise an `InputError` unless ``top`` is None or positive."""
    if top is not None and top < 1:
        raise InputError(f"{option('top', top)} is too small: it must be at least 1.")
