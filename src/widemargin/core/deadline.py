"""The time by which a fit should end, for inner loops that can cut a long step short."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Set the deadline this many seconds from now. None means that there is none."""
    token = _deadline.set(math.inf if seconds is None else time.perf_counter() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def is_overdue() -> bool:
    """Return whether the deadline has passed."""
    return time.perf_counter() >= _deadline.get()
