"""Split a delimited file into columns of strings, and refuse any row with a wrong number of cells.

Polars splits the blocks in which each line is a row. Those with quote marks go to the csv module,
which is slower but strict, and knows the line of each row.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from widemargin.core.exceptions import LineError
from widemargin.core.plurals import counted
from widemargin.io.csv.dialect import Dialect, QuoteError
from widemargin.io.footer import find_blank_rows, find_footer, warn_of_notes
from widemargin.io.header import DECORATION, TableStart
from widemargin.io.numerals import looks_like_number
from widemargin.io.schema import SEPARATORS
from widemargin.io.stream import MAX_LINE_BYTES
from widemargin.io.table import Cells, stripped
from widemargin.io.values import tidied
from widemargin.preprocessing.stacking import map_cells, unstack

_Tidy: TypeAlias = Callable[[pl.Series], pl.Series]

_log = logging.getLogger(__name__)

_REORDERED = (
    "this is the header again, with its columns in another order. "
    "Give the files that were joined as separate sources."
)


def read_cells(
    blocks: Iterator[str],
    source: str,
    dialect: Dialect,
    start: TableStart,
    positions: Sequence[int],
    *,
    keep_empty_rows: bool,
) -> Iterator[Cells]:
    """Yield the columns at some positions. The rows before a bad one come before its error.

    Blank lines, rules, repeats of the header and the footer are passed over. So are other rows of
    nothing but separators, unless ``keep_empty_rows`` is set.
    """
    waiting = None  # what is the footer, unless another row follows
    n_dropped = 0
    for raw, tidy in _split_blocks(blocks, source, dialect, start.data_line, start.max_cells):
        raw = _without_decoration(raw, start.min_cells)
        if waiting is not None:
            raw = pl.concat([waiting, raw], how="vertical_relaxed")
            tidy = tidy or stripped
        *verbatim, lines, n_cells = raw.get_columns()
        columns = map_cells(tidy, verbatim) if tidy else verbatim
        is_valid = n_cells.is_between(start.min_cells, start.max_cells)
        is_reordered = is_valid.clear(len(raw)).fill_null(False)
        if start.max_cells > 1:  # with one column, a blank line is a row whose value is missing
            is_blank = find_blank_rows(columns) & (n_cells <= start.max_cells)
            is_empty_row = is_blank & (n_cells > 1)
            is_footer = find_footer(columns, is_blank)
            is_further_line = is_blank & ~is_empty_row & is_footer.shift(fill_value=False)
            waiting = raw.filter(is_footer & ~is_further_line) if is_footer.any() else None
            if keep_empty_rows:
                is_valid |= is_empty_row
                is_blank &= ~is_empty_row
            else:
                n_dropped += int((is_empty_row & ~is_footer).sum())
            is_repeat, is_reordered = _find_headers(columns, start.header)
            is_kept = ~(is_blank | is_footer | is_repeat)
            if not is_kept.all():
                *verbatim, lines, n_cells = raw.filter(is_kept).get_columns()
                columns = [column.filter(is_kept) for column in columns]
                is_valid = is_valid.filter(is_kept)
                is_reordered = is_reordered.filter(is_kept)
        n_valid = next(iter((~is_valid | is_reordered).arg_true()), len(lines))
        cells = Cells(columns, f"{source}, line", lines, verbatim=verbatim).select(positions)
        if n_valid:
            yield cells[:n_valid] if n_valid < len(lines) else cells
        if n_valid < len(lines):
            cause = (
                _REORDERED
                if is_reordered[n_valid]
                else _describe_wrong_width(n_cells[n_valid], dialect, start)
            )
            raise _line_error(source, lines[n_valid], cause)
    if waiting is not None:
        *verbatim, _, n_cells = waiting.get_columns()
        columns = map_cells(tidied, verbatim)
        is_blank = find_blank_rows(columns)
        warn_of_notes(source, columns, ~is_blank)
        n_dropped += int((is_blank & (n_cells > 1)).sum())
    if n_dropped:
        _log.warning("%s: left out %s of nothing but separators", source, counted(n_dropped, "row"))


def _without_decoration(raw: pl.DataFrame, min_cells: int) -> pl.DataFrame:
    """Drop the rules and the counts of rows, of those lines that are too short to be rows."""
    is_short = raw["n_cells"] < min_cells
    if not is_short.any():
        return raw
    # Spaces split "(3 rows affected)" into three cells.
    cells = pl.DataFrame([raw.to_series(at) for at in range(min(min_cells, 3))])
    lines = cells.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()
    is_decoration = is_short & lines.str.strip_chars().str.contains(DECORATION.pattern)
    return raw.filter(~is_decoration) if is_decoration.any() else raw


def _find_headers(
    columns: Sequence[pl.Series], header: list[str] | None
) -> tuple[pl.Series, pl.Series]:
    """Return masks of the rows that repeat the header, as after ``cat``, and that reorder it."""
    is_repeat = pl.repeat(False, len(columns[0]), eager=True)
    is_reordered = is_repeat.clone()
    if header is None or all(looks_like_number(name) or not name for name in header):
        return is_repeat, is_reordered
    # A byte-order mark may precede the first cell, so a later one finds the candidates.
    probe = max(position for position, name in enumerate(header) if name)
    for row in columns[probe].is_in([name for name in header if name]).arg_true():
        names = [column[row] or "" for column in columns[: len(header)]]
        if names[0].startswith("\ufeff"):
            names[0] = names[0][1:].strip('"')
        if names == header:
            is_repeat[row] = True
        elif sorted(names) == sorted(header):
            is_reordered[row] = True
    return is_repeat, is_reordered


def _line_error(source: str, line: int, cause: str) -> LineError:
    return LineError(f"{source}, line {line}: {cause}", line)


def _describe_wrong_width(n_cells: int, dialect: Dialect, start: TableStart) -> str:
    separator = SEPARATORS[dialect.separator]
    others_have = "the other rows have" if start.header is None else "the header has"
    if n_cells < start.min_cells:
        expected = start.min_cells
        fix = "Complete the row, or remove it."
    else:
        expected = start.max_cells
        fix = f"Look for a stray {separator}, or a missing line break."
    return (
        f"{others_have} {expected} {separator}-separated cells, but this row has {n_cells}. {fix}"
    )


def _split_blocks(
    blocks: Iterator[str], source: str, dialect: Dialect, data_line: int, n_columns: int
) -> Iterator[tuple[pl.DataFrame, _Tidy | None]]:
    """Yield the rows from ``data_line`` on, and the function that tidies their cells, if any.

    A row has ``n_columns`` cells, its ``line`` and its true ``n_cells``.
    """
    line = 1
    unclosed: list[str] = []  # the text of a row whose quoted cell goes on in the next block
    for block in blocks:
        if sum(map(len, unclosed)) > MAX_LINE_BYTES:
            break
        if unclosed and '"' not in block.replace('""', ""):  # the cell cannot end in this block
            unclosed.append(block)
            continue
        if unclosed and sum(map(len, unclosed)) + block.index('"') > MAX_LINE_BYTES:
            unclosed.append(block)
            break
        text = "".join([*unclosed, block])
        unclosed = []
        error = None
        if line < data_line:
            *skipped, text = text.split("\n", data_line - line)
            line += len(skipped)
        if dialect.quoted and '"' in text:
            lines = text.split("\n")[:-1]
            rows, error = _split_quoted(
                lines, dialect, n_columns, _has_padded_quotes(text, dialect)
            )
            n_lines = len(lines) if error is None else error.n_lines_before
            unclosed = [] if error is None else ["\n".join([*lines[n_lines:], ""])]
        else:
            rows = _split_plain(text, dialect.separator, n_columns)
            n_lines = len(rows)
        yield rows.with_columns(pl.col("line") + line), _choose_tidy(text, dialect)
        line += n_lines
        if error is not None and not error.is_unclosed:
            raise _line_error(
                source,
                line,
                "text follows the quote mark that closes a cell. "
                'Inside quotes, write a quote mark twice: "a ""big"" win".',
            )
    if sum(map(len, unclosed)) > MAX_LINE_BYTES:
        cause = f"a quoted cell goes on for more than {MAX_LINE_BYTES >> 20} MB, the limit."
        raise _line_error(source, line, cause)
    if unclosed:
        raise _line_error(source, line, "a quote mark opens a cell, and none closes it.")


def _choose_tidy(text: str, dialect: Dialect) -> _Tidy | None:
    """Return what makes a block's cells as `Cells` holds them, or None if they are so already."""
    if "\x1b" in text:  # a terminal's colour codes
        return tidied
    if '"' in text or not text.isascii():
        return stripped
    # A cell is empty or padded only where two separators or spaces meet, line breaks included.
    codes = np.frombuffer(f"\n{text}".encode(), np.uint8)
    is_gap = (codes <= ord(" ")) | (codes == ord(dialect.separator))
    return stripped if (is_gap[1:] & is_gap[:-1]).any() else None


