"""Find where a table begins below its titles, and whether its first row names the columns.

Delimited files and workbooks share these guesses, which are made from a sample of `Record`.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median_low
from typing import TypeAlias, TypeGuard

from widemargin.core.exceptions import InputError
from widemargin.io.numerals import is_missing_number, looks_like_number
from widemargin.io.options import ReadOptions
from widemargin.io.stream import NoRowsError
from widemargin.io.table import Cells, Record, name_columns, name_key
from widemargin.io.target import TARGET_NAMES

HeaderTest: TypeAlias = Callable[[list[str], Sequence[Record]], bool]
"""Says whether a row is the header of the records below it."""

SAMPLE_LINES = 1000
TEXT_NAMES = ("text", "message", "review", "sentence", "content", "comment", "body", "description")
DECORATION = re.compile(r"^([-+|: ]*---[-+|: ]*|\(\d+ rows?( affected)?\))$")
"""What a database client prints around its rows: a rule of dashes, or their count."""

_MAX_FURTHER_HEADER_ROWS = 3
_MIN_NUMBERS_BELOW = 5
_MAX_NAME_CHARACTERS = 60
_MAX_NAME_WORDS = 3
_MAX_CHANCE_OF_DATA = 0.2


@dataclass(frozen=True)
class TableStart:
    """Where a table begins, its header, and how many cells its rows have."""

    first_line: int
    header: list[str] | None
    body: Sequence[Record]
    """A sample of the rows of data."""
    min_cells: int
    max_cells: int
    """The two bounds differ where lines end in a separator."""
    rule_line: int = 0
    """The line of the dashes that underline the header, if any."""

    @property
    def data_line(self) -> int:
        """The line after the header, which may have line breaks in its cells, and its rule."""
        if self.header is None:
            return self.first_line
        return 1 + max(self.first_line + "".join(self.header).count("\n"), self.rule_line)

    def names(self, n_columns: int) -> list[str]:
        header = self.header or []
        return name_columns(header + [""] * (n_columns - len(header)))


def find_table_start(
    records: Sequence[Record],
    is_header: HeaderTest,
    read_options: ReadOptions,
    source: str,
    names: Sequence[str] = (),
    *,
    is_space_separated: bool = False,
) -> TableStart:
    """Skip titles and comments. A row that could be data is skipped only to reach a header.

    ``names`` are some that the header is known to have.
    """
    records = [record for record in records if record.line > (read_options.skip or 0)]
    if not records:
        raise NoRowsError(f"{source} has no rows.")
    n_cells, _ = modal_width(records)
    if n_cells > 1:
        records = [row for row in records if len(row.cells) > 1 or not _is_decoration(row)]
    n_filled = median_low(_filled_width(cells) for _, cells in records[len(records) // 2 :])

    def is_title(index: int) -> bool:
        line, cells = records[index]
        if cells[0].startswith("#") and (is_space_separated or _filled_width(cells) != n_cells):
            return True
        has_gap = records[index + 1].line > line + 1
        # In a table of two columns, a lone cell may be the label of an empty text.
        below = [row[0] for _, row in records[index + 1 :]] if has_gap and n_cells == 2 else []
        is_no_label = cells[0] not in below and _chance_of_new_value(below) < _MAX_CHANCE_OF_DATA
        stands_apart = len(cells) == 1 or (has_gap and (n_cells > 2 or is_no_label))
        # Spaces split a title into cells too, so there it need only be shorter than the rows.
        is_short = _filled_width(cells) < (n_filled if is_space_separated else min(n_filled, 2))
        return is_short and stands_apart and not looks_like_number(cells[0])

    top = first_full = 0
    if read_options.skip is None:
        last = len(records) - 1
        top = next((index for index in range(last) if not is_title(index)), last)
        full_rows = (
            index
            for index in range(top, last)
            if _filled_width(records[index].cells) >= n_filled and not is_title(index)
        )
        first_full = next(full_rows, top)
        first_full += _groups_columns(records[first_full:], names)

    for index in dict.fromkeys([first_full, top]):
        line, header = records[index]
        body = records[index + 1 :]
        rule_line = body[0].line if body and n_cells > 1 and _is_decoration(body[0]) else 0
        body = body[1:] if rule_line else body
        if _lacks_name_for_row_names(header, body, is_space_separated):
            header = ["", *header]
        if is_header(header, body) if read_options.header is None else read_options.header:
            rows_end_in_separator = body and _filled_width(header) <= n_filled < n_cells
            max_cells = max(len(header), n_cells) if rows_end_in_separator else len(header)
            return TableStart(line, header, body, _filled_width(header), max_cells, rule_line)
    body = records[top:]
    widths = (_filled_width(cells) for _, cells in body if len(cells) == n_cells)
    return TableStart(body[0].line, None, body, max(widths, default=n_cells), n_cells)


def _is_decoration(record: Record) -> bool:
    return DECORATION.match(" ".join(record.cells).strip()) is not None


def check_one_header_row(sample: Sequence[Record], cells: Cells) -> None:
    """Refuse first rows that describe the columns, as units and a survey's questions do.

    Such a row has no number, a word above a column of numbers, and no cell that recurs below.
    """
    below = [row for _, row in sample[_MAX_FURTHER_HEADER_ROWS:]]

    def describes_columns(record: Record) -> bool:
        if any(map(looks_like_number, record.cells)):
            return False
        is_above_numbers = False
        for at, cell in enumerate(record.cells):
            if not is_missing_number(cell):
                column = [row[at] for row in below if at < len(row)]
                if cell in column:
                    return False
                is_above_numbers = is_above_numbers or _are_only_numbers(column)
        return is_above_numbers

    first = (row for row in sample[:_MAX_FURTHER_HEADER_ROWS] if row.line in cells.lines.head(10))
    if lines := [line for line, _ in takewhile(describes_columns, first)]:
        place = f" {lines[0]}" if len(lines) == 1 else f"s {lines[0]} to {lines[-1]}"
        raise InputError(
            f"{cells.origin}{place}: words stand where the rows below have numbers, as in a row "
            f"of units or questions. Remove {'this row' if len(lines) == 1 else 'these rows'}, "
            "so that the examples follow one row of names."
        )


def _are_only_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing_number(cell)][:20]
    return len(present) >= _MIN_NUMBERS_BELOW and all(map(looks_like_number, present))


def _groups_columns(records: Sequence[Record], names: Sequence[str]) -> bool:
    """Whether the first row has headings over groups of columns, and only the next their names."""
    if not names or len(records) < 3 or all(records[0].cells):
        return False
    keys = set(map(name_key, names))
    has_names = (keys <= set(map(name_key, cells)) for _, cells in records)
    return not next(has_names) and next(has_names) and not any(has_names)


def is_name(column: str | int | None) -> TypeGuard[str]:
    """Whether a column is given by its name, and not by its position."""
    return isinstance(column, str) and not column.strip().isdecimal()


def _lacks_name_for_row_names(
    row: list[str], body: Sequence[Record], is_space_separated: bool
) -> bool:
    """Whether each row below begins with a name of its own, as R's ``write.table`` has it."""
    if not body or any(len(cells) != len(row) + 1 or not cells[0] for _, cells in body):
        return False
    names = [cells[0] for _, cells in body]
    if len(set(names)) < len(names) or not any(cells[-1] for _, cells in body):
        return False
    if all(name.isdecimal() for name in names):
        # Between commas, a number may have been split at its decimal mark. Row numbers count up.
        return is_space_separated or all(name == str(at) for at, name in enumerate(names, 1))
    return len(names) > 1 and len(row) > 1 and not any(map(looks_like_number, names)) and all(row)


