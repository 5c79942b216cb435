"""The paths of a source of data, its name in messages, and how its files are stored."""

import errno
import glob
import os
import re
import stat
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from widemargin.core.exceptions import InputError
from widemargin.core.options import is_command_line
from widemargin.core.paths import expand_home
from widemargin.io.libsvm.detect import looks_like_libsvm
from widemargin.io.stream import STANDARD_INPUT, name_of_path, read_chunks

Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Any
"""A path, a list of paths, a data frame of any library that Narwhals supports, or what
`records` opens: a dict, a list of dicts, or a series."""

_SELF_COMPRESSED = b"PAR1", b"PK"  # Parquet, and the zip archive of a workbook
_MAGIC_BYTES = 8
_MARKER = re.compile(
    r"(?i)thumbs\.db|desktop\.ini|\.ds_store|__macosx|icon\r|(\._|~\$).*|.*(\.crc|_\$folder\$)"
    r"|_(success|(common_|spark_)?metadata|temporary|delta_log|(started|committed)_.*)"
    r"|readme(\.\w+)?"
)


class Storage(NamedTuple):
    """What the start of a file shows about the memory that its rows will take."""

    is_libsvm: bool
    is_compressed: bool


def describe_storage(path: Path) -> Storage:
    """Return whether a regular file is LIBSVM, and whether it or its content is compressed."""
    with closing(read_chunks(path)) as chunks:
        head = next(chunks, b"")
    with path.open("rb") as file:
        was_decompressed = file.read(_MAGIC_BYTES) != head[:_MAGIC_BYTES]
    return Storage(looks_like_libsvm(head), was_decompressed or head.startswith(_SELF_COMPRESSED))


def paths_of(source: Source) -> list[Path]:
    """Return a source's paths, with patterns such as ``part-*`` expanded. A frame has none."""
    parts = source if isinstance(source, list | tuple) else [source]
    names = [part for part in parts if isinstance(part, str | os.PathLike)]
    if len(names) < len(parts):
        return []
    paths = [path for name in names for path in _expand(name)]
    return [path for path in paths if not is_marker(path)] or paths


def is_pipe(source: Source) -> bool:
    """Whether a source is one pipe or terminal, whose lines may arrive at any time."""
    paths = paths_of(source)
    if len(paths) != 1:
        return False
    if paths[0] == STANDARD_INPUT:
        return not stat.S_ISREG(os.fstat(0).st_mode)
    return paths[0].is_fifo()


def is_marker(path: Path) -> bool:
    """Whether a file is one that programs leave beside data, such as ``_SUCCESS``."""
    return _MARKER.fullmatch(path.name) is not None


def _expand(name: str | os.PathLike[str]) -> list[Path]:
    if name == "":
        raise _not_a_path(name)
    path = expand_home(name)
    try:
        path.stat()  # exists() hides every error since Python 3.14
    except (OSError, ValueError) as error:
        if isinstance(error, ValueError) or error.errno == errno.ENAMETOOLONG:
            raise _not_a_path(name) from None
        matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        return [Path(name) for name in matches] or [path]
    return [path]


def _not_a_path(name: object) -> InputError:
    """Return the error for a string that can be no path, and so is likely a text to predict."""
    return InputError(
        f"A string is read as the path of a file, and {str(name)[:40]!r} cannot be one. "
        + advice_for_texts()
    )


def advice_for_texts() -> str:
    """Return the advice for someone who may have given a text in place of a path."""
    if is_command_line():
        return "To give texts themselves, pipe them in, one on each line, with - as the file."
    return "To give texts themselves, put them in a series or a frame, or use predict_one."


def name_of(source: Source) -> str:
    """Return the name of a source in messages."""
    paths = paths_of(source)
    if not paths:
        return "The data frame"
    first = name_of_path(paths[0])
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1:,} more"
