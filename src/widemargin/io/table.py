"""A table as its source holds it: columns by position, neither typed nor matched to a model's."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.io.schema import DecimalMark, Format

MAX_COLUMNS = 100_000

_UNNAMED = re.compile(r"(Unnamed: \d+)?")  # pandas' name for a blank header cell


@dataclass(frozen=True)
class Cells:
    """Consecutive rows of a table, which know where they came from."""

    columns: list[pl.Series]
    """Strings have no outer spaces and are never empty; other types are as the source had them."""
    origin: str
    """Such as ``loans.csv, line``."""
    numbers: pl.Series
    """The line, or the row, of the source that each row is on."""

    def place(self, row: int) -> str:
        return f"{self.origin} {self.numbers[row]}"

    def select(self, positions: Sequence[int]) -> "Cells":
        return Cells([self.columns[at] for at in positions], self.origin, self.numbers)

    def before(self, line: int) -> "Cells":
        count = int(self.numbers.search_sorted(line))
        return Cells([column[:count] for column in self.columns], self.origin, self.numbers[:count])


@dataclass(frozen=True)
class Table:
    """An open table."""

    source: str
    format: Format
    names: list[str]
    read: Callable[[Sequence[int]], Iterator[Cells]]
    """Yields the columns at these positions, in batches that are never empty. Call it once."""
    header: bool = True
    decimal: DecimalMark = "."
    """The mark to assume where the numbers themselves do not tell."""


def tidy(strings: pl.Expr) -> pl.Expr:
    """Take outer spaces off, and make what is then empty null."""
    stripped = strings.str.strip_chars()
    return pl.when(stripped != "").then(stripped)


def check_width(columns: int, source: str) -> None:
    """Refuse a table that would take minutes to read, whatever its rows."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save data this wide in the LIBSVM format."
        )


def default_name(position: int) -> str:
    return f"column {position + 1}"


def name_columns(header: Iterable[str]) -> list[str]:
    """Give every column a name of its own.

    >>> name_columns(["", " age ", "age"])
    ['column 1', 'age', 'age (2)']
    """
    counts: dict[str, int] = {}
    for position, cell in enumerate(header):
        name = stem = default_name(position) if _UNNAMED.fullmatch(cell.strip()) else cell.strip()
        while name in counts:
            counts[stem] += 1
            name = f"{stem} ({counts[stem]})"
        counts[name] = 1
    return list(counts)


def name_key(name: str) -> str:
    """What is left of a name when letter case and the way of joining words are forgotten."""
    return re.sub(
        r"(?<=\w)[\s_.-]+(?=\w)", "", unicodedata.normalize("NFKC", name).strip().casefold()
    )


def find_columns(wanted: Sequence[str], names: Sequence[str], source: str) -> dict[str, int]:
    """Return the positions of those wanted names that are there, exactly or but for spelling."""
    exact = {name: position for position, name in enumerate(names)}
    found = {name: exact[name] for name in wanted if name in exact}
    others: dict[str, list[int]] = {}
    for name, position in exact.items():
        if name not in found:
            others.setdefault(name_key(name), []).append(position)
    for name in wanted:
        if name not in found and (matches := others.pop(name_key(name), None)):
            if len(matches) > 1:
                rivals = format_names([names[position] for position in matches])
                raise InputError(f"{source}: {name!r} could be any of {rivals}. Rename one.")
            found[name] = matches[0]
    return found


def format_names(names: Sequence[str], most: int = 12) -> str:
    """List names for a message."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
