"""The check that an output is none of the inputs. Files are compared by identity, not by name."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from widemargin.core.exceptions import InputError
from widemargin.io.sources import Source, paths_of
from widemargin.io.stream import STANDARD_INPUT


def check_not_input(output: Path | None, *sources: Source) -> None:
    """Refuse an output that a source names: directly, or by a pattern, a folder, a link or ``-``.

    None is standard output, which a shell may have opened on an input, as in ``>> rows.csv``.
    """
    paths = [path for source in sources for path in paths_of(source)]
    if output is not None and not output.exists():
        is_input = output.resolve() in map(Path.resolve, paths)  # a model that is yet to be saved
    else:
        written = _file_identity(1 if output is None else output)
        is_input = written is not None and written in map(_file_identity, _files_in(paths))
    if is_input:
        name = "Standard output" if output is None else f"The output {output}"
        raise InputError(f"{name} is also an input. Choose another name.")


def _files_in(paths: list[Path]) -> Iterator[Path | int]:
    for path in paths:
        if path == STANDARD_INPUT:
            yield 0
        elif path.is_dir():
            for folder, _, names in os.walk(path, followlinks=True):
                yield from (Path(folder, name) for name in names)
        else:
            yield path


def _file_identity(file: Path | int) -> tuple[int, int] | None:
    """Return the device and the inode of a regular file, given its path or its descriptor."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:  # the reader reports this
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
