"""Objects kept on disk, in a file that has no name.

No other user can open such a file, and the system removes it however the process ends. That is also
why it may hold pickles. Arrays come back as views of a mapping, so loading copies nothing, and the
system's cache serves as much of the data as it has room for.
"""

import mmap
import os
import pickle
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widemargin.core.exceptions import InputError

_ALIGNMENT = 64
_POPULATE = getattr(mmap, "MAP_POPULATE", 0)  # one call maps every page, and spares each its fault
_MAPPING = (
    {"flags": mmap.MAP_SHARED | _POPULATE, "prot": mmap.PROT_READ}
    if _POPULATE
    else {"access": mmap.ACCESS_READ}
)
_MOST_MAPPINGS = 128  # each holds a file descriptor


@dataclass
class CacheEntry:
    """Where an object lies."""

    spool: "DiskCache"
    offset: int
    size: int
    parts: list[slice]
    is_kept: bool
    _value: Any = None

    def load(self) -> Any:
        if self._value is not None:
            return self._value
        content = memoryview(self.spool.map(self.offset, self.size))
        frame, *buffers = (content[part] for part in self.parts)
        value = pickle.loads(frame, buffers=buffers)
        self._value = value if self.is_kept else None
        return value


class DiskCache:
    """Written by one thread, and then read by any. The first ``allowance`` bytes stay in memory."""

    def __init__(self, allowance: int) -> None:
        self._folder, self._allowance, self._end, self._count = cache_folder(), allowance, 0, 0
        try:
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from error
        weakref.finalize(self, self._file.close)

    def store(self, value: object) -> CacheEntry:
        buffers: list[pickle.PickleBuffer] = []
        frame = pickle.dumps(value, 5, buffer_callback=buffers.append)
        offset, size, parts = self._end, 0, []
        for part in (memoryview(frame), *(buffer.raw() for buffer in buffers)):
            start = _round_up(size, _ALIGNMENT) if part.nbytes else 0
            parts.append(slice(start, start + part.nbytes))
            size = max(size, start + part.nbytes)
            self._write(part, offset + start)
        self._end = _round_up(offset + size, mmap.ALLOCATIONGRANULARITY)
        self._count += 1
        is_kept = self._end <= self._allowance and self._count <= _MOST_MAPPINGS
        return CacheEntry(self, offset, size, parts, is_kept)

    def map(self, offset: int, size: int) -> mmap.mmap:
        return mmap.mmap(self._file.fileno(), size, offset=offset, **_MAPPING)

    def _write(self, content: memoryview, offset: int) -> None:
        try:
            self._file.seek(offset)
            while content:
                content = content[self._file.write(content) :]
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> InputError:
        return InputError(
            f"Cannot write the cache in {self._folder}, after {self._end / 1e6:,.0f} MB: "
            f"{(error.strerror or str(error)).lower()}. Set TMPDIR to a folder with more room."
        )


def cache_folder() -> Path:
    """/tmp is often memory, so the folder for large temporary files comes before it."""
    if given := os.environ.get("TMPDIR"):
        return Path(given)
    return Path("/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir())


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
