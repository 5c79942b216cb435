"""The dialect of a delimited file, its separator and quoting, and the guess of it from a sample."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from widemargin.io.header import SAMPLE_LINES, modal_width
from widemargin.io.numerals import looks_like_number
from widemargin.io.options import ReadOptions
from widemargin.io.schema import SEPARATORS
from widemargin.io.stream import MAX_LINE_BYTES
from widemargin.io.table import Record

NO_SEPARATOR = "\n"
"""The separator of a file in which each line is one cell."""

_ABSENT_CHARACTER = "\ud800"  # a surrogate, which no decoded text holds
_SAMPLE_CHARACTERS = 2**17
_MIN_SAMPLE_LINES = 20

_QUOTED_CELL = re.compile(r'"[^"]*(""[^"]*)*"')
_QUOTED_LINES = re.compile(r'(?m)^ *"(?:[^"]++|"")*+(?:" *$|\Z)')
_SEP_LINE = re.compile(r'"?sep=([\t;,| ])"?[\t;,| ]*')  # Excel's way to name the separator
_SPACED_NUMBERS = re.compile(r"\d +[-+.]?\d")


class QuoteError(Exception):
    """A quoted cell is never closed, or text follows its closing quote mark."""

    def __init__(self, n_lines_before: int, *, is_unclosed: bool) -> None:
        self.n_lines_before = n_lines_before
        self.is_unclosed = is_unclosed


@dataclass(frozen=True)
class Dialect:
    """How a line is split into cells. A space stands for any run of spaces and tabs."""

    separator: str
    quoted: bool

    def split(
        self, lines: Iterable[str], *, strict: bool, strip: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield, for each row, the number of lines that precede it and its cells.

        Only with ``strip``, which removes the spaces before a cell, may they precede a quote mark.
        """
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" ") for line in lines)
        # The limit applies to the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        reader = csv.reader(
            (line + "\n" for line in lines),
            delimiter=_ABSENT_CHARACTER if self.separator == NO_SEPARATOR else self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=strip or self.separator == " ",
            strict=strict,
        )
        n_lines_before = 0
        try:
            for cells in reader:
                yield n_lines_before, cells
                n_lines_before = reader.line_num
        except csv.Error as error:
            is_unclosed = "end of data" in str(error) or "field limit" in str(error)
            raise QuoteError(n_lines_before, is_unclosed=is_unclosed) from None

    def records(self, lines: Sequence[str]) -> list[Record]:
        """Split a sample leniently. Any error is reported when the file itself is read."""
        return [
            Record(n_lines_before + 1, [cell.strip(" \t\u00a0") for cell in cells])
            for n_lines_before, cells in self.split(lines, strict=False)
            if "".join(cells).strip()
        ]


def sample_lines(head: str, skip: int = 0) -> list[str]:
    """Return enough lines to guess from. Skipped lines and a ``sep=`` line are made blank."""
    lines = head.split("\n", SAMPLE_LINES + skip)[:-1]
    lines[:skip] = [""] * len(lines[:skip])
    n_characters = 0
    for index, line in enumerate(lines):
        if index >= skip + _MIN_SAMPLE_LINES and n_characters > _SAMPLE_CHARACTERS:
            del lines[index:]
            break
        n_characters += len(line)
    return ["", *lines[1:]] if _SEP_LINE.fullmatch(lines[0]) else lines


def guess_dialect(
    head: str, lines: Sequence[str], read_options: ReadOptions, widths: Sequence[int] = ()
) -> Dialect:
    """Guess what the options leave open. ``widths`` are the numbers of cells to expect."""
    if read_options.separator_character:
        dialect = guess_quoting(read_options.separator_character, lines)
    elif sep_line := _SEP_LINE.fullmatch(head[: head.index("\n")]):
        dialect = guess_quoting(sep_line[1], lines)
    else:
        dialect = _most_regular_dialect(lines, widths)
    if read_options.quotes is None:
        return dialect
    return Dialect(dialect.separator, read_options.quotes)


def _most_regular_dialect(lines: Sequence[str], widths: Sequence[int]) -> Dialect:
    """Choose the separator that gives the most lines one width; in a tie, one of ``widths``."""

    def score(dialect: Dialect) -> tuple[float, bool]:
        records = dialect.records(lines)
        width, fraction = modal_width(records)
        if dialect.separator == " " and _are_space_separated_numbers(records, lines):
            fraction *= 1.25  # they beat a decimal comma, or a tab before the label
        elif dialect.separator == " ":
            fraction /= 3  # spaces are in every sentence, so they come last
        return fraction, width in widths

    present = [separator for separator in SEPARATORS if any(separator in line for line in lines)]
    dialects = [guess_quoting(separator, lines) for separator in present or [","]]
    return max(dialects, key=score) if len(dialects) > 1 else dialects[0]


def _are_space_separated_numbers(records: Sequence[Record], lines: Sequence[str]) -> bool:
    cells = [cell for record in records[-_MIN_SAMPLE_LINES:] for cell in record.cells]
    n_numbers = sum(looks_like_number(cell) and cell[-1] != "," for cell in cells)
    if n_numbers <= 0.9 * len(cells):
        return False
    return _SPACED_NUMBERS.search(lines[records[-1].line - 1]) is not None


def guess_quoting(separator: str, lines: Sequence[str]) -> Dialect:
    """Guess whether quote marks enclose cells. Between tabs, and in bare lines, they seldom do."""
    quoted = Dialect(separator, quoted=True)
    plain = Dialect(separator, quoted=False)
    if separator not in ("\t", NO_SEPARATOR):
        return quoted
    records = plain.records(lines)
    with_quotes = [cell for _, cells in records for cell in cells if '"' in cell]
    if not with_quotes:
        return plain
    if all(_QUOTED_CELL.fullmatch(cell) for cell in with_quotes):
        # A program wrote these if it doubled a mark, or had cause to quote the first row or a line.
        has_doubled = any('""' in cell for cell in with_quotes)
        is_first_row_quoted = '"' in "".join(records[0].cells)
        return quoted if has_doubled or is_first_row_quoted or separator == NO_SEPARATOR else plain
    try:
        rows = [cells for _, cells in quoted.split(lines, strict=True)]
    except QuoteError as error:
        may_end_within_cell = error.is_unclosed and len(lines) >= _MIN_SAMPLE_LINES
        if not may_end_within_cell:
            return plain
        rows = [cells for _, cells in quoted.split(lines[: error.n_lines_before], strict=True)]
    # Quotes that make a ragged table regular enclose tabs or line breaks.
    encloses_breaks = any("\n" in cell or "\t" in cell for cells in rows for cell in cells)
    is_ragged = modal_width(records)[1] < 1
    return quoted if encloses_breaks and is_ragged else plain


def count_quoted_cells(lines: Sequence[str]) -> tuple[int, bool]:
    """Return how many cells of a single column are quoted, and whether any spans lines.

    None is if a quote mark stands outside them, since a program would have quoted that cell too.
    """
    text = "\n".join(lines)
    if '"' in _QUOTED_LINES.sub("", text):
        return 0, False
    cells = _QUOTED_LINES.findall(text)
    if cells and not _QUOTED_CELL.fullmatch(cells[-1].strip(" ")):
        if len(lines) < _MIN_SAMPLE_LINES:
            return 0, False
        cells.pop()  # the sample may end within a cell
    return len(cells), any("\n" in cell for cell in cells)
