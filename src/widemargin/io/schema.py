"""What the readers return: rows in batches, and a record of how the training file was read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:  # the command line's help imports this module
    import numpy as np
    import polars as pl
    from scipy.sparse import csr_array

DecimalMark: TypeAlias = Literal[".", ","]
Format: TypeAlias = Literal["delimited", "libsvm", "workbook", "mail", "parquet", "frame"]
ColumnType: TypeAlias = Literal["number", "category", "text", "date", "date-dmy", "date-mdy"]
Percent: TypeAlias = Literal["signed", "fraction", "percentage"]
"""Whether a column of numbers has 12% throughout, holds such as 0.12, or such as 12."""

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", " ": "space"}
"""In the order in which ties are settled: a comma may be a decimal mark, a tab is never data."""

MAX_INDEX = 2**28
"""The largest LIBSVM feature index. One vector of weights this long takes 2 GB."""

_FORMAT_NAMES = {"parquet": "Parquet", "frame": "data frame", "mail": "mail"}
_ENCODING_NAMES = {"cp1252": "Windows-1252", "utf-8-sig": "UTF-8", "big5hkscs": "Big5"}


@dataclass(frozen=True)
class Column:
    """A column of the training table."""

    name: str
    dtype: Literal["number", "string"]
    optional: bool = False
    """Unnamed and nearly empty, as the spill of a few broken rows is. New data may lack it."""
    spellings: tuple[str, ...] = ()
    """Strings such as ``007`` that a frame would hold as numbers, and so spell another way."""
    type: ColumnType | None = None
    """If it was not left to be guessed. A date is a string in a file, and a number in a batch."""

    percent: Percent = "percentage"

    @property
    def is_date(self) -> bool:
        return self.type in ("date-dmy", "date-mdy")


@dataclass(frozen=True)
class Schema:
    """How a training file was read. New data is read in its light, so one row is enough."""

    format: Format
    target: str
    columns: tuple[Column, ...] = ()
    """All of a table's columns in their order, the target too."""
    labels: tuple[str, ...] = ()
    """The commonest labels, by which to tell whether a file without a header has the target."""
    header: bool = True
    first_line: int = 1
    separator: str = ","
    quoted: bool = True
    decimal: DecimalMark = "."
    encoding: str = "utf-8"
    sheet: str = ""
    index_base: int = 1
    n_features: int = 0
    """The number of features of a LIBSVM file."""

    def __post_init__(self) -> None:
        names = [column.name for column in self.columns]
        if len(set(names)) < len(names):
            raise ValueError("two columns have the same name")
        if self.format != "libsvm" and self.target not in names:
            raise ValueError(f"the target {self.target!r} is not a column")
        if self.separator not in SEPARATORS:
            raise ValueError(f"{self.separator!r} is not a separator")
        if self.index_base not in (0, 1) or not 0 <= self.n_features <= MAX_INDEX + 1:
            raise ValueError("the index base or the width is out of range")

    @property
    def is_typed(self) -> bool:
        """Whether the source tells strings from numbers."""
        return self.format in ("parquet", "frame")

    @property
    def target_position(self) -> int:
        """The target's place among the columns, from 0."""
        return [column.name for column in self.columns].index(self.target)

    def describe(self) -> str:
        """Say in one line how the file was read, so that a wrong guess can be seen."""
        if self.format == "libsvm":
            return f"LIBSVM, indices from {self.index_base}"
        facts = [_FORMAT_NAMES.get(self.format, "")]
        start = "header on" if self.header else "no header, data from"
        if self.format == "delimited":
            facts = [f"{SEPARATORS[self.separator]}-separated", f"{start} line {self.first_line}"]
        if self.format == "workbook":
            facts = [f"sheet {self.sheet!r}", f"{start} row {self.first_line}"]
        if self.decimal == ",":
            facts.append("decimal commas")
        if self.format == "delimited":
            facts.append(_ENCODING_NAMES.get(self.encoding, self.encoding.upper()))
        return ", ".join(facts)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a source."""

    inputs: "pl.DataFrame | csr_array[np.float64, tuple[int, int]]"
    """Float64 (always finite) and String columns with null for missing, or LIBSVM features."""
    labels: "pl.Series | None"
    """Null where a row has no label; None where the source has no target."""
    extras: "pl.DataFrame | None" = None
    """Any columns that were asked for besides, as the source has them."""
    names: "pl.Series | None" = None
    """Where each row came from, if its place in the order does not tell."""
    decimal: DecimalMark = "."
    """The mark that the rows so far have shown."""
