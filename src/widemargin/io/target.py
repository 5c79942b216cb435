"""Choose the column to be predicted."""

import difflib
from collections.abc import Sequence

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.table import Table, find_columns, format_names, name_key

TARGET_NAMES = ("target", "label", "labels", "class", "y", "outcome", "category", "sentiment")

_SAMPLE_ROWS = 1000
_WORD = r"\p{Han}|\p{Hiragana}|\p{Katakana}|[\S--\p{Han}]+"


def find_column(wanted: str | int, table: Table) -> int:
    """Return the position, from 0, of a column given by its name or else by its position from 1."""
    name, names = str(wanted).strip(), table.names
    if found := find_columns([name], names, table.source):
        return found[name]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    hint = f"Its columns are {format_names(names)}." if table.header else "It has no header."
    if close := table.header and difflib.get_close_matches(name, names, 1):
        hint = f"Did you mean {close[0]!r}?"
    raise InputError(
        f"{table.source} has no column {name!r}. {hint} A position from 1 to {len(names)} will do."
    )


def ask_for_target(columns: Sequence[pl.Series], source: str) -> InputError:
    """Return the error for a table with names, where a guess would be the user's to make."""
    samples = [column.gather_every(1 + len(column) // _SAMPLE_ROWS) for column in columns]
    likely = [column.name for column in columns if name_key(column.name) in TARGET_NAMES]
    likely += [sample.name for sample in samples[::-1] if sample.drop_nulls().n_unique() == 2]
    likely += [sample.name for sample in samples[::-1] if sample.count() > len(sample) / 2][:1]
    return InputError(
        f"{source}: name the column to predict with --target. "
        f"Likely: {format_names(list(dict.fromkeys(likely)))}. "
        f"All columns: {format_names([column.name for column in columns], most=40)}."
    )


def guess_target(columns: Sequence[pl.Series], is_number: Sequence[bool]) -> int:
    """Without names: the only column that differs in kind from the rest, or else the last."""
    samples = [
        column.gather_every(1 + len(column) // _SAMPLE_ROWS).drop_nulls() for column in columns
    ]
    words = [
        1.0 if number else int(sample.str.count_matches(_WORD).sum()) / max(1, len(sample))
        for sample, number in zip(samples, is_number, strict=True)
    ]
    fewest, next_fewest, *_ = sorted(words)
    if next_fewest >= 1.5 * fewest > 0:  # labels beside free text
        return words.index(fewest)
    last = len(columns) - 1
    if is_number.count(False) == 1:  # labels among numbers
        whole = [
            at for at, sample in enumerate(samples) if sample.str.contains(r"^[-+]?\d+$").all()
        ]
        # A lone column of whole numbers differs in kind too, and being last settles it.
        return last if whole == [last] else is_number.index(False)
    return last
