"""The schema of a training source, and the batches of rows that are read by it."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:  # the command line's help imports this module, and must start quickly
    import numpy as np
    import polars as pl
    from scipy.sparse import csr_array

DecimalMark: TypeAlias = Literal[".", ","]
Format: TypeAlias = Literal[
    "delimited", "libsvm", "workbook", "mail", "parquet", "frame", "jsonl", "fasttext"
]
ColumnType: TypeAlias = Literal["number", "category", "text", "date", "date-dmy", "date-mdy"]
Percent: TypeAlias = Literal["signed", "fraction", "percentage"]
"""How a numeric column writes twelve per cent: always as 12%, as 0.12, or as 12."""

SparseInputs: TypeAlias = "csr_array[np.float64, tuple[int, int]]"
Inputs: TypeAlias = "pl.DataFrame | SparseInputs"
"""A frame of finite Float64 and String columns with null for missing, or a CSR matrix (LIBSVM)."""

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", " ": "space"}
"""In the order that breaks ties: a comma may be a decimal mark, but a tab is never data."""

TYPED_FORMATS = ("parquet", "frame")
"""The formats that distinguish strings from numbers."""

WORD_SUFFIX = " (word)"
"""Ends the name of the category that the words of a numeric column make."""

ROW_ROLES = ("group", "time", "weight")
"""The roles of columns that say how training is to use a row. Prediction needs none of them."""

MAX_INDEX = 2**28
"""The largest LIBSVM feature index. One weight vector of this length takes 2 GB."""

_FORMAT_NAMES = {
    "parquet": "Parquet",
    "frame": "data frame",
    "jsonl": "JSON Lines",
    "fasttext": "fastText",
}
_ENCODING_NAMES = {"utf-8-sig": "UTF-8", "big5hkscs": "Big5"}


@dataclass(frozen=True)
class Column:
    """A column of the training table."""

    name: str
    dtype: Literal["number", "string"]
    """What the source holds. A date is a string in the source, and a number in a batch."""
    optional: bool = False
    """Whether new data may lack it: it is unnamed and nearly empty, as overflowing cells are."""
    spellings: tuple[str, ...] = ()
    """Strings such as ``007`` that a data frame would hold as numbers, and so spell differently."""
    type: ColumnType | None = None
    """The type that the user or the file format gave it, if any."""
    percent: Percent = "percentage"
    unit: str = ""
    """The unit that its numbers may be written with, such as ``km``. See `io.units`."""
    words: tuple[str, ...] = ()
    """The words, in lower case, that it holds in place of a number, such as ``undisclosed``."""
    magnitudes: tuple[float, float] | None = None
    """The range of its nonzero numbers' absolute values, which tells what ``80.000`` means."""
    is_boolean: bool = False
    """Whether its strings are true and false, for which new data may have 1 and 0."""

    @property
    def input_names(self) -> tuple[str, ...]:
        """Its names in a batch. The `words` of a numeric column are a category of their own."""
        return (self.name, self.name + WORD_SUFFIX) if self.words else (self.name,)

    @property
    def is_date(self) -> bool:
        return self.type in ("date-dmy", "date-mdy")

    @property
    def is_day_first(self) -> bool:
        return self.type == "date-dmy"


