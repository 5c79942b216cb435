"""Infer the task from the values of the target column."""

from collections.abc import Collection

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.values import LABEL_SEPARATOR
from widemargin.preprocessing.column_kinds import are_class_codes
from widemargin.tasks.base import Task, TaskName
from widemargin.tasks.classification import Classification
from widemargin.tasks.labels import find_labels, look_like_ids, map_labels
from widemargin.tasks.multilabel import SEPARATORS, Multilabel, split_labels
from widemargin.tasks.regression import Regression

# Counts of distinct numbers that may still be classes.
_MAX_FLOAT_CLASSES = 10
_MAX_SPARSE_INTEGER_CLASSES = 20
_MAX_INTEGER_CLASSES = 200
_MIN_SAMPLES_PER_CLASS = 3


def find_task(
    column: pl.Series,
    map_label: dict[str, str],
    allowed: Collection[TaskName],
    *,
    is_guess: bool,
    typed: bool,
    is_libsvm: bool = False,
    model: str | None = None,
) -> Task:
    """Return the likeliest of the tasks that ``model`` allows. An implausible guess is refused."""
    values = map_labels(column, map_label).drop_nulls() if map_label else column.drop_nulls()
    if not len(values):
        raise InputError(f"The target {column.name!r} is empty in every row.")
    numbers = values.cast(pl.Float64, strict=False)
    is_numeric = not numbers.has_nulls() and not (typed and column.dtype == pl.String)
    if set(allowed) == {"regression"} or (
        "regression" in allowed and _is_regression(values, numbers, is_numeric)
    ):
        return Regression(map_label)
    if is_guess and is_numeric:
        n_distinct = numbers.n_unique()
        if _cannot_be_classes(numbers) or look_like_ids(n_distinct, len(numbers)):
            raise InputError(
                f"{option('model', model)} only classifies, and the target {column.name!r} holds "
                f"{n_distinct:,} distinct numbers in {len(numbers):,} rows, too many to be "
                f"classes. Leave out {option('model')}, or choose one for regression, such as "
                f"{option('model', 'linear-regression')}."
            )

    separator = None if is_numeric else _find_separator(values.cast(pl.String), is_libsvm)
    if set(allowed) == {"multilabel"} or separator:
        if "multilabel" in allowed:
            separator = separator or _likeliest_separator(values)
            pairs = split_labels(column, separator)
            labels = find_labels(pairs["label"].alias(column.name), map_label, typed=typed)
            rows = pairs.filter(labels.encode(pairs["label"], {}) >= 0)["row"]
            return Multilabel(labels, separator, at_least_one=rows.n_unique() == len(column))
        if is_guess:
            raise InputError(
                f"The target {column.name!r} lists several labels in a cell, which only "
                "linear-svm and logistic can learn. To take each list as a class, give "
                f"{option('task', 'classification')}."
            )
    return Classification(find_labels(column, map_label, typed=typed))


def guess_task(
    column: pl.Series, map_label: dict[str, str], *, is_libsvm: bool = False
) -> TaskName:
    """Return the likeliest task for the first rows of a stream, which may be very few."""
    values = map_labels(column, map_label).drop_nulls()
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return "multilabel" if _find_separator(values, is_libsvm) else "classification"
    is_regression = numbers.n_unique() > _MAX_FLOAT_CLASSES and _is_regression(
        values, numbers, True
    )
    return "regression" if is_regression else "classification"


def _is_regression(values: pl.Series, numbers: pl.Series, is_numeric: bool) -> bool:
    """A few words among many numbers are bad cells of a regression target, refused later."""
    if are_class_codes(numbers.drop_nulls()):
        return False
    if not is_numeric:
        return 0 < numbers.null_count() < 0.05 * len(values) and _cannot_be_classes(
            numbers.drop_nulls()
        )
    counts = numbers.alias("value").value_counts()
    if len(counts) > max(2, 0.8 * len(numbers)) or _cannot_be_classes(numbers):
        return True
    # Numbered classes are consecutive, and a regression target has rare extreme values.
    has_gaps = counts["value"].sort().diff().drop_nulls().ne(1).any()
    return len(counts) > _MAX_SPARSE_INTEGER_CLASSES and (
        has_gaps or counts["count"].sort()[0] < _MIN_SAMPLES_PER_CLASS
    )


def _cannot_be_classes(numbers: pl.Series) -> bool:
    if are_class_codes(numbers):
        return False
    distinct = numbers.unique().sort()
    if (distinct != distinct.round()).any():
        return len(distinct) > _MAX_FLOAT_CLASSES
    return len(distinct) > _MAX_INTEGER_CLASSES and bool(
        distinct[-1] - distinct[0] > 2 * len(distinct)
    )


def _likeliest_separator(values: pl.Series) -> str:
    """Return the separator of a target that is known to be multilabel.

    It is a space if no other occurs, and some word is in two different cells.
    """
    cells = values.cast(pl.String).unique()
    if not cells.str.contains_any(list(SEPARATORS)).any():
        words = split_labels(cells, " ").unique()["label"]
        return " " if words.is_duplicated().any() else SEPARATORS[0]
    return max(SEPARATORS, key=lambda mark: len(split_labels(values, mark)))


def _find_separator(values: pl.Series, is_libsvm: bool) -> str | None:
    """Return the separator under which the cells are lists of labels, and not phrases.

    The same labels recur among such lists, which vary in length or in where a label stands. In a
    LIBSVM file a comma can mean nothing else.
    """
    cells = values.unique()
    if is_libsvm and cells.str.contains(",", literal=True).any():
        return ","
    if cells.str.contains(LABEL_SEPARATOR).any():  # the format itself listed them
        unused = (mark for mark in SEPARATORS if not cells.str.contains(mark, literal=True).any())
        return next(unused, LABEL_SEPARATOR)
    for separator in SEPARATORS:
        pairs = split_labels(cells, separator)
        lengths = pairs["row"].unique_counts()
        labels = pairs["label"]
        reused = labels.is_duplicated().sum()
        places = pairs.select("label", place=pl.int_range(pl.len()).over("row")).n_unique()
        # A pair such as "a,a" names a combination, and so does each of "a,b" and "b,a".
        sets = pairs.group_by("row").agg(pl.col("label").unique().sort())["label"]
        are_sets = sets.n_unique() == len(cells) and sets.list.len().sum() == len(labels)
        varies = lengths.n_unique() > 1 or (are_sets and places > labels.n_unique())
        if varies and (labels.n_unique() < len(cells) or reused > 0.75 * len(labels)):
            return separator
    return None