def modal_width(records: Sequence[Record]) -> tuple[int, float]:
    """Return the most frequent number of cells, and the fraction of rows that have it.

    Comments do not count, and neither does a width of 1, which titles have.
    """
    widths = [len(cells) for _, cells in records if not cells[0].startswith("#")]
    widths = widths or [len(cells) for _, cells in records]
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 1, 0.0
    width, count = counts.most_common(1)[0]
    return width, count / len(widths)


def _filled_width(cells: Sequence[str]) -> int:
    """Return the number of cells up to the last that is not empty."""
    return next(count for count in range(len(cells), 0, -1) if cells[count - 1])


def training_header_test(target: str | int | None) -> HeaderTest:
    """Return the test for a training file: a header looks like one, or names the target."""

    def is_header(row: list[str], body: Sequence[Record]) -> bool:
        names_target = is_name(target) and name_key(target) in map(name_key, row)
        return names_target or looks_like_header(row, body)

    return is_header


def looks_like_header(row: list[str], body: Sequence[Record]) -> bool:
    """Whether a row differs from those below it as names differ from values."""
    rows = [cells for _, cells in body if len(cells) >= _filled_width(row)]
    columns = list(zip(row, zip(*rows, strict=False), strict=False))
    above_numbers = [
        top for top, below in columns if not is_missing_number(top) and _are_numbers(below)
    ]
    if above_numbers:
        return are_names_of_numeric_columns(above_numbers, body)
    if any(looks_like_number(cell) or len(cell) > _MAX_NAME_CHARACTERS for cell in row):
        return False
    if any(top and top in below for top, below in columns):
        return False
    if not body or any(name_key(cell) in TARGET_NAMES + TEXT_NAMES for cell in row):
        return True
    chance_of_data = math.prod(_chance_of_new_value(below) for top, below in columns if top)
    are_short = all(len(cell.split()) <= _MAX_NAME_WORDS for cell in row)
    return chance_of_data < _MAX_CHANCE_OF_DATA and are_short


def _chance_of_new_value(values: Sequence[str]) -> float:
    """The Good-Turing estimate: a new value is about as frequent as those seen only once."""
    n_singletons = sum(count == 1 for count in Counter(values).values())
    return (1 + n_singletons) / (1 + len(values))


def are_names_of_numeric_columns(cells: Sequence[str], body: Sequence[Record]) -> bool:
    """Whether these cells, each above a column of numbers, are names."""
    numbers = [cell for cell in cells if looks_like_number(cell)]
    if 2 * len(numbers) <= len(cells):
        return True
    # Names may be consecutive years, or pandas' 0, 1, 2.
    are_small_integers = all(cell.isdecimal() and len(cell) < 5 for cell in numbers)
    if not are_small_integers or any(int(b) != int(a) + 1 for a, b in pairwise(numbers)):
        return False
    if len(numbers) < len(cells):
        return True
    has_fractions = any("." in cell for _, row in body[:20] for cell in row)
    return len(numbers) > 2 and numbers[0] == "0" and (has_fractions or len(numbers) > 5)


def _are_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[:100] if not is_missing_number(cell)]
    return 2 * sum(map(looks_like_number, present)) > len(present)
