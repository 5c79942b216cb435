"""The check that an output is none of the inputs. Files are compared by identity, not by name."""

import os
import stat
from pathlib import Path

from widemargin.core.exceptions import InputError
from widemargin.io.atomic import check_writable
from widemargin.io.parts import files_under
from widemargin.io.sources import Source, paths_of
from widemargin.io.stream import STANDARD_INPUT


def check_output(output: Path | None, *sources: Source) -> None:
    """Refuse an output that cannot be written, or is an input. None is standard output."""
    if output is not None:
        check_writable(output)
        if output.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
            raise InputError(f"Cannot write {output}: tables are written as CSV. Use a .csv name.")
    check_not_input(output, *sources)


def check_not_input(output: Path | None, *sources: Source) -> None:
    """Refuse an output that a source names: directly, or by a pattern, a folder, a link or ``-``.

    None is standard output, which a shell may have opened on an input, as in ``>> rows.csv``.
    """
    paths = [path for source in sources for path in paths_of(source)]
    if output is not None and not output.exists():
        is_input = output.resolve() in map(Path.resolve, paths)  # a model that is yet to be saved
    else:
        written = _file_identity(1 if output is None else output)
        files = (file for path in paths for file in files_under(path))
        read = (_file_identity(0 if file == STANDARD_INPUT else file) for file in files)
        is_input = written is not None and written in read
    if is_input:
        name = "Standard output" if output is None else f"The output {output}"
        raise InputError(f"{name} is also an input. Choose another name.")


def _file_identity(file: Path | int) -> tuple[int, int] | None:
    """Return the device and the inode of a regular file, given its path or its descriptor."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:  # the reader reports this
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
