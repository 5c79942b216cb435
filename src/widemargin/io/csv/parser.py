"""Split a delimited file into columns of strings, and refuse any row with a wrong number of cells.

Polars splits the blocks in which each line is a row. Those with quote marks go to the csv module,
which is slower but strict, and knows the line of each row.
"""

import logging
from collections.abc import Iterator, Sequence

import polars as pl

from widemargin.core.exceptions import LineError
from widemargin.io.csv.dialect import Dialect, QuoteError
from widemargin.io.header import TableStart
from widemargin.io.schema import SEPARATORS
from widemargin.io.stream import MAX_LINE_BYTES
from widemargin.io.table import Cells, strip_to_null

_log = logging.getLogger(__name__)


def read_cells(
    blocks: Iterator[str],
    source: str,
    dialect: Dialect,
    start: TableStart,
    positions: Sequence[int],
) -> Iterator[Cells]:
    """Yield the columns at some positions. The rows before a bad one come before its error."""
    cells = pl.exclude("line", "n_cells")
    for rows in _split_blocks(blocks, source, dialect, start.data_line, start.max_cells):
        rows = rows.with_columns(strip_to_null(cells))
        if start.max_cells > 1:  # with one column, a blank line is a row whose value is missing
            is_blank = pl.all_horizontal(cells.is_null()) & (pl.col("n_cells") <= start.max_cells)
            if n_dropped := rows.select((is_blank & (pl.col("n_cells") > 1)).sum()).item():
                _log.warning("%s: left out %d rows of nothing but separators", source, n_dropped)
            rows = rows.filter(~is_blank)
        is_valid = rows["n_cells"].is_between(start.min_cells, start.max_cells)
        n_valid = len(rows) if is_valid.all() else is_valid.arg_min() or 0
        if n_valid:
            valid = rows.head(n_valid)
            columns = [valid.to_series(position) for position in positions]
            yield Cells(columns, f"{source}, line", valid["line"])
        if n_valid < len(rows):
            line, n_cells = rows.select("line", "n_cells").row(n_valid)
            raise _line_error(source, line, _describe_wrong_width(n_cells, dialect, start))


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
) -> Iterator[pl.DataFrame]:
    """Yield the rows from ``data_line`` on: ``n_columns`` cells, ``line`` and true ``n_cells``."""
    line = 1
    unclosed = ""  # the lines of a row whose quoted cell goes on in the next block
    for block in blocks:
        text = unclosed + block
        unclosed = ""
        error = None
        if line < data_line:
            *skipped, text = text.split("\n", data_line - line)
            line += len(skipped)
        if dialect.quoted and '"' in text:
            lines = text.split("\n")[:-1]
            rows, error = _split_quoted(lines, dialect, n_columns)
            n_lines = len(lines) if error is None else error.n_lines_before
            unclosed = "".join(rest + "\n" for rest in lines[n_lines:])
        else:
            rows = _split_plain(text, dialect.separator, n_columns)
            n_lines = len(rows)
        yield rows.with_columns(pl.col("line") + line)
        line += n_lines
        if error is not None and not error.is_unclosed:
            raise _line_error(
                source,
                line,
                "text follows the quote mark that closes a cell. "
                'Inside quotes, write a quote mark twice: "a ""big"" win".',
            )
        if len(unclosed) > MAX_LINE_BYTES:
            break
    if unclosed:
        raise _line_error(source, line, "a quote mark opens a cell, and none closes it.")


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
    lines: list[str], dialect: Dialect, n_columns: int
) -> tuple[pl.DataFrame, QuoteError | None]:
    """Return the rows up to the first error, and that error if there is one."""
    # One flat list of strings, since a list for each row would keep the garbage collector busy.
    flat: list[str] = []
    first_lines = []
    n_cells = []
    stopped_by = None
    try:
        for n_lines_before, cells in dialect.split(lines, strict=True):
            first_lines.append(n_lines_before)
            n_cells.append(len(cells) or 1)
            flat += cells if len(cells) == n_columns else (cells + [""] * n_columns)[:n_columns]
    except QuoteError as error:
        # A new instance, whose lack of a traceback lets this frame's lists be freed.
        stopped_by = QuoteError(error.n_lines_before, is_unclosed=error.is_unclosed)
    row_major = pl.Series(flat, dtype=pl.String)
    columns = {
        f"field_{position}": row_major.gather_every(n_columns, position)
        for position in range(n_columns)
    }
    columns["line"] = pl.Series(first_lines, dtype=pl.Int64)
    columns["n_cells"] = pl.Series(n_cells, dtype=pl.Int64)
    return pl.DataFrame(columns), stopped_by
