"""Infer from a column's name and values whether it is a number, a category, text or no feature."""

import re
from typing import Literal, TypeAlias

import polars as pl

from widemargin.preprocessing.categorical import level_key
from widemargin.preprocessing.tokenizer import UNSPACED

FeatureKind: TypeAlias = Literal["number", "category", "text"]
LeftOutReason: TypeAlias = Literal["empty", "constant", "id", "date"]

_SAMPLE_ROWS = 1000
# With fewer values than this, all being distinct is no evidence of an id.
_MIN_VALUES = 20

_ID_WORDS = {"id", "uuid", "guid", "rowid", "编号", "序号"}
# These also name measurements ("price index"), so the values must look like ids too.
_COUNTER_WORDS = {"index", "idx", "key", "no", "num", "number", "record", "row", "serial"}
_UNNAMED_FIRST_COLUMN = "column 1"
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|编号|序号")

# For counting words, not for tokenising. In unspaced scripts a word is about two characters.
_WORD = rf"{UNSPACED}{{1,2}}|[\p{{L}}--{UNSPACED}][\S--{UNSPACED}]*"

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
    a numeric id only if its name says so.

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
        return _infer_string_kind(values)
    if _is_yyyymmdd(values):
        return "date"
    return "id" if _is_numeric_id(values, is_only_column) else "number"


def _is_constant(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return values.min() == values.max()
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


def _is_numeric_id(values: pl.Series, is_only_column: bool) -> bool:
    if not (values == values.floor()).all():
        return False
    if _is_named_id(values):
        return True
    n_values = len(values)
    if is_only_column or n_values < _MIN_VALUES:
        return False
    array = values.to_numpy()
    minimum = float(array.min())
    span = float(array.max()) - minimum
    if values.name == _UNNAMED_FIRST_COLUMN or _name_words(values.name) & _COUNTER_WORDS:
        # Random integers within this span would collide about n² / (2 · span) ≥ 5 times.
        return 10 * span <= n_values**2 and values.n_unique() == n_values
    # With any other name, it must be a long increasing count from near 0. Some numbers may be
    # skipped, since rows may have been held out.
    is_dense_count = n_values >= 500 and 0 <= minimum <= 10 and span < 1.5 * n_values
    return is_dense_count and bool((array[1:] > array[:-1]).all())


def _infer_string_kind(values: pl.Series) -> FeatureKind | LeftOutReason:
    if _is_named_id(values):
        return "id"
    sample = values.gather_every(1 + len(values) // _SAMPLE_ROWS).str.head(200)
    if sample.str.contains(_DATE).to_numpy().mean() >= 0.9:
        return "date"
    mean_words = sample.str.count_matches(_WORD).to_numpy().mean()
    # Sentences are text however often they repeat: as a category, a new one would get no features.
    if mean_words >= 5:
        return "text"
    n_distinct = values.n_unique()
    if n_distinct < _MIN_VALUES:
        return "text" if n_distinct == len(values) and mean_words >= 2 else "category"
    is_phrase = mean_words >= 1.5 or sample.str.contains(UNSPACED).to_numpy().mean() > 0.5
    if (is_phrase and n_distinct > len(values) / 2) or (mean_words >= 3 and n_distinct > 1000):
        return "text"
    return "id" if _is_mostly_distinct(values) else "category"


def _is_named_id(values: pl.Series) -> bool:
    return bool(_name_words(values.name) & _ID_WORDS) and _is_mostly_distinct(values)


def _is_mostly_distinct(values: pl.Series) -> bool:
    return values.n_unique() > max(1, 0.9 * len(values))


def _name_words(name: str) -> set[str]:
    return {word.lower() for word in _NAME_WORD.findall(name)}
