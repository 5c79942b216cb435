"""What a user may say about a file, in place of each guess."""

from dataclasses import dataclass, fields

from widemargin.core.exceptions import InputError
from widemargin.io.schema import SEPARATORS, DecimalMark

_MARKS = {name: mark for mark, name in SEPARATORS.items()} | {"\\t": "\t"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None leaves a thing to be guessed.

    Parameters
    ----------
    encoding
        Such as utf-8, cp1252 or gb18030.
    separator
        comma, semicolon, tab, pipe or space, or the character itself.
    decimal
        The decimal mark: a point or a comma.
    header
        Whether the table's first row names the columns.
    skip
        How many lines lie above the table.
    quotes
        Whether quote marks enclose cells, or are plain text.
    sheet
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
        if self.separator is not None and self.mark not in SEPARATORS:
            names = ", ".join(SEPARATORS.values())
            raise InputError(f"--separator must be one of {names}, not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip is not None and self.skip < 0:
            raise InputError(f"--skip must be a number of lines, not {self.skip}.")

    @property
    def mark(self) -> str | None:
        """The separator as a character."""
        return self.separator and _MARKS.get(self.separator.lower(), self.separator)

    def allow_only(self, *names: str, source: str, kind: str) -> None:
        """Refuse a hint that means nothing for a kind of source."""
        for field in fields(self):
            if field.name not in names and getattr(self, field.name) is not None:
                raise InputError(f"--{field.name} does not apply to {source}, which is {kind}.")


DEFAULT_READ_OPTIONS = ReadOptions()
