"""A cache of objects on disk, in an unnamed temporary file.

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
_POPULATE = getattr(mmap, "MAP_POPULATE", 0)  # maps all pages at once, without page faults
_MMAP_OPTIONS = (
    {"flags": mmap.MAP_SHARED | _POPULATE, "prot": mmap.PROT_READ}
    if _POPULATE
    else {"access": mmap.ACCESS_READ}
)
_MAX_MAPPINGS = 128  # each holds a file descriptor


@dataclass
class CacheEntry:
    """A handle to an object in a `DiskCache`."""

    cache: "DiskCache"
    offset: int
    size: int
    parts: list[slice]
    """The pickle and then its out-of-band buffers, relative to ``offset``."""
    is_resident: bool
    """Whether the object stays mapped after it is first loaded."""
    _value: Any = None

    def load(self) -> Any:
        if self._value is not None:
            return self._value
        content = memoryview(self.cache.map(self.offset, self.size))
        pickled, *buffers = (content[part] for part in self.parts)
        value = pickle.loads(pickled, buffers=buffers)
        self._value = value if self.is_resident else None
        return value


class DiskCache:
    """Written by one thread, then read by any. The first ``resident_bytes`` stay in memory."""

    def __init__(self, resident_bytes: int) -> None:
        self._folder = cache_folder()
        self._resident_bytes = resident_bytes
        self._end = 0
        self._n_entries = 0
        try:
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        except OSError as error:
            raise self._write_error(error) from error
        weakref.finalize(self, self._file.close)

    def store(self, value: object) -> CacheEntry:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        offset = self._end
        size = 0
        parts = []
        for part in (memoryview(pickled), *(buffer.raw() for buffer in buffers)):
            start = _round_up(size, _ALIGNMENT) if part.nbytes else 0
            parts.append(slice(start, start + part.nbytes))
            size = max(size, start + part.nbytes)
            self._write(part, offset + start)
        self._end = _round_up(offset + size, mmap.ALLOCATIONGRANULARITY)
        self._n_entries += 1
        is_resident = self._end <= self._resident_bytes and self._n_entries <= _MAX_MAPPINGS
        return CacheEntry(self, offset, size, parts, is_resident)

    def map(self, offset: int, size: int) -> mmap.mmap:
        return mmap.mmap(self._file.fileno(), size, offset=offset, **_MMAP_OPTIONS)

    def _write(self, content: memoryview, offset: int) -> None:
        try:
            self._file.seek(offset)
            while content:
                content = content[self._file.write(content) :]
        except OSError as error:
            raise self._write_error(error) from error

    def _write_error(self, error: OSError) -> InputError:
        return InputError(
            f"Cannot write the cache in {self._folder}, after {self._end / 1e6:,.0f} MB: "
            f"{(error.strerror or str(error)).lower()}. Set TMPDIR to a folder with more room."
        )


def cache_folder() -> Path:
    """Return the folder for the cache. /var/tmp is preferred, since /tmp is often in memory."""
    if given := os.environ.get("TMPDIR"):
        return Path(given)
    return Path("/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir())


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
