"""What the user says about a source, in place of each guess."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import get_args

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.schema import ROW_ROLES, SEPARATORS, ColumnType, DecimalMark

_SEPARATORS_BY_NAME = {name: character for character, name in SEPARATORS.items()} | {"\\t": "\t"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to parse a file. An option that is None is guessed.

    Parameters
    ----------
    encoding : str, optional
        Such as utf-8, cp1252 or gb18030.
    separator : str, optional
        comma, semicolon, tab, pipe or space, or the character itself.
    decimal : {".", ","}, optional
        The decimal mark.
    header : bool, optional
        Whether the table's first row names the columns.
    skip : int, optional
        The number of lines above the table.
    quotes : bool, optional
        Whether quote marks enclose cells, rather than being plain text.
    sheet : str, optional
        The workbook's sheet: a name, or a position from 1.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    header: bool | None = None
    skip: int | None = None
    quotes: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and self.separator_character not in SEPARATORS:
            names = ", ".join(SEPARATORS.values())
            raise InputError(
                f"{option('separator')} must be one of {names}, not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.skip is not None and self.skip < 0:
            raise InputError(f"{option('skip')} must be a number of lines, not {self.skip}.")

    @property
    def separator_character(self) -> str | None:
        if self.separator is None:
            return None
        return _SEPARATORS_BY_NAME.get(self.separator.lower(), self.separator)

    def check_applicable(self, applicable: Collection[str], source: str, description: str) -> None:
        """Refuse any option that is set but means nothing for a source of this description."""
        for name in (entry.name for entry in fields(self)):
            if name not in applicable and getattr(self, name) is not None:
                raise InputError(
                    f"{option(name)} does not apply to {source}, which is {description}."
                )


@dataclass(frozen=True)
class ColumnRoles:
    """What the columns are for. Each is given by its name, or else by its position from 1."""

    target: str | int | None = None
    ignore: Sequence[str | int] = ()
    """Columns that are left out unchecked, so that a bad value in one of them is no error."""
    types: Mapping[str | int, str] = field(default_factory=dict)
    """A `ColumnType` for each column whose type is not to be inferred."""
    group: str | int | None = None
    """The column that says which rows belong together. Like the next two, it is not an input."""
    time: str | int | None = None
    """The column of numbers, dates or timestamps that puts the rows in order."""
    weight: str | int | None = None
    """The column of sample weights."""
    task: str | None = None
    """The task, if the user gave it. It says whether the target holds numbers or labels."""
    mapped_labels: Sequence[str] = ()
    """The labels that the user maps to others, which a target of numbers may therefore hold."""

    def __post_init__(self) -> None:
        known = get_args(ColumnType)
        for given in self.types.values():
            if given not in known:
                raise InputError(f"{option('types')} takes {', '.join(known)}, not {given!r}.")

    @property
    def row_roles(self) -> dict[str, str | int]:
        """The column of each of `ROW_ROLES` that has one."""
        return {role: column for role in ROW_ROLES if (column := getattr(self, role)) is not None}


DEFAULT_READ_OPTIONS = ReadOptions()
NO_ROLES = ColumnRoles()
