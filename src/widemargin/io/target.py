"""Find the target column by its name or position, or guess it."""

import difflib
from collections.abc import Sequence

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.schema import WORD_SUFFIX
from widemargin.io.table import Table, find_columns, format_names, name_key
from widemargin.preprocessing.stacking import evenly_spaced

TARGET_NAMES = ("target", "label", "labels", "class", "y", "outcome", "category", "sentiment")

_SAMPLE_ROWS = 1000
_MAX_LIKELY_CLASSES = 20
_WORD = r"\p{Han}|\p{Hiragana}|\p{Katakana}|[\S--\p{Han}]+"
_INTEGER = r"^[-+]?\d+$"


def find_column(wanted: str | int, table: Table) -> int:
    """Return the position, from 0, of a column given by its name or else by its position from 1."""
    name = str(wanted).strip()
    names = table.names
    if name in names:
        return names.index(name)
    for candidate in (name, name.removesuffix(WORD_SUFFIX)):
        if found := find_columns([candidate], names, table.source):
            return found[candidate]
    if name.isdecimal() and 1 <= float(name) <= len(names):  # int() refuses over 4,300 digits
        return int(float(name)) - 1
    if not table.header:
        advice = "It has no header."
    elif close := difflib.get_close_matches(name, names, 1):
        advice = f"Did you mean {close[0]!r}?"
    else:
        advice = f"Its columns are {format_names(names)}."
    raise InputError(
        f"{table.source} has no column {name!r}. {advice} "
        f"A position from 1 to {len(names)} will do."
    )


def missing_target_error(columns: Sequence[pl.Series], source: str) -> InputError:
    """Return the error for a table with a header but no named target. It lists likely ones."""
    samples = [_sample(column) for column in reversed(columns)]
    named = [column.name for column in columns if name_key(column.name) in TARGET_NAMES]
    n_values = {sample.name: sample.drop_nulls().n_unique() for sample in samples}
    most_classes = min(_MAX_LIKELY_CLASSES, len(samples[0]) // 2)
    binary = [name for name, n in n_values.items() if n == 2]
    multiclass = [name for name, n in n_values.items() if 2 < n <= most_classes]
    filled = [sample.name for sample in samples if sample.count() > len(sample) / 2]
    likely = list(dict.fromkeys(named + (binary or multiclass) + filled[:1]))
    return InputError(
        f"{source}: name the column to predict with {option('target')}. "
        f"Likely: {format_names(likely)}. "
        f"All columns: {format_names([column.name for column in columns], most=40)}."
    )


def guess_target(columns: Sequence[pl.Series], is_numeric: Sequence[bool]) -> int:
    """Return the position of the only column that differs in kind from the rest, or the last."""
    samples = [_sample(column).drop_nulls() for column in columns]
    words_per_cell = [
        1.0 if numeric else mean_words(sample)
        for sample, numeric in zip(samples, is_numeric, strict=True)
    ]
    fewest, second_fewest, *_ = sorted(words_per_cell)
    if second_fewest >= 1.5 * fewest > 0:  # labels beside free text
        return words_per_cell.index(fewest)
    last = len(columns) - 1
    if is_numeric.count(False) == 1:  # labels among numbers
        # A lone column of integers differs in kind too, and wins if it is the last.
        are_integers = (sample.str.contains(_INTEGER).all() for sample in reversed(samples))
        return last if next(are_integers) and not any(are_integers) else is_numeric.index(False)
    return last


def mean_words(cells: pl.Series) -> float:
    """Return the mean number of words in a cell. A Chinese or Japanese character counts as one."""
    return int(cells.str.count_matches(_WORD).sum()) / max(1, len(cells))


def _sample(column: pl.Series) -> pl.Series:
    return evenly_spaced(column, _SAMPLE_ROWS)
