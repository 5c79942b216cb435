"""Whether a source fits in memory, and how to share a budget among its blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.sources import Source, describe_storage, paths_of
from widemargin.numerics.memory import free_bytes

_SIZE = re.compile(r"(\d{1,30}(?:\.\d*)?)\s*([kmgt]?)(i?)b?", re.IGNORECASE)
_MIN_BUDGET = 10**6
_LARGEST_BLOCK = 2**23

# Bytes of memory for each byte of the file, at the peak of training.
_LIBSVM_GROWTH = 2.5
_TABLE_GROWTH = 15  # a number becomes up to 15 features
_COMPRESSION_RATIO = 5


@dataclass(frozen=True)
class Budget:
    """The bytes of data that one process may hold at once."""

    total: int

    @property
    def block(self) -> int:
        """The size of a block. Each thread holds several, and small ones stay in the CPU cache."""
        return min(self.total // 32, _LARGEST_BLOCK)

    @property
    def resident(self) -> int:
        """The bytes that stay in memory, of each of two caches: parsed rows, and features."""
        return self.total // 4


def read_budget(memory: int | str | None) -> Budget:
    """Parse the ``memory`` option.

    >>> read_budget("500MB").total, read_budget("1.5 GiB").total
    (500000000, 1610612736)
    """
    if memory is None:
        return Budget(min(max(free_bytes() // 4, _MIN_BUDGET), 10**9))
    if match := _SIZE.fullmatch(str(memory).strip()):
        power = " kmgt".index(match[2].lower() or " ")
        if (total := int(float(match[1]) * (1024 if match[3] else 1000) ** power)) >= _MIN_BUDGET:
            return Budget(total)
    raise InputError(
        f"{option('memory')} takes a size of 1MB or more, such as 500MB, not {memory!r}."
    )


def estimate_memory(source: Source) -> float | None:
    """Return roughly what training in memory takes. None for a frame or a pipe."""
    paths = paths_of(source)
    files = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]
    files = [file for file in files if not file.is_dir()]
    if not files or not all(file.is_file() for file in files):
        return None
    sizes = {file: file.stat().st_size for file in files}
    return sum(sizes.values()) * _growth(max(files, key=sizes.__getitem__))


def _growth(path: Path) -> float:
    storage = describe_storage(path)
    growth = _LIBSVM_GROWTH if storage.is_libsvm else _TABLE_GROWTH
    return growth * (_COMPRESSION_RATIO if storage.is_compressed else 1)
