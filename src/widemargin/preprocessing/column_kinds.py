"""Infer from a column's name and values whether it is a number, a category, text or no feature."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.preprocessing.categorical import level_key
from widemargin.preprocessing.characters import script_pattern
from widemargin.preprocessing.column_names import (
    NameHint,
    has_id_word,
    name_hint,
    names_a_date,
    names_a_text,
)
from widemargin.preprocessing.column_stats import NumericStats
from widemargin.preprocessing.ragged import run_starts, run_sums
from widemargin.preprocessing.stacking import blocks, evenly_spaced, stack
from widemargin.preprocessing.strings import factorize
from widemargin.preprocessing.terms import get_numbers
from widemargin.preprocessing.tokenizer import UNSPACED_SCRIPTS

FeatureKind: TypeAlias = Literal["number", "category", "text"]
LeftOutReason: TypeAlias = Literal["empty", "constant", "id", "date"]

_SAMPLE_ROWS = 1000
# With fewer values than this, all being distinct is no evidence of an id.
_MIN_VALUES = 20

# With this many different codes, a column so named is an identifier however often they repeat.
_MIN_IDENTIFIERS: dict[NameHint | None, int] = {"individual": 10, "id": 50}
_MAX_ROWS_PER_UNNAMED_ID = 10
_CODE = r"^\S*\d\S*$|^\p{L}+ #?\d+$"
_MIN_LONG_CODE = 10**8
_MAX_LONG_CODES = 200
_MIN_ROWS_PER_LONG_CODE = 5
_URL = r"(?i)^([a-z]+://|www\.)"
_WORD_WITH_DIGIT = r"[\p{L}\d]*\d[\p{L}\d]*"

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


class _StringProfile(NamedTuple):
    """What a sample of a column's strings is like."""

    code_share: float
    date_share: float
    unspaced_share: float
    """Of those with emoji, or in a script that has no spaces."""
    mean_words: float
    varies: bool
    """Whether its very first values already differ."""


def infer_kinds(
    frame: pl.DataFrame, given: Mapping[str, FeatureKind]
) -> dict[str, FeatureKind | LeftOutReason]:
    """Return how to encode each column, or why to leave it out.

    A ``given`` kind is used unless the column is empty or constant. The only column of a table is
    an id only if its name says so and its values do not repeat.

    >>> infer_kinds(pl.DataFrame({"x": [1.0, 2.0, 3.0], "LoanID": [1.0, 2.0, 3.0]}), {})
    {'x': 'number', 'LoanID': 'id'}
    >>> infer_kinds(pl.DataFrame({"a": ["own", "rent"], "b": ["see you", "win a prize"]}), {})
    {'a': 'category', 'b': 'text'}
    """
    kinds: dict[str, FeatureKind | LeftOutReason] = dict.fromkeys(frame.columns, "empty")
    strings: list[pl.Series] = []
    numbers: list[str] = []
    for column in frame.get_columns():
        if column.count() and column.dtype == pl.String:
            strings.append(column)
        elif column.count():
            numbers.append(column.name)
    is_only_column = frame.width == 1

    stats = NumericStats.of(frame, numbers)
    may_be_dates = (stats.minima >= 1900_01_01) & (stats.maxima <= 2099_12_31)
    # A spreadsheet stores a date as a count of days. These are the years 1927 to 2099.
    may_be_serials = (stats.minima >= 10_000) & (stats.maxima <= 73_050)
    are_whole = _are_whole(frame, numbers)
    facts = zip(numbers, stats.varies, are_whole, may_be_dates, may_be_serials, strict=True)
    for name, varies, is_whole, may_be_date, may_be_serial in facts:
        if not varies:
            kinds[name] = "constant"
        elif may_be_serial and name not in given and names_a_date(name):
            kinds[name] = "date"
        elif name in given or not is_whole:
            kinds[name] = given.get(name, "number")
        elif may_be_date and _is_yyyymmdd(_present(frame[name])):
            kinds[name] = "date"
        else:
            kinds[name] = _infer_integer_kind(_present(frame[name]), is_only_column)

    for block in blocks(len(strings), min(frame.height, _SAMPLE_ROWS)):
        present = [_present(column) for column in strings[block]]
        for values, profile in zip(present, _profile_strings(present), strict=True):
            name = values.name
            if not profile.varies and len(values) == frame.height and _is_constant(values):
                kinds[name] = "constant"
            else:
                kinds[name] = given.get(name) or _infer_string_kind(values, profile, is_only_column)
    return kinds


