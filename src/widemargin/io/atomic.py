"""Atomic writes: a failure, or a kill at any moment, leaves the old file as it was."""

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
    destination = given.resolve()  # so that a symbolic link is kept, and its target replaced
    temporary = destination.with_name(f".widemargin-{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            if destination.exists():
                shutil.copymode(destination, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)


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
    """Whether a path is a pipe or a device, which must be written to and never replaced."""
    return path.is_fifo() or path.is_char_device()
