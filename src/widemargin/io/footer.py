"""The footer of a table: the blank rows at its end, and any notes that they set apart from it."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from widemargin.core.plurals import counted
from widemargin.io.numerals import looks_like_number
from widemargin.io.totals import says_total
from widemargin.preprocessing.stacking import stacks

_MIN_COLUMNS = 3  # with two, a lone cell may be the label of an empty text
_MAX_NOTES = 20
_MAX_LABEL_WORDS = 3
_LABEL = re.compile(
    r"(?i)notes?|sources?|count|average|avg|mean|median|(min|max)(imum)?|variance"
    r"|sd|std?\.? ?dev\.?|std|standard deviation"
)

_log = logging.getLogger(__name__)


def find_blank_rows(columns: Sequence[pl.Series]) -> pl.Series:
    """Return a mask of the rows in which every cell is null."""
    is_blank = np.full(len(columns[0]), all(column.has_nulls() for column in columns))
    if is_blank.any():
        for positions, cells in stacks(dict(enumerate(columns))):
            is_blank &= cells.is_null().to_numpy().reshape(len(positions), -1).all(axis=0)
    return pl.Series(is_blank)


def find_footer(columns: Sequence[pl.Series], is_blank: pl.Series) -> pl.Series:
    """Return a mask of the footer: the last blank rows, and the notes that follow any of them."""
    first = len(is_blank)
    if len(columns) >= _MIN_COLUMNS and is_blank.any():
        has_note = False  # a full row that begins with "Max" or "Average" may be an example
        for row in (~is_blank).arg_true().tail(_MAX_NOTES).reverse():
            cells = _filled_cells(columns, row)
            is_lone = len(cells) == 1 and columns[0][row] and not looks_like_number(cells[0])
            if not (is_lone or _is_label(cells[0] if cells else "")):
                break
            has_note |= len(cells) <= max(2, len(columns) // 2) or says_total(cells[0])
            if has_note and row and is_blank[row - 1]:
                first = row
    return (is_blank | (pl.int_range(len(is_blank), eager=True) >= first)).cum_min(reverse=True)


def warn_of_notes(source: str, columns: Sequence[pl.Series], is_note: pl.Series) -> None:
    """Say what was left out, given a mask of the rows of the footer that are not blank."""
    if len(rows := is_note.arg_true()):
        _log.warning(
            "%s: left out %s below the table (%r)",
            source,
            counted(len(rows), "note"),
            _filled_cells(columns, rows[0])[0][:40],
        )


def _filled_cells(columns: Sequence[pl.Series], row: int) -> list[str]:
    return [cell for column in columns if (cell := column[row])]


def _is_label(cell: str) -> bool:
    """Whether a cell introduces a note or a summary, as "Source:" and "Average" do."""
    if len(cell.split()) > _MAX_LABEL_WORDS:
        return False
    return cell.endswith(":") or says_total(cell) or _LABEL.fullmatch(cell) is not None
