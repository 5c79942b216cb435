"""Cut a delimited file into columns of strings, and refuse any row of the wrong width.

Polars splits the blocks in which a line is a row. Those with quote marks go to the csv module,
which is slower but strict, and knows the line of each row.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest

import polars as pl

from widemargin.core.exceptions import LineError
from widemargin.io.dialect import Dialect, QuoteError
from widemargin.io.header import Shape
from widemargin.io.schema import SEPARATORS
from widemargin.io.stream import MAX_LINE_BYTES
from widemargin.io.table import Cells, Table, check_width, tidy

_log = logging.getLogger(__name__)


def open_table(blocks: Iterator[str], source: str, dialect: Dialect, shape: Shape) -> Table:
    """Open a file, given as blocks of whole lines, whose dialect and shape are known."""
    check_width(shape.most, source)
    return Table(
        source,
        "delimited",
        shape.names(shape.most),
        partial(_read, blocks, source, dialect, shape),
        header=shape.header is not None,
        decimal="," if dialect.separator == ";" and _is_continental(shape) else ".",
    )


def _is_continental(shape: Shape) -> bool:
    """Look for decimal commas, or for points that mark thousands, as in 975 beside 1.000."""
    columns = [
        "\n".join(cells) for cells in zip_longest(*(row for _, row in shape.body), fillvalue="")
    ]
    return any(
        re.search(r"\d,\d", column)
        or (re.search(r"(?m)^-?\d{3}$", column) and re.search(r"(?m)^-?[1-9]\d?\.\d{3}$", column))
        for column in columns
    )


def _read(
    blocks: Iterator[str], source: str, dialect: Dialect, shape: Shape, positions: Sequence[int]
) -> Iterator[Cells]:
    start = shape.data_line
    for rows in _split(blocks, source, dialect, start, shape.most):
        cells = pl.exclude("line", "width")
        rows = rows.with_columns(tidy(cells))
        if shape.most > 1:  # with one column, a blank line is a row whose value is missing
            blank = pl.all_horizontal(cells.is_null()) & (pl.col("width") <= shape.most)
            if bare := rows.select((blank & (pl.col("width") > 1)).sum()).item():
                _log.warning("%s: left out %d rows of nothing but separators", source, bare)
            rows = rows.filter(~blank)
        fits = rows["width"].is_between(shape.fewest, shape.most)
        good = rows.head(len(rows) if fits.all() else fits.arg_min() or 0)
        if len(good):
            columns = [good.to_series(position) for position in positions]
            yield Cells(columns, f"{source}, line", good["line"])
        if len(good) < len(rows):
            line, width = rows.select("line", "width").row(len(good))
            raise LineError(f"{source}, line {line}: {_explain_width(width, dialect, shape)}", line)


def _explain_width(width: int, dialect: Dialect, shape: Shape) -> str:
    mark = SEPARATORS[dialect.separator]
    model = "the other rows have" if shape.header is None else "the header has"
    fix = f"Look for a stray {mark}, or a missing line break."
    if width < shape.fewest:
        fix = "Complete the row, or remove it."
    expected = shape.fewest if width < shape.fewest else shape.most
    return f"{model} {expected} {mark}-separated cells, but this row has {width}. {fix}"


def _split(
    blocks: Iterator[str], source: str, dialect: Dialect, start: int, width: int
) -> Iterator[pl.DataFrame]:
    """Yield the rows from line ``start`` on: ``width`` cells, their line and their true width."""
    line, unclosed = 1, ""
    for block in blocks:
        text, unclosed, is_broken = unclosed + block, "", False
        if line < start:
            *passed, text = text.split("\n", start - line)
            line += len(passed)
        if dialect.quoted and '"' in text:
            lines = text.split("\n")[:-1]
            rows, count, is_broken = _split_quoted(lines, dialect, width)
            unclosed = "".join(rest + "\n" for rest in lines[count:])
        else:
            rows = _split_plain(text, dialect.separator, width)
            count = len(rows)
        yield rows.with_columns(pl.col("line") + line)
        line += count
        if is_broken:
            raise LineError(
                f"{source}, line {line}: text follows the quote mark that closes a cell. "
                'Inside quotes, write a quote mark twice: "a ""big"" win".',
                line,
            )
        if len(unclosed) > MAX_LINE_BYTES:
            break
    if unclosed:
        message = f"{source}, line {line}: a quote mark opens a cell, and none closes it."
        raise LineError(message, line)


def _split_plain(text: str, separator: str, width: int) -> pl.DataFrame:
    lines: pl.Series = pl.Series([text]).str.split("\n")[0].head(-1)
    if separator == " ":
        lines = lines.str.strip_chars(" \t").str.replace_all(r"[ \t]{2,}|\t", " ")
    return (
        lines.str.split_exact(separator, width - 1)
        .struct.unnest()
        .with_columns(
            line=pl.int_range(len(lines)),
            width=lines.str.count_matches(separator, literal=True) + 1,
        )
    )


def _split_quoted(lines: list[str], dialect: Dialect, width: int) -> tuple[pl.DataFrame, int, bool]:
    """Return the rows, the lines used, and whether the next is at fault or only goes on later."""
    # One flat list of strings, since a list for each row would keep the garbage collector busy.
    flat: list[str] = []
    starts, widths, used, is_broken = [], [], len(lines), False
    try:
        for before, cells in dialect.split(lines, strict=True):
            starts.append(before)
            widths.append(len(cells) or 1)
            flat += cells if len(cells) == width else (cells + [""] * width)[:width]
    except QuoteError as error:
        used, is_broken = error.lines_before, not error.unclosed
    cells_in_order = pl.Series(flat, dtype=pl.String)
    columns = {f"field_{at}": cells_in_order.gather_every(width, at) for at in range(width)}
    places = {"line": pl.Series(starts, dtype=pl.Int64), "width": pl.Series(widths, dtype=pl.Int64)}
    return pl.DataFrame(columns | places), used, is_broken
