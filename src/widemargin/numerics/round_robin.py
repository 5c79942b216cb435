"""Round-robin scheduling of generators, such as the solvers of one-vs-rest."""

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
    """Advance each running job by one step, in parallel, and yield their states by job index.

    At most ``window`` jobs run at a time, which bounds the memory that they hold.
    """
    waiting = enumerate(jobs)
    running = dict(islice(waiting, window))
    while running:
        states = dict(zip(running, pool.map(next, list(running.values())), strict=True))
        yield states
        running = {k: job for k, job in running.items() if not is_last(states[k])}
        running.update(islice(waiting, window - len(running)))
