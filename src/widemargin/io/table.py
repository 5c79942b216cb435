"""A table of raw cells, as its source holds it: columns by position, not yet cast by a schema."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

import polars as pl

from widemargin.core.exceptions import InputError, LineError
from widemargin.io.bare_numbers import BareNumbers
from widemargin.io.numerals import ParsedNumbers
from widemargin.io.options import NO_ROLES, ColumnRoles
from widemargin.io.schema import DecimalMark, Format
from widemargin.io.stream import peek
from widemargin.preprocessing.stacking import every_nth_row

_SAMPLE_ROWS = 100
_UNNAMED = re.compile(r"(Unnamed: \d+)?")  # pandas' name for a blank header cell
_SELECTS_COLUMNS = re.compile(r"(?s)\^.*\$|\*")  # Polars takes such a name for a pattern
_WORD_JOINERS = re.compile(r"(?<=\w)[\s_.-]+(?=\w)")


class Record(NamedTuple):
    """A row of a sample that is not blank, with the line on which it begins."""

    line: int
    cells: list[str]


@dataclass
class ParsedColumns:
    """The columns that inference has parsed as numbers, by name, which the cast need not again."""

    bare: BareNumbers | None = None
    others: dict[str, ParsedNumbers] = field(default_factory=dict)


@dataclass(frozen=True)
class Cells:
    """A chunk of consecutive rows, with their places in the source for error messages."""

    columns: list[pl.Series]
    """Strings have no outer spaces and are never empty. Other dtypes are as the source has them."""
    origin: str
    """What precedes a line number in a message, such as ``loans.csv, line``."""
    lines: pl.Series
    """The line (or row, or message) of the source that each row is on, from 1."""
    parsed: ParsedColumns = field(default_factory=ParsedColumns)
    verbatim: list[pl.Series] | None = None
    """The columns with their outer spaces, if the format has removed any."""

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.origin} {self.lines[row]}"

    def error(self, row: int, cause: str, kind: type[LineError] = LineError) -> LineError:
        """Return the error for a bad cell in a row."""
        return kind(f"{self.place(row)}: {cause}", self.lines[row])

    def select(self, indices: Sequence[int]) -> "Cells":
        columns = [self.columns[index] for index in indices]
        verbatim = self.verbatim and [self.verbatim[index] for index in indices]
        return Cells(columns, self.origin, self.lines, verbatim=verbatim)

    def __getitem__(self, rows: slice) -> "Cells":
        columns = [column[rows] for column in self.columns]
        verbatim = self.verbatim and [column[rows] for column in self.verbatim]
        return Cells(columns, self.origin, self.lines[rows], verbatim=verbatim)

    def before(self, line: int) -> "Cells":
        """Return the rows that begin before a line of the source."""
        return self[: int(self.lines.search_sorted(line))]


class SchemaFields(TypedDict, total=False):
    """The fields of a `Schema` that only a file format can tell."""

    first_line: int
    separator: str
    quoted: bool
    encoding: str
    sheet: str


@dataclass(frozen=True)
class Table:
    """An open table. This is all that the rest of the reader knows of a file format."""

    source: str
    """The name of the source in messages."""
    format: Format
    names: list[str]
    read: Callable[[Sequence[int]], Iterator[Cells]]
    """Yields the columns at these positions, in chunks that are never empty. Call it only once."""
    header: bool = True
    """Whether the names come from the source, rather than from `default_name`."""
    decimal: DecimalMark | None = None
    """The mark to assume where the numbers do not tell. None means the schema's, or a point."""
    schema_fields: SchemaFields = field(default_factory=lambda: SchemaFields())
    default_roles: ColumnRoles = NO_ROLES
    """The roles that the format itself gives to columns."""
    has_row_names: bool = False
    """Whether the first column says where each row came from."""
    is_text: bool = False
    """Whether it is read line by line, so that the size of a chunk depends on what has arrived."""
    sample: Sequence[Record] | None = None
    """The first rows, if the header had to be guessed. They help to match columns by position."""
    min_columns: int | None = None
    """The columns that every row has, if the last ones may come of separators at ends of lines."""

    def read_columns(self) -> Iterator[Cells]:
        """Yield every column, in chunks."""
        return self.read(range(len(self.names)))

    def read_all(self) -> Cells:
        """Return all the cells as one chunk, with the columns named."""
        first, chunks = peek(self.read_columns(), self.source)
        parts = list(chunks)
        columns = [cells.alias(name) for cells, name in zip(first.columns, self.names, strict=True)]
        for part in parts[1:]:
            for column, cells in zip(columns, part.columns, strict=True):
                column.append(cells)  # which copies nothing
        return Cells(columns, first.origin, pl.concat([part.lines for part in parts]))

    def read_sample(self, max_bytes: int) -> Cells:
        """Read to the end, and return evenly spaced rows of about ``max_bytes`` at most."""
        first, chunks = peek(self.read_columns(), self.source)
        kept: list[pl.DataFrame] = []
        step = 1
        n_bytes = 0.0
        for cells in chunks:
            columns = {str(at): column for at, column in enumerate([cells.lines, *cells.columns])}
            rows = every_nth_row(pl.DataFrame(columns), step)
            # A copy, since gathered strings keep the bytes of their whole chunk alive.
            kept.append(pl.read_ipc(rows.write_ipc(None).getvalue()))
            n_bytes += kept[-1].estimated_size()
            if n_bytes > max_bytes:
                kept = [every_nth_row(pl.concat(kept), 2)]
                step *= 2
                n_bytes /= 2
        lines, *sampled = pl.concat(kept).rechunk()
        return Cells(sampled, first.origin, lines)

    def with_sample(self) -> "Table":
        """Return the table with a `sample`, which is taken from its first chunk if it has none."""
        if self.sample is not None:
            return self
        first, chunks = peek(self.read_columns(), self.source)
        head = pl.DataFrame({str(at): column for at, column in enumerate(first.columns)})
        rows = head.head(_SAMPLE_ROWS).cast(pl.String).fill_null("").rows()
        sample = [Record(line, list(row)) for line, row in zip(first.lines, rows, strict=False)]
        return replace(self.with_chunks(chunks), sample=sample)

    def with_chunks(self, chunks: Iterable[Cells]) -> "Table":
        """Return a table that yields these chunks, which hold every column."""
        return replace(self, read=lambda positions: (cells.select(positions) for cells in chunks))


