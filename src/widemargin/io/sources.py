"""Open a path or a frame, and tell its format from its content.

The workbook and mail readers are imported only when they are needed, so that a command starts
quickly.
"""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from widemargin.io import frames
from widemargin.io.dialect import looks_like_libsvm
from widemargin.io.live import gather, whole_lines
from widemargin.io.options import ReadOptions
from widemargin.io.schema import Schema
from widemargin.io.stream import STANDARD_INPUT, line_blocks, peek, read_chunks, to_utf8
from widemargin.io.table import Table

if TYPE_CHECKING:
    from widemargin.io.excel import Sheet

Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Any
"""A path, a list of paths, or a pandas or Polars frame."""

TABLE_BLOCK_BYTES = 2**23

_PARQUET = b"PAR1\x15"  # the format's mark, and the first byte of the record that follows it
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # a zip archive, and Excel's older container
_PART = re.compile(r"part[-._]?\d|.*\.parquet$")
_TEXT_HINTS = "encoding", "separator", "decimal", "header", "skip", "quotes"


@dataclass(frozen=True)
class Text:
    """An open text file, as chunks of UTF-8."""

    source: str
    encoding: str
    is_libsvm: bool
    chunks: Iterator[bytes]
    live: bool

    def blocks(self, size: int) -> Iterator[bytes]:
        if self.live:
            return whole_lines(self.chunks, self.source)
        return line_blocks(self.chunks, self.source, size)

    def table_blocks(self) -> tuple[str, Iterator[str]]:
        """Return the first block, and all of them."""
        return peek(map(bytes.decode, self.blocks(TABLE_BLOCK_BYTES)), self.source)


Opened: TypeAlias = "Table | Text | Sheet"


def paths_of(source: Source) -> list[Path]:
    """Return a source's paths, with patterns such as ``part-*`` spelt out. A frame has none."""
    parts: Any = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(part, str | os.PathLike) for part in parts):
        return []
    return [path for part in parts for path in _matches(Path(part).expanduser())]


def _matches(path: Path) -> list[Path]:
    found = [] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    return [Path(name) for name in found] or [path]


def parts_of(source: Source, trained: Schema | None = None) -> list[Source]:
    """Return the parts to be opened one by one. Mail is one, since its paths are its classes."""
    paths = paths_of(source)
    if len(paths) == 1 and paths[0].is_dir():  # as Spark and Dask leave a table
        parts = sorted(p for p in paths[0].iterdir() if not p.name.startswith((".", "_")))
        if parts and all(_PART.match(part.name) and part.is_file() for part in parts):
            return [*parts]
    if len(paths) < 2:
        return [source]
    first = next((path for path in paths if path.is_dir() or _has_content(path)), None)
    if first and (
        first.is_dir() or _is_mail(next(read_chunks(first)), first, trained, is_alone=False)
    ):
        return [source]
    return [*paths]


def _has_content(path: Path) -> bool:
    return path.is_file() and any(read_chunks(path))


def name_of(source: Source) -> str:
    if not (paths := paths_of(source)):
        return "The data frame"
    first = "standard input" if paths[0] == STANDARD_INPUT else str(paths[0])
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1:,} more"


def open_source(
    source: Source,
    read_options: ReadOptions,
    trained: Schema | None,
    target: str | int | None,
    columns: Collection[str],
    *,
    live: bool,
) -> Opened:
    """Open one of `parts_of`. The names of the target and of other columns help to find a sheet."""
    paths, name = paths_of(source), name_of(source)
    if not paths:
        read_options.allow_only("decimal", source="the source", kind="a data frame")
        return frames.open_frame(source)
    if len(paths) > 1 or paths[0].is_dir():
        return _open_mail(paths, name, read_options, trained, target)
    path = paths[0]
    head, chunks = peek(gather(read_chunks(path, live=True)) if live else read_chunks(path), name)
    if head.startswith(_PARQUET):
        read_options.allow_only("decimal", source=name, kind="a Parquet file")
        # Polars seeks in a Parquet file, which it cannot do in a pipe or through compression.
        return frames.open_parquet(path if _begins_with(path, _PARQUET) else b"".join(chunks), name)
    if head.startswith(_WORKBOOKS):
        from widemargin.io.excel import open_sheet

        read_options.allow_only(
            "decimal", "header", "skip", "sheet", source=name, kind="a workbook"
        )
        return open_sheet(
            b"".join(chunks),
            name,
            read_options,
            [str(target), *columns],
            trained.sheet if trained else None,
        )
    if _is_mail(head, path, trained, is_alone=True):
        return _open_mail(paths, name, read_options, trained, target, chunks)
    read_options.allow_only(*_TEXT_HINTS, source=name, kind="text")
    # What reads as LIBSVM is ASCII where it matters, and decoding would take longer than parsing.
    may_be_libsvm = read_options.encoding is None and (
        trained is None or trained.format == "libsvm"
    )
    encoding = "utf-8"
    if not (may_be_libsvm and looks_like_libsvm(head) and head.isascii()):
        expected = trained.encoding if trained else "utf-8"
        encoding, chunks = to_utf8(chunks, name, read_options.encoding, expected, live=live)
        head, chunks = peek(chunks, name)
    if is_libsvm := read_options.separator is None and looks_like_libsvm(head):
        read_options.allow_only("encoding", source=name, kind="a LIBSVM file")
    return Text(name, encoding, is_libsvm, chunks, live)


def _is_mail(head: bytes, path: Path, trained: Schema | None, *, is_alone: bool) -> bool:
    """Lines of text can pass for headers, so it takes more than those to make a lone message."""
    if path.suffix.lower() == ".eml":
        return True
    expects_mail = trained.format == "mail" if trained else not is_alone
    if not (expects_mail or b"From " in head[:20]):
        return False
    from widemargin.io.mail import looks_like_mbox, looks_like_message

    return looks_like_mbox(head) or (expects_mail and looks_like_message(head))


def _open_mail(
    paths: list[Path],
    name: str,
    read_options: ReadOptions,
    trained: Schema | None,
    target: str | int | None,
    chunks: Iterator[bytes] | None = None,
) -> Table:
    from widemargin.io.mail import LABEL, open_mail

    read_options.allow_only("encoding", source=name, kind="mail")
    is_named = target is not None and (trained is None or trained.format == "mail")
    return open_mail(paths, name, str(target) if is_named else LABEL, read_options.encoding, chunks)


def _begins_with(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(mark)) == mark
