"""Writes that lose nothing: a failure leaves the old file as it was, and names it in its error."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from widemargin.core.exceptions import InputError
from widemargin.core.paths import expand_home

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class CheckedWriter(io.BufferedIOBase):
    """Writes all the bytes that it is given, at once, or raises an error that names the file.

    The system may take only part of a write, and reports why when it is offered the rest.
    """

    def __init__(self, file: io.RawIOBase, name: str | Path) -> None:
        self._file = file
        self.name = str(name)

    def write(self, data: "ReadableBuffer") -> int:
        rest = memoryview(data).cast("B")
        n_bytes = len(rest)
        with _naming_errors(self.name):
            while rest:
                rest = rest[self._file.write(rest) :]
        return n_bytes

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def isatty(self) -> bool:
        return self._file.isatty()

    def close(self) -> None:
        super().close()
        with _naming_errors(self.name):
            self._file.close()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[CheckedWriter]:
    """Yield a file that takes the place of ``path`` when the block ends without an error.

    This is atomic, so a kill at any moment leaves the old file or the new one.
    """
    given = expand_home(path)
    if is_stream(given):
        with _create(given, given) as stream:
            yield stream
        return
    check_writable(given)
    destination = given.resolve()  # so that a symbolic link is kept, and its target replaced
    temporary = destination.with_name(f".widemargin-{secrets.token_hex(8)}.part")
    try:
        with _create(temporary, given) as file:
            if destination.exists():
                shutil.copymode(destination, temporary)
            yield file
            with _naming_errors(given):
                os.fsync(file.fileno())
        with _naming_errors(given):
            temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing_live(path: Path) -> Iterator[CheckedWriter]:
    """Yield a file that others can read at ``path`` while it is written.

    An old file waits beside it, and is put back after an error. Ctrl-C and other signals are not
    errors: they are how a stream is stopped.
    """
    if not path.is_file():
        with _create(path, path) as file:
            yield file
        return
    destination = path.resolve()
    old = destination.with_name(f".widemargin-{secrets.token_hex(8)}.old")
    with _naming_errors(path):
        destination.rename(old)
    try:
        with _create(destination, path) as file:
            shutil.copymode(old, destination)
            yield file
    except Exception:
        old.replace(destination)
        raise
    finally:
        old.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse a file that another run is working on, and keep others off it until the block ends.

    The system holds the lock, so it ends with the process, however that ends.
    """
    import locket

    if is_stream(path):
        yield
        return
    destination = path.resolve()
    lock_path = destination.with_name(f".{destination.name}.lock")
    with ExitStack() as stack:
        try:
            with _naming_errors(path):
                stack.enter_context(locket.lock_file(lock_path, timeout=0))
        except locket.LockError:
            raise InputError(
                f"Another learn or train is writing {path}, and one run's work would be lost. "
                "Wait for it to end, or name another model."
            ) from None
        try:
            yield
        finally:
            with suppress(PermissionError):  # Windows cannot remove an open file
                lock_path.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Refuse a path that `replacing` could not write, before any time is spent on its content."""
    if is_stream(path):
        return
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file in it.")
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {folder}.")
    if not all(os.access(place, os.W_OK) for place in (folder, path) if place.exists()):
        raise InputError(f"Cannot write {path}: permission denied.")


def is_stream(path: Path) -> bool:
    """Whether a path is a pipe or a device, which must be written to and never replaced."""
    return path.is_fifo() or path.is_char_device()


def _create(path: Path, name: Path) -> CheckedWriter:
    with _naming_errors(name):
        return CheckedWriter(path.open("wb", buffering=0), name)


@contextmanager
def _naming_errors(name: str | Path) -> Iterator[None]:
    """Raise an `OSError` again, as the same subclass, with the name that the user knows."""
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise OSError(error.errno, f"Cannot write {name}: {cause}.") from error
