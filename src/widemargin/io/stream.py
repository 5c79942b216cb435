"""Read a file as chunks of bytes, whatever its compression, and regroup them into whole lines.

A file is read once and forwards, so a pipe will do, and memory does not grow with its length.
"""

import codecs
import io
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from xopen import xopen

from widemargin.core.exceptions import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Item = TypeVar("Item")

STANDARD_INPUT = Path("-")
CHUNK_BYTES = 2**19
MAX_LINE_BYTES = 2**28
MAX_COMPRESSION_RATIO = 1000
UNCHECKED_BYTES = 2**24
"""This much is always decompressed, whatever the ratio."""

_TAIL_BYTES = 256


class NoRowsError(InputError):
    """A source has no rows, which is no error in one part of a table."""


class _CountingFile(io.FileIO):
    """Counts the bytes that have been read, since a pipe cannot tell its position."""

    n_read = 0

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        n_bytes = super().readinto(buffer)
        self.n_read += n_bytes or 0
        return n_bytes


def read_chunks(path: Path, *, live: bool = False) -> Generator[bytes, None, None]:
    """Yield a file's bytes, decompressed if need be. If it is ``live``, a chunk may be short."""
    name = name_of_path(path)
    try:
        # xopen trusts a file's name over its content, so it is given a file without one.
        with (
            open(0, "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb") as named,
            _CountingFile(named.fileno(), closefd=False) as packed,
            io.BufferedReader(packed) as nameless,
            xopen(nameless, "rb", threads=0) as file,
        ):
            read = getattr(file, "read1", file.read) if live else file.read  # not all have read1
            n_bytes = 0
            while chunk := read(CHUNK_BYTES):
                n_bytes += len(chunk)
                check_compression_ratio(name, packed.n_read, n_bytes)
                yield chunk
    except InputError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{name} cannot be read: {error.strerror.lower()}.") from error
        raise InputError(f"{name} is damaged or cut short: {error}.") from error


def name_of_path(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def check_compression_ratio(
    name: str, compressed_bytes: int, decompressed_bytes: int, fix: str = "unpack it first"
) -> None:
    """Refuse a decompression bomb."""
    if decompressed_bytes > max(MAX_COMPRESSION_RATIO * compressed_bytes, UNCHECKED_BYTES):
        raise InputError(
            f"{name} unpacks to over {MAX_COMPRESSION_RATIO:,} times its size, the limit. "
            f"If it is really meant to, {fix}."
        )


def peek(items: Iterator[Item], name: str) -> tuple[Item, Iterator[Item]]:
    """Return the first item and all the items of a source, or raise if it has none."""
    for first in items:
        return first, chain([first], items)
    raise NoRowsError(f"{name} has no rows.")


def line_blocks(chunks: Iterable[bytes], name: str, block_bytes: int) -> Iterator[bytes]:
    r"""Regroup UTF-8 into blocks of about ``block_bytes``, whose lines all end in ``\n``.

    A byte-order mark at the start and blank lines at the end are left out.
    """
    pending = bytearray()
    byte_order_mark = codecs.BOM_UTF8
    wanted_bytes = block_bytes
    for chunk in chunks:
        pending += chunk.removeprefix(byte_order_mark)
        byte_order_mark = b""
        if len(pending) < wanted_bytes:
            continue
        # Blank lines at the end of a block wait: only later bytes show whether the file goes on.
        end = _end_of_text(pending)
        cut = max(pending.rfind(b"\n", 0, end), pending.rfind(b"\r", 0, end)) + 1
        if cut:
            yield normalize_newlines(bytes(memoryview(pending)[:cut]))
            del pending[:cut]
        elif len(pending) > MAX_LINE_BYTES:
            raise long_line_error(name)
        # Doubling keeps the search through a very long line linear.
        wanted_bytes = max(block_bytes, min(2 * len(pending), MAX_LINE_BYTES))
    if end := _end_of_text(pending):
        yield normalize_newlines(bytes(pending[:end]) + b"\n")


def long_line_error(name: str) -> InputError:
    return InputError(f"{name} has a line longer than {MAX_LINE_BYTES >> 20} MB, the limit.")


def _end_of_text(data: bytearray) -> int:
    """Return where trailing blank lines begin. A tab is not blank: it may end an empty cell."""
    if tail := data[-_TAIL_BYTES:].rstrip(b" \r\n"):  # the usual case, which copies little
        return max(len(data) - _TAIL_BYTES, 0) + len(tail)
    return len(data.rstrip(b" \r\n"))


def normalize_newlines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
