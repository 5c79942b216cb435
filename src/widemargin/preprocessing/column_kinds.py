"""Infer from a column's name and values whether it is a number, a category, text or no feature."""

from typing import Literal, TypeAlias

import polars as pl

from widemargin.preprocessing.categorical import level_key
from widemargin.preprocessing.column_names import NameHint, has_id_word, name_hint
from widemargin.preprocessing.column_stats import NumericStats
from widemargin.preprocessing.tokenizer import UNSPACED_SCRIPTS, script_pattern

FeatureKind: TypeAlias = Literal["number", "category", "text"]
LeftOutReason: TypeAlias = Literal["empty", "constant", "id", "date"]

_SAMPLE_ROWS = 1000
# With fewer values than this, all being distinct is no evidence of an id.
_MIN_VALUES = 20

# With this many different codes, a column so named is an identifier however often they repeat.
_MIN_IDENTIFIERS: dict[NameHint | None, int] = {"individual": 10, "id": 50}
_MAX_ROWS_PER_UNNAMED_ID = 10
_CODE = r"^\S*\d\S*$|^\p{L}+ #?\d+$"

_UNSPACED = script_pattern(UNSPACED_SCRIPTS)
# For counting words, not for tokenising. In unspaced scripts a word is about two characters.
_WORD = rf"{_UNSPACED}{{1,2}}|[\p{{L}}--{_UNSPACED}][\S--{_UNSPACED}]*"

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"[0-3]?\d(st|nd|rd|th)?"
_YEAR = r"(1[6-9]|2[01])\d\d"
_DATE_FORMATS = (
    rf"{_YEAR}[-/.][01]?\d([-/.][0-3]?\d)?",
    rf"[0-3]?\d[-/.][0-3]?\d[-/.]({_YEAR}|\d\d)",
    rf"({_DAY}[-/. ]*)?{_MONTH}[-/., ]*({_YEAR}|\d\d)",
    rf"{_MONTH}[-/. ]+{_DAY}[-/, ]+({_YEAR}|\d\d)",
    rf"{_YEAR}年[01]?\d月([0-3]?\d日)?",
)
_WEEKDAY = "(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIME = r"[t, ]+\d\d?:\d\d[-+:.\d a-z]{0,24}"
_DATE = rf"(?i)^({_WEEKDAY})?({'|'.join(_DATE_FORMATS)})({_TIME})?$"


def infer_kind(
    column: pl.Series, given: FeatureKind | None = None, *, is_only_column: bool = False
) -> FeatureKind | LeftOutReason:
    """Return how to encode a column, or why to leave it out.

    A ``given`` kind is used unless the column is empty or constant. The only column of a table is
    an id only if its name says so and its values do not repeat.

    >>> infer_kind(pl.Series("x", [1.0, 2.0, 3.0])), infer_kind(pl.Series("LoanID", [1.0, 2.0]))
    ('number', 'id')
    >>> infer_kind(pl.Series(["married male", "single male", "married male"]))
    'category'
    >>> infer_kind(pl.Series(["see you at six", "win a prize"]))
    'text'
    """
    values = column.drop_nulls()
    if values.is_empty():
        return "empty"
    if not column.has_nulls() and _is_constant(values):
        return "constant"
    if given:
        return given
    if values.dtype == pl.String:
        return _infer_string_kind(values, is_only_column)
    if _is_yyyymmdd(values):
        return "date"
    if not (values == values.floor()).all():
        return "number"
    return _infer_integer_kind(values, is_only_column)


def _is_constant(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return not NumericStats.of(values).has_range
    # The first rows settle nearly every column, which avoids lower-casing all of a long text.
    parts = (values.head(_MIN_VALUES), values)
    return all(level_key(part.unique()).n_unique() == 1 for part in parts)


def _is_yyyymmdd(values: pl.Series) -> bool:
    """Return whether all numbers are dates such as 20240315.

    Only one number in 27 of that range is a valid date, so a few rows are enough evidence.
    """
    if len(values) < 5 or not values.is_between(1900_01_01, 2099_12_31).all():
        return False
    digits = values.unique().cast(pl.String).str.strip_suffix(".0")
    return not digits.str.to_date("%Y%m%d", strict=False).has_nulls()


def _infer_integer_kind(values: pl.Series, is_only_column: bool) -> FeatureKind | LeftOutReason:
    hint = name_hint(values.name)
    if hint in (None, "counter"):
        return "id" if not is_only_column and _is_row_number(values, hint) else "number"
    if _is_named_id(values, hint, is_only_column):
        return "id"
    # Two values get the same features either way, and as numbers they need only one.
    return "category" if values.n_unique() > 2 else "number"


def _is_row_number(values: pl.Series, hint: NameHint | None) -> bool:
    n_values = len(values)
    if n_values < _MIN_VALUES:
        return False
    array = values.to_numpy()
    minimum = float(array.min())
    span = float(array.max()) - minimum
    if hint == "counter":
        # Random integers within this span would collide about n² / (2 · span) ≥ 5 times.
        return 10 * span <= n_values**2 and values.n_unique() == n_values
    # With any other name, it must be a long increasing count from near 0. Some numbers may be
    # skipped, since rows may have been held out.
    is_dense_count = n_values >= 500 and 0 <= minimum <= 10 and span < 1.5 * n_values
    return is_dense_count and bool((array[1:] > array[:-1]).all())


def _infer_string_kind(values: pl.Series, is_only_column: bool) -> FeatureKind | LeftOutReason:
    hint = name_hint(values.name)
    sample = values.gather_every(1 + len(values) // _SAMPLE_ROWS).str.head(200)
    are_codes = sample.str.contains(_CODE).to_numpy().mean() >= 0.9
    # Under a name such as "subject" or "account", words may be a text or a category.
    if (are_codes or has_id_word(values.name)) and _is_named_id(values, hint, is_only_column):
        return "id"
    if sample.str.contains(_DATE).to_numpy().mean() >= 0.9:
        return "date"
    mean_words = sample.str.count_matches(_WORD).to_numpy().mean()
    # Sentences are text however often they repeat: as a category, a new one would get no features.
    if mean_words >= 5:
        return "text"
    n_distinct = values.n_unique()
    if n_distinct < _MIN_VALUES:
        return "text" if n_distinct == len(values) and mean_words >= 2 else "category"
    is_phrase = mean_words >= 1.5 or sample.str.contains(_UNSPACED).to_numpy().mean() > 0.5
    if (is_phrase and n_distinct > len(values) / 2) or (mean_words >= 3 and n_distinct > 1000):
        return "text"
    if _is_mostly_distinct(values):
        return "id"
    if is_only_column or hint == "code":
        return "category"
    if hint in _MIN_IDENTIFIERS and n_distinct >= _MIN_IDENTIFIERS["id"]:
        return "id"
    # The more often the codes repeat, the more of them it takes.
    max_rows_each = min(_MAX_ROWS_PER_UNNAMED_ID, n_distinct / _MIN_IDENTIFIERS["id"])
    return "id" if are_codes and len(values) <= max_rows_each * n_distinct else "category"


def _is_named_id(values: pl.Series, hint: NameHint | None, is_only_column: bool) -> bool:
    if hint not in _MIN_IDENTIFIERS:
        return hint == "code" and len(values) >= _MIN_VALUES and _is_mostly_distinct(values)
    has_many = values.n_unique() >= _MIN_IDENTIFIERS[hint]
    return (has_many and not is_only_column) or _is_mostly_distinct(values)


def _is_mostly_distinct(values: pl.Series) -> bool:
    return values.n_unique() > max(1, 0.9 * len(values))
