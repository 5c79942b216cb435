"""Read a pipe as its lines arrive: in large blocks while it is busy, and at once when it is not."""

import codecs
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from widemargin.io.stream import MAX_LINE_BYTES, long_line_error, normalize_newlines

Item = TypeVar("Item")

BLOCK_BYTES = 2**21

_MAX_QUEUED_CHUNKS = 16
_FIRST_TIMEOUT = 1.0  # seconds of silence before the format is guessed from only a few lines
_FIRST_PAUSE = 0.05  # seconds after the first line, in which a busy pipe gives more to guess from


class _BackgroundIterator(Generic[Item]):
    """Takes items from an iterator on a daemon thread, since it may wait for input for ever."""

    def __init__(self, items: Iterator[Item], max_queued: int) -> None:
        self._queue = queue.Queue[tuple[Item] | Exception](max_queued)
        threading.Thread(target=self._fill, args=[items], daemon=True).start()

    def take(self, timeout: float | None = None) -> Item:
        """Return the next item, or raise what the iterator did, or queue.Empty on a timeout."""
        entry = self._queue.get(timeout=timeout)
        if isinstance(entry, Exception):
            raise entry
        return entry[0]

    def _fill(self, items: Iterator[Item]) -> None:
        try:
            while True:
                self._queue.put((next(items),))
        except Exception as error:  # including StopIteration
            self._queue.put(error)


def prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the same items, making the next on another thread while this one is used."""
    background = _BackgroundIterator(items, max_queued=1)
    with suppress(StopIteration):
        while True:
            yield background.take()


def coalesce(chunks: Iterator[bytes], *, has_schema: bool) -> Iterator[bytes]:
    """Join the chunks that have already arrived, up to about `BLOCK_BYTES` at a time.

    The first block needs two lines, which may be a header and a row. With a schema one will do.
    """
    background = _BackgroundIterator(chunks, _MAX_QUEUED_CHUNKS)
    block = bytearray()
    timeout = 0.0 if has_schema else _FIRST_TIMEOUT
    min_lines = 1 if has_schema else 2
    while True:
        needs_more = not block or (min_lines > 0 and block.count(b"\n") < min_lines)
        try:
            block += background.take(None if needs_more else timeout)
            if has_schema and min_lines and needs_more and b"\n" in block:
                time.sleep(_FIRST_PAUSE)
            if len(block) < BLOCK_BYTES:
                continue
        except queue.Empty:
            pass
        except Exception as error:
            if block:
                yield bytes(block)
            if isinstance(error, StopIteration):
                return
            raise
        yield bytes(block)
        block = bytearray()
        timeout = 0.0
        min_lines = 0


def whole_lines(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    r"""Yield the lines of each chunk of UTF-8 as soon as they are whole, each ending in ``\n``."""
    pending = b""
    after_carriage_return = False
    for index, chunk in enumerate(chunks):
        if index == 0:
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
        text = normalize_newlines(chunk.removeprefix(b"\n") if after_carriage_return else chunk)
        if chunk:
            after_carriage_return = chunk.endswith(b"\r")
        lines, newline, rest = text.rpartition(b"\n")
        if newline:
            yield pending + lines + newline
            pending = b""
        pending += rest
        if len(pending) > MAX_LINE_BYTES:
            raise long_line_error(name)
    if pending.strip():
        yield pending + b"\n"
