"""Write a file so that a failure, or a kill at any moment, leaves what was there before."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from widemargin.core.exceptions import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` when the block ends without an error."""
    given = Path(path).expanduser()
    if _is_stream(given):
        with given.open("wb") as stream:
            yield stream
        return
    check_writable(given)
    final = given.resolve()  # a link stays a link
    draft = final.with_name(f".widemargin-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Refuse a path that `replacing` could not write, before any time is spent on its content."""
    if _is_stream(path):
        return
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file in it.")
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {folder}.")
    if not all(os.access(place, os.W_OK) for place in (folder, path) if place.exists()):
        raise InputError(f"Cannot write {path}: permission denied.")


def _is_stream(path: Path) -> bool:
    """A pipe, or a device such as /dev/null, must be written to and never replaced."""
    return path.is_fifo() or path.is_char_device()