@dataclass(frozen=True)
class Schema:
    """How the training source was read.

    New data is read by the same schema, so a single row is read as it would be among a million.
    """

    format: Format
    target: str
    columns: tuple[Column, ...] = ()
    """All the columns of a table in order, including the target and those that are ignored."""
    labels: tuple[str, ...] = ()
    """The most frequent labels, which show whether a file without a header has the target."""
    header: bool = True
    first_line: int = 1
    """The line of the header, or else of the first row, from 1."""
    separator: str = ","
    quoted: bool = True
    """Whether quote marks enclose cells, rather than being plain text."""
    decimal: DecimalMark = "."
    encoding: str = "utf-8"
    sheet: str = ""
    index_base: int = 1
    """The index of the first feature of a LIBSVM file."""
    n_features: int = 0
    """The number of features of a LIBSVM file."""
    refuses_totals: bool = False
    """Whether a last row that begins with "Total" is refused in new data, as it is in training."""
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    """The names of the columns that had these roles in training."""

    def __post_init__(self) -> None:
        names = [column.name for column in self.columns]
        if len(set(names)) < len(names):
            raise ValueError("two columns have the same name")
        if self.format != "libsvm" and self.target not in names:
            raise ValueError(f"the target {self.target!r} is not a column")
        if not set(self.row_roles.values()) <= set(names):
            raise ValueError("the group, the time or the weight is not a column")
        if self.separator not in SEPARATORS:
            raise ValueError(f"{self.separator!r} is not a separator")
        if self.index_base not in (0, 1) or not 0 <= self.n_features <= MAX_INDEX + 1:
            raise ValueError("the index base or the number of features is out of range")

    @property
    def row_roles(self) -> dict[str, str]:
        """The column of each of `ROW_ROLES` that has one."""
        return {role: name for role in ROW_ROLES if (name := getattr(self, role)) is not None}

    @property
    def is_typed(self) -> bool:
        """Whether labels that are strings are meant as such, even if they look like numbers."""
        return self.format in TYPED_FORMATS and self.columns[self.target_position].type != "number"

    @property
    def input_names(self) -> Set[str]:
        """The names that the input columns of a batch may have."""
        return self._by_input_name.keys()

    @property
    def target_position(self) -> int:
        """The position of the target among the columns, from 0."""
        return self.positions[self.target]

    @cached_property
    def positions(self) -> Mapping[str, int]:
        """The position of each column, from 0."""
        return {column.name: position for position, column in enumerate(self.columns)}

    def select(self, names: Iterable[str]) -> list[Column]:
        """Return, each once, the columns that have these among their `Column.input_names`."""
        columns = map(self._by_input_name.__getitem__, names)
        return list({column.name: column for column in columns}.values())

    @cached_property
    def _by_input_name(self) -> dict[str, Column]:
        return {name: column for column in self.columns for name in column.input_names}

    def describe(self) -> str:
        """Return one line on how the source was read, so that a wrong guess can be seen."""
        if self.format == "libsvm":
            return f"LIBSVM, indices from {self.index_base}"
        start = "header on" if self.header else "no header, data from"
        if self.format == "delimited":
            facts = [f"{SEPARATORS[self.separator]}-separated", f"{start} line {self.first_line}"]
        elif self.format == "workbook":
            facts = [f"sheet {self.sheet!r}", f"{start} row {self.first_line}"]
        else:
            facts = [_FORMAT_NAMES.get(self.format, self.format)]
        if self.decimal == ",":
            facts.append("decimal commas")
        if self.format in ("delimited", "jsonl", "fasttext"):
            name = self.encoding.upper().replace("CP125", "Windows-125")
            facts.append(_ENCODING_NAMES.get(self.encoding, name))
        return ", ".join(facts)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a source, cast by a schema."""

    inputs: Inputs
    labels: "pl.Series | None"
    """Null where a row has no label; None if the source has no target."""
    extras: "pl.DataFrame | None" = None
    """Columns that were asked for but are not inputs, as the source has them."""
    names: "pl.Series | None" = None
    """Where each row came from, if its row number does not tell, as with mail."""
    decimal: DecimalMark = "."
    """The decimal mark that the source has shown up to these rows."""
    group: "pl.Series | None" = None
    """Strings, with null where missing. Only training reads this and the next two."""
    time: "pl.Series | None" = None
    """Finite floats that sort as the rows' times do."""
    weight: "pl.Series | None" = None
    """Finite floats, none of them negative."""

    @property
    def n_samples(self) -> int:
        return self.inputs.shape[0]

    @property
    def columns(self) -> list[str]:
        """The names of the input columns. A matrix has none."""
        import polars as pl

        return self.inputs.columns if isinstance(self.inputs, pl.DataFrame) else []
