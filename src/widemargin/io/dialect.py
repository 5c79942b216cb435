"""Guess from a file's first lines what it is: LIBSVM, or a table with a separator and quoting."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from widemargin.io.options import ReadOptions
from widemargin.io.schema import SEPARATORS
from widemargin.io.stream import MAX_LINE_BYTES

LINES = "\n"
"""The separator of a file in which each line is one cell."""

SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 2**17
_FEWEST_LINES = 20

_NUMBER = re.compile(
    r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d.,'’\u00a0\u202f]*([eE][-+]?\d+)?\s?[$€£¥%]?[-)]?"
)
_QUOTED = re.compile(r'"[^"]*(""[^"]*)*"')
_HINT = re.compile(r'"?sep=([\t;,| ])"?[\t;,| ]*')  # Excel's way to name the separator
_PAIR = re.compile(rb"(\d+|qid):[^,;:]*")
_LABEL = re.compile(
    rb"(?!\d+[-/.]\d+[-/.]\d)[^,;|]+|[-+.\d]+(,[-+.\d]+)+"
)  # a date's time is no pair


class Record(NamedTuple):
    """A row that is not blank, with the line on which it begins."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """How a line is cut into cells. A space stands for any run of spaces and tabs."""

    separator: str
    quoted: bool

    def split(self, lines: Iterable[str], *, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield the cells of each record, after the number of lines that precede it."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" ") for line in lines)
        # The limit is the process's, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        reader = csv.reader(
            (line + "\n" for line in lines),
            delimiter="\x1f" if self.separator == LINES else self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        before = 0
        try:
            for cells in reader:
                yield before, cells
                before = reader.line_num
        except csv.Error as error:
            raise QuoteError(before, unclosed="end of data" in str(error)) from None

    def records(self, lines: Sequence[str]) -> list[Record]:
        """Split a sample, without minding faults: reading the file will name them."""
        return [
            Record(before + 1, [cell.strip(" \t\u00a0") for cell in cells])
            for before, cells in self.split(lines, strict=False)
            if "".join(cells).strip()
        ]


class QuoteError(Exception):
    """A quoted cell does not end where a cell can."""

    def __init__(self, lines_before: int, *, unclosed: bool) -> None:
        self.lines_before, self.unclosed = lines_before, unclosed


def looks_like_number(cell: str) -> bool:
    """A loose test for guessing, made before the decimal mark is known."""
    return _NUMBER.fullmatch(cell) is not None


def looks_like_libsvm(head: bytes) -> bool:
    """Whether lines begin with a label, and most of what follows is index:value pairs."""
    lines = head[: _SAMPLE_CHARACTERS // 2].splitlines()
    rows: list[list[bytes]] = []
    for line in lines:
        if len(row := line.partition(b"#")[0].split(None, 5)[:5]) > 1:
            rows.append(row)
            if len(rows) == _FEWEST_LINES:
                break
    labels = sum(_LABEL.fullmatch(row[0]) is not None for row in rows)
    pairs = [_PAIR.fullmatch(token) is not None for row in rows for token in row[1:]]
    return 2 * labels > len(rows) and 2 * sum(pairs) >= len(pairs)


def sample_lines(text: str, skip: int = 0) -> list[str]:
    """Return enough lines to guess from. Any to skip, or that names the separator, is blank."""
    lines = text.split("\n", SAMPLE_LINES + skip)[:-1]
    lines[:skip] = [""] * len(lines[:skip])
    size = 0
    for count, line in enumerate(lines):
        if count >= skip + _FEWEST_LINES and size > _SAMPLE_CHARACTERS:
            del lines[count:]
            break
        size += len(line)
    return ["", *lines[1:]] if _HINT.fullmatch(lines[0]) else lines


def usual_width(records: Sequence[Record]) -> tuple[int, float]:
    """Return the commonest width above 1, which titles have, and the share of rows that have it."""
    widths = [len(cells) for _, cells in records if not cells[0].startswith("#")]
    widths = widths or [len(cells) for _, cells in records]
    counts = Counter(width for width in widths if width > 1).most_common(1)
    return (counts[0][0], counts[0][1] / len(widths)) if counts else (1, 0.0)


def guess_dialect(
    text: str, lines: Sequence[str], read_options: ReadOptions, widths: Sequence[int] = ()
) -> Dialect:
    """Guess what the hints leave open."""
    dialect = (
        with_quoting(read_options.mark, lines) if read_options.mark else _guess(text, lines, widths)
    )
    return (
        dialect if read_options.quotes is None else Dialect(dialect.separator, read_options.quotes)
    )


def _guess(text: str, lines: Sequence[str], widths: Sequence[int]) -> Dialect:
    """Choose the separator that gives the most lines one width; in a tie, one of ``widths``."""
    if hint := _HINT.fullmatch(text[: text.index("\n")]):
        return with_quoting(hint[1], lines)

    def score(dialect: Dialect) -> tuple[float, bool]:
        records = dialect.records(lines)
        width, share = usual_width(records)
        if dialect.separator == " " and not _is_spaced_numbers(records, lines):
            share /= 3  # spaces are in every sentence, so they come last
        elif dialect.separator == " ":
            share *= 1.25  # they beat a decimal comma, or a tab before the label
        return share, width in widths

    present = [mark for mark in SEPARATORS if any(mark in line for line in lines)]
    return max((with_quoting(mark, lines) for mark in present or ","), key=score)


def _is_spaced_numbers(records: Sequence[Record], lines: Sequence[str]) -> bool:
    cells = [cell for record in records[-_FEWEST_LINES:] for cell in record.cells]
    numbers = sum(looks_like_number(cell) and cell[-1] != "," for cell in cells)
    if numbers <= 0.9 * len(cells):
        return False
    return re.search(r"\d +[-+.]?\d", lines[records[-1].line - 1]) is not None


def with_quoting(separator: str, lines: Sequence[str]) -> Dialect:
    """Decide whether quote marks enclose cells. Between tabs, and in bare lines, they seldom do."""
    quoted, plain = Dialect(separator, quoted=True), Dialect(separator, quoted=False)
    if separator not in ("\t", LINES):
        return quoted
    records = plain.records(lines)
    marked = [cell for _, cells in records for cell in cells if '"' in cell]
    if marked and all(_QUOTED.fullmatch(cell) for cell in marked):
        # A program wrote these if it doubled a mark, or had cause to quote the first row or a line.
        is_written = any('""' in cell for cell in marked) or '"' in "".join(records[0].cells)
        return quoted if is_written or separator == LINES else plain
    if not marked:
        return plain
    try:
        rows = [cells for _, cells in quoted.split(lines, strict=True)]
    except QuoteError as error:
        if not error.unclosed or len(lines) < _FEWEST_LINES:  # else the sample may end in a cell
            return plain
        rows = [cells for _, cells in quoted.split(lines[: error.lines_before], strict=True)]
    # Quotes that make a ragged table regular hold tabs or line breaks.
    holds_breaks = any("\n" in cell or "\t" in cell for cells in rows for cell in cells)
    return quoted if holds_breaks and usual_width(records)[1] < 1 else plain
