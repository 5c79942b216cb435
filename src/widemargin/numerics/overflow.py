"""Numbers that are too large to compute with, which are refused rather than fitted wrongly."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from widemargin.core.exceptions import InputError

MAX_MAGNITUDE = 1e100
"""The limit on a target, a weight or a parameter such as C. Solvers square and add them."""


@contextmanager
def refusing_overflow(advice: str) -> Iterator[None]:
    """Raise InputError where NumPy would warn of an overflow, also on a `ThreadPool`'s threads.

    Numbers that are each within `MAX_MAGNITUDE` can still overflow together.
    """
    try:
        with np.errstate(over="raise"):
            yield
    except (FloatingPointError, OverflowError) as error:
        raise InputError(f"The fit overflowed. {advice}") from error
