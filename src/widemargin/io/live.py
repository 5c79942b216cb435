"""Read a pipe as its lines arrive: in blocks while they pour in, and at once when they drip."""

import codecs
import queue
import threading
from collections.abc import Iterator

from widemargin.io.stream import MAX_LINE_BYTES, too_long, unix_lines

BLOCK_BYTES = 2**20

_WAITING_PIECES = 32
_FIRST_PAUSE = 1.0  # seconds of silence before the format is guessed from only a few lines


def gather(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Read ahead on a thread, and yield all that has come, up to a block."""
    waiting = queue.Queue[bytes | Exception](_WAITING_PIECES)

    def read() -> None:
        try:
            for piece in pieces:
                waiting.put(piece)
            waiting.put(b"")
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    block, pause = bytearray(), _FIRST_PAUSE
    while True:
        try:
            can_wait = not block or (pause and block.count(b"\n") < 2)
            piece = waiting.get(timeout=None if can_wait else pause)
        except queue.Empty:
            piece = None
        if isinstance(piece, bytes):
            block += piece
        if block and (not isinstance(piece, bytes) or not piece or len(block) >= BLOCK_BYTES):
            yield bytes(block)
            block, pause = bytearray(), 0.0
        if isinstance(piece, Exception):
            raise piece
        if piece == b"":
            return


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
