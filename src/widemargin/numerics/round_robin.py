"""Several jobs that go step by step, such as a solver for each class, run as one."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from widemargin.numerics.threads import ThreadPool

State = TypeVar("State")


def round_robin(
    jobs: Iterable[Iterator[State]],
    is_last: Callable[[State], object],
    window: int,
    pool: ThreadPool,
) -> Iterator[dict[int, State]]:
    """Move each running job on by a step, on a thread of its own, and yield their new states.

    At most ``window`` jobs run at a time, which bounds the memory that they hold.
    """
    waiting = enumerate(jobs)
    running = dict(islice(waiting, window))
    while running:
        moved = dict(zip(running, pool.map(next, list(running.values())), strict=True))
        yield moved
        running = {k: job for k, job in running.items() if not is_last(moved[k])}
        running.update(islice(waiting, window - len(running)))
