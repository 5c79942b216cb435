"""Find where a table begins below its titles, and whether its first row names the columns."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from widemargin.core.exceptions import InputError
from widemargin.io.dialect import Record, looks_like_number, usual_width
from widemargin.io.numerals import MISSING_NUMBER
from widemargin.io.options import ReadOptions
from widemargin.io.table import name_columns, name_key
from widemargin.io.target import TARGET_NAMES

HeaderTest = Callable[[list[str], Sequence[Record]], bool]
"""Says whether a row is the header of the records below it."""

TEXT_NAMES = ("text", "message", "review", "sentence", "content", "comment")


@dataclass(frozen=True)
class Shape:
    """Where a table begins and how wide its rows are."""

    first_line: int
    header: list[str] | None
    body: Sequence[Record]
    """A sample of the rows of data."""
    fewest: int
    most: int
    """The bounds on a row's cells. They differ where lines end in a separator."""

    @property
    def data_line(self) -> int:
        """The line after the header, which may have line breaks in its cells."""
        breaks = "".join(self.header or ()).count("\n")
        return self.first_line + (self.header is not None) + breaks

    def names(self, width: int) -> list[str]:
        header = self.header or []
        return name_columns(header + [""] * (width - len(header)))


def find_shape(
    records: Sequence[Record],
    is_header: HeaderTest,
    read_options: ReadOptions,
    source: str,
    *,
    spaced: bool,
) -> Shape:
    """Pass over titles and comments; over a row that could be data, only to reach a header."""
    records = [record for record in records if record.line > (read_options.skip or 0)]
    if not records:
        raise InputError(f"{source} has no rows.")
    width, _ = usual_width(records)
    reach = median_low(_reach(cells) for _, cells in records[len(records) // 2 :])

    def is_remark(at: int) -> bool:
        line, cells = records[at]
        if read_options.skip is not None:
            return False
        if cells[0].startswith("#") and (spaced or _reach(cells) != width):
            return True
        stands_apart = len(cells) == 1 or (width > 2 and records[at + 1].line > line + 1)
        is_short = _reach(cells) < (reach if spaced else min(reach, 2))  # spaces part a title too
        return is_short and stands_apart and not looks_like_number(cells[0])

    last = len(records) - 1
    top = next((at for at in range(last) if not is_remark(at)), last)
    full = (
        at for at in range(top, last) if _reach(records[at].cells) >= reach and not is_remark(at)
    )
    for at in dict.fromkeys([next(full, top) if read_options.skip is None else top, top]):
        (line, header), body = records[at], records[at + 1 :]
        if is_header(header, body) if read_options.header is None else read_options.header:
            padded = body and _reach(header) <= reach < width  # rows end in a separator
            return Shape(line, header, body, _reach(header), max(len(header), width * bool(padded)))
    body = records[top:]
    fewest = max((_reach(cells) for _, cells in body if len(cells) == width), default=width)
    return Shape(body[0].line, None, body, fewest, width)


def _reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next(count for count in range(len(cells), 0, -1) if cells[count - 1])


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_NUMBER


def looks_like_header(row: list[str], body: Sequence[Record]) -> bool:
    """Whether a row is unlike those below it, in the way that names are unlike values."""
    rows = [cells for _, cells in body if len(cells) >= _reach(row)]
    columns = list(zip(row, zip(*rows, strict=False), strict=False))
    over_numbers = [top for top, below in columns if not is_missing(top) and _are_numbers(below)]
    if over_numbers:
        return heads_numbers(over_numbers, body)
    if any(looks_like_number(cell) or len(cell) > 60 for cell in row):
        return False
    if any(top and top in below for top, below in columns):
        return False
    if not body or any(name_key(cell) in TARGET_NAMES + TEXT_NAMES for cell in row):
        return True
    # Good and Turing: a new value turns up about as often as values were seen just once.
    chance = math.prod(
        (1 + list(Counter(below).values()).count(1)) / (1 + len(below))
        for top, below in columns
        if top
    )
    return chance < 0.2 and all(len(cell.split()) <= 3 for cell in row)


def heads_numbers(cells: Sequence[str], body: Sequence[Record]) -> bool:
    """Whether these cells, each above a column of numbers, are names."""
    numbers = [cell for cell in cells if looks_like_number(cell)]
    if 2 * len(numbers) <= len(cells):
        return True
    # Names may be years, or pandas' 0, 1, 2.
    counts_up = all(map(str.isdecimal, numbers)) and max(map(len, numbers)) < 5
    if not counts_up or any(int(right) != int(left) + 1 for left, right in pairwise(numbers)):
        return False
    if len(numbers) < len(cells):
        return True
    has_fractions = any("." in cell for _, row in body[:20] for cell in row)
    return len(numbers) > 2 and numbers[0] == "0" and (has_fractions or len(numbers) > 5)


def _are_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells[:100] if not is_missing(cell)]
    return 2 * sum(map(looks_like_number, filled)) > len(filled)
