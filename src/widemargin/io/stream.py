"""From a path to blocks of whole lines in UTF-8, whatever the compression and the encoding.

A file is read once and forwards, so a pipe will do, and memory does not grow with its length.
"""

import codecs
import os
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from xopen import xopen

from widemargin.core.exceptions import InputError

Item = TypeVar("Item")

STANDARD_INPUT = Path("-")
CHUNK_BYTES = 2**19
MAX_LINE_BYTES = 2**28
MAX_EXPANSION, ALWAYS_UNPACKED_BYTES = 1000, 2**24
_CHUNKS_FOR_ENCODING = 64
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_LEGACY = ("cp1252", "gb18030", "big5hkscs")
_NAME_THE_ENCODING = "Give its encoding with --encoding, or save it as UTF-8."


def read_chunks(path: Path, *, live: bool = False) -> Generator[bytes, None, None]:
    """Yield a file's bytes, decompressed if need be. If it is ``live``, wait for no full chunk."""
    try:
        # xopen trusts a file's name over its content, so it is given a file without one.
        with (
            open(0, "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as nameless,
            xopen(nameless, "rb", threads=0) as file,
        ):
            read = getattr(file, "read1", file.read) if live else file.read
            total = 0
            while chunk := read(CHUNK_BYTES):
                total += len(chunk)
                if named.seekable():
                    check_expansion(str(path), os.lseek(named.fileno(), 0, os.SEEK_CUR), total)
                yield chunk
    except InputError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} cannot be read: {error.strerror.lower()}.") from error
        raise InputError(f"{path} is damaged or cut short: {error}.") from error


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(MAX_EXPANSION * packed, ALWAYS_UNPACKED_BYTES):
        raise InputError(
            f"{name} unpacks to over {MAX_EXPANSION:,} times its size, the limit. "
            "If it is really meant to, unpack it first."
        )


def peek(items: Iterator[Item], name: str) -> tuple[Item, Iterator[Item]]:
    """Return the first item of a source that must have one, and all its items."""
    for first in items:
        return first, chain([first], items)
    raise InputError(f"{name} has no rows.")


def to_utf8(
    chunks: Iterator[bytes],
    name: str,
    encoding: str | None,
    trained_on: str = "utf-8",
    *,
    live: bool = False,
) -> tuple[str, Iterator[bytes]]:
    """Return the encoding, given or detected, and the chunks in UTF-8."""
    if encoding is None:
        head = list(islice(chunks, 1 if live else _CHUNKS_FOR_ENCODING))
        encoding = _detect(b"".join(head), trained_on)
        chunks = chain(head, chunks)
    if encoding is None:
        raise InputError(
            f"{name} is not text, a workbook or Parquet. Save the data as CSV; "
            "or, if it is text after all, give its encoding with --encoding."
        )
    encoding = _known(encoding)
    return encoding, _transcode(chunks, name, encoding)


def decode(content: bytes, encoding: str | None, declared: str) -> str:
    """Return the text of a message, which nobody can be asked to mend. Binary data has none."""
    encoding = encoding or _detect(content, declared)
    return content.decode(_known(encoding), "replace") if encoding else ""


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)  # refuses codecs that are not for text, too
    except LookupError:
        raise InputError(f"--encoding: {encoding!r} is not a known encoding.") from None
    return codecs.lookup(encoding).name


def _detect(head: bytes, expected: str) -> str | None:
    import chardet  # here, because LIBSVM and Parquet files do without it
    from chardet.registry import lookup_encoding

    # One row is too little to tell legacy encodings apart, so the expected one has no rival.
    known = lookup_encoding(expected)
    legacy = _LEGACY if known is None or known in _UNICODE else (known,)
    encoding = chardet.detect(
        head,
        max_bytes=max(len(head), 1),
        include_encodings=_UNICODE + legacy,
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    return "utf-8" if encoding == "ascii" else encoding


def _transcode(chunks: Iterable[bytes], name: str, encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for chunk in chain(chunks, [b""]):
        try:
            utf8 = decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
                yield error.object[: error.start].decode(encoding, "replace").encode()
            raise undecodable(f"{name}, line {line}", encoding) from None
        line += utf8.count(b"\n")
        yield utf8


def undecodable(place: str, encoding: str) -> InputError:
    """Return the error for bytes that are not text in the given encoding."""
    return InputError(f"{place}: the file is not valid {encoding}. {_NAME_THE_ENCODING}")


def line_blocks(chunks: Iterable[bytes], name: str, size: int) -> Iterator[bytes]:
    r"""Regroup UTF-8 into blocks of about ``size`` bytes, whose lines all end in ``\n``.

    A byte-order mark at the start and blank lines at the end are left out.
    """
    pending = bytearray()
    mark, wanted = codecs.BOM_UTF8, size
    for chunk in chunks:
        pending += chunk.removeprefix(mark)
        mark = b""
        if len(pending) < wanted:
            continue
        # Blank lines at the end of a block wait: only later bytes show whether the file goes on.
        end = _end_of_text(pending)
        cut = max(pending.rfind(b"\n", 0, end), pending.rfind(b"\r", 0, end)) + 1
        if cut:
            yield unix_lines(bytes(memoryview(pending)[:cut]))
            del pending[:cut]
        elif len(pending) > MAX_LINE_BYTES:
            raise too_long(name)
        # Doubling keeps the search through a very long line linear.
        wanted = max(size, min(2 * len(pending), MAX_LINE_BYTES))
    if end := _end_of_text(pending):
        yield unix_lines(bytes(pending[:end]) + b"\n")


def too_long(name: str) -> InputError:
    return InputError(f"{name} has a line longer than {MAX_LINE_BYTES >> 20} MB, the limit.")


def _end_of_text(data: bytearray) -> int:
    """Where blank lines begin at the end. A tab is not blank: it may border an empty cell."""
    tail = data[-256:].rstrip(b" \r\n")
    return max(len(data) - 256, 0) + len(tail) if tail else len(data.rstrip(b" \r\n"))


def unix_lines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
