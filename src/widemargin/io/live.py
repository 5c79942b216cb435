"""Read a pipe as its lines arrive: in blocks while they pour in, and at once when they drip."""

import codecs
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from widemargin.io.stream import MAX_LINE_BYTES, too_long, unix_lines

Item = TypeVar("Item")

BLOCK_BYTES = 2**21

_WAITING_PIECES = 16
_FIRST_PAUSE = 1.0  # seconds of silence before the format is guessed from only a few lines


class _Reader(Generic[Item]):
    """Takes items from an iterator on a daemon thread, which may wait for input for ever."""

    def __init__(self, items: Iterator[Item], most: int) -> None:
        self._waiting = queue.Queue[tuple[Item] | Exception](most)
        threading.Thread(target=self._read, args=[items], daemon=True).start()

    def take(self, timeout: float | None = None) -> Item:
        """Raises what the iterator did, StopIteration included, or queue.Empty on a timeout."""
        if isinstance(entry := self._waiting.get(timeout=timeout), Exception):
            raise entry
        return entry[0]

    def _read(self, items: Iterator[Item]) -> None:
        try:
            while True:
                self._waiting.put((next(items),))
        except Exception as error:
            self._waiting.put(error)


def prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the same items, making the next on another thread while this one is used."""
    reader = _Reader(items, 1)
    with suppress(StopIteration):
        while True:
            yield reader.take()


def gather(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield all that has come, up to a block."""
    reader, block, pause = _Reader(pieces, _WAITING_PIECES), bytearray(), _FIRST_PAUSE
    while True:
        can_wait = not block or (pause and block.count(b"\n") < 2)
        try:
            block += reader.take(None if can_wait else pause)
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
        block, pause = bytearray(), 0.0


def whole_lines(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    r"""Yield the lines of each chunk of UTF-8 as soon as they are whole, each ending in ``\n``."""
    pending, after_return = b"", False
    for number, chunk in enumerate(chunks):
        chunk = chunk.removeprefix(codecs.BOM_UTF8) if number == 0 else chunk
        text = unix_lines(chunk.removeprefix(b"\n") if after_return else chunk)
        after_return = chunk.endswith(b"\r") if chunk else after_return
        lines, newline, rest = text.rpartition(b"\n")
        if newline:
            yield pending + lines + newline
        pending = rest if newline else pending + rest
        if len(pending) > MAX_LINE_BYTES:
            raise too_long(name)
    if pending.strip():
        yield pending + b"\n"