def are_class_codes(numbers: pl.Series) -> bool:
    """Return whether the numbers of a target, which has no nulls, name classes and not amounts.

    They do if they repeat, under the name of an id or a code. Under any name, so do a few long
    whole numbers that repeat often, if they are all of one length and not all round.

    >>> are_class_codes(pl.Series("queue", [360001234500.0, 360001234537.0] * 5))
    True
    """
    distinct = numbers.unique()
    n_rows_each = len(numbers) / max(1, len(distinct))
    if has_id_word(numbers.name) or name_hint(numbers.name) in ("id", "code"):
        return n_rows_each >= 2
    return (
        n_rows_each >= _MIN_ROWS_PER_LONG_CODE
        and len(distinct) <= _MAX_LONG_CODES
        and ((distinct >= _MIN_LONG_CODE) & (distinct % 1 == 0)).all()
        and distinct.log10().floor().n_unique() == 1
        and (distinct % 10 != 0).any()
    )


def _present(column: pl.Series) -> pl.Series:
    """Drop the nulls, at no cost if there are none."""
    return column.drop_nulls() if column.has_nulls() else column


def _are_whole(frame: pl.DataFrame, names: Sequence[str]) -> NDArray[np.bool_]:
    are_whole = np.empty(len(names), np.bool_)
    for block in blocks(len(names), frame.height):
        values = get_numbers(frame, names[block])
        are_whole[block] = ~(values > np.floor(values)).any(axis=1)
    return are_whole


def _profile_strings(columns: Sequence[pl.Series]) -> Iterator[_StringProfile]:
    """Describe columns that have no nulls. Each pattern is matched once to each distinct string."""
    samples = [evenly_spaced(column, _SAMPLE_ROWS) for column in columns]
    lengths = np.array([len(sample) for sample in samples])
    indices, distinct = factorize(stack(samples).str.head(200))
    measures = (
        distinct.str.contains(_CODE),
        distinct.str.contains(_DATE),
        distinct.str.contains(rf"{_UNSPACED}|\p{{Extended_Pictographic}}"),
        distinct.str.count_matches(_WORD),
    )
    starts = run_starts(lengths)
    means = [run_sums(measure.to_numpy()[indices], starts) / lengths for measure in measures]

    # The first rows settle nearly every column, which avoids lower-casing all of a long text.
    heads = [column.head(_MIN_VALUES) for column in columns]
    firsts = run_starts(np.array([len(head) for head in heads]))[:-1]
    indices, distinct = factorize(stack(heads))
    keys = factorize(level_key(distinct))[0][indices]
    varies = np.minimum.reduceat(keys, firsts) < np.maximum.reduceat(keys, firsts)
    return map(_StringProfile, *means, varies)


def _is_constant(strings: pl.Series) -> bool:
    return level_key(strings.unique()).n_unique() == 1


def _is_yyyymmdd(values: pl.Series) -> bool:
    """Return whether numbers from 1900_01_01 to 2099_12_31 are all dates.

    Only one number in 27 of that range is a valid date, so a few rows are enough evidence.
    """
    if len(values) < 5:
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


def _infer_string_kind(
    values: pl.Series, profile: _StringProfile, is_only_column: bool
) -> FeatureKind | LeftOutReason:
    hint = name_hint(values.name)
    are_codes = profile.code_share >= 0.9
    # Under a name such as "subject" or "account", words may be a text or a category.
    if (are_codes or has_id_word(values.name)) and _is_named_id(values, hint, is_only_column):
        return "id"
    if profile.date_share >= 0.9:
        return "date"
    mean_words = profile.mean_words
    # Sentences are text however often they repeat: as a category, a new one would get no features.
    if mean_words >= 5:
        return "text"
    n_distinct = values.n_unique()
    if n_distinct < _MIN_VALUES:
        return "text" if n_distinct == len(values) and mean_words >= 2 else "category"
    is_phrase = mean_words >= 1.5 or profile.unspaced_share > 0.5
    if n_distinct > len(values) / 2 and (
        is_phrase or names_a_text(values.name) or _are_urls_of_words(values)
    ):
        return "text"
    if mean_words >= 3 and n_distinct > 1000:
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


def _are_urls_of_words(values: pl.Series) -> bool:
    """Return whether strings are URLs that differ in their words, and not only in an id."""
    sample = evenly_spaced(values, _SAMPLE_ROWS)
    return (
        sample.str.contains(_URL).sum() > len(sample) / 2
        and sample.str.replace_all(_WORD_WITH_DIGIT, "").n_unique() > len(sample) / 2
    )


def _is_named_id(values: pl.Series, hint: NameHint | None, is_only_column: bool) -> bool:
    if hint not in _MIN_IDENTIFIERS:
        return hint == "code" and len(values) >= _MIN_VALUES and _is_mostly_distinct(values)
    has_many = values.n_unique() >= _MIN_IDENTIFIERS[hint]
    return (has_many and not is_only_column) or _is_mostly_distinct(values)


def _is_mostly_distinct(values: pl.Series) -> bool:
    return values.n_unique() > max(1, 0.9 * len(values))
