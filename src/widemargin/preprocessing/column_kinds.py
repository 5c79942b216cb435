"""Decide from a column's name and values what it is: a number, a category, text, or no feature."""

import re
from typing import Literal, TypeAlias

import polars as pl

from widemargin.preprocessing.categorical import level_key
from widemargin.preprocessing.tokenizer import UNSPACED

Reason: TypeAlias = Literal["empty", "constant", "id", "date"]
Kind: TypeAlias = Literal["number", "category", "text"] | Reason

_SAMPLE_ROWS = 1000
# Among fewer rows than this, a different value in each is no surprise.
_FEW = 20

_ID_WORDS = {"id", "uuid", "guid", "rowid", "编号", "序号"}
# These also name measurements ("price index"), so the values must agree.
_COUNTER_WORDS = {"index", "idx", "key", "no", "num", "number", "record", "row", "serial"}
_UNNAMED_FIRST = "column 1"
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|编号|序号")

# In unspaced scripts a word has about two characters.
_WORD = rf"{UNSPACED}{{1,2}}|[\p{{L}}--{UNSPACED}][\S--{UNSPACED}]*"

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"[0-3]?\d(st|nd|rd|th)?"
_YEAR = r"(1[6-9]|2[01])\d\d"
_DAY_SPELLINGS = (
    rf"{_YEAR}[-/.][01]?\d([-/.][0-3]?\d)?",
    rf"[0-3]?\d[-/.][0-3]?\d[-/.]({_YEAR}|\d\d)",
    rf"({_DAY}[-/. ]*)?{_MONTH}[-/., ]*({_YEAR}|\d\d)",
    rf"{_MONTH}[-/. ]+{_DAY}[-/, ]+({_YEAR}|\d\d)",
    rf"{_YEAR}年[01]?\d月([0-3]?\d日)?",
)
_WEEKDAY = "(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIME = r"[t, ]+\d\d?:\d\d[-+:.\d a-z]{0,24}"
_DATE = rf"(?i)^({_WEEKDAY})?({'|'.join(_DAY_SPELLINGS)})({_TIME})?$"


def kind_of(column: pl.Series, given: Kind | None = None, *, alone: bool = False) -> Kind:
    """Name a column's kind. One that is `alone` in its table is an id only if its name says so.

    >>> kind_of(pl.Series("x", [1.0, 2.0, 3.0])), kind_of(pl.Series("LoanID", [1.0, 2.0, 3.0]))
    ('number', 'id')
    >>> kind_of(pl.Series(["married male", "single male", "married male"]))
    'category'
    >>> kind_of(pl.Series(["see you at six", "win a prize"]))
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
        return _kind_of_strings(values)
    if _are_packed_dates(values):
        return "date"
    return "id" if _is_numeric_id(values, alone) else "number"


def _is_constant(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return values.min() == values.max()
    # The first rows settle nearly every column, and spare a long text the folding of its case.
    return all(level_key(part.unique()).n_unique() == 1 for part in (values.head(_FEW), values))


def _are_packed_dates(values: pl.Series) -> bool:
    """Such as 20240315. Only one amount in 27 passes for one, so a few rows tell."""
    if len(values) < 5 or not values.is_between(1900_01_01, 2099_12_31).all():
        return False
    digits = values.unique().cast(pl.String).str.strip_suffix(".0")
    return not digits.str.to_date("%Y%m%d", strict=False).has_nulls()


def _is_numeric_id(values: pl.Series, alone: bool) -> bool:
    if not (values == values.floor()).all():
        return False
    if _is_named_id(values):
        return True
    if alone or len(values) < _FEW:
        return False
    array, rows = values.to_numpy(), len(values)
    least, span = float(array.min()), float(array.max()) - float(array.min())
    if values.name == _UNNAMED_FIRST or _name_words(values.name) & _COUNTER_WORDS:
        # Measurements within this span would have coincided about rows² / (2 · span) ≥ 5 times.
        return 10 * span <= rows**2 and values.n_unique() == rows
    # Under any other name it takes a long count from the start; gaps allow for held-out rows.
    counts_up = rows >= 500 and 0 <= least <= 10 and span < 1.5 * rows
    return counts_up and bool((array[1:] > array[:-1]).all())


def _kind_of_strings(values: pl.Series) -> Kind:
    if _is_named_id(values):
        return "id"
    sample = values.gather_every(1 + len(values) // _SAMPLE_ROWS).str.head(200)
    if sample.str.contains(_DATE).to_numpy().mean() >= 0.9:
        return "date"
    words = sample.str.count_matches(_WORD).to_numpy().mean()
    # Sentences are text however often they repeat: as a category, a new one would mean nothing.
    if words >= 5:
        return "text"
    distinct = values.n_unique()
    if distinct < _FEW:
        return "text" if distinct == len(values) and words >= 2 else "category"
    is_phrase = words >= 1.5 or sample.str.contains(UNSPACED).to_numpy().mean() > 0.5
    if (is_phrase and distinct > len(values) / 2) or (words >= 3 and distinct > 1000):
        return "text"
    return "id" if _hardly_repeats(values) else "category"


def _is_named_id(values: pl.Series) -> bool:
    return bool(_name_words(values.name) & _ID_WORDS) and _hardly_repeats(values)


def _hardly_repeats(values: pl.Series) -> bool:
    return values.n_unique() > max(1, 0.9 * len(values))


def _name_words(name: str) -> set[str]:
    return {word.lower() for word in _NAME_WORD.findall(name)}
