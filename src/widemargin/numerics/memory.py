"""Free memory, and the check that refuses a job too large for it."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from widemargin.core.exceptions import InputError

# A container's limit, under cgroup v2 and v1.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_UNCHECKED_BYTES = 2**26  # the check takes longer than a job this small


def free_bytes() -> int:
    """Return the memory still allowed by the machine, the container and the process's rlimits."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    for limit in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            free.append(int(Path(limit).read_text()) - used.rss)
    if sys.platform == "linux" or sys.platform.startswith("freebsd"):  # where psutil has rlimits
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            soft_limit, _ = process.rlimit(resource)
            if soft_limit > 0:
                free.append(soft_limit - taken)
    return max(0, min(free))


def has_room(size: float) -> bool:
    """Return whether ``size`` bytes are free."""
    return size <= _UNCHECKED_BYTES or size <= free_bytes()


def require(size: float, job: str, advice: str) -> None:
    """Raise InputError unless ``size`` bytes are free, before the system can kill the job."""
    if not has_room(size):
        free = free_bytes()
        raise InputError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{advice}"
        )
