"""The footer of a table: the blank rows at its end, and any notes that they set apart from it."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl

from widemargin.core.plurals import counted
from widemargin.io.numerals import looks_like_number
from widemargin.preprocessing.stacking import stacks

_MIN_COLUMNS = 3  # with two, a lone cell may be the label of an empty text
_MAX_NOTES = 20

_log = logging.getLogger(__name__)


def find_blank_rows(columns: Sequence[pl.Series]) -> pl.Series:
    """Return a mask of the rows in which every cell is null."""
    is_blank = np.full(len(columns[0]), all(column.has_nulls() for column in columns))
    if is_blank.any():
        for positions, cells in stacks(dict(enumerate(columns))):
            is_blank &= cells.is_null().to_numpy().reshape(len(positions), -1).all(axis=0)
    return pl.Series(is_blank)


def find_footer(columns: Sequence[pl.Series], is_blank: pl.Series) -> pl.Series:
    """Return a mask of the footer. A note is a row with only a first cell, which is no number."""
    if len(columns) >= _MIN_COLUMNS and is_blank.any():
        is_last = find_blank_rows(columns[1:]).cum_min(reverse=True)
        is_footer = (is_blank & is_last).cum_max()
        notes = columns[0].filter(is_footer & ~is_blank)
        is_whole = (is_blank | columns[0].is_not_null()).filter(is_footer).all()
        if is_whole and len(notes) <= _MAX_NOTES and not any(map(looks_like_number, notes)):
            return is_footer
    return is_blank.cum_min(reverse=True)


def warn_of_notes(source: str, first_cells: pl.Series) -> None:
    """Say what was left out, given the first column of a footer."""
    if len(notes := first_cells.drop_nulls()):
        _log.warning(
            "%s: left out %s below the table (%r)",
            source,
            counted(len(notes), "note"),
            notes[0][:40],
        )