def _has_padded_quotes(text: str, dialect: Dialect) -> bool:
    """Whether spaces precede a quote mark that opens a cell, as in ``1, "a"``."""
    start = re.escape(dialect.separator)
    return ' "' in text and re.search(rf'[{start}\n] +"(?!"[^{start}\n"])', f"\n{text}") is not None


def _split_plain(text: str, separator: str, n_columns: int) -> pl.DataFrame:
    lines: pl.Series = pl.Series([text]).str.split("\n")[0].head(-1)
    if separator == " ":
        lines = lines.str.strip_chars(" \t").str.replace_all(r"[ \t]{2,}|\t", " ")
    return (
        lines.str.split_exact(separator, n_columns - 1)
        .struct.unnest()
        .with_columns(
            line=pl.int_range(len(lines)),
            n_cells=lines.str.count_matches(separator, literal=True) + 1,
        )
    )


def _split_quoted(
    lines: list[str], dialect: Dialect, n_columns: int, strip: bool
) -> tuple[pl.DataFrame, QuoteError | None]:
    """Return the rows up to the first error, and that error if there is one."""
    # One flat list of strings, since a list for each row would keep the garbage collector busy.
    flat: list[str] = []
    first_lines = []
    n_cells = []
    stopped_by = None
    try:
        for n_lines_before, cells in dialect.split(lines, strict=True, strip=strip):
            first_lines.append(n_lines_before)
            n_cells.append(len(cells) or 1)
            flat += cells if len(cells) == n_columns else (cells + [""] * n_columns)[:n_columns]
    except QuoteError as error:
        # A new instance, whose lack of a traceback lets this frame's lists be freed.
        stopped_by = QuoteError(error.n_lines_before, is_unclosed=error.is_unclosed)
    column_major = np.arange(len(flat)).reshape(-1, n_columns).T.ravel()
    fields = unstack(pl.Series(flat, dtype=pl.String).gather(column_major), n_columns)
    columns = {f"field_{position}": field for position, field in enumerate(fields)}
    columns["line"] = pl.Series(first_lines, dtype=pl.Int64)
    columns["n_cells"] = pl.Series(n_cells, dtype=pl.Int64)
    return pl.DataFrame(columns), stopped_by
