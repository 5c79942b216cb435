"""Blocks on Dask workers.

Each worker holds a `Shard`, as the result of a task, and runs one task in each pass. If it is lost,
the scheduler runs both again on another, which reads those partitions afresh.
"""

import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from widemargin.core.exceptions import InputError
from widemargin.distributed.shards import Shard, sum_results
from widemargin.numerics.blocks import Block, Job, Sums
from widemargin.numerics.threads import count_workers, thread_pool

try:
    import dask
    import distributed
except ImportError as error:
    raise InputError(f"A cluster needs {error.name}: pip install 'widemargin[cluster]'") from error

Result = TypeVar("Result")

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 60
"""How long a cluster may have no workers."""

# No page or API is served.
_LOCAL_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def connect(cluster: Any) -> Iterator["Workers"]:
    """Take "local", a scheduler's address, or a Dask client, which is left open."""
    with ExitStack() as stack:
        client = cluster
        if not isinstance(cluster, distributed.Client):
            address = _start_local(stack) if cluster == "local" else cluster
            try:
                client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from error
            stack.enter_context(client)
        try:
            yield Workers(client)
        except distributed.KilledWorker as error:
            raise InputError(
                "Several workers died in turn on one partition. Lower --memory."
            ) from error
        except (
            CancelledError,
            distributed.comm.CommClosedError,
            distributed.client.ClosedClientError,
        ) as error:
            raise InputError(f"The connection to the Dask scheduler was lost: {error}") from error


def _start_local(stack: ExitStack) -> Any:
    """Whoever can reach a scheduler can run code on it, so even on loopback it takes a key."""
    stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
    return stack.enter_context(
        distributed.LocalCluster(
            n_workers=count_workers(None),
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
    )


@dataclass(frozen=True)
class Workers:
    client: Any

    def addresses(self) -> list[str]:
        """Wait for there to be some."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise InputError(f"The Dask scheduler has had no workers for {PATIENCE_SECONDS} s.")
            time.sleep(0.2)
        return sorted(threads)

    def hold(self, shards: Sequence[Shard], addresses: Sequence[str]) -> "RemoteShards":
        pairs = zip(shards, addresses, strict=True)
        return RemoteShards(self, [self.submit(_same, s, near=at) for s, at in pairs], [*addresses])

    def map(
        self, work: Callable[[Any, Any], Result], shared: Any, items: Iterable[Any]
    ) -> Iterator[Result]:
        """Yield ``work(shared, item)`` in order, with only a few results waiting at a time."""
        window, running = 2 * len(self.addresses()), deque[Any]()
        shared = self.submit(_same, shared)
        for item in items:
            running.append(self.submit(work, shared, item))
            if len(running) >= window:
                yield self.results([running.popleft()])[0]
        while running:
            yield self.results([running.popleft()])[0]

    def submit(self, function: Callable[..., Any], *arguments: Any, near: str | None = None) -> Any:
        place = {"workers": [near], "allow_other_workers": True} if near else {}
        with warnings.catch_warnings():
            # Scattering a large model, as Dask advises, would lose it with the worker that has it.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False, **place)

    def results(self, futures: list[Any]) -> list[Any]:
        """Fetch each as soon as it is done, while the later ones may still be at work."""
        return [self._result(future) for future in futures]

    def _result(self, future: Any) -> Any:
        """The scheduler would wait for ever for a worker to come."""
        while not future.done():
            with self.client.as_current(), suppress(TimeoutError):
                distributed.wait(future, timeout=1)
            if not future.done():
                self.addresses()
        return future.result()


@dataclass
class RemoteShards:
    workers: Workers
    futures: list[Any]
    homes: list[str]
    """Where each shard last ran, and so has its cache."""
    _round: Any = None
    """Releasing it before the next is submitted would hold that back for a batch of messages."""

    def total(self, job: Job[Sums]) -> Sums:
        self._round = self._each(_total, job)
        self.homes[:], sums = zip(*self.workers.results(self._round), strict=True)
        return sum_results(sums)  # type: ignore[no-any-return]

    def derive(self, change: Callable[[Any], Iterable[Block]]) -> "RemoteShards":
        return RemoteShards(self.workers, self._each(Shard.derive, change), self.homes)

    def _each(self, function: Callable[..., Any], argument: Any) -> list[Any]:
        pairs = zip(self.futures, self.homes, strict=True)
        return [self.workers.submit(function, shard, argument, near=home) for shard, home in pairs]


def _same(value: Result) -> Result:
    return value


def _total(shard: Shard, job: Job[Sums]) -> tuple[str, Sums]:
    worker = distributed.get_worker()
    with thread_pool(worker.state.nthreads) as pool:
        return worker.address, shard.total(job, pool)
