"""Refuse to use Polars in a forked process in which it would hang.

Polars starts its threads on first use, and a fork copies none of them. So if the parent has used
Polars, the child waits for ever for threads that it lacks. Polars has no call that tells.
"""

import os
import sys
import threading
from functools import cache

_IMPORTING_PROCESS = os.getpid()
# Many short waits, so that time in which the process does not run at all is not counted.
_N_WAITS = 40
_WAIT_SECONDS = 0.05


def check_polars_works() -> None:
    """Raise a `RuntimeError` if this process was forked from one that had used Polars."""
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = multiprocessing is not None and multiprocessing.parent_process() is not None
    if (is_child or os.getpid() != _IMPORTING_PROCESS) and _probe(os.getpid()).is_alive():
        raise RuntimeError(
            "This process was forked from one that had already used Polars, which cannot run after "
            "that. Use predict_one, which does without it. Or before the fork, only load the "
            "model: do not train, predict or use Polars. Or start processes with "
            "multiprocessing.get_context('spawn'), or gunicorn without --preload."
        )


@cache
def _probe(process: int) -> threading.Thread:
    """Return a thread that has had the time to finish a tiny query, once for each process."""
    import polars as pl

    def query() -> None:
        pl.DataFrame({"x": [2, 1]}).lazy().group_by("x").len().sort("x").collect()

    thread = threading.Thread(target=query, daemon=True)
    thread.start()
    for _ in range(_N_WAITS):
        thread.join(_WAIT_SECONDS)
    return thread
