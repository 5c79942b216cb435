"""How much memory a job may take."""

from contextlib import suppress
from pathlib import Path

import psutil

from widemargin.core.exceptions import InputError

# A container's limit, under the second and the first version of Linux's control groups.
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_SURELY_FREE = 2**26  # asking takes longer than a job this small


def free_bytes() -> int:
    """Return what the machine, the container and the process's own limit all still allow."""
    process = psutil.Process()
    used, free = process.memory_info(), [psutil.virtual_memory().available]
    for limit in _LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            free.append(int(Path(limit).read_text()) - used.rss)
    for name, taken in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if hasattr(psutil, name) and (space := process.rlimit(getattr(psutil, name))[0]) > 0:
            free.append(space - getattr(used, taken))
    return max(0, min(free))


def require(size: float, job: str, advice: str) -> None:
    """Refuse a job now, rather than have the system kill it later."""
    if size > _SURELY_FREE and size > (free := free_bytes()):
        raise InputError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{advice}"
        )