def stripped(column: pl.Series) -> pl.Series:
    """Return a verbatim column as `Cells` holds it: no outer spaces, and null for what is empty."""
    if column.dtype != pl.String:
        return column
    cells = pl.first().str.strip_chars()
    return column.to_frame().select(pl.when(cells != "").then(cells)).to_series()


def row_numbers(n_before: int, n_rows: int) -> pl.Series:
    """Return the numbers, from 1, of the rows that follow ``n_before`` others."""
    return pl.int_range(n_before + 1, n_before + n_rows + 1, eager=True)


def default_name(position: int) -> str:
    """Return the name of an unnamed column, given its position from 0."""
    return f"column {position + 1}"


def name_columns(header: Iterable[str]) -> list[str]:
    """Return a distinct name for every column.

    >>> name_columns(["", " age ", "age"])
    ['column 1', 'age', 'age (2)']
    """
    counts: dict[str, int] = {}
    for position, cell in enumerate(header):
        stem = default_name(position) if _UNNAMED.fullmatch(cell.strip()) else cell.strip()
        if _SELECTS_COLUMNS.fullmatch(stem):
            stem += " "  # which `name_key` ignores
        name = stem
        while name in counts:
            counts[stem] += 1
            name = f"{stem} ({counts[stem]})"
        counts[name] = 1
    return list(counts)


def name_key(name: str) -> str:
    """Return the key by which names are compared: no letter case, and nothing between words.

    >>> name_key("Home_Town") == name_key("home town")
    True
    """
    if name.isascii() and name.isalnum():
        return name.lower()
    return _WORD_JOINERS.sub("", unicodedata.normalize("NFKC", name).strip().casefold())


def find_columns(wanted: Sequence[str], names: Sequence[str], source: str) -> dict[str, int]:
    """Return the position of each wanted name that is there, exactly or else by `name_key`."""
    exact = {name: position for position, name in enumerate(names)}
    found = {name: exact[name] for name in wanted if name in exact}
    if len(found) in (len(wanted), len(names)):
        return found
    unmatched: dict[str, list[int]] = {}
    for name, position in exact.items():
        if name not in found:
            unmatched.setdefault(name_key(name), []).append(position)
    for name in wanted:
        if name not in found and (matches := unmatched.pop(name_key(name), None)):
            if len(matches) > 1:
                candidates = format_names([names[position] for position in matches])
                raise InputError(f"{source}: {name!r} could be any of {candidates}. Rename one.")
            found[name] = matches[0]
    return found


def format_names(names: Sequence[str], most: int = 12) -> str:
    """Return a list of names for a message, with at ``most`` so many spelt out."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
